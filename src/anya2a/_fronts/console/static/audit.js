// The audit trail, through the gateway's own /api/audit. It is read once, so its lines stay where they are.

import { accountChoices } from "./accounts.js";
import { api, session, withQuery } from "./api.js";
import { badge, button, h, heading, link, notice, route, select, table, when } from "./ui.js";

const PAGE = 50;

export async function auditPage({ account, action, refused, task, page }, signal) {
  const filters = { account, action, refused, task };
  const { entries, next } = await api(withQuery("api/audit", { ...filters, page, limit: PAGE }), { signal });
  const open = (changes) => (location.hash = route("audit", { ...filters, ...changes }));
  const filter = (key, label, options) => select(label, options, filters[key], (value) => open({ [key]: value }));
  const older = Object.assign(
    button("Older", () => open({ page: next })),
    { disabled: !next },
  );
  const lines = table(["Time", "Account", "Action", "About", "Outcome", "From"], entries.map(cellsOf));
  return [
    heading(
      "Audit trail",
      task && h("a.button", { href: route("audit", { ...filters, task: null }), title: task }, "One task ✕"),
      filter("account", "Account", [["", "All accounts"], ...(await accountChoices(account, signal))]),
      filter("action", "Action", [["", "Any action"], ...session.actions.map((each) => [each, each])]),
      filter("refused", "Outcome", [
        ["", "Any outcome"],
        ["true", "Refused"],
      ]),
    ),
    entries.length
      ? h("div.card.sheet.audit", {}, lines)
      : notice("No line matches.", link("#/audit", "Clear the filters"), "."),
    h(
      "div.tools",
      {},
      h("span.grow"),
      h("a.button", { href: route("audit", filters) }, page ? "Newest" : "Look again"),
      older,
    ),
  ];
}

function cellsOf({ time, account, key, address, action, agent, task, ofKey, owner, allowed, reason, times }) {
  const whose = owner === "*" ? "all accounts" : owner && owner !== account && `account ${owner}`;
  const about = [
    task && link(route("tasks", { id: task }), `task …${task.slice(-8)}`),
    ofKey && `key ${ofKey}`,
    agent,
    whose,
  ];
  return [
    h("span.muted", {}, when(time)),
    account ?? h("span.muted", {}, "not signed in"),
    h("strong", {}, action),
    about.filter(Boolean).flatMap((each, place) => [place > 0 && " · ", each]),
    allowed ? badge("allowed", "good") : [badge("refused", "bad"), ` ${reason}`, times > 1 && `, ${times} times`],
    h("span.muted", {}, [address, key].filter(Boolean).join(" · ")),
  ];
}
