// Chats through the official client, which throws at an event that is out of order. Prints what it saw.
import { createRequire } from "node:module";

const { INTERLOCK_TEST_NPM, INTERLOCK_URL, INTERLOCK_TOKEN } = process.env;
const { HttpAgent } = createRequire(`${INTERLOCK_TEST_NPM}/`)("@ag-ui/client");

const endings = [];
const open = (name) =>
  new HttpAgent({ url: `${INTERLOCK_URL}/v1/agui/${name}`, headers: { Authorization: `Bearer ${INTERLOCK_TOKEN}` } });
const shown = (agent) =>
  agent.messages.map(({ role, content, toolCalls }) => [
    role,
    content || toolCalls.map(({ function: call }) => `${call.name} ${call.arguments}`).join(),
  ]);

async function run(agent, content, payload) {
  if (content) agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload }));
  await agent.runAgent(resume.length ? { resume } : {}, {
    onRunFinishedEvent: ({ outcome, interrupts }) => void endings.push(interrupts?.[0].reason ?? outcome),
    onRunErrorEvent: ({ event }) => void endings.push(event.code),
  });
  return shown(agent);
}

const shop = open("shop");
await run(shop, JSON.stringify([["pay", { amount: 5 }]]));
const resumed = await run(shop, null, { approved: true, editedArgs: { amount: 2 } });
await run(shop, JSON.stringify([["pay", { amount: 13 }]]));
await run(shop, null, { approved: true });
const later = await run(shop, "hello", { approved: true });
const typed = await run(open("typist"), "hi");
console.log(JSON.stringify({ endings, resumed, later, typed }));
