// The choice of an account, which only an operator has.

import { api, session } from "./api.js";
import { isOwn, route, select } from "./ui.js";

/** More would make a menu of no use. The Operator page finds any. */
const MOST_LISTED = 500;

/** The accounts that have tasks, as pairs for `select`. The `chosen` one is always among them. */
export async function accountChoices(chosen, signal) {
  const { accounts } = await api("console/api/accounts", { signal });
  const names = new Set([...accounts.slice(0, MOST_LISTED).map(({ name }) => name), chosen]);
  return [...names].filter((name) => name && name !== "*").map((name) => [name, name]);
}

/** A menu that opens `page` again with another `owner` among its `filters`, or nothing for one who is no operator. */
export async function accountFilter(page, filters, signal) {
  if (!session.operator) return null;
  const others = (await accountChoices(filters.owner, signal)).filter(([name]) => !isOwn(name));
  const open = (owner) => (location.hash = route(page, { ...filters, owner }));
  const chosen = isOwn(filters.owner) ? "" : filters.owner;
  return select("Account", [["", "My account"], ["*", "All accounts"], ...others], chosen, open);
}
