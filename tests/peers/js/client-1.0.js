// The client of @a2a-js/sdk 1.x. The argument is its binding: JSONRPC or HTTP+JSON.
import { ListTasksRequest, Message, SendMessageRequest, StreamResponse, Task } from "a2a-js-1.0";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "a2a-js-1.0/client";
import { obey } from "./commands.js";

const Transport = process.argv[2] === "JSONRPC" ? JsonRpcTransportFactory : RestTransportFactory;

async function* dumped(events) {
  for await (const event of events) yield StreamResponse.toJSON(event);
}

await obey(async function* ({ op, url, params }) {
  const client = await new ClientFactory({ transports: [new Transport()] }).createFromUrl(url);
  if (op === "send") {
    const result = await client.sendMessage(SendMessageRequest.fromJSON(params));
    yield (result.messageId ? Message : Task).toJSON(result);
  } else if (op === "stream") yield* dumped(client.sendMessageStream(SendMessageRequest.fromJSON(params)));
  else if (op === "subscribe") yield* dumped(client.resubscribeTask(params));
  else if (op === "get") yield Task.toJSON(await client.getTask(params));
  else if (op === "cancel") yield Task.toJSON(await client.cancelTask(params));
  else if (op === "list") yield* (await client.listTasks(ListTasksRequest.fromJSON(params))).tasks.map(Task.toJSON);
});
