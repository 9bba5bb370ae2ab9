// Calls, failures and latency for each agent.

import { accountFilter } from "./accounts.js";
import { api, poll, withQuery } from "./api.js";
import { SPANS } from "./tasks.js";
import {
  PAUSED,
  alertLine,
  count,
  duration,
  fill,
  h,
  heading,
  link,
  nameIn,
  notice,
  route,
  select,
  shelves,
  when,
} from "./ui.js";

const sum = (tallies, key) => tallies.reduce((total, each) => total + each[key], 0);
const mean = (tallies) => sum(tallies, "spent") / sum(tallies, "completed");

export async function overviewPage({ hours, owner }, signal) {
  if (!SPANS.some(([value]) => value === hours)) hours = "1";
  const [alert, total, note] = [alertLine(), link(route("tasks", { hours, owner })), h("span")];
  const empty = notice(
    "There were no calls in this time.",
    link("#/chat", "Send a message"),
    ", or choose a longer time.",
  );
  const { agents } = await api("console/api/agents", { signal });
  const { search, list, update } = shelves(
    "agents",
    [],
    (item) => item.name,
    (item) => drawAgent(item, { hours, owner }),
  );

  async function look() {
    const { tallies, ...axis } = await api(withQuery("console/api/overview", { hours, owner }), { signal });
    const byAgent = Map.groupBy(tallies, (each) => each.agent);
    const items = [...byAgent].map(([agent, tallies]) => ({
      agent,
      name: nameIn(agents, agent, owner),
      tallies,
      axis,
    }));
    const isShown = update(items.sort((one, other) => sum(other.tallies, "calls") - sum(one.tallies, "calls")));
    fill(total, `${count(sum(tallies, "calls"), "call")} in all`);
    fill(note, !isShown && PAUSED);
    [empty.hidden, list.hidden] = [items.length > 0, items.length === 0];
  }

  await look();
  poll(signal, 5000, look, alert.say);
  const span = select("Time", SPANS, hours, (value) => (location.hash = route("overview", { hours: value, owner })));
  const account = await accountFilter("overview", { hours, owner }, signal);
  return [heading("Overview", search, account, span), h("div.figures.muted", {}, total, note), empty, list, alert];
}

function drawAgent({ agent, name, tallies, axis }, filters) {
  const [calls, failures] = [sum(tallies, "calls"), sum(tallies, "failures")];
  const slowest = Math.max(...tallies.map((each) => each.slowest));
  const toTasks = (text, state) => link(route("tasks", { agent, ...filters, state }), text);
  const latency = sum(tallies, "completed")
    ? toTasks(`${duration(mean(tallies))} mean, ${duration(slowest)} max`, "completed")
    : "none completed";
  const failed = failures ? toTasks(count(failures, "failure"), "failures") : "no failures";
  const mostCalls = Math.max(...tallies.map((each) => each.calls));
  return h(
    "article.card.stack",
    {},
    h("h2", {}, toTasks(name)),
    chart("Calls", toTasks(count(calls, "call")), tallies, axis, (each) => each.calls, String),
    chart("Failures", failed, tallies, axis, (each) => each.failures, String, mostCalls),
    chart("Latency", latency, tallies, axis, (each) => mean([each]) || 0, duration),
    h("div.heading.muted", {}, h("small", {}, when(axis.since)), h("small", {}, "now")),
  );
}

function chart(
  title,
  figure,
  tallies,
  { since, step, periods },
  valueOf,
  format,
  top = Math.max(...tallies.map(valueOf)),
) {
  const bars = Array.from({ length: periods }, () => h("i"));
  for (const tally of tallies.filter(valueOf)) {
    bars[tally.period].title = `${when(since + tally.period * step)}: ${format(valueOf(tally))}`;
    bars[tally.period].style.height = `max(3px, ${(100 * valueOf(tally)) / top}%)`;
  }
  const ariaLabel = `${title}: ${
    bars
      .map((bar) => bar.title)
      .filter(Boolean)
      .join("; ") || "none"
  }`;
  return h(
    "div",
    {},
    h("div.heading", {}, h("span.muted", {}, title), h("span", {}, figure)),
    h(`div.bars.${title.toLowerCase()}`, { role: "img", ariaLabel }, bars),
  );
}
