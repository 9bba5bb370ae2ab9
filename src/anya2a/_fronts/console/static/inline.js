// Markdown within a line: code, emphasis, links and images. A node is a string or `[tag, attributes, ...children]`.

/** Marks that may be open at once. It bounds the depth of nodes, and the work for each mark. */
const MOST_OPEN = 20;
// The page may not parse HTML, which is the only way to ask a browser for the other names.
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\xa0", copy: "©", mdash: "—", ndash: "–" };

const ESCAPE = /\\[!-/:-@[-`{-~]|&(?:#\d{1,7}|#x[\da-f]{1,6}|[a-z]{2,5});/gi;
const TOKENS = {
  escape: ESCAPE,
  lineBreak: /\\\n|(?<! ) {2,}\n/,
  code: /`+/,
  address: /<(?:[a-z][a-z\d+.-]{1,31}:[^\s<>]*|[\w.+-]+@[\w.-]+)>/,
  bareUrl: /\bhttps?:\/\/[^\s<>[\]`*"\u3000-\u303f\uff00-\uff65]{1,2000}/,
  opening: /!?\[/,
  closing: /\]/,
  emphasis: /\*+|_+|~+/,
};
const KINDS = Object.keys(TOKENS);
const TOKEN = new RegExp(KINDS.map((kind) => `(${TOKENS[kind].source})`).join("|"), "gi");
const TARGET = /\( ?(?:<([^<>\n]*)>|((?:[^\s()]|\([^\s()]*\))*))(?:\s+(?:"[^"]*"|'[^']*'))? ?\)/y;
const LABEL = /\[([^[\]]{0,999})\]/y;

/** `references` maps a label, in lower case, to its address. */
export const inline = (text, references) => new Reader(text, references).read();

function matchAt(pattern, text, at) {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

const unescaped = (text) =>
  text.replace(ESCAPE, (found) => {
    if (found[0] === "\\") return found[1];
    if (found[1] !== "#") return ENTITIES[found.slice(1, -1)] ?? found;
    const number = Number(`0${found.slice(2, -1)}`);
    return String.fromCodePoint(number > 0 && number <= 0x10ffff ? number : 0xfffd);
  });

const textOf = (node) => (typeof node === "string" ? node : node.slice(2).map(textOf).join(""));

function unlinked(node) {
  if (typeof node === "string") return [node];
  const children = node.slice(2).flatMap(unlinked);
  return node[0] === "a" ? children : [[node[0], node[1], ...children]];
}

/** 0 for a space or an end, 1 for punctuation, and 2 for a letter. */
const weight = (character = " ") => (/\s/.test(character) ? 0 : /[\p{P}\p{S}]/u.test(character) ? 1 : 2);

/** Has a method for each kind of token. A mark is put down as text, and wraps what follows it if it is closed. */
class Reader {
  at = 0;
  nodes = [];
  open = [];
  unclosedTicks = new Set();

  constructor(text, references) {
    Object.assign(this, { text, references });
  }

  read() {
    for (let found; (found = matchAt(TOKEN, this.text, this.at)); ) {
      this.nodes.push(this.text.slice(this.at, found.index));
      this.at = found.index + found[0].length;
      this[KINDS[found.indexOf(found[0], 1) - 1]](found[0]);
    }
    return [...this.nodes, this.text.slice(this.at)];
  }

  begin(mark) {
    this.open.push({ mark, place: this.nodes.push(mark) - 1, from: this.at });
    if (this.open.length > MOST_OPEN) this.open.shift();
  }

  /** Takes out the nodes that follow an open mark. */
  takeAfter(opener) {
    this.open.length = this.open.indexOf(opener);
    return this.nodes.splice(opener.place).slice(1);
  }

  escape(token) {
    this.nodes.push(unescaped(token));
  }

  lineBreak() {
    this.nodes.push(["br", {}]);
  }

  code(ticks) {
    const runs = /`+/g;
    runs.lastIndex = this.at;
    for (let run; !this.unclosedTicks.has(ticks) && (run = runs.exec(this.text)); ) {
      if (run[0] !== ticks) continue;
      const code = this.text.slice(this.at, run.index).replaceAll("\n", " ");
      this.at = runs.lastIndex;
      return this.nodes.push(["code", {}, code.replace(/^ (.+) $/s, "$1")]);
    }
    this.unclosedTicks.add(ticks);
    this.nodes.push(ticks);
  }

  address(token) {
    const address = token.slice(1, -1);
    this.nodes.push(["a", { href: address.includes(":") ? address : `mailto:${address}` }, address]);
  }

  /** The punctuation of the sentence around it is left out. */
  bareUrl(token) {
    let unopened = token.split(")").length - token.split("(").length;
    let end = token.length;
    while (".,;:!?'_~،؛؟".includes(token[end - 1]) || (token[end - 1] === ")" && unopened-- > 0)) end--;
    this.at -= token.length - end;
    this.nodes.push(["a", { href: token.slice(0, end) }, token.slice(0, end)]);
  }

  opening(mark) {
    this.begin(mark);
  }

  closing() {
    const opener = this.open.findLast(({ mark }) => mark.endsWith("["));
    if (!opener) return this.nodes.push("]");
    const target = matchAt(TARGET, this.text, this.at);
    const label = matchAt(LABEL, this.text, this.at);
    const name = label?.[1] || this.text.slice(opener.from, this.at - 1).slice(0, 1000);
    const address = target ? (target[1] ?? target[2]) : this.references.get(name.toLowerCase());
    if (address === undefined) {
      this.open.splice(this.open.indexOf(opener), 1);
      return this.nodes.push("]");
    }
    this.at += (target ?? label)?.[0].length ?? 0;
    const children = this.takeAfter(opener);
    this.nodes.push(
      opener.mark === "["
        ? ["a", { href: unescaped(address) }, ...children.flatMap(unlinked)]
        : ["img", { src: unescaped(address) }, children.map(textOf).join("")],
    );
  }

  emphasis(run) {
    if (run[0] === "~" ? run.length !== 2 : run.length > 3) return this.nodes.push(run);
    const [before, after] = [this.text[this.at - run.length - 1], this.text[this.at]].map(weight);
    const inWord = run[0] === "_" && before === 2 && after === 2;
    const [opens, closes] = [after && after >= before, before && before >= after].map((side) => side && !inWord);
    // A run that could do either closes only its like, so that `*a**b**c*` nests (CommonMark's rule of three).
    const fits = ({ mark }) => mark[0] === run[0] && !(opens && mark.length + run.length === 3);
    for (let opener; closes && run && (opener = this.open.findLast(fits)); ) {
      const used = Math.min(opener.mark.length, run.length, 2);
      const children = this.takeAfter(opener);
      if (opener.mark.length > used) this.begin(opener.mark.slice(used));
      this.nodes.push([run[0] === "~" ? "s" : used === 2 ? "strong" : "em", {}, ...children]);
      run = run.slice(used);
    }
    if (run && opens) this.begin(run);
    else this.nodes.push(run);
  }
}
