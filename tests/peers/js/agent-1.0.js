// The scripted agent on @a2a-js/sdk 1.x. The argument is its one binding: JSONRPC or HTTP+JSON.
import { randomUUID } from "node:crypto";
import { AgentCard, Artifact, Message, Task, TaskStatus } from "a2a-js-1.0";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "a2a-js-1.0/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from "a2a-js-1.0/server/express";
import { GREETING, hear, perform } from "./script.js";
import { serve } from "./serving.js";

const binding = process.argv[2];
const contexts = new Map(); // A cancel comes with the task's id alone.

const saying = (text) => ({ messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }] });
const mirrored = (part) => (part.raw ? { ...part, raw: Buffer.from(part.raw, "base64").reverse().toString("base64") } : part);

function report(bus, taskId, name, note) {
  const state = `TASK_STATE_${name.toUpperCase().replace("-", "_")}`;
  const status = TaskStatus.fromJSON({ state, message: note && saying(note), timestamp: new Date().toISOString() });
  bus.publish(AgentEvent.statusUpdate({ taskId, contextId: contexts.get(taskId), status }));
}

const executor = {
  async execute({ userMessage, taskId, contextId, task }, bus) {
    const message = Message.toJSON(userMessage);
    const [{ text }, ...others] = message.parts;
    hear(text);
    if (text === "greet") return bus.publish(AgentEvent.message(Message.fromJSON(saying(GREETING))));
    contexts.set(taskId, contextId);
    // This SDK wants every stream to open with the task, a follow-up's too.
    const opening = { id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" }, history: [message] };
    bus.publish(AgentEvent.task(task ?? Task.fromJSON(opening)));
    const add = (parts, append) => {
      const artifact = Artifact.fromJSON({ artifactId: "answer", parts });
      bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact, append, lastChunk: false }));
    };
    await perform(text, Boolean(task), {
      write: (text, append) => add([{ text }], append),
      mirror: () => add(others.map(mirrored), false),
      status: (state, note) => report(bus, taskId, state, note),
    });
  },
  async cancelTask(taskId, bus) {
    report(bus, taskId, "canceled");
  },
};

serve((app, url) => {
  const card = AgentCard.fromJSON({
    name: "Scripted",
    description: "Follows a script.",
    version: "1",
    supportedInterfaces: [{ url, protocolBinding: binding, protocolVersion: "1.0" }],
    capabilities: { streaming: true },
    defaultInputModes: ["*/*"],
    defaultOutputModes: ["*/*"],
  });
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
  const handler = binding === "JSONRPC" ? jsonRpcHandler : restHandler;
  app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
  app.use(handler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
});
