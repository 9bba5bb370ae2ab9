// One task as a conversation, drawn from the log and kept up to date.

import { sleep, stream, taskPath } from "./api.js";
import { drawPart } from "./content.js";
import { Prose } from "./prose.js";
import { alertLine, button, code, fill, h, hasEnded, isOver, isPaused, link, route, stateBadge } from "./ui.js";

const ADVICE = {
  interrupted: "The process that ran it has stopped. Start that again, or cancel the task.",
  "auth-required": "Sign in as the agent asks, then answer to go on.",
};
const TAKEN_AS = { true: "Taken as an approval.", false: "Taken as a denial. Only Approve, “yes” or “y” approves." };

const visibilityChange = () =>
  new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

/**
 * `task` is from a listing. `onstate` hears of each `state`, of any `question`'s id, and whether that `isPassedUp` to
 * the task's parent. `approve(yes, question)` resolves to true once it has answered an approval, and `footer` goes
 * beside the state. Reading begins once `after` resolves.
 *
 * Without `follow`, or after the element's `unfollow()`, the task is drawn as it stands, and again when `update(task)`
 * tells of a change. So is one that was interrupted. The element's `ready` resolves once it has been drawn.
 */
export function transcript(task, signal, { follow = true, after, onstate, approve, footer } = {}) {
  const alert = alertLine();
  const element = h("div.task", {}, h("p.muted", {}, "Loading…"), alert);
  const toParent = h("a", {}, "Open that task");
  const passedUp = h("p.passed-up", {}, "This question goes to the task that called this one. ", toParent, ".");
  let drawn, pause, newest, reading, ended, current, parent;
  element.ready = new Promise((resolve) => (drawn = resolve));

  function tellState() {
    const { state, question } = current;
    const isPassedUp = Boolean(parent) && isPaused(state);
    if (isPassedUp) toParent.href = route("tasks", { id: parent });
    if (isPassedUp && !element.contains(passedUp)) alert.before(passedUp);
    if (!isPassedUp) passedUp.remove();
    onstate?.({ state, question, isPassedUp });
  }

  async function read(until) {
    const drawing = new Drawing(task, approve, footer); // After a break it is drawn again, unseen until it has caught up.
    for await (const frame of stream(`${taskPath(task.id)}/transcript?follow=${follow}`, until)) {
      if (frame.error) throw new Error(frame.error);
      for (const step of frame.steps) drawing[step.kind](step);
      if (!frame.current) continue;
      if (frame.over) drawing.endText();
      if (!drawing.element.parentNode) fill(element, drawing.element, alert);
      alert.say("");
      ended = hasEnded(drawing.state);
      current = drawing;
      tellState();
      drawn();
      if (frame.over) return;
    }
    throw new Error("The gateway closed the connection.");
  }

  async function readDespiteBreaks() {
    for (let wait = 500; !signal.aborted; wait = Math.min(wait * 2, 4000)) {
      // A browser's tabs share six connections, so one that is out of view holds none.
      if (document.hidden) await visibilityChange();
      const paused = (pause = new AbortController());
      visibilityChange().then(() => paused.abort());
      try {
        return await read(AbortSignal.any([signal, paused.signal]));
      } catch (error) {
        if (signal.aborted) return;
        element.querySelector(".verdict")?.remove(); // The task may have gone on to another question.
        if (paused.signal.aborted) continue;
        drawn();
        if (error.status === 404) return alert.say("This task is no longer in the log. Start a new conversation.");
        alert.say(`${error.status ? error.message : "The connection broke."} Nothing is lost. Trying again…`);
      }
      await sleep(wait);
    }
  }

  element.update = async ({ state, events, answeredBy }) => {
    if (parent !== (parent = answeredBy) && current) tellState();
    if (newest === (newest = `${state} ${events}`) || reading) return;
    reading = true;
    await after;
    for (let shown; shown !== newest && !ended; await readDespiteBreaks()) shown = newest;
    reading = false;
  };
  element.unfollow = () => {
    follow = false;
    pause?.abort();
  };
  element.update(task);
  return element;
}

/** Has a method for each kind of step. */
class Drawing {
  constructor(task, approve, footer) {
    this.agent = task.agent;
    this.approve = approve;
    this.said = h("div.stack");
    this.line = h("span", { role: "status" });
    this.element = h("div.stack", {}, this.said, h("p.state", {}, this.line, footer?.()));
  }

  get reply() {
    return (this.bubble ??= this.said.appendChild(h("div.agent.stack")));
  }

  user({ parts, approves }) {
    const pressed = parts.length === 1 && parts[0].json?.match(/^\{\s*"approve": (true|false)\s*\}$/)?.[1];
    const typed = [parts.map(drawPart), approves !== null && h("strong", {}, TAKEN_AS[approves])];
    this.said.append(h("div.user.stack", {}, pressed ? { true: "Approved", false: "Denied" }[pressed] : typed));
    this.endText();
    this.bubble = null;
    this.buttons?.remove();
  }

  text({ text }) {
    if (!this.prose) this.reply.append((this.prose = new Prose()).element);
    this.prose.add(text);
  }

  endText() {
    this.prose?.end();
    this.prose = null;
  }

  unsay() {
    for (const text of this.reply.querySelectorAll(":scope > .prose")) text.remove();
    this.prose = null;
  }

  parts({ parts }) {
    this.endText();
    for (const part of parts) this.reply.append(drawPart(part));
  }

  status({ state, progress, text, parts, approval, question }) {
    this.buttons?.remove();
    if (isOver(state) || isPaused(state)) this.endText();
    if (text !== undefined) {
      const words = new Prose();
      words.add(text);
      const asked = approval && this.approval(approval, question);
      const kind = isPaused(state) ? "question" : "reason";
      this.reply.append(h(`div.stack.${kind}`, {}, words.element, parts.map(drawPart), asked));
    }
    this.state = state;
    this.question = question;
    const findings = state === "failed" && link(route("agents", { id: this.agent }), "Check the agent");
    fill(this.line, stateBadge(state), " ", progress ?? ADVICE[state], findings);
  }

  approval({ tool, title, input }, question) {
    // The second click of a double click may land on the next question, which the user has not read.
    const answer = (yes) => async (event) =>
      event.detail < 2 && (await this.approve(yes, question)) && buttons.remove();
    const choices = [button("Approve", answer(true), ".primary"), button("Deny", answer(false))];
    const buttons = h("div.tools.verdict", {}, choices);
    this.buttons = this.approve ? buttons : null;
    return [
      h("p", {}, h("strong", {}, title), " ", tool && h("code", {}, tool)),
      input && code(input, "Input"),
      this.buttons,
    ];
  }
}
