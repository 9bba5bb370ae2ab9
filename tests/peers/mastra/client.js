// `client.js TEXT URL...` prints what each of the client's ways to ask reads from each URL, as `asking.py` does.
import { A2AAgent } from "@mastra/core/a2a";

const [text, ...urls] = process.argv.slice(2);
const read = [];
for (const url of urls) {
  const agent = () => new A2AAgent({ url: url.endsWith(".json") ? url : `${url}.well-known/agent-card.json` });
  read.push({ send: (await agent().generate(text)).text, stream: await (await agent().stream(text)).text });
}
console.log(JSON.stringify(read));
