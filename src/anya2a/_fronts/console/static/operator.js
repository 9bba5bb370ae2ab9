// The operator's front page: every account, and every replica of the agents that have several.

import { api, poll, short } from "./api.js";
import { alertLine, badge, count, fill, h, heading, route, shelves, table, when } from "./ui.js";

export async function operatorPage(_, signal) {
  const { accounts } = await api("console/api/accounts", { signal });
  const [alert, replicas] = [alertLine(), h("div.stack", {}, h("p.muted", {}, "Checking…"))];
  const { search, list } = shelves("accounts", accounts, (each) => each.name, drawAccount);
  let shown;

  async function look() {
    const found = await api("console/api/replicas", { signal });
    if (shown !== (shown = JSON.stringify(found))) fill(replicas, drawReplicas(found.replicas));
  }

  look().catch((error) => alert.say(error.message));
  poll(signal, 5000, look, alert.say);
  const all = (text, page, more) => h("a.button", { href: route(page, { owner: "*", ...more }) }, text);
  return [
    heading(
      "Operator",
      all("All tasks", "tasks"),
      all("All failures", "tasks", { state: "failures" }),
      all("All questions", "inbox"),
      all("All figures", "overview"),
    ),
    h("div.heading", {}, h("h2", {}, `Accounts (${accounts.length.toLocaleString()})`), accounts.length > 0 && search),
    accounts.length ? list : h("p.muted", {}, "No account has a task yet."),
    h("h2", {}, "Replicas"),
    alert,
    replicas,
  ];
}

function drawAccount({ name, tasks }) {
  const to = (text, page, values) => h("a.button", { href: route(page, values), ariaLabel: `${text}: ${name}` }, text);
  const pages = Object.entries({ Tasks: "tasks", Inbox: "inbox", Overview: "overview" });
  return h(
    "article.card.stack",
    {},
    h("div.heading", {}, h("h3", {}, name), h("span.muted", {}, count(tasks, "task"))),
    h(
      "div.tools",
      {},
      pages.map(([text, page]) => to(text, page, { owner: name })),
      to("Audit", "audit", { account: name }),
    ),
  );
}

function drawReplicas(replicas) {
  if (!replicas.length) return h("p.muted", {}, "No agent has more than one address in its baseUrl.");
  const rows = replicas.map(({ agent, address, up, since, why, checking }) => [
    !up ? badge("down", "bad") : checking ? badge("checking…", "plain") : badge("up", "good"),
    short(agent),
    h("code", {}, address),
    when(since),
    why,
  ]);
  return [
    h("div.card.sheet.replicas", {}, table(["Health", "Agent", "Address", "Since", "Why"], rows)),
    h("p.muted", {}, "This is what the gateway process that answered has found. No message was sent."),
  ];
}
