// A task's events as rows with their times. Each opens to its JSON.

import { api, session, taskPath, withQuery } from "./api.js";
import { STATES, badge, button, code, count, duration, field, fill, h, notice, select, toneOf } from "./ui.js";

/** A list with its `rows`. `add(rows)` takes those that come after the last. */
export function timeline(id, signal) {
  const list = Object.assign(h("ol.timeline"), { rows: [] });
  const { rows } = list;
  list.add = (newer) => {
    for (const row of newer) {
      const run = rows.at(-1);
      if (run && row.first !== run.last + 1) continue; // Another look was quicker.
      if (row.artifact !== null && run?.artifact === row.artifact) {
        Object.assign(run, { last: row.last, until: row.until, gist: (run.gist + row.gist).slice(0, 300) });
      } else {
        rows.push(row);
        list.append(drawRow(id, row, signal));
      }
    }
    if (newer.length) for (const item of list.children) item.place(rows[0].at, rows.at(-1).until);
  };
  return list;
}

/** A row that opens to its event's JSON. `place` sets its times and its bar, given those of the whole task. */
function drawRow(id, row, signal) {
  const [offset, gist, span, bar] = [h("span.muted"), h("span.gist"), h("span.muted"), h("i")];
  const isState = STATES.includes(row.kind);
  const summary = h(
    "summary",
    {},
    offset,
    h("span", {}, badge(row.kind, isState ? toneOf(row.kind) : "plain")),
    gist,
    span,
    h("span.track", {}, bar),
  );
  const details = h("details", {}, summary);
  const number = h("input", { type: "number", min: row.first, value: row.first });
  details.ontoggle = () => details.children.length === 1 && details.append(inspector(id, number, signal));
  const item = h("li", {}, details);
  item.place = (start, end) => {
    const share = (ms) => `${(100 * ms) / Math.max(end - start, 1)}%`;
    Object.assign(bar.style, { left: share(row.at - start), width: share(row.until - row.at) });
    offset.textContent = `+${duration(row.at - start)}`;
    gist.textContent = row.gist;
    span.textContent =
      row.last > row.first ? `${count(row.last - row.first + 1, "chunk")}, ${duration(row.until - row.at)}` : "";
    number.max = row.last;
  };
  return item;
}

function inspector(id, number, signal) {
  const output = h("div", {}, h("p.muted", {}, "Loading…"));
  const dialect = select(
    "Dialect",
    session.dialects.map((name) => [name, name]),
    sessionStorage.getItem("dialect") ?? "1.0",
    show,
  );
  let asked = 0;
  async function show() {
    if (!number.value || !number.reportValidity()) return;
    sessionStorage.setItem("dialect", dialect.value);
    const mine = ++asked;
    const drawn = await api(withQuery(`${taskPath(id)}/events/${number.valueAsNumber}`, { dialect: dialect.value }), {
      signal,
    }).then(
      ({ json }) => code(json, "Event as JSON"),
      (error) => notice(error.message, button("Try again", show)),
    );
    if (mine === asked) fill(output, drawn);
  }
  number.onchange = show;
  show();
  return h("div.stack.inspector", {}, h("div.tools", {}, field("Dialect", dialect), field("Event", number)), output);
}
