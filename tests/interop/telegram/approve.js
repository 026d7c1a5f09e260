// Pairs an account, runs a command under `myclaw run`, and approves it from the emulator's client.

"use strict";

const assert = require("node:assert/strict");
const { execFile, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const os = require("node:os");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");
const TelegramServer = require("telegram-test-api");

const TOKEN = "123456:for-the-emulator";
const USER = 5550001234;
const DEADLINE_MS = 90_000;

const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "myclaw")));
const state = path.join(home, "state");
const options = {
  cwd: home,
  env: { HOME: home, MYCLAW_HOME: state, PATH: "/usr/bin:/bin" },
  timeout: DEADLINE_MS,
};
const binary = (name) => path.join(process.env.MYCLAW_BIN_DIR, name);
const children = [];

// In a session of its own, it cannot prompt on the terminal that runs this test.
function start(...args) {
  const stdio = ["ignore", "pipe", "inherit"];
  children.push(spawn(binary("myclaw"), args, { ...options, stdio, detached: true }));
  return children.at(-1);
}

async function output(name, args, input = "") {
  const running = promisify(execFile)(binary(name), args, options);
  running.child.stdin.end(input);
  return (await running).stdout;
}

async function eventually(what, probe) {
  for (const end = Date.now() + DEADLINE_MS; Date.now() < end; await sleep(50)) {
    const found = probe();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}

// The emulator takes port 0 to mean its default.
async function freePort() {
  const probe = net.createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

async function approve(server) {
  const client = server.getClient(TOKEN, { userId: USER, chatId: USER, userName: "ada" });
  const buttons = (sent) => sent.message.reply_markup?.inline_keyboard.flat() ?? [];
  const message = (what, test) => eventually(what, () => server.storage.botMessages.find(test));

  fs.mkdirSync(state);
  fs.writeFileSync(path.join(state, "config.toml"), `telegram.api_url = "${server.config.apiURL}"`);
  await once(start("daemon").stdout, "data", { signal: AbortSignal.timeout(DEADLINE_MS) });

  const [, code] = (await output("myclaw", ["telegram", "pair"], TOKEN)).match(/\?start=(\S+)/);
  await client.sendCommand(client.makeCommand(`/start ${code}`));
  await message("the pairing", (sent) => sent.message.text.includes("paired as"));

  const made = path.join(home, "approved.txt");
  const exit = once(start("run", "--", "touch", made), "exit");
  const card = await message("the card", (sent) => sent.message.text.includes("approved.txt"));
  const button = await eventually("Approve", () => buttons(card).find((it) => it.text === "Approve"));
  assert.ok(Date.now() - card.time >= 3000, "the pause was cut short");
  assert.ok(!fs.existsSync(made), "it ran before it was approved");

  const on = { message: { message_id: card.messageId } };
  await client.sendCallback(client.makeCallbackQuery(button.callback_data, on));
  assert.deepEqual(await exit, [0, null]);
  assert.ok(fs.existsSync(made));
  await eventually("the outcome", () => card.message.text.includes("Approved"));
  assert.deepEqual(buttons(card), []);

  const log = (await output("myclaw-ledger", ["log", "--json"])).trim().split("\n");
  const grants = log.filter((line) => JSON.parse(line).kind === "granted");
  assert.equal(grants.length, 1);
  assert.match(grants[0], /"telegram:@ada"/);
}

async function main() {
  const server = new TelegramServer({ host: "127.0.0.1", port: await freePort(), storeTimeout: 600 });
  await server.start();
  try {
    await approve(server);
    console.log("telegram: one approval through telegram-test-api passed");
  } finally {
    for (const child of children.reverse()) {
      if (child.kill("SIGKILL")) await once(child, "exit");
    }
    await server.stop();
    fs.rmSync(home, { recursive: true });
  }
}

main().catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
