// The client of @a2a-js/sdk 0.3. The argument is its binding: JSONRPC or HTTP+JSON.
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "a2a-js-0.3/client";
import { obey } from "./commands.js";

const Transport = process.argv[2] === "JSONRPC" ? JsonRpcTransportFactory : RestTransportFactory;

await obey(async function* ({ op, url, params }) {
  const client = await new ClientFactory({ transports: [new Transport()] }).createFromUrl(url);
  if (op === "send") yield client.sendMessage(params);
  else if (op === "stream") yield* client.sendMessageStream(params);
  else if (op === "subscribe") yield* client.resubscribeTask(params);
  else if (op === "get") yield client.getTask(params);
  else if (op === "cancel") yield client.cancelTask(params);
});
