// An identity server on oidc-provider, with its own sign-in and consent pages, and open client registration.
// It has no token exchange, so that grant is added here, through the call that it offers for that.
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, jwtVerify } from "jose";
import Provider, { errors } from "oidc-provider";

const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const GROUPS = { ann: ["/hr"], bo: ["/sales"] };

const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;
const pair = await generateKeyPair("RS256", { extractable: true });
const resourceServer = (audience) => ({ audience, scope: "agents", accessTokenFormat: "jwt" });

const provider = new Provider(issuer, {
  jwks: { keys: [await exportJWK(pair.privateKey)] },
  cookies: { keys: ["only for these tests"] },
  scopes: ["openid", "offline_access", "agents"],
  clients: [
    { client_id: "gateway", client_secret: "its secret", grant_types: [EXCHANGE], response_types: [], redirect_uris: [] },
  ],
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  extraTokenClaims: (_, token) => ({ realm_access: { roles: GROUPS[token.accountId] ?? [] } }),
  features: {
    registration: { enabled: true },
    resourceIndicators: { enabled: true, getResourceServerInfo: (_, resource) => resourceServer(resource) },
  },
});

async function exchange(ctx) {
  const { params, client } = ctx.oidc;
  if (params.subject_token_type !== ACCESS_TOKEN) throw new errors.InvalidRequest("unknown subject_token_type");
  const { payload } = await jwtVerify(params.subject_token, pair.publicKey, { issuer }).catch(() => {
    throw new errors.InvalidRequest("invalid subject_token");
  });
  const token = new provider.AccessToken({ accountId: payload.sub, client, scope: "agents" });
  token.resourceServer = new provider.ResourceServer(params.audience, resourceServer(params.audience));
  const access_token = await token.save();
  ctx.body = { access_token, issued_token_type: ACCESS_TOKEN, token_type: "Bearer", expires_in: token.expiration };
}

provider.registerGrantType(EXCHANGE, exchange, ["subject_token", "subject_token_type", "audience"]);
provider.on("server_error", (_, error) => console.error(error));
server.on("request", provider.callback());
console.log(`listening on ${issuer}`);
