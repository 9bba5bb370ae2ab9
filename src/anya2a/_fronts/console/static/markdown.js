// Markdown's blocks, as nodes like those of inline.js. Raw HTML is text, so there is no markup to sanitise.
// It is parsed here because a parser costs a hundred times what sending does, and the gateway serves everyone.

import { inline } from "./inline.js";

/** Levels of quotes and lists. They are read by recursion, and no real text nests so far. */
const DEEPEST = 20;

const FENCE = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6})(?:[ \t]|$)/;
const RULE = /^ {0,3}([-*_])[ \t]*(?:\1[ \t]*){2,}$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3}(?:[-*+]|(\d{1,9})[.)]))(?: {1,4}(?=\S)|[ \t]|$)/;
const FIRST_ITEM = /^ {0,3}(?:[-*+]|1[.)])[ \t]+\S/;
const UNDERLINE = /^ {0,3}(?:(=+)|-+)[ \t]*$/;
const DEFINITION = /^ {0,3}\[([^[\]^][^[\]]{0,998})\]:[ \t]*<?([^\s<>]+)>?(?:[ \t]+["'(].*["')])?[ \t]*$/;

/** The blocks of these lines, each as its `node` and its first `line`. The links that they define join `references`. */
export function parse(lines, references) {
  for (const [, label, address] of lines.map((line) => DEFINITION.exec(line)).filter(Boolean))
    references.set(label.toLowerCase(), address);
  return blocks(lines, { references, depth: 0 });
}

/** Each reader gives the node that begins at a line and the line after it, or nothing if it is of another kind. */
function blocks(lines, { references, depth }) {
  const readers = depth < DEEPEST ? [indented, fenced, heading, rule, quote, list, table, paragraph] : [paragraph];
  const [found, within] = [[], { references, depth: depth + 1 }];
  for (let line = 0; line < lines.length; ) {
    if (isBlank(lines[line]) || DEFINITION.test(lines[line])) line++;
    else {
      let read;
      readers.find((reader) => (read = reader(lines, line, within)));
      found.push({ line, node: read[0] });
      line = read[1];
    }
  }
  return found;
}

const isBlank = (line) => !line.trim();

function firstFrom(lines, at, matches) {
  while (at < lines.length && !matches(lines[at], at)) at++;
  return at;
}

/** The line less so many columns of its indent, or null if it has fewer. */
function outdent(line, width) {
  let [at, column] = [0, 0];
  while (column < width && /[ \t]/.test(line[at] ?? "")) column += line[at++] === "\t" ? 4 - (column % 4) : 1;
  return column >= width ? " ".repeat(column - width) + line.slice(at) : isBlank(line) ? "" : null;
}

const endsText = (line) => isBlank(line) || [FENCE, HEADING, RULE, QUOTE, FIRST_ITEM].some((each) => each.test(line));
const codeOf = (lines) => ["pre", {}, lines.map((line) => `${line}\n`).join("")];

function indented(lines, at) {
  let end = firstFrom(lines, at, (line) => outdent(line, 4) === null);
  if (end === at) return;
  while (isBlank(lines[end - 1])) end--;
  return [codeOf(lines.slice(at, end).map((line) => outdent(line, 4))), end];
}

function fenced(lines, at) {
  const [, indent, fence] = FENCE.exec(lines[at]) ?? [];
  if (!fence) return;
  const end = firstFrom(lines, at + 1, (line) => /^ {0,3}(`+|~+)\s*$/.test(line) && line.includes(fence));
  return [codeOf(lines.slice(at + 1, end).map((line) => outdent(line, indent.length) ?? line.trimStart())), end + 1];
}

function heading(lines, at, { references }) {
  const [opening, marks] = HEADING.exec(lines[at]) ?? [];
  if (!marks) return;
  const text = lines[at].slice(opening.length).trim().replace(/ #+$/, "");
  return [[`h${marks.length}`, {}, ...inline(text, references)], at + 1];
}

const rule = (lines, at) => RULE.test(lines[at]) && [["hr", {}], at + 1];

function quote(lines, at, within) {
  if (!QUOTE.test(lines[at])) return;
  const end = firstFrom(lines, at, (line) => !QUOTE.test(line) && endsText(line));
  const own = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return [["blockquote", {}, ...blocks(own, within).map(({ node }) => node)], end];
}

function list(lines, at, within) {
  const first = ITEM.exec(lines[at]);
  if (!first) return;
  const items = [];
  let loose = false;
  for (let item; (item = ITEM.exec(lines[at]))?.[1].at(-1) === first[1].at(-1) && !RULE.test(lines[at]); ) {
    loose ||= items.length > 0 && isBlank(lines[at - 1]);
    const width = Math.max(item[0].length, item[1].length + 1);
    const ends = (line, at) =>
      outdent(line, width) === null && (isBlank(lines[at - 1]) || ITEM.test(line) || endsText(line));
    const end = firstFrom(lines, at + 1, ends);
    const own = [lines[at].slice(width), ...lines.slice(at + 1, end).map((line) => outdent(line, width) ?? line)];
    items.push(blocks(own, within));
    loose ||= items.at(-1).some(({ line }, place) => place > 0 && isBlank(own[line - 1]));
    at = end;
  }
  const shown = ({ node }) => (loose || node[0] !== "p" ? [node] : node.slice(2));
  const opening = first[2] ? ["ol", { start: Number(first[2]) }] : ["ul", {}];
  return [[...opening, ...items.map((item) => ["li", {}, ...item.flatMap(shown)])], at];
}

const cellsOf = (line) =>
  line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim().replaceAll("\\|", "|"));

/** How each column is aligned, if a table begins at this line. */
function columnsAt(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return;
  const rules = cellsOf(lines[at + 1]);
  if (rules.length !== cellsOf(lines[at]).length || !rules.every((each) => /^:?-+:?$/.test(each))) return;
  return rules.map((each) => (!each.endsWith(":") ? "start" : each.startsWith(":") ? "center" : "end"));
}

function table(lines, at, { references }) {
  const columns = columnsAt(lines, at);
  if (!columns) return;
  const row = (tag, line) => {
    const cells = cellsOf(line).slice(0, columns.length);
    return ["tr", {}, ...cells.map((cell, place) => [tag, { align: columns[place] }, ...inline(cell, references)])];
  };
  const end = firstFrom(lines, at + 2, endsText);
  const rows = lines.slice(at + 2, end).map((line) => row("td", line));
  return [["table", {}, ["thead", {}, row("th", lines[at])], ["tbody", {}, ...rows]], end];
}

function paragraph(lines, at, { references }) {
  const end = firstFrom(lines, at + 1, (line, at) => endsText(line) || UNDERLINE.test(line) || columnsAt(lines, at));
  const own = lines.slice(at, end).map((line) => line.trimStart());
  const children = inline(own.join("\n").trimEnd(), references);
  const underline = UNDERLINE.exec(lines[end]);
  return underline ? [[underline[1] ? "h1" : "h2", {}, ...children], end + 1] : [["p", {}, ...children], end];
}
