// One task as a conversation, drawn from the log and kept up to date.

import { sleep, stream, taskPath } from "./api.js";
import { drawPart, growingText } from "./content.js";
import { alertLine, button, code, fill, h, isOver, isPaused, stateBadge } from "./ui.js";

const ADVICE = {
  interrupted: "The process that ran it has stopped. Start that again, or cancel the task.",
  "auth-required": "Sign in as the agent asks, then answer to go on.",
};

const visibilityChange = () =>
  new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

/**
 * `onstate` hears of each state and any question's id, `approve(yes)` resolves to true once it has answered an approval,
 * and `footer` goes beside the state.
 * Without `follow`, the task is drawn as it stands. The element's `ready` resolves once it has been.
 */
export function transcript(id, signal, { follow = true, onstate, approve, footer } = {}) {
  const alert = alertLine();
  const element = h("div.task", {}, h("p.muted", {}, "Loading…"), alert);
  let drawn;
  element.ready = new Promise((resolve) => (drawn = resolve));

  async function read(until) {
    const drawing = new Drawing(approve, footer); // After a break it is drawn again, unseen until it has caught up.
    for await (const frame of stream(`${taskPath(id)}/transcript?follow=${follow}`, until)) {
      if (frame.error) throw new Error(frame.error);
      for (const step of frame.steps) drawing[step.kind](step);
      if (!frame.current) continue;
      if (!drawing.element.parentNode) fill(element, drawing.element, alert);
      alert.say("");
      onstate?.(drawing.state, drawing.question);
      drawn();
      if (frame.over) return;
    }
    throw new Error("The gateway closed the connection.");
  }

  (async () => {
    for (let wait = 500; !signal.aborted; wait = Math.min(wait * 2, 4000)) {
      // A browser's tabs share six connections, so one that is out of view holds none.
      if (document.hidden) await visibilityChange();
      const hidden = new AbortController();
      visibilityChange().then(() => hidden.abort());
      try {
        return await read(AbortSignal.any([signal, hidden.signal]));
      } catch (error) {
        if (signal.aborted) return;
        element.querySelector(".verdict")?.remove(); // The task may have gone on to another question.
        if (hidden.signal.aborted) continue;
        drawn();
        if (error.status === 404) return alert.say("This task is no longer in the log. Start a new conversation.");
        alert.say(`${error.status ? error.message : "The connection broke."} Nothing is lost. Trying again…`);
      }
      await sleep(wait);
    }
  })();
  return element;
}

/** Has a method for each kind of step. */
class Drawing {
  constructor(approve, footer) {
    this.approve = approve;
    this.said = h("div.stack");
    this.line = h("span", { role: "status" });
    this.element = h("div.stack", {}, this.said, h("p.state", {}, this.line, footer?.()));
  }

  get reply() {
    return (this.bubble ??= this.said.appendChild(h("div.agent.stack")));
  }

  user({ parts }) {
    const verdict = parts.length === 1 && parts[0].json?.match(/^\{\s*"approve": (true|false)\s*\}$/)?.[1];
    this.said.append(
      h("div.user.stack", {}, verdict ? { true: "Approved", false: "Denied" }[verdict] : parts.map(drawPart)),
    );
    this.bubble = this.growing = null;
    this.buttons?.remove();
  }

  text(change) {
    (this.growing ??= this.reply.appendChild(growingText())).change(change);
  }

  unsay() {
    for (const text of this.reply.querySelectorAll(":scope > .prose")) text.remove();
    this.growing = null;
  }

  parts({ parts }) {
    for (const part of parts) this.reply.append(drawPart(part));
    this.growing = null;
  }

  status({ state, progress, text, parts, approval, question }) {
    this.buttons?.remove();
    if (isOver(state) || isPaused(state)) this.growing = null;
    if (text) {
      const words = growingText();
      words.change(text);
      const kind = isPaused(state) ? "question" : "reason";
      this.reply.append(h(`div.stack.${kind}`, {}, words, parts.map(drawPart), approval && this.approval(approval)));
    }
    this.state = state;
    this.question = question;
    fill(this.line, stateBadge(state), " ", progress ?? ADVICE[state]);
  }

  approval({ tool, title, input }) {
    const answer = (label, yes, kind) => button(label, async () => (await this.approve(yes)) && buttons.remove(), kind);
    const buttons = h("div.tools.verdict", {}, answer("Approve", true, ".primary"), answer("Deny", false));
    this.buttons = this.approve && buttons;
    return [
      h("p", {}, h("strong", {}, title), " ", tool && h("code", {}, tool)),
      input && code(input, "Input"),
      this.buttons,
    ];
  }
}
