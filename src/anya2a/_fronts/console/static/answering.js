// One task's transcript, with the means for its owner to answer it in place.

import { send } from "./api.js";
import { composer } from "./composer.js";
import { transcript } from "./transcript.js";
import { alertLine, guarded, isOwn, isPaused } from "./ui.js";

/**
 * Gives the transcript as `said`, and the `controls` that go below it. An answer moves the focus to `said`, where its
 * result appears. `onsend` is called before an answer goes and `onsent` after. Other options are the transcript's.
 */
export function answering(task, signal, { onsend, onsent, onstate, ...options } = {}) {
  const [alert, own] = [alertLine(), isOwn(task.owner)];
  let question;

  async function deliver(parts, to) {
    onsend?.();
    await send(task.agent, parts, { ...to, taskId: task.id });
    said.focus({ preventScroll: true });
    onsent?.().catch(() => {}); // The answer went, and the page looks again by itself.
    return true;
  }

  const box = composer({ name: () => task.id, target: () => ({ question }), deliver, alert, keepsFocus: false });
  const approve = guarded(alert, ({ yes, question }) => deliver([{ data: { approve: yes } }], { question }));
  const said = transcript(task, signal, {
    ...options,
    approve: own && ((yes, question) => approve({ yes, question })),
    onstate(told) {
      question = told.question;
      box.setState(told.state);
      box.hidden = !own || !isPaused(told.state) || told.isPassedUp;
      onstate?.(told);
    },
  });
  Object.assign(said, { tabIndex: -1, role: "group", ariaLabel: "What was said" });
  box.hidden = true;
  return { said, controls: [alert, box] };
}
