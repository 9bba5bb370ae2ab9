// The loop that lets a test drive a client. ../commands.py describes it.
import { createInterface } from "node:readline";

const say = (line) => console.log(JSON.stringify(line));

export async function obey(call) {
  for await (const line of createInterface({ input: process.stdin })) {
    try {
      for await (const result of call(JSON.parse(line))) say({ result });
      say({ end: true });
    } catch (error) {
      say({ error: error.name, detail: error.stack });
    }
  }
}
