// The scripted agent on @a2a-js/sdk 0.3. The argument is its one binding: JSONRPC or HTTP+JSON.
import { randomUUID } from "node:crypto";
import { DefaultRequestHandler, InMemoryTaskStore } from "a2a-js-0.3/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from "a2a-js-0.3/server/express";
import { GREETING, hear, perform } from "./script.js";
import { serve } from "./serving.js";

const binding = process.argv[2];
const contexts = new Map(); // A cancel comes with the task's id alone.

const saying = (text) => ({ kind: "message", messageId: randomUUID(), role: "agent", parts: [{ kind: "text", text }] });

function mirrored(part) {
  if (part.kind !== "file") return part;
  return { ...part, file: { ...part.file, bytes: Buffer.from(part.file.bytes, "base64").reverse().toString("base64") } };
}

function report(bus, taskId, state, note) {
  const status = { state, message: note && saying(note), timestamp: new Date().toISOString() };
  bus.publish({ kind: "status-update", taskId, contextId: contexts.get(taskId), status, final: state !== "working" });
}

const executor = {
  async execute({ userMessage, taskId, contextId, task }, bus) {
    const [{ text }, ...others] = userMessage.parts;
    hear(text);
    if (text === "greet") return bus.publish(saying(GREETING));
    contexts.set(taskId, contextId);
    if (!task) bus.publish({ kind: "task", id: taskId, contextId, status: { state: "submitted" }, history: [userMessage] });
    const add = (parts, append) =>
      bus.publish({ kind: "artifact-update", taskId, contextId, artifact: { artifactId: "answer", parts }, append });
    await perform(text, Boolean(task), {
      write: (text, append) => add([{ kind: "text", text }], append),
      mirror: () => add(others.map(mirrored), false),
      status: (state, note) => report(bus, taskId, state, note),
    });
  },
  async cancelTask(taskId, bus) {
    report(bus, taskId, "canceled");
  },
};

serve((app, url) => {
  const card = {
    name: "Scripted",
    description: "Follows a script.",
    version: "1",
    protocolVersion: "0.3.0",
    url,
    preferredTransport: binding,
    capabilities: { streaming: true },
    defaultInputModes: ["*/*"],
    defaultOutputModes: ["*/*"],
    skills: [],
  };
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
  const handler = binding === "JSONRPC" ? jsonRpcHandler : restHandler;
  app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
  app.use(handler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
});
