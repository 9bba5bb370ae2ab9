// A pane for a conversation, whose newest part is at its end.

import { h } from "./ui.js";

/** Keeps the end in view as it grows, unless the reader has scrolled up. */
export function pinnedScroller(content, signal) {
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
  for (const each of [content, scroller]) observer.observe(each);
  signal.addEventListener("abort", () => observer.disconnect());
  return scroller;
}
