// An OpenID provider at which ann, of the group "platform", is always at the keyboard.
// Arguments: the folder of the oidc-provider package, the port, the gateway's URL, the terminal's port.
import http from "node:http";

const [folder, port, gateway, terminalPort] = process.argv.slice(2);
const { default: Provider } = await import(`${folder}/lib/index.js`);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "web", client_secret: "web secret+", redirect_uris: [`${gateway}/auth/callback`] },
    {
      client_id: "terminal",
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: [`http://localhost:${terminalPort}/auth/callback`],
    },
  ],
  pkce: { required: () => true },
  claims: { email: ["email"], groups: ["groups"], profile: ["name"] },
  conformIdTokenClaims: false,
  features: { devInteractions: { enabled: false } },
  issueRefreshToken: (_, client) => client.clientId === "terminal",
  // So short that the terminal renews its token for every command.
  ttl: { IdToken: (_, __, client) => (client.clientId === "terminal" ? 29 : 3600) },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: "ann@example.com", groups: ["platform"] }) }),
});

async function consent(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  // Her id is that of Swell's own admin, whose rights she must not get.
  const grant = new provider.Grant({ accountId: "admin", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: "admin" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
http
  .createServer((request, response) => (request.url.startsWith("/interaction/") ? consent : serve)(request, response))
  .listen(port, "127.0.0.1");
