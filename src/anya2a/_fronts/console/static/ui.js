// Elements that pages share. Every string becomes a text node or an attribute's value, and never markup.

import { now, session, short, withQuery } from "./api.js";

const present = (children) => children.flat(2).filter((child) => child || child === 0);

/** `h("a.button", {href}, "Text")`. Children that are false, null or empty are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, ...children);
}

export function fill(element, ...children) {
  if (element.firstChild) element.replaceChildren();
  for (const child of present(children)) element.append(child);
  return element;
}

export const route = (page, values = {}) => withQuery(`#/${page}`, values);

/** Changes values in the address with no redraw, so that a reload and Back find them. */
export function setInAddress(values) {
  const page = location.hash.split("?")[0] || "#/";
  history.replaceState(null, "", withQuery(page, { ...inAddress(), ...values }));
}

export const inAddress = () => Object.fromEntries(new URLSearchParams(location.hash.replace(/^[^?]*/, "")));
export const link = (href, ...children) => h("a", { href }, ...children);
export const field = (label, control, hint) =>
  h("label", {}, h("span", {}, label), control, hint && h("small", {}, hint));
export const notice = (title, ...next) => h("div.notice", {}, h("strong", {}, title), h("p", {}, ...next));
export const heading = (title, ...tools) => h("div.heading", {}, h("h1", {}, title), h("div.tools", {}, ...tools));

/** A line for errors, which is hidden while it is empty. */
export function alertLine() {
  const line = h("p.alert", { role: "alert" });
  line.say = (text) => line.textContent !== text && fill(line, text);
  return line;
}

/** Runs `action` for a click or a submit, one at a time, and tells `alert` why it failed. */
export function guarded(alert, action) {
  let busy = false;
  return async (event) => {
    event?.preventDefault?.();
    if (busy) return;
    busy = true;
    alert.say("");
    try {
      return await action(event);
    } catch (error) {
      alert.say(error.message);
    } finally {
      busy = false;
    }
  };
}

export const button = (label, onclick, kind = "") => h(`button${kind}`, { type: "button", onclick }, label);

/** `options` are pairs of a value and its label. */
export function select(label, options, value, onchange) {
  const control = h(
    "select",
    { ariaLabel: label },
    options.map(([value, text]) => h("option", { value }, text)),
  );
  return Object.assign(control, { value: value ?? "", onchange: () => onchange?.(control.value) });
}

export const badge = (text, tone) => h(`span.badge.${tone}`, {}, text);

export const STATES = [
  "submitted",
  "working",
  "input-required",
  "auth-required",
  "completed",
  "failed",
  "canceled",
  "rejected",
];
const TONES = { completed: "good", failed: "bad", rejected: "bad", interrupted: "bad", canceled: "plain" };
export const isPaused = (state) => state.endsWith("-required");
export const isOver = (state) => state in TONES;
export const hasEnded = (state) => isOver(state) && state !== "interrupted";
export const toneOf = (state) => TONES[state] ?? (isPaused(state) ? "warn" : "busy");
export const stateBadge = (state) => badge(state, toneOf(state));

export function duration(ms) {
  if (ms < 1000) return `${Math.round(Math.max(ms, 0))} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 0)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

/** How long ago a time of the log's was. A page shows it again every second or so, and no finer. */
export function age(time) {
  const ms = Math.max(now() - time, 0);
  return ms < 10_000 ? `${Math.round(ms / 1000)} s` : duration(ms);
}

export function when(ms) {
  const date = new Date(ms);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}

export const isOwn = (owner) => !owner || owner === session.owner;

/** A persona's id is minted, so it goes by its name. That of another `owner` is private to it. */
export function nameIn(agents, id, owner) {
  if (!id.startsWith("personas/")) return short(id);
  const unknown = isOwn(owner) ? "Deleted persona" : "Persona";
  return agents.find((each) => each.id === id)?.name ?? `${unknown} (${id.split("/")[1].slice(0, 4)})`;
}

/** Two agents can have one name, so a menu adds the id where that differs. */
export const labelOf = ({ id, name }) => (name === short(id) ? name : `${name} (${short(id).slice(0, 24)})`);

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** Of a list of tasks, which counts only so far. */
export const totalOf = ({ total, exact }) => `${exact ? "" : "More than "}${count(total, "task")}`;

export function table(headers, rows) {
  const row = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h(tag, {}, cell)),
    );
  return h(
    "table.rows",
    {},
    h("thead", {}, row("th", headers)),
    h(
      "tbody",
      {},
      rows.map((cells) => row("td", cells)),
    ),
  );
}

export function definitions(values) {
  return h(
    "dl",
    {},
    Object.entries(values).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );
}

export function save(name, content) {
  // With its own type, a file of HTML or SVG could be opened as a page of this origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const LONGEST_CODE = 50_000;

export function code(text, label) {
  const block = h("pre", { tabIndex: 0, ariaLabel: label, role: "group" }, text.slice(0, LONGEST_CODE));
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(block); // There is no clipboard without https.
      copy.textContent = "Press Ctrl+C";
    }
    setTimeout(() => (copy.textContent = "Copy"), 2000);
  });
  const rest = text.length > LONGEST_CODE && button("Download all of it", () => save("data.json", text));
  return h("div.code", {}, block, h("div.tools", {}, rest, copy));
}

const SHELF = 24;

/** A grid that draws some of its items at a time, and its search box. It finds those whose `words` hold each one typed. */
export function shelves(noun, items, words, draw) {
  const grid = h("div.grid");
  const search = h("input", { type: "search", placeholder: `Find ${noun}`, ariaLabel: `Find ${noun}` });
  search.value = inAddress().find ?? "";
  const more = button("Show more", () => show(most + SHELF));
  const drawn = new Map();
  let most;
  function show(limit = SHELF) {
    most = limit;
    const wanted = search.value.toLowerCase().split(/\s+/);
    const matches = (text) => wanted.every((word) => text.includes(word));
    const found = items.filter((item) => matches(words(item).toLowerCase()));
    const cards = found.slice(0, most).map((item) => drawn.get(item) ?? drawn.set(item, draw(item)).get(item));
    fill(grid, cards.length ? cards : notice("Nothing matches.", "Try fewer letters."));
    more.hidden = found.length <= most;
  }
  search.oninput = () => {
    show();
    setInAddress({ find: search.value });
  };
  show();
  const update = whenLeftAlone(grid, (newer) => {
    items = newer;
    drawn.clear();
    show(most);
  });
  return { search, list: h("div.stack", {}, grid, more), update };
}

/** On a touch screen, :hover stays on whatever was last tapped. */
const IN_USE = matchMedia("(pointer: coarse)").matches ? ":focus-within" : ":hover, :focus-within";
export const PAUSED = "Paused while you are in the list.";
export const isInUse = (element) => element.matches(IN_USE);

/**
 * Makes a function that redraws a live list, so that nothing moves under the pointer or the keyboard's focus.
 * While either is in the list, it returns false, and its last call takes effect once they have left.
 */
export function whenLeftAlone(list, redraw) {
  let waiting = null;
  const update = (...values) => {
    waiting = isInUse(list) ? values : null;
    if (!waiting) redraw(...values);
    return !waiting;
  };
  // While these events are sent, the list may still match, and the focus has not yet arrived anywhere.
  for (const kind of ["pointerleave", "focusout"])
    list.addEventListener(kind, () => setTimeout(() => waiting && update(...waiting)));
  return update;
}
