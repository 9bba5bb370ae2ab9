// One task: its cause if it failed, its tree, its timeline and what was said.

import { answering } from "./answering.js";
import { api, poll, session, taskPath, withQuery } from "./api.js";
import { canceler } from "./cancel.js";
import { retrier } from "./retry.js";
import { timeline } from "./timeline.js";
import { waterfall } from "./tree.js";
import {
  age,
  alertLine,
  badge,
  button,
  code,
  definitions,
  duration,
  fill,
  guarded,
  h,
  hasEnded,
  heading,
  isOwn,
  link,
  nameIn,
  route,
  stateBadge,
  when,
} from "./ui.js";

/** Rows after which a timeline grows only when asked to. The state is kept up to date all the same. */
const LONG_TIMELINE = 200;

export async function taskPage(id, signal) {
  const [alert, state, took] = [alertLine(), h("span", { tabIndex: -1 }), h("span")];
  const [events, tree, cause, retry] = [timeline(id, signal), waterfall(), h("section.card.stack.cause"), retrier(id)];
  const lookAgain = () => look(events.rows.length < LONG_TIMELINE);
  const cancel = canceler(
    () => id,
    lookAgain,
    () => state,
  );
  const more = button(
    "Show later events",
    guarded(alert, () => look(true)),
  );
  const facts = h("div");
  let task, talk, remoteId;

  /** Resolves to whether the task may still change. */
  async function look(withRows) {
    const after = withRows ? events.rows.at(-1)?.last : 2 ** 31 - 1;
    task = await api(withQuery(taskPath(id), { after }), { signal });
    const over = hasEnded(task.state); // The tree is read after this, so that of an ended task is its last.
    events.add(task.rows);
    fill(state, stateBadge(task.state));
    talk?.said.update(task);
    cancel.button.hidden = over;
    more.hidden = events.rows.at(-1).last >= task.events;
    const found = await api(`${taskPath(id)}/tree`, { signal });
    const { began, ended } = found.root;
    fill(took, when(began), ended === null ? `, ${age(began)} ago` : `, and took ${duration(ended - began)}`);
    if (remoteId !== found.remoteId) fill(facts, drawFacts(task, (remoteId = found.remoteId), took));
    tree.update(found.root);
    retry.update(found.retry);
    if (found.cause && !cause.firstChild) fill(cause, drawCause(found.cause));
    return !over || tree.isOpen; // Its children may still be stopping.
  }

  const [{ agents }, mayChange] = await Promise.all([api("console/api/agents", { signal }), look(true)]);
  if (mayChange) poll(signal, 700, lookAgain, alert.say);
  talk = answering(task, signal);
  const { agent, context, owner } = task;
  return [
    heading(
      [nameIn(agents, agent, owner), " ", state, task.retryOf && [" ", badge("retry", "plain")]],
      cancel.button,
      retry.button,
      session.operator && h("a.button", { href: route("audit", { task: id }) }, "Audit trail"),
      isOwn(owner) && h("a.button", { href: route("chat", { agent, context }) }, "Open in chat"),
    ),
    facts,
    ...cancel.lines,
    ...retry.lines,
    alert,
    cause,
    tree,
    h(
      "div.columns",
      {},
      h("section.card.stack", {}, h("h2", {}, "Timeline"), events, more),
      h("section.card.stack", {}, h("h2", {}, "What was said"), talk.said, talk.controls),
    ),
  ];
}

function drawFacts({ id, owner, context, parent, retryOf }, remoteId, took) {
  const other = !isOwn(owner) && owner;
  const toTask = (id) => id && link(route("tasks", { id }), h("code", {}, id));
  return definitions({
    Task: h("code", {}, id),
    "Remote task": remoteId && h("code", {}, remoteId),
    Account: other && link(route("tasks", { owner }), owner),
    Context: link(route("tasks", { context, owner: other }), h("code", {}, context)),
    "Called by": toTask(parent),
    "Retry of": toTask(retryOf),
    Began: took,
  });
}

/** A traceback ends in what was raised, which is what its reader wants first. */
function drawCause(traceback) {
  const raised = traceback
    .split(/^ {2}.*\n/m)
    .at(-1)
    .trim();
  const whole = code(traceback, "Traceback");
  const laidOut = new ResizeObserver(([{ target }]) => {
    if (!target.scrollHeight) return;
    target.scrollTop = target.scrollHeight;
    laidOut.disconnect();
  });
  laidOut.observe(whole.querySelector("pre"));
  return [h("h2", {}, "Cause"), raised && h("p.bad.clamp", {}, raised), whole];
}
