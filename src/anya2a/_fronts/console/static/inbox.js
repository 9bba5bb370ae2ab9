// Every open question and approval of the caller's, each answered in place. An operator can read and cancel others'.
// A card never moves or leaves: a new one goes to the end, and an answered one shows what came of it.

import { accountFilter } from "./accounts.js";
import { answering } from "./answering.js";
import { api, poll, taskPath, withQuery } from "./api.js";
import { canceler } from "./cancel.js";
import { pinnedScroller } from "./scroller.js";
import {
  age,
  alertLine,
  badge,
  fill,
  h,
  hasEnded,
  heading,
  isOwn,
  isPaused,
  link,
  nameIn,
  notice,
  route,
  totalOf,
} from "./ui.js";

export async function inboxPage({ owner, page }, signal) {
  const { agents } = await api("console/api/agents", { signal });
  const [alert, list, total] = [alertLine(), h("div.stack"), h("span.muted")];
  const empty = notice(
    isOwn(owner) ? "Nothing is waiting for you." : "Nothing is waiting.",
    "Agents' questions and approvals appear here as they are asked.",
  );
  const older = h("a.button", {}, "Older");
  const cards = new Map();

  async function look() {
    const found = await api(withQuery("console/api/tasks", { state: "waiting", owner, page }), { signal });
    for (const task of found.tasks) {
      if (!cards.has(task.id)) {
        const card = drawCard(task, nameIn(agents, task.agent, task.owner), list.lastChild?.ready, signal);
        cards.set(task.id, list.appendChild(card));
      }
      cards.get(task.id).update(task);
    }
    fill(total, `${totalOf(found)} waiting`);
    empty.hidden = cards.size > 0;
    Object.assign(older, { href: route("inbox", { owner, page: found.next }), hidden: !found.next });
    for (const [id, card] of cards)
      if (!card.ended && !found.tasks.some((task) => task.id === id)) await card.refresh();
  }

  await look();
  poll(signal, 2000, look, alert.say);
  return [
    heading("Inbox", total, await accountFilter("inbox", { owner }, signal)),
    alert,
    empty,
    list,
    h("div.tools", {}, older),
  ];
}

/** Its transcript is read once `after` resolves, so that cards load in turn. */
function drawCard(task, name, after, signal) {
  const [waited, own] = [h("span.muted"), isOwn(task.owner)];
  const refresh = () => card.refresh();

  /** So that the cards below stay put. Only a further question can make it taller. */
  function holdHeight() {
    const { height } = card.getBoundingClientRect();
    if (height) card.style.height = card.style.minHeight = `${height}px`;
  }

  const cancel = canceler(
    () => task.id,
    refresh,
    () => said,
  );
  cancel.button.addEventListener("click", holdHeight, { capture: true });
  const others = h(
    "div.heading",
    { hidden: true },
    h("span.muted", {}, `Only ${task.owner} can answer.`),
    cancel.button,
  );
  const { said, controls } = answering(task, signal, {
    follow: false,
    after,
    footer: () => link(route("tasks", { id: task.id }), "Timeline"),
    onsend: holdHeight,
    onsent: refresh,
    onstate({ state }) {
      others.hidden = own || !isPaused(state);
      if (isPaused(state)) card.style.height = "";
    },
  });
  const place = own ? route("chat", { agent: task.agent, context: task.context }) : route("tasks", { id: task.id });
  const title = h("h2", {}, link(place, name), !own && [" ", badge(task.owner, "plain")]);
  const parts = [h("div.heading", {}, title, waited), pinnedScroller(said, signal), ...controls, others];
  const card = h("article.card.stack.waiting", {}, parts, cancel.lines);
  card.ready = said.ready;
  card.update = (latest) => {
    if (!isPaused(latest.state)) holdHeight();
    said.update(latest);
    card.ended = hasEnded(latest.state);
    fill(waited, isPaused(latest.state) && `Waiting for ${age(latest.updated)}`);
  };
  card.refresh = () =>
    api(withQuery(taskPath(task.id), { after: 2 ** 31 - 1 }), { signal }).then(card.update, (error) => {
      if (error.status !== 404) throw error;
      card.update({ state: "canceled" }); // It was deleted, as its transcript will say.
    });
  return card;
}
