// A task's steps and the tasks that it called, as a waterfall. Rows are changed in place, so they keep the focus.

import { now } from "./api.js";
import { badge, button, count, duration, fill, h, isInUse, link, route, toneOf, when } from "./ui.js";

const TONES = { waiting: "warn", "cut off": "bad", kept: "plain" };
const NOUNS = { task: "call", call: "call", step: "step", once: "step", ask: "answer", sleep: "sleep" };
/** Levels that are indented. Deeper ones would leave a phone no room for the name. */
const DEEPEST = 6;

/** A section that is hidden until `update(root)` gives it a task with children or usage. */
export function waterfall() {
  const [list, totals, ticks] = [h("ol.tree"), h("span.muted"), h("div")];
  const title = h("div.heading", {}, h("h2", {}, "Steps and calls"), totals);
  const axis = h("small.axis", { ariaHidden: "true" }, ticks);
  const pane = h("div.waterfall", { tabIndex: 0, role: "group", ariaLabel: "Waterfall" }, axis, list);
  const section = h("section.card.stack", { hidden: true }, title, pane);
  const [rows, folded] = [new Map(), new Set()];
  let root;

  function fold(key) {
    if (!folded.delete(key)) folded.add(key);
    draw();
  }

  function draw() {
    const nodes = [...walk(root, folded)];
    const open = nodes.some(({ node }) => node.ended === null && node.state !== "cut off");
    const end = nodes.reduce((most, { node }) => Math.max(most, node.ended ?? node.began), open ? now() : 0);
    const span = Math.max(end - root.began, 1);
    const shown = nodes
      .filter(({ hidden }) => !hidden)
      .map(({ node, depth, key }) => {
        const row =
          rows.get(key) ??
          rows
            .set(
              key,
              drawRow(node, depth, () => fold(key)),
            )
            .get(key);
        row.update(node, root.began, span, !folded.has(key));
        return row;
      });
    arrange(list, shown);
    const usage = usageOf(sum(nodes.filter(({ node }) => node.kind === "task").map(({ node }) => node.usage)));
    const calls = nodes.filter(({ node, depth }) => depth && NOUNS[node.kind] === "call").length;
    fill(totals, [count(nodes.length - 1 - calls, "step"), count(calls, "call"), ...usage].join(" · "));
    fill(
      ticks,
      ["0", duration(span / 2), duration(span)].map((text) => h("span", {}, text)),
    );
    section.hidden = !root.children.length && !usage.length;
    section.isOpen = nodes.some(({ node }) => node.kind === "task" && node.ended === null);
  }

  section.update = (newer) => draw((root = newer));
  for (const kind of ["pointerleave", "focusout"]) list.addEventListener(kind, () => setTimeout(draw));
  return section;
}

/** Puts the rows in order. Those down to the last that has the pointer or the focus stay as they are. */
function arrange(list, rows) {
  const present = [...list.children];
  const fixed = new Set(isInUse(list) ? present.slice(0, present.findLastIndex(isInUse) + 1) : []);
  const rest = rows.slice(rows.findLastIndex((row) => fixed.has(row)) + 1);
  const wanted = new Set(rest);
  for (const row of present) if (!fixed.has(row) && !wanted.has(row)) row.remove();
  let place = list.children[fixed.size] ?? null;
  for (const row of rest) {
    if (row === place) place = place.nextSibling;
    else list.insertBefore(row, place);
  }
}

/** A step's id may recur in another turn of its task, so its key has its time too. */
function* walk(node, folded, depth = 0, parent = "", hidden = false) {
  const key = node.kind === "task" ? node.id : `${parent} ${node.id} ${node.began}`;
  yield { node, depth, key, hidden };
  for (const child of node.children) yield* walk(child, folded, depth + 1, node.id, hidden || folded.has(key));
}

function sum(usages) {
  const totals = new Map();
  for (const [what, amount] of usages.flatMap(Object.entries)) totals.set(what, (totals.get(what) ?? 0) + amount);
  return Object.fromEntries(totals);
}

const AMOUNT = new Intl.NumberFormat([], { maximumFractionDigits: 6 });
const usageOf = (usage) =>
  Object.entries(usage).map(([what, amount]) => `${AMOUNT.format(amount)} ${what.replaceAll("_", " ")}`);

/** It follows the badge of the node's state. */
function waitOf({ kind, state, until, children }) {
  if (state === "waiting") return kind === "sleep" ? until && `until ${when(until)}` : "for an answer";
  const open = state === "working" ? children.filter((child) => child.ended === null) : [];
  const counts = [...Map.groupBy(open, ({ kind }) => NOUNS[kind])].map(([noun, { length }]) => count(length, noun));
  return counts.length > 0 && `on ${new Intl.ListFormat("en").format(counts)}`;
}

function drawRow({ kind, id, name }, depth, onfold) {
  const folder = Object.assign(button("", onfold, ".fold"), { ariaLabel: `Steps of ${name}` });
  const label =
    kind !== "task" ? [h("small", {}, `${kind} `), name] : depth ? link(route("tasks", { id }), name) : name;
  const title = h("span", {}, folder, h("span.gist", { title: name }, label));
  title.style.paddingLeft = `${Math.min(depth, DEEPEST)}rem`;
  const [facts, bar] = [h("span.muted"), h("i")];
  const row = h("li", { ariaLevel: depth + 1 }, title, facts, h("span.track", {}, bar));
  let shown, placed;
  row.update = (node, start, span, expanded) => {
    const took = (node.ended ?? start + span) - node.began;
    const share = (ms) => `${((100 * ms) / span).toFixed(1)}%`;
    const [left, width] = [share(node.began - start), share(took)];
    if (placed !== (placed = left + width)) Object.assign(bar.style, { left, width });
    const state = node.kept && node.state === "completed" ? "kept" : node.state;
    const time = node.kept ? "from an earlier attempt" : duration(took);
    const notes = [waitOf(node), time, ...usageOf(node.usage), node.error].filter(Boolean).join(" · ");
    if (shown === (shown = [state, notes, expanded, node.children.length > 0].join())) return;
    bar.className = TONES[state] ?? toneOf(state);
    Object.assign(folder, { disabled: !node.children.length, ariaExpanded: String(expanded) });
    fill(facts, badge(state, bar.className), " ", notes);
  };
  return row;
}
