// Retrying a durable task that failed. The page stays where it is, so the rest of a double click lands on nothing.

import { api, taskPath } from "./api.js";
import { alertLine, button, fill, guarded, h, link, route } from "./ui.js";

/** `update` takes what the task's tree says of a retry: the `id` of the one that was made, or any `obstacle`. */
export function retrier(taskId) {
  const [outcome, alert] = [h("p", { role: "status" }), alertLine()];
  let made;

  function show({ id, unfinished = [] }) {
    made = link(route("tasks", { id }), "Open the retry");
    const warning =
      unfinished.length > 0 &&
      ` A once that did not finish (${unfinished.join(", ")}) is not run again, and raises in the retry as well.` +
        " To run it or give its result, use anya2a tasks retry on the new task.";
    fill(outcome, "This task was retried, with its finished steps kept. ", made, ".", warning).className = "retried";
    start.disabled = true;
  }

  const retry = guarded(alert, async () => {
    show(await api(`${taskPath(taskId)}/retry`, { method: "POST" }));
    made.focus();
  });
  const start = Object.assign(button("Retry", retry, ".primary"), { hidden: true });

  function update(told) {
    if (!told || made) return;
    if (told.id) return show(told);
    start.hidden = Boolean(told.obstacle);
    fill(outcome, told.obstacle).className = "muted";
  }

  return { button: start, lines: [outcome, alert], update };
}
