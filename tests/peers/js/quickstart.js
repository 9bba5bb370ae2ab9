// A first call with @a2a-js/sdk 0.3 and a bearer token. The arguments are the agent's base URL, the token and the text.
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "a2a-js-0.3/client";

const [baseUrl, token, text] = process.argv.slice(2);

function fetchImpl(url, init = {}) {
  const headers = new Headers(init.headers);
  headers.set("Authorization", `Bearer ${token}`);
  return fetch(url, { ...init, headers });
}

const factory = new ClientFactory({
  transports: [new JsonRpcTransportFactory({ fetchImpl })],
  cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
});
const client = await factory.createFromUrl(baseUrl);
const message = { kind: "message", messageId: crypto.randomUUID(), role: "user", parts: [{ kind: "text", text }] };
const configuration = { blocking: true, acceptedOutputModes: ["text/plain"] };
console.log(JSON.stringify(await client.sendMessage({ message, configuration })));
