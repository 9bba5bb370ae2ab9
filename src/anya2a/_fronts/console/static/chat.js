// A conversation with one agent. The log holds it, so the page keeps only the unsent draft.

import { noAgents } from "./agents.js";
import { api, poll, send, short, withQuery } from "./api.js";
import { canceler } from "./cancel.js";
import { composer } from "./composer.js";
import { keep, kept } from "./drafts.js";
import { pinnedScroller } from "./scroller.js";
import { transcript } from "./transcript.js";
import {
  alertLine,
  button,
  fill,
  guarded,
  h,
  hasEnded,
  isPaused,
  labelOf,
  link,
  notice,
  route,
  select,
  setInAddress,
  when,
  whenLeftAlone,
} from "./ui.js";

/** The Chat tab leads back to the conversation that was last open. */
export function pointChatTab(place = kept("chat")) {
  keep("chat", place);
  document.querySelector('nav a[href^="#/chat"]').href = route("chat", place ?? {});
}

export async function chatPage({ agent: wanted, context, say }, signal) {
  const { agents } = await api("console/api/agents", { signal });
  if (!agents.length) return noAgents();
  const name = wanted ?? kept("chat")?.agent;
  const agent = agents.find(({ id }) => name === id || name === short(id)) ?? (!wanted && agents[0]);
  if (!agent)
    return notice(
      "This gateway has no such agent.",
      link("#/agents", "Choose another"),
      ", or ",
      link("#/tasks", "read its tasks"),
      ".",
    );

  const alert = alertLine();
  const read = (path, values) => api(withQuery(`console/api/${path}`, { agent: agent.id, ...values }), { signal });
  const log = h("div.stack", {}, notice(`Say something to ${agent.name}.`, agent.description));
  const recent = h("ul.recent");
  const showRecent = whenLeftAlone(recent, (items) => fill(recent, items));
  const earlier = button(
    "Show earlier messages",
    guarded(alert, () => showPage(earlier.value)),
  );
  const shown = new Map(); // Each task's element, by its id. Ids are in order of time.
  let latest = null; // The newest task, which is the one that is followed, answered in words and canceled.
  let loading = null; // The others load in turn, to spare connections.

  function show(task) {
    const { id } = task;
    if (shown.has(id)) return shown.get(id).update(task);
    if (!latest) fill(log, Object.assign(earlier, { hidden: true }));
    const follow = !latest || id > latest.id;
    const element = transcript(task, signal, {
      follow,
      after: !follow && loading,
      onstate: (told) => latest.id === id && setLatest({ id, ...told }),
      approve: (yes, question) => approve({ yes, taskId: id, question }),
      footer: () => link(route("tasks", { id }), "Timeline"),
    });
    const later = [...shown.keys()].filter((each) => each > id).sort();
    log.insertBefore(element, shown.get(later[0]) ?? null);
    shown.set(id, element);
    loading = element.ready;
    if (!follow) return;
    shown.get(latest?.id)?.unfollow();
    cancel.clear();
    setLatest({ id, state: "submitted" });
  }

  function setLatest(task) {
    latest = task;
    box.setState(task.state);
    box.hidden = Boolean(task.isPassedUp);
    if (hasEnded(task.state) && document.activeElement === cancel.button) box.focus();
    cancel.button.hidden = hasEnded(task.state);
  }

  /** Shows a page of the conversation's tasks, whoever sent them. */
  async function showPage(page) {
    if (!context) return;
    const { tasks, next } = await read("tasks", { context, page });
    const isFirst = !latest;
    tasks.sort((one, other) => (one.id < other.id ? 1 : -1)).forEach(show);
    if (page || isFirst) Object.assign(earlier, { value: next, hidden: !next });
  }

  async function deliver(parts, to) {
    const task = await send(agent.id, parts, to);
    context = task.contextId;
    if (signal.aborted) return;
    scroller.pin();
    if (to.taskId) return;
    keepPlace();
    show({ id: task.id, agent: agent.id });
    listRecent();
  }

  const approve = guarded(alert, async ({ yes, ...to }) => {
    await deliver([{ data: { approve: yes } }], to);
    box.focus();
    return true;
  });

  async function listRecent() {
    const found = await read("conversations").catch((error) => void fill(recent, h("li.muted", {}, error.message)));
    if (!found) return;
    const items = found.conversations.map(({ id, gist, updated }) => {
      const to = { href: route("chat", { agent: agent.id, context: id }), ariaCurrent: id === context ? "true" : null };
      return h("li", {}, h("a", to, h("span", {}, gist), h("small", {}, when(updated))));
    });
    showRecent(items.length ? items : h("li.muted", {}, "None yet. Send a message to begin one."));
  }

  function keepPlace() {
    setInAddress({ agent: wanted ?? agent.id, context, say: null }); // The draft has the example now.
    pointChatTab({ agent: agent.id, context });
  }

  const cancel = canceler(
    () => latest.id,
    showPage,
    () => box,
  );
  const box = composer({
    name: () => `${agent.id} ${context ?? ""}`,
    target: () => ({
      contextId: context,
      ...(latest && isPaused(latest.state) && { taskId: latest.id, question: latest.question }),
    }),
    deliver,
    alert,
    example: say,
    stop: Object.assign(cancel.button, { hidden: true }),
  });
  const scroller = pinnedScroller(log, signal);
  keepPlace();
  listRecent();
  await showPage();
  poll(signal, 2000, showPage); // The newest task's transcript tells of a broken connection.
  const choices = agents.map((each) => [each.id, labelOf(each)]);
  const picker = select("Agent", choices, agent.id, (id) => (location.hash = route("chat", { agent: id })));
  const fresh = h("a.button", { href: route("chat", { agent: agent.id }) }, "New conversation");
  const past = h(
    "details",
    { open: matchMedia("(min-width: 800px)").matches },
    h("summary", {}, "Recent conversations"),
    recent,
  );
  return h(
    "div.chat",
    {},
    h("aside", {}, h("h1.unseen", {}, `Chat with ${agent.name}`), picker, fresh, past),
    h("section", {}, scroller, cancel.lines, alert, box),
  );
}
