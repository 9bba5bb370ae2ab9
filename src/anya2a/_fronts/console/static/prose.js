// Markdown that is still arriving. Finished blocks are left alone, so the work is linear however the text is cut.

import { drawNode } from "./content.js";
import { parse } from "./markdown.js";
import { fill, h } from "./ui.js";

/** An open block longer than this is parsed again only once it has grown by a quarter. */
const SHORT = 4000;
/** Characters of one text that are parsed. The rest is shown as it is. */
const MOST = 500_000;
const LINE_END = /\r\n?|\n/;

function drawBlock({ node }) {
  const block = drawNode(node);
  if (node[0] !== "pre") block.dir = "auto";
  return block;
}

export class Prose {
  element = h("div.prose");
  #whole = "";
  #references = new Map();
  /** The text whose blocks may yet change, its length when it was last parsed, and its elements. */
  #open = "";
  #parsed = 0;
  #blocks = [];
  /** Text that is shown before it is parsed. */
  #tail = h("span.raw");

  add(text) {
    const room = MOST - this.#whole.length;
    if (!room) return this.#tail.append(text);
    this.#whole += text.slice(0, room);
    this.#open += text.slice(0, room);
    if (text.length >= room) {
      this.#draw(true);
      this.element.append(fill(this.#tail, text.slice(room)));
    } else if (this.#open.length > SHORT && this.#open.length < this.#parsed * 1.25) this.#showRaw(text);
    else this.#draw(false);
  }

  /** No more text will come. */
  end() {
    if (this.#whole.length < MOST && (this.#tail.parentNode || this.#references.size)) this.#draw(true);
  }

  #draw(last) {
    if (last && this.#references.size) {
      this.#open = this.#whole; // A link may be defined far from where it is used.
      fill(this.element);
    }
    for (const each of [...this.#blocks, fill(this.#tail)]) each.remove();
    const lines = this.#open.split(LINE_END);
    const blocks = parse(lines.at(-1) ? lines : lines.slice(0, -1), this.#references);
    const elements = blocks.map(drawBlock);
    for (const each of elements) this.element.append(each);
    // A block is sure to be one, and so to have ended those before it, once two of its lines are whole.
    const sure = blocks.findLastIndex(({ line }) => line + 2 < lines.length);
    if (sure > 0) this.#open = lines.slice(blocks[sure].line).join("\n").replace(/\n$/, this.#open.at(-1));
    this.#blocks = elements.slice(Math.max(sure, 0));
    this.#parsed = this.#open.length;
    const space = this.#open.slice(this.#open.trimEnd().length); // The parser drops it.
    if (!last && space && this.#parsed > SHORT) this.#showRaw(space);
  }

  #showRaw(text) {
    let holder = this.element;
    while (holder.lastElementChild?.matches("p, pre, ul, ol, li, blockquote")) holder = holder.lastElementChild;
    if (!this.#tail.parentNode) holder.append(this.#tail);
    this.#tail.append(text);
  }
}
