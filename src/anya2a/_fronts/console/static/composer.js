// The box in which a message is written. Its draft is kept until the gateway has taken it.
// A message whose fate is unknown is sent again with the same key and to the same place, so it runs once.

import { newId, session } from "./api.js";
import { keep, kept } from "./drafts.js";
import { button, fill, guarded, h, isOver, isPaused } from "./ui.js";

/**
 * `name()` says whose draft it is, and `target()` where a new message would go. `deliver(parts, to)` sends one.
 * `example` is added to the draft, and `stop` is put among the buttons. The focus stays in the box after a send,
 * unless `keepsFocus` is false.
 */
export function composer({ name, target, deliver, alert, example, stop, keepsFocus = true }) {
  let stored = name();
  let { words = "", attempt = null } = kept(`message ${stored}`) ?? {};
  let files = kept(`files ${stored}`) ?? [];
  let [working, reading] = [false, Promise.resolve()];
  if (example && !words.includes(example)) words = words ? `${words}\n${example}` : example;

  const text = h("textarea.first", { ariaLabel: "Message", rows: 1, dir: "auto", value: words });
  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  const [attached, submit] = [h("div.tools"), h("button.primary", {}, "Send")];

  function keepText() {
    keep(`message ${stored}`, text.value || attempt ? { words: text.value, attempt } : null);
    submit.disabled = working && !attempt;
  }

  function keepFiles() {
    const safe = keep(`files ${stored}`, files.length ? files : null);
    const removers = files.map((file) => {
      const remove = button(`${file.filename} ✕`, () => setFiles(files.filter((each) => each !== file)));
      return Object.assign(remove, { ariaLabel: `Remove ${file.filename}` });
    });
    fill(attached, removers, !safe && h("small", {}, "These files are too large to outlive a reload."));
  }

  /** With other files, it is another message. */
  function setFiles(chosen) {
    [files, attempt] = [chosen, null];
    keepText();
    keepFiles();
  }

  async function attach(chosen) {
    const room = Math.floor(session.maxBody * 0.75); // Files travel in base64.
    const sizes = [...chosen.map((file) => file.size), ...files.map((file) => file.raw.length * 0.75)];
    if (sizes.reduce((sum, size) => sum + size, 0) > room)
      throw new Error(`The gateway takes ${room.toLocaleString()} bytes of files in a message. Send a link instead.`);
    const parts = await Promise.all(chosen.map(filePart));
    setFiles([...files, ...parts]);
  }

  const onsubmit = guarded(alert, async () => {
    await reading;
    const [words, sent] = [text.value, files];
    if (!words.trim() && !sent.length) return;
    if (attempt?.words !== words) {
      if (working) throw new Error("The agent is still working. Wait for it, or cancel the task.");
      attempt = { words, to: { ...target(), key: newId() } };
    }
    keepText();
    try {
      await deliver([...(words.trim() ? [{ text: words }] : []), ...sent], attempt.to);
    } catch (error) {
      if (error.refused) attempt = null;
      keepText();
      throw error;
    }
    for (const kind of ["message", "files"]) keep(`${kind} ${stored}`, null);
    stored = name(); // A first message gives its conversation an id.
    if (text.value.startsWith(words)) text.value = text.value.slice(words.length);
    setFiles(files.filter((file) => !sent.includes(file)));
    if (keepsFocus) text.focus();
  });

  text.oninput = keepText;
  text.onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) onsubmit(event);
  };
  chooser.onchange = () => {
    const chosen = [...chooser.files];
    chooser.value = "";
    alert.say("");
    reading = reading.then(() => attach(chosen)).catch((error) => alert.say(error.message));
  };
  const choose = button("Attach", () => chooser.click());
  const form = h("form.composer", { onsubmit }, attached, text, choose, chooser, stop, submit);
  form.focus = () => text.focus();
  form.setState = (state) => {
    working = !isOver(state) && !isPaused(state);
    submit.disabled = working && !attempt;
    submit.textContent = isPaused(state) ? "Answer" : "Send";
    text.placeholder = isPaused(state) ? "Type your answer" : "Type a message";
  };
  form.setState("completed");
  keepText();
  keepFiles();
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
