// A conversation with one agent. The log holds it, so the page keeps only the unsent draft.

import { noAgents } from "./agents.js";
import { api, send, session, short, taskPath, withQuery } from "./api.js";
import { transcript } from "./transcript.js";
import {
  alertLine,
  button,
  fill,
  guarded,
  h,
  isOver,
  isPaused,
  keepFocus,
  link,
  notice,
  route,
  select,
  when,
} from "./ui.js";

export async function chatPage({ agent: wanted, context, say }, signal) {
  const { agents } = await api("console/api/agents", { signal });
  if (!agents.length) return noAgents();
  const name = wanted ?? sessionStorage.getItem("agent");
  const agent = agents.find(({ id }) => name === id || name === short(id)) ?? (!wanted && agents[0]);
  if (!agent)
    return notice(
      "This gateway has no such agent.",
      link("#/agents", "Choose another"),
      ", or ",
      link("#/tasks", "read its tasks"),
      ".",
    );
  sessionStorage.setItem("agent", agent.id);

  const alert = alertLine();
  const tasksOf = (values) => api(withQuery("console/api/tasks", { agent: agent.id, ...values }), { signal });
  const log = h("div.stack", {}, notice(`Say something to ${agent.name}.`, agent.description));
  const recent = h("ul.recent");
  const footer = (id) => () => link(route("tasks", { id }), "Timeline");
  let latest = null; // The newest task, which is the one that is followed, answered and canceled.

  function follow(id) {
    if (!latest) fill(log);
    const task = (latest = { id, state: "submitted" });
    const onstate = (state, question) => {
      Object.assign(task, { state, question });
      if (latest === task) box.setState(state);
    };
    const element = transcript(id, signal, { onstate, approve, footer: footer(id) });
    log.append(element);
    box.setState(task.state);
  }

  async function deliver(parts) {
    const taskId = latest && isPaused(latest.state) ? latest.id : undefined;
    const task = await send(agent.id, parts, { taskId, contextId: context, question: latest?.question });
    if (signal.aborted) return;
    scroller.pin();
    if (taskId) return;
    context = task.contextId;
    history.replaceState(null, "", route("chat", { agent: agent.id, context }));
    follow(task.id);
    listRecent().catch(() => {}); // The message went, and the list catches up at the next.
  }

  const approve = guarded(alert, async (yes) => {
    await deliver([{ data: { approve: yes } }]);
    box.querySelector("textarea").focus();
    return true;
  });
  const cancel = guarded(alert, async () => {
    await api(`${taskPath(latest.id)}/cancel`, { method: "POST" });
    if (latest.state !== "interrupted") return;
    log.lastChild.remove(); // Its stream had ended.
    follow(latest.id);
  });

  async function listRecent() {
    const { tasks } = await tasksOf({});
    const items = [...Map.groupBy(tasks, (task) => task.context)].map(([id, found]) => {
      const to = { href: route("chat", { agent: agent.id, context: id }), ariaCurrent: id === context ? "true" : null };
      return h("li", {}, h("a", to, h("span", {}, found.at(-1).gist), h("small", {}, when(found[0].updated))));
    });
    keepFocus(recent, () =>
      fill(recent, items.length ? items : h("li.muted", {}, "None yet. Send a message to begin one.")),
    );
  }

  /** Puts a page of tasks above those that are shown. They load in turn, newest first, to spare connections. */
  async function showEarlier(page) {
    const { tasks, next } = await tasksOf({ context, page });
    log.querySelector(":scope > button")?.remove();
    tasks.sort((one, other) => (one.id < other.id ? 1 : -1)); // Ids are in order of time.
    if (!page && tasks.length) follow(tasks.shift().id);
    (async () => {
      for (const { id } of tasks) {
        if (signal.aborted) return;
        const element = transcript(id, signal, { follow: false, footer: footer(id) });
        log.prepend(element);
        await element.ready;
      }
      if (next)
        log.prepend(
          button(
            "Show earlier messages",
            guarded(alert, () => showEarlier(next)),
          ),
        );
    })();
  }

  const box = composer(agent, say, alert, deliver, cancel);
  const scroller = pinnedScroller(log, signal);
  await Promise.all([listRecent(), context && showEarlier()]);
  const choices = agents.map(({ id, name }) => [id, name === short(id) ? name : `${name} (${short(id).slice(0, 24)})`]);
  const picker = select("Agent", choices, agent.id, (id) => (location.hash = route("chat", { agent: id })));
  const fresh = h("a.button", { href: route("chat", { agent: agent.id }) }, "New conversation");
  const past = h(
    "details",
    { open: matchMedia("(min-width: 800px)").matches },
    h("summary", {}, "Recent conversations"),
    recent,
  );
  return h(
    "div.chat",
    {},
    h("aside", {}, h("h1.unseen", {}, `Chat with ${agent.name}`), picker, fresh, past),
    h("section", {}, scroller, alert, box),
  );
}

/** Keeps the end in view as it grows, unless the reader has scrolled up. */
function pinnedScroller(content, signal) {
  const scroller = h("div.scroller", { tabIndex: 0, role: "region", ariaLabel: "Conversation" }, content);
  let pinned = true;
  let top = 0;
  scroller.pin = () => {
    pinned = true;
    scroller.scrollTop = scroller.scrollHeight;
  };
  scroller.onscroll = () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    pinned = atEnd || (pinned && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  };
  const observer = new ResizeObserver(() => pinned && scroller.pin());
  observer.observe(content);
  signal.addEventListener("abort", () => observer.disconnect());
  return scroller;
}

function composer(agent, say, alert, deliver, cancel) {
  const draft = `draft ${session.owner} ${agent.id}`;
  const text = h("textarea.first", {
    ariaLabel: "Message",
    rows: 1,
    value: say ?? sessionStorage.getItem(draft) ?? "",
  });
  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  const attached = h("div.tools");
  const submit = h("button.primary", {}, "Send");
  const stop = button("Cancel task", cancel);
  let files = [];

  function attach(chosen) {
    files = chosen;
    fill(
      attached,
      files.map((file) => {
        const remove = button(`${file.name} ✕`, () => attach(files.filter((each) => each !== file)));
        return Object.assign(remove, { ariaLabel: `Remove ${file.name}` });
      }),
    );
  }

  const onsubmit = guarded(alert, async () => {
    const [words, sent] = [text.value, files];
    if (!words.trim() && !sent.length) return;
    if (submit.disabled) throw new Error("The agent is still working. Wait for it, or cancel the task.");
    const room = Math.floor(session.maxBody * 0.75); // Files travel in base64.
    if (sent.reduce((sum, file) => sum + file.size, 0) > room) {
      throw new Error(
        `The gateway takes ${room.toLocaleString()} bytes of files in a message. Remove one, or send a link.`,
      );
    }
    await deliver([...(words.trim() ? [{ text: words }] : []), ...(await Promise.all(sent.map(filePart)))]);
    if (text.value.startsWith(words)) text.value = text.value.slice(words.length);
    text.oninput();
    attach(files.filter((file) => !sent.includes(file)));
    text.focus();
  });

  text.oninput = () => sessionStorage.setItem(draft, text.value);
  text.onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) onsubmit(event);
  };
  chooser.onchange = () => {
    attach([...files, ...chooser.files]);
    chooser.value = "";
  };
  const form = h(
    "form.composer",
    { onsubmit },
    attached,
    text,
    button("Attach", () => chooser.click()),
    chooser,
    stop,
    submit,
  );
  form.setState = (state) => {
    submit.disabled = !isOver(state) && !isPaused(state);
    submit.textContent = isPaused(state) ? "Answer" : "Send";
    text.placeholder = isPaused(state) ? "Type your answer" : "Type a message";
    const idle = isOver(state) && state !== "interrupted";
    if (idle && document.activeElement === stop) text.focus();
    stop.hidden = idle;
  };
  form.setState("completed");
  return form;
}

function filePart(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    const mediaType = file.type || "application/octet-stream";
    reader.onload = () => resolve({ raw: reader.result.split(",")[1] ?? "", filename: file.name, mediaType });
    reader.onerror = () => reject(new Error(`Cannot read ${file.name}. Attach it again.`));
    reader.readAsDataURL(file);
  });
}
