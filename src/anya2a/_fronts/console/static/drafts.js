// What the user has typed or chosen and not yet sent. It outlives a page and a reload, in this tab and for one account.

import { ROOT } from "./api.js";

const PREFIX = `anya2a draft ${ROOT.pathname} `;
/** What the tab's storage had no room for. */
const inMemory = new Map();

export const kept = (name) => inMemory.get(name) ?? JSON.parse(sessionStorage.getItem(PREFIX + name));

/** Null forgets it. Returns whether it will outlive a reload. */
export function keep(name, value) {
  inMemory.delete(name);
  sessionStorage.removeItem(PREFIX + name);
  try {
    if (value !== null) sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    inMemory.set(name, value);
  }
  return !inMemory.has(name);
}

export function forgetAll() {
  inMemory.clear();
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}

/** Forgets the drafts of any other account. */
export function keepFor(owner) {
  if (kept("owner") !== owner) forgetAll();
  keep("owner", owner);
}

addEventListener("beforeunload", (event) => inMemory.size && event.preventDefault());
