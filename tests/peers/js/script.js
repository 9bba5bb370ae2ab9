// What the agents do with a message. ../script.py describes it.
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export const GREETING = "Hello.";

export function hear(text) {
  console.log(`heard: ${text}`);
}

export async function perform(text, isAnswer, { write, mirror, status }) {
  const [verb, total, name] = text.split(" ");
  status("working");
  if (isAnswer) write(`Sunny in ${text}.`, false);
  else if (verb === "ask") return status("input-required", "Which city?");
  else if (verb === "fail") return status("failed", "It broke.");
  else if (verb === "mirror") mirror();
  else {
    for (let number = 1; number <= Number(total); number++) {
      write(`${number} `, number > 1);
      await sleep(1);
      while (existsSync(`${name}.${number}`)) await sleep(10);
    }
  }
  status("completed");
}
