// Every task of the caller's in the log, whichever process ran it, and one task's timeline.

import { api, poll, session, taskPath, withQuery } from "./api.js";
import { canceler } from "./cancel.js";
import { transcript } from "./transcript.js";
import { waterfall } from "./tree.js";
import {
  alertLine,
  badge,
  button,
  code,
  count,
  definitions,
  duration,
  field,
  fill,
  guarded,
  h,
  hasEnded,
  heading,
  isOver,
  isPaused,
  keepFocus,
  link,
  nameIn,
  notice,
  route,
  select,
  stateBadge,
  table,
  toneOf,
  when,
} from "./ui.js";

const STATES = [
  "submitted",
  "working",
  "input-required",
  "auth-required",
  "completed",
  "failed",
  "canceled",
  "rejected",
];
const FAILURES = ["failures", "failed or rejected"];
const LONG_TIMELINE = 200;
export const SPANS = [
  ["1", "Last hour"],
  ["24", "Last 24 hours"],
  ["168", "Last 7 days"],
  ["720", "Last 30 days"],
];

export const tasksPage = ({ id, ...filters }, signal) => (id ? taskPage(id, signal) : listPage(filters, signal));

async function listPage({ agent, state, hours, context, page }, signal) {
  const filters = { agent, state, hours, context };
  const { agents, logged } = await api("console/api/agents", { signal });
  const known = new Set([...agents.map(({ id }) => id), ...logged, ...(agent ? [agent] : [])]);
  const names = [...known].map((id) => [id, nameIn(agents, id)]).sort((one, other) => one[1].localeCompare(other[1]));
  const alert = alertLine();
  const [results, total] = [h("div"), h("span.muted.grow")];
  const older = button("Older", () => (location.hash = route("tasks", { ...filters, page: older.value })));
  let shown;

  async function look() {
    const found = await api(withQuery("console/api/tasks", { ...filters, page }), { signal });
    if (shown === (shown = JSON.stringify(found))) return;
    const empty =
      page || Object.values(filters).some(Boolean)
        ? notice("No task matches.", link("#/tasks", "Clear the filters"), ".")
        : notice(
            "There are no tasks yet.",
            link("#/chat", "Send a message"),
            ". Calls from other clients appear here too, as they happen.",
          );
    const rows = table(
      ["State", "Agent", "Message", "Took", "Updated"],
      found.tasks.map((task) => cellsOf(task, agents)),
    );
    keepFocus(results, () => fill(results, found.tasks.length ? h("div.card.tasks", {}, rows) : empty));
    fill(total, count(found.total, "task"));
    Object.assign(older, { value: found.next, disabled: !found.next });
  }

  await look();
  poll(signal, 1500, look, alert.say);
  const filter = (key, label, options) =>
    select(label, options, filters[key], (value) => (location.hash = route("tasks", { ...filters, [key]: value })));
  const wanted = h("input", {
    type: "search",
    placeholder: "Open by task id",
    ariaLabel: "Task id",
    required: true,
  });
  return [
    heading(
      "Tasks",
      context &&
        h("a.button", { href: route("tasks", { ...filters, context: null }), title: context }, "One conversation ✕"),
      filter("agent", "Agent", [["", "All agents"], ...names]),
      filter("state", "State", [["", "Any state"], ...STATES.map((each) => [each, each]), FAILURES]),
      filter("hours", "Time", [["", "Any time"], ...SPANS]),
      h(
        "form",
        { onsubmit: guarded(alert, () => (location.hash = route("tasks", { id: wanted.value.trim() }))) },
        wanted,
      ),
    ),
    alert,
    results,
    h("div.tools", {}, total, page && h("a.button", { href: route("tasks", filters) }, "Newest"), older),
  ];
}

function cellsOf({ id, agent, state, gist, started, updated }, agents) {
  const took = isOver(state) || isPaused(state) ? duration(updated - started) : "…";
  return [
    stateBadge(state),
    nameIn(agents, agent),
    link(route("tasks", { id }), gist.trim() || "[no text]"),
    took,
    when(updated),
  ];
}

async function taskPage(id, signal) {
  const alert = alertLine();
  const [state, list] = [h("span"), h("ol.timeline")];
  const cancel = canceler(
    () => id,
    () => look(rows.length < LONG_TIMELINE),
  );
  const more = button(
    "Show later events",
    guarded(alert, () => look(true)),
  );
  const [tree, cause] = [waterfall(), h("section.card.stack")];
  const rows = [];
  let task, said;

  /** Resolves to whether the task may still change. */
  async function look(withRows) {
    task = await api(withQuery(taskPath(id), { after: withRows ? rows.at(-1)?.last : 2 ** 31 - 1 }), { signal });
    for (const row of task.rows) {
      const run = rows.at(-1);
      if (run && row.first !== run.last + 1) continue; // Another look was quicker.
      if (row.artifact !== null && run?.artifact === row.artifact) {
        Object.assign(run, { last: row.last, until: row.until, gist: (run.gist + row.gist).slice(0, 300) });
      } else {
        rows.push(row);
        list.append(drawRow(id, row, signal));
      }
    }
    if (task.rows.length) for (const item of list.children) item.place(rows[0].at, rows.at(-1).until);
    fill(state, stateBadge(task.state));
    said?.update(task);
    cancel.button.hidden = hasEnded(task.state);
    more.hidden = rows.at(-1).last >= task.events;
    const over = hasEnded(task.state); // The tree is read after this, so that of an ended task is its last.
    const found = await api(`${taskPath(id)}/tree`, { signal });
    tree.update(found.root);
    fill(cause, found.cause && [h("h2", {}, "Cause"), code(found.cause, "Traceback")]);
    return !over;
  }

  const [{ agents }] = await Promise.all([api("console/api/agents", { signal }), look(true)]);
  // A long timeline grows only when asked to, but the state is always kept up to date.
  if (!hasEnded(task.state)) poll(signal, 700, () => look(rows.length < LONG_TIMELINE), alert.say);
  said = transcript(task, signal);
  const { agent, context } = task;
  const facts = {
    Task: h("code", {}, id),
    Context: link(route("tasks", { context }), h("code", {}, context)),
    "Called by": task.parent && link(route("tasks", { id: task.parent }), h("code", {}, task.parent)),
    Began: when(rows[0].at),
  };
  return [
    heading(
      [nameIn(agents, agent), " ", state],
      cancel.button,
      h("a.button", { href: route("chat", { agent, context }) }, "Open in chat"),
    ),
    definitions(facts),
    ...cancel.lines,
    alert,
    cause,
    tree,
    h(
      "div.columns",
      {},
      h("section.card.stack", {}, h("h2", {}, "Timeline"), list, more),
      h("section.card.stack", {}, h("h2", {}, "What was said"), said),
    ),
  ];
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
