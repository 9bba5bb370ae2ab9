// What agents and users say, as elements. Nothing here fetches: a picture shows only if its bytes came with the reply.

import { button, code, count, h, save } from "./ui.js";

const PLAIN = new Set("p br hr em strong s code blockquote ul li thead tbody tr".split(" "));
const SHOWN_TYPE = /^(image|audio)\/[\w.+-]+$/i;

/** A link that the user may choose to follow, with its real address as its tooltip. Other schemes stay text. */
function outside(address, ...children) {
  const url = URL.canParse(address) && new URL(address);
  if (!["http:", "https:", "mailto:"].includes(url.protocol)) return h("span", { title: address }, ...children);
  return h("a", { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" }, ...children);
}

/** A node of the tree that markdown.js makes. */
export function drawNode(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...nodes] = node;
  const children = nodes.map(drawNode);
  if (tag === "a") return outside(attributes.href, children);
  if (tag === "img" && attributes.src.startsWith("data:image/"))
    return h("img", { src: attributes.src, alt: children[0] });
  if (tag === "img") return outside(attributes.src, `Image, not loaded: ${children[0] || attributes.src}`);
  if (tag === "table" || tag === "pre") return h(tag, { tabIndex: 0 }, children); // So a keyboard can scroll it.
  if (tag === "ol") return h("ol", { start: attributes.start }, children);
  if (tag === "td" || tag === "th") return h(`${tag}.${attributes.align}`, {}, children);
  if (/^h[1-6]$/.test(tag)) return h(`h${Math.min(Number(tag[1]) + 1, 6)}`, {}, children); // The page has the h1.
  return h(PLAIN.has(tag) ? tag : "span", {}, children);
}

export function drawPart({ text, json, bytes, url, type, name }) {
  if (text !== undefined) return h("p.raw", { dir: "auto" }, text);
  if (json !== undefined) return code(json, name ?? "Data");
  const label = h("bdi", {}, name || "file");
  if (url !== null) return h("p.file", {}, label, outside(url, url.slice(0, 200)));
  const [, kind] = type?.split(";")[0].trim().match(SHOWN_TYPE) ?? [];
  const src = kind && `data:${type.split(";")[0].trim()};base64,${bytes}`;
  const preview =
    kind && (/image/i.test(kind) ? h("img", { src, alt: name ?? "Image" }) : h("audio", { src, controls: true }));
  const size = Math.floor((bytes.length * 3) / 4) - bytes.slice(-2).replace(/[^=]/g, "").length;
  const download = button("Download", () => save(name || "file", decode(bytes)));
  download.ariaLabel = `Download ${name || "file"}`;
  return h("figure", {}, preview, h("figcaption.file", {}, label, h("span.muted", {}, count(size, "byte")), download));
}

function decode(base64) {
  const binary = atob(base64);
  return new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
}
