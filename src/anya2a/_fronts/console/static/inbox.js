// Every open question and approval of the caller's, each answered in place. An operator can read and cancel others'.
// A card never moves or leaves: a new one goes to the end, and an answered one shows what came of it.

import { accountFilter } from "./accounts.js";
import { api, poll, send, taskPath, withQuery } from "./api.js";
import { canceler } from "./cancel.js";
import { composer } from "./composer.js";
import { transcript } from "./transcript.js";
import {
  age,
  alertLine,
  badge,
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
  const [alert, waited] = [alertLine(), h("span.muted")];
  const own = isOwn(task.owner);
  let question;

  async function deliver(parts, to) {
    await send(task.agent, parts, { ...to, taskId: task.id });
    card.refresh().catch(() => {}); // The answer went, and the page looks again by itself.
    return true;
  }

  const box = composer({ name: () => task.id, target: () => ({ question }), deliver, alert });
  const approve = guarded(alert, ({ yes, question }) => deliver([{ data: { approve: yes } }], { question }));
  const cancel = canceler(
    () => task.id,
    () => card.refresh(),
  );
  const others = h(
    "div.heading",
    { hidden: true },
    h("span.muted", {}, `Only ${task.owner} can answer.`),
    cancel.button,
  );
  const said = transcript(task, signal, {
    follow: false,
    after,
    approve: own && ((yes, question) => approve({ yes, question })),
    footer: () => link(route("tasks", { id: task.id }), "Timeline"),
    onstate(state, asked) {
      question = asked;
      box.setState(state);
      box.hidden = !own || !isPaused(state);
      others.hidden = own || !isPaused(state);
    },
  });
  box.hidden = true;
  const place = own ? route("chat", { agent: task.agent, context: task.context }) : route("tasks", { id: task.id });
  const title = h("h2", {}, link(place, name), !own && [" ", badge(task.owner, "plain")]);
  const card = h("article.card.stack", {}, h("div.heading", {}, title, waited), said, alert, box, others, cancel.lines);
  card.ready = said.ready;
  card.update = (latest) => {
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
