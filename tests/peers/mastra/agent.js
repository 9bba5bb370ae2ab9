// A Mastra agent. Its card is at /api/.well-known/sums/agent-card.json.
import { serve } from "@hono/node-server";
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import { MastraServer } from "@mastra/hono";
import { Memory } from "@mastra/memory";
import { InMemoryTaskStore } from "@mastra/server/a2a/store";
import { Hono } from "hono";
import { z } from "zod";

const multiply = createTool({
  id: "multiply",
  description: "Multiplies two numbers.",
  inputSchema: z.object({ a: z.number(), b: z.number() }),
  execute: async ({ a, b }) => a * b,
});
const model = { id: "mock/mock", url: process.env.MODEL_URL, apiKey: "dummy" };
const sums = new Agent({ id: "sums", name: "Sums", instructions: "Do sums.", model, tools: { multiply }, memory: new Memory() });
const app = new Hono();
const mastra = new Mastra({ agents: { sums }, storage: new InMemoryStore() });
await new MastraServer({ app, mastra, taskStore: new InMemoryTaskStore() }).init();
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) => console.log(`listening on http://127.0.0.1:${port}`));
