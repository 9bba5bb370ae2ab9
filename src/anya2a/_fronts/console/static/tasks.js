// The live list of tasks, whichever process ran them, with its filters and its search.

import { accountFilter } from "./accounts.js";
import { api, poll, session, taskPath, withQuery } from "./api.js";
import { taskPage } from "./task.js";
import {
  PAUSED,
  STATES,
  age,
  alertLine,
  button,
  duration,
  fill,
  guarded,
  h,
  hasEnded,
  heading,
  isOwn,
  isPaused,
  link,
  nameIn,
  notice,
  route,
  select,
  stateBadge,
  totalOf,
  when,
  whenLeftAlone,
} from "./ui.js";

const STATE_CHOICES = [
  ["", "Any state"],
  ...[...STATES, "interrupted"].map((each) => [each, each]),
  ["failures", "failed or rejected"],
  ["waiting", "waiting for an answer"],
];
export const SPANS = [
  ["1", "Last hour"],
  ["24", "Last 24 hours"],
  ["168", "Last 7 days"],
  ["720", "Last 30 days"],
];
const UUID = /^[0-9a-f-]{36}$/i;
const INDEXING = "Still indexing, so some matches may be missing.";

export const tasksPage = ({ id, ...filters }, signal) => (id ? taskPage(id, signal) : listPage(filters, signal));

async function listPage({ owner, agent, state, hours, context, find, page }, signal) {
  const filters = { owner, agent, state, hours, context, find };
  const open = (changes) => (location.hash = route("tasks", { ...filters, ...changes }));
  const [{ agents, logged }, account] = await Promise.all([
    api(withQuery("console/api/agents", { owner }), { signal }),
    accountFilter("tasks", filters, signal),
  ]);
  const known = new Set([...agents.map(({ id }) => id), ...logged, ...(agent ? [agent] : [])]);
  const names = [...known].map((id) => [id, nameIn(agents, id, owner)]);
  names.sort((one, other) => one[1].localeCompare(other[1]));
  const [alert, total, note] = [alertLine(), h("span"), h("span", { role: "status" })];
  const older = button("Older", () => open({ page: older.value }));
  const isFiltered = page || agent || state || hours || context || find;
  const widen = session.operator &&
    owner !== "*" && [link(route("tasks", { ...filters, owner: "*" }), "Look in all accounts"), ". "];
  const empty = isFiltered
    ? notice("No task matches.", widen, link(route("tasks", { owner }), "Clear the filters"), ".")
    : notice(
        "There are no tasks yet.",
        link("#/chat", "Send a message"),
        ". Calls from other clients appear here too, as they happen.",
      );
  const list = taskTable(agents, !isOwn(owner));
  const say = (text) => note.textContent !== text && fill(note, text);
  const arrange = whenLeftAlone(list, (found) => {
    list.arrange(found.tasks);
    [list.hidden, empty.hidden] = [!found.tasks.length, found.tasks.length > 0 || !found.whole];
    Object.assign(older, { value: found.next, disabled: !found.next });
    say(found.whole ? "" : INDEXING);
  });

  async function look() {
    const found = await api(withQuery("console/api/tasks", { ...filters, page }), { signal });
    fill(total, totalOf(found));
    list.refresh(found.tasks);
    if (!arrange(found)) say(!found.whole ? INDEXING : list.shows(found.tasks) ? "" : PAUSED);
  }

  await look();
  poll(signal, 1500, look, alert.say);
  const filter = (key, label, options) => select(label, options, filters[key], (value) => open({ [key]: value }));
  return [
    heading(
      "Tasks",
      context &&
        h("a.button", { href: route("tasks", { ...filters, context: null }), title: context }, "One conversation ✕"),
      account,
      filter("agent", "Agent", [["", "All agents"], ...names]),
      filter("state", "State", STATE_CHOICES),
      filter("hours", "Time", [["", "Any time"], ...SPANS]),
    ),
    searchForm(find, alert, open),
    h("div.figures.muted", {}, total, note),
    list,
    empty,
    alert,
    h("div.tools", {}, h("span.grow"), page && h("a.button", { href: route("tasks", filters) }, "Newest"), older),
  ];
}

/** A task's own id opens it, whatever the filters are. */
function searchForm(find, alert, open) {
  const placeholder = "Words, or the id of a task or a context";
  const box = h("input", { type: "search", placeholder, ariaLabel: "Find tasks", maxLength: 1024, value: find ?? "" });
  const onsubmit = guarded(alert, async () => {
    const text = box.value.trim();
    const path = withQuery(taskPath(text.toLowerCase()), { after: 2 ** 31 - 1 });
    const task = UUID.test(text) && (await api(path).catch(() => null));
    if (task) location.hash = route("tasks", { id: task.id });
    else open({ find: text });
  });
  return h("form.search", { onsubmit, role: "search" }, box, h("button", {}, "Search"));
}

/** `refresh(tasks)` changes the cells of the rows that it has, and `arrange(tasks)` changes which rows it has. */
function taskTable(agents, withAccounts) {
  const columns = Object.entries({
    State: (task) => stateBadge(task.state),
    ...(withAccounts && { Account: (task) => task.owner }),
    Agent: (task) => [task.parent && childMark(), nameIn(agents, task.agent, task.owner)],
    Message: (task) => link(route("tasks", { id: task.id }), task.gist.trim() || "[no text]"),
    Time: timeOf,
    Updated: (task) => when(task.updated),
  });
  const cell = (tag, name, content) => h(`${tag}.${name.toLowerCase()}-column`, {}, content);
  const headers = columns.map(([name]) => cell("th", name, name));
  const body = h("tbody");
  const element = h("div.card.sheet.tasks", {}, h("table.rows", {}, h("thead", {}, h("tr", {}, headers)), body));
  let rows = new Map();

  function drawRow(task) {
    const cells = columns.map(([name, draw]) => cell("td", name, draw(task)));
    return h("tr", {}, cells);
  }

  element.shows = (tasks) => String(tasks.map(({ id }) => id)) === String([...rows.keys()]);
  element.refresh = (tasks) => {
    for (const task of tasks.filter(({ id }) => rows.has(id))) {
      const newer = [...drawRow(task).cells];
      for (const shown of [...rows.get(task.id).cells])
        if (shown.textContent !== newer[shown.cellIndex].textContent) shown.replaceWith(newer[shown.cellIndex]);
    }
  };
  element.arrange = (tasks) => {
    if (element.shows(tasks)) return;
    rows = new Map(tasks.map((task) => [task.id, rows.get(task.id) ?? drawRow(task)]));
    fill(body, [...rows.values()]);
  };
  return element;
}

function childMark() {
  const title = "Called by another task";
  return h("span.called", { role: "img", ariaLabel: title, title });
}

function timeOf({ state, started, updated }) {
  if (hasEnded(state)) return duration(updated - started);
  if (state === "interrupted") return "";
  return isPaused(state) ? `waiting ${age(updated)}` : `running ${age(started)}`;
}
