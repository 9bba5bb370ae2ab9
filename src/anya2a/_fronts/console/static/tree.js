// A task's steps and the tasks that it called, as a waterfall. Rows are changed in place, so they keep the focus.

import { badge, duration, fill, h, link, route, toneOf, when } from "./ui.js";

const TONES = { waiting: "warn", "cut off": "bad" };
/** Levels that are indented. Deeper ones would leave a phone no room for the name. */
const DEEPEST = 6;

/** A section that is hidden until `update(root)` gives it a task with children. */
export function waterfall() {
  const list = h("ol.tree");
  const section = h("section.card.stack", { hidden: true }, h("h2", {}, "Steps and calls"), list);
  const rows = new Map();
  section.update = (root) => {
    const nodes = flatten(root, 0, "");
    const end = nodes.reduce((most, { node }) => Math.max(most, node.ended ?? Date.now()), root.began + 1);
    let place = list.firstChild;
    for (const { node, depth, key } of nodes) {
      const row = rows.get(key) ?? rows.set(key, drawRow(node, depth)).get(key);
      if (row === place) place = place.nextSibling;
      else list.insertBefore(row, place);
      row.update(node, root.began, end);
    }
    while (list.children.length > nodes.length) list.lastChild.remove(); // Such as an earlier attempt at a step.
    section.hidden = !root.children.length;
  };
  return section;
}

/** A step's id may recur in another turn of its task, so its key has its time too. */
function flatten(node, depth, parent) {
  const key = node.kind === "task" ? node.id : `${parent} ${node.id} ${node.began}`;
  return [{ node, depth, key }, ...node.children.flatMap((child) => flatten(child, depth + 1, node.id))];
}

function waitOf({ kind, state, until, children }) {
  if (state === "waiting" && kind === "sleep") return until && `until ${when(until)}`;
  if (state === "waiting" || state === "input-required") return "for an answer";
  const open = state === "working" ? children.filter((child) => child.ended === null) : [];
  return open.length > 0 && `waits for ${open[0].name}${open.length > 1 ? ` and ${open.length - 1} more` : ""}`;
}

function drawRow({ kind, id, name }, depth) {
  const label = kind !== "task" ? `${kind} ${name}` : depth ? link(route("tasks", { id }), name) : name;
  const [title, facts, bar] = [h("span.gist", { title: name }, label), h("span.muted"), h("i")];
  title.style.paddingLeft = `${Math.min(depth, DEEPEST)}rem`;
  const row = h("li", {}, title, facts, h("span.track", {}, bar));
  let shown;
  row.update = (node, start, end) => {
    const took = (node.ended ?? end) - node.began;
    const share = (ms) => `${((100 * ms) / (end - start)).toFixed(1)}%`;
    Object.assign(bar.style, { left: share(node.began - start), width: share(took) });
    const usage = Object.entries(node.usage).map(([what, amount]) => `${amount} ${what.replaceAll("_", " ")}`);
    const notes = [waitOf(node), duration(took), ...usage, node.error].filter(Boolean).join(" · ");
    if (shown === (shown = node.state + notes)) return;
    fill(facts, badge(node.state, TONES[node.state] ?? toneOf(node.state)), " ", notes);
  };
  return row;
}
