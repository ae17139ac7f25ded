// The official TypeScript client, driven by one JSON command a line: `node typescript_client.mjs 1|2 [COMMAND...]`.
// Version 1 speaks an old revision, and 2 the new one. With a command it goes over stdio.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { INTERLOCK_TEST_NPM, INTERLOCK_URL, INTERLOCK_TOKEN } = process.env;
const [version, command, ...args] = process.argv.slice(2);
const require = createRequire(`${INTERLOCK_TEST_NPM}/`);
const modules =
  version === "1"
    ? ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/stdio.js"]
    : ["client", "client/stdio"];
const sdk = Object.assign({}, ...modules.map((name) => require(`@modelcontextprotocol/${name}`)));

const client = new sdk.Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
const requestInit = { headers: { Authorization: `Bearer ${INTERLOCK_TOKEN}` } };
await client.connect(
  command
    ? new sdk.StdioClientTransport({ command, args, env: { INTERLOCK_URL, INTERLOCK_TOKEN } })
    : new sdk.StreamableHTTPClientTransport(new URL(`${INTERLOCK_URL}/mcp/gate`), { requestInit }),
);

for await (const line of createInterface({ input: process.stdin })) {
  const { call, timeout } = JSON.parse(line);
  const progress = [];
  const options = { timeout, onprogress: ({ message }) => progress.push(message) };
  const asking = call ? client.callTool(call, ...(version === "1" ? [undefined] : []), options) : client.listTools();
  const result = await asking.catch((error) => ({ error: error.message }));
  console.log(JSON.stringify({ ...result, progress, revision: client.getNegotiatedProtocolVersion?.() }));
}
await client.close();
