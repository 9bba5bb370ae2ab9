// Calls to the gateway. The key lives in this tab alone, and goes only to the gateway that served the page.

export const ROOT = new URL("../../", import.meta.url);
const KEY = `anya2a key ${ROOT.pathname}`;
const INTERNAL_ERROR = -32603;

/** Who the caller is, and what the gateway offers. Set before any page is drawn. */
export const session = {};

/** The time by the log's clock, which is the one that tasks' times are by. */
export const now = () => Date.now() + session.skew;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);

export const short = (agent) => agent.replace(/\/default$/, "");
export const inUrl = (agent) => encodeURIComponent(short(agent).replace("/", "~"));
export const taskPath = (id) => `console/api/tasks/${encodeURIComponent(id)}`;

export function withQuery(path, values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-"); // randomUUID needs https.
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function request(path, { method, body, signal, key } = {}, tries = 3) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers["Idempotency-Key"] = key;
  if (hasKey()) headers.Authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  const options = { method: method ?? (body ? "POST" : "GET"), body: body && JSON.stringify(body), headers, signal };
  const response = await fetch(new URL(path, ROOT), options).catch(() => {
    throw new Error("The gateway does not answer. Check that it is running.");
  });
  if (response.ok) return response;
  if (response.status === 429 && tries) {
    await sleep(1000 * (Number(response.headers.get("Retry-After")) || 1));
    return request(path, { method, body, signal, key }, tries - 1);
  }
  if (response.status === 401) dispatchEvent(new Event("signedout"));
  const stated = await response.json().catch(() => null);
  const error = new Error(stated?.error?.message ?? `The gateway answered with status ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

export async function api(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : response.json();
}

/** The documents of an event stream. EventSource cannot send a key. */
export async function* stream(path, signal) {
  const reader = (await request(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let read; !(read = await reader.read()).done;) {
    const lines = read.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

/**
 * Sends a message as any A2A caller does, and returns its task once the gateway has stored it.
 * Sends with the same `key` are one. An error is `refused` if the message was certainly not taken.
 */
export async function send(agent, parts, { taskId, contextId, question, key }) {
  const metadata = taskId && question ? { anya2a: { question } } : undefined;
  const message = { messageId: newId(), role: "ROLE_USER", parts, taskId, contextId, metadata };
  const params = { message, configuration: { returnImmediately: true, historyLength: 0 } };
  const body = { jsonrpc: "2.0", id: 1, method: "SendMessage", params };
  const reply = await api(`api/a2a/${inUrl(agent)}/1.0/jsonrpc`, { body, key });
  if (reply.error)
    throw Object.assign(new Error(reply.error.message), { refused: reply.error.code !== INTERNAL_ERROR });
  return reply.result.task;
}

/** Looks again and again while the tab is in view, until `look` returns false. A slow look is repeated less often. */
export async function poll(signal, ms, look, report = () => {}) {
  for (let wait = ms; ;) {
    await sleep(wait);
    if (signal.aborted) return;
    if (document.hidden) continue;
    const began = performance.now();
    try {
      const more = await look();
      report("");
      if (more === false) return;
    } catch (error) {
      report(`${error.message} Trying again…`);
    }
    wait = Math.min(Math.max(ms, 10 * (performance.now() - began)), 5 * ms);
  }
}
