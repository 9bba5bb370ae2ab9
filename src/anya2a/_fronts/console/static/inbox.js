// Every open question and approval of the caller's, each answered in place.
// A card never moves or leaves: a new one goes to the end, and an answered one shows what came of it.

import { api, poll, send, taskPath, withQuery } from "./api.js";
import { composer } from "./composer.js";
import { transcript } from "./transcript.js";
import {
  alertLine,
  count,
  duration,
  fill,
  guarded,
  h,
  hasEnded,
  heading,
  isPaused,
  link,
  nameIn,
  notice,
  route,
} from "./ui.js";

export async function inboxPage({ page }, signal) {
  const { agents } = await api("console/api/agents", { signal });
  const [alert, list, total] = [alertLine(), h("div.stack"), h("span.muted")];
  const empty = notice("Nothing is waiting for you.", "Agents' questions and approvals appear here as they are asked.");
  const older = h("a.button", {}, "Older");
  const cards = new Map();

  async function look() {
    const found = await api(withQuery("console/api/tasks", { state: "waiting", page }), { signal });
    for (const task of found.tasks) {
      if (!cards.has(task.id)) {
        const card = drawCard(task, nameIn(agents, task.agent), list.lastChild?.ready, signal);
        cards.set(task.id, list.appendChild(card));
      }
      cards.get(task.id).update(task);
    }
    fill(total, `${count(found.total, "task")} waiting`);
    empty.hidden = cards.size > 0;
    Object.assign(older, { href: route("inbox", { page: found.next }), hidden: !found.next });
    for (const [id, card] of cards)
      if (!card.ended && !found.tasks.some((task) => task.id === id)) await card.refresh();
  }

  await look();
  poll(signal, 2000, look, alert.say);
  return [heading("Inbox", total), alert, empty, list, h("div.tools", {}, older)];
}

/** Its transcript is read once `after` resolves, so that cards load in turn. */
function drawCard(task, name, after, signal) {
  const [alert, age] = [alertLine(), h("span.muted")];
  let question;

  async function deliver(parts, to) {
    await send(task.agent, parts, { ...to, taskId: task.id });
    card.refresh().catch(() => {}); // The answer went, and the page looks again by itself.
    return true;
  }

  const box = composer({ name: () => task.id, target: () => ({ question }), deliver, alert });
  const approve = guarded(alert, ({ yes, question }) => deliver([{ data: { approve: yes } }], { question }));
  const said = transcript(task, signal, {
    follow: false,
    after,
    approve: (yes, question) => approve({ yes, question }),
    footer: () => link(route("tasks", { id: task.id }), "Timeline"),
    onstate(state, asked) {
      question = asked;
      box.setState(state);
      box.hidden = !isPaused(state);
    },
  });
  box.hidden = true;
  const title = h("h2", {}, link(route("chat", { agent: task.agent, context: task.context }), name));
  const card = h("article.card.stack", {}, h("div.heading", {}, title, age), said, alert, box);
  card.ready = said.ready;
  card.update = (now) => {
    said.update(now);
    card.ended = hasEnded(now.state);
    fill(age, isPaused(now.state) && `Waiting for ${duration(Date.now() - now.updated)}`);
  };
  card.refresh = () =>
    api(withQuery(taskPath(task.id), { after: 2 ** 31 - 1 }), { signal }).then(card.update, (error) => {
      if (error.status !== 404) throw error;
      card.update({ state: "canceled" }); // It was deleted, as its transcript will say.
    });
  return card;
}
