// Signs in, and draws the page that the address names. All that a reload needs is in the address.

import { agentsPage } from "./agents.js";
import { api, hasKey, session, setKey } from "./api.js";
import { auditPage } from "./audit.js";
import { chatPage, pointChatTab } from "./chat.js";
import { forgetAll, keepFor } from "./drafts.js";
import { inboxPage } from "./inbox.js";
import { operatorPage } from "./operator.js";
import { overviewPage } from "./overview.js";
import { personasPage } from "./personas.js";
import { tasksPage } from "./tasks.js";
import { alertLine, button, field, fill, guarded, h, inAddress, link, notice } from "./ui.js";

const PAGES = {
  agents: agentsPage,
  chat: chatPage,
  inbox: inboxPage,
  tasks: tasksPage,
  overview: overviewPage,
  personas: personasPage,
  operator: operatorPage,
  audit: auditPage,
};
const main = document.querySelector("main");
const account = document.querySelector("#account");
let leaving = new AbortController();

function leave() {
  leaving.abort();
  leaving = new AbortController();
  return leaving.signal;
}

async function draw(event) {
  const signal = leave();
  const [, path] = location.hash.match(/^#?\/?([^?]*)/);
  const name = Object.hasOwn(PAGES, path) ? path : "agents";
  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = tab.hash.startsWith(`#/${name}`) ? "page" : null;
  const filter =
    main.contains(document.activeElement) && document.activeElement.closest("select, [type=search]")?.ariaLabel;
  const waiting = notice("Loading…", "If this stays, check that the gateway is running, and reload.");
  fill(main, h("div.late", { role: "status" }, waiting));
  let page;
  try {
    if (!session.owner) await begin();
    page = await PAGES[name](inAddress(), signal);
  } catch (error) {
    const back = { 400: name, 403: "agents", 404: name }[error.status];
    const next = back ? link(`#/${back}`, `Back to ${back}`) : button("Try again", draw);
    page = h("div", { role: "alert" }, notice(error.message, next));
  }
  if (signal.aborted) return;
  fill(main, page);
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · anya2a`;
  const again = [...main.querySelectorAll("select, [type=search]")].find((each) => each.ariaLabel === filter);
  (again ?? main.querySelector(".first:not([hidden] *)") ?? (event && main))?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function begin() {
  Object.assign(session, await api("console/api/session"));
  session.skew = session.now - Date.now();
  showOperatorTabs(session.operator);
  keepFor(session.owner);
  pointChatTab();
  const signOut = () => {
    forgetAll();
    sessionStorage.clear();
    location.reload();
  };
  fill(account, session.auth && [h("span", {}, session.owner), button("Sign out", signOut)]);
}

function showOperatorTabs(shown) {
  for (const tab of document.querySelectorAll("nav .operator")) tab.hidden = !shown;
}

function signIn() {
  leave();
  showOperatorTabs(false);
  session.owner = null;
  const alert = alertLine();
  const key = h("input", { type: "password", required: true, autocomplete: "off" });
  const onsubmit = guarded(alert, () => {
    if (!/^[!-~]+$/.test(key.value.trim())) throw new Error("That is not a key. Paste it again, whole.");
    setKey(key.value.trim());
    return draw(true);
  });
  const hint = [
    "The gateway's operator makes one with ",
    h("code", {}, "anya2a keys create NAME"),
    ". It stays in this tab.",
  ];
  const form = [h("h1", {}, "Sign in"), field("API key or token", key), h("p.muted", {}, hint), alert];
  fill(account);
  fill(main, h("form.card.stack.narrow", { onsubmit }, form, h("button.primary", {}, "Sign in")));
  if (hasKey()) alert.say("That key was refused. It may be mistyped, expired or revoked.");
  key.focus();
}

addEventListener("signedout", signIn);
addEventListener("hashchange", draw);
document.addEventListener("click", (event) => {
  // The address can change without a redraw, so a link to the present one still starts the page afresh.
  if (event.target.closest("a")?.href === location.href) draw(event);
});
draw();
