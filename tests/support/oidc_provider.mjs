// The certified oidc-provider package on loopback. Arguments: port, the client's secret and its redirect address.
import { createRequire } from "node:module";

const installed = createRequire(`${process.env.INTERLOCK_TEST_NPM}/`).resolve("oidc-provider");
const { default: Provider } = await import(installed);
const [port, secret, redirect] = process.argv.slice(2);
let groups = ["sre"];

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "inbox", client_secret: secret, redirect_uris: [redirect], grant_types: ["authorization_code", "refresh_token"], require_auth_time: true }],
  claims: { openid: ["sub"], profile: ["login"], groups: ["groups"] },
  pkce: { required: () => true },
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, login: sub, groups }) }),
});
// Its built-in pages name a font on the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});
process.stdin.on("data", () => (groups = []));
provider.listen(port, "127.0.0.1");
