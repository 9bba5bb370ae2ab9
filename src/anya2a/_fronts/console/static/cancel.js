// Canceling a task. It can take seconds and can fail, so it has lines of its own that nothing else writes to.

import { api, taskPath } from "./api.js";
import { alertLine, button, fill, guarded, h, when } from "./ui.js";

/** `idOf()` names the task, and `refresh()` shows what has become of it. `result()` takes the focus from the button. */
export function canceler(idOf, refresh, result) {
  const [progress, alert] = [h("p.muted", { role: "status" }), alertLine()];
  const cancel = guarded(alert, async () => {
    fill(progress, "Canceling. Waiting for the agent to stop…");
    try {
      await api(`${taskPath(idOf())}/cancel`, { method: "POST" });
    } catch (error) {
      throw new Error(`The cancel at ${when(Date.now())} was not confirmed. ${error.message}`);
    } finally {
      await refresh().catch(() => {}); // The page looks again by itself.
      fill(progress);
    }
    if ([start, document.body].includes(document.activeElement)) result().focus({ preventScroll: true });
  });
  const start = button("Cancel task", cancel);
  return { button: start, lines: [progress, alert], clear: () => alert.say("") };
}
