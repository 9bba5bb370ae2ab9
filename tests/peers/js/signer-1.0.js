// The card signer and verifier of @a2a-js/sdk 1.x.
import { createPrivateKey, createPublicKey } from "node:crypto";
import { generateAgentCardSignature, verifyAgentCardSignature } from "a2a-js-1.0";
import { obey } from "./commands.js";

console.debug = () => {}; // It reports each signature that is of another form, on stdout.

await obey(async function* ({ op, params: { card, key, alg } }) {
  if (op === "sign") {
    yield await generateAgentCardSignature(createPrivateKey(key), { kid: "theirs", alg, typ: "JOSE" })(card);
  } else {
    await verifyAgentCardSignature(async () => createPublicKey(key))(card);
    yield card.name;
  }
});
