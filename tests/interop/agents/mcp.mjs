// The official MCP client and servers, on either side of `myclaw mcp`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client, deserializeMessage } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { installed } from "./hosts.mjs";
import { Sandbox } from "./sandbox.mjs";

const servers = {
  filesystem: { script: "@modelcontextprotocol/server-filesystem/dist/index.js", mode: "auto" },
  modern: { script: "../modern-server.mjs", mode: { pin: "2026-07-28" } },
};

async function start(t, name, { config, options = [] } = {}) {
  const sandbox = new Sandbox(t, config);
  const { script, mode } = servers[name];
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  const args = ["mcp", ...options, "--", "node", installed(script), sandbox.project];
  const { env, project: cwd } = sandbox;
  t.after(() => client.close());
  await client.connect(
    new StdioClientTransport({ command: "myclaw", args, env, cwd, stderr: "ignore" }),
  );
  const call = { name: "write_file", arguments: { path: `${cwd}/ran`, content: "x" } };
  return { sandbox, client, write: (options) => client.callTool(call, options) };
}

function assertRefused(sandbox, result, reason) {
  assert.equal(result.isError, true);
  assert.match(result.content[0].text, reason);
  assert.equal(sandbox.read("ran"), null);
}

for (const name of Object.keys(servers)) {
  test(`mcp ${name}: a denial does not run the call, and a grant does`, async (t) => {
    const { sandbox, client, write } = await start(t, name);
    assert.ok((await client.listTools()).tools.some((tool) => tool.name === "write_file"));
    assertRefused(sandbox, (await sandbox.answering("deny", write())).result, /not on a Friday/);
    const { result } = await sandbox.answering("approve", write());
    assert.deepEqual([Boolean(result.isError), sandbox.read("ran")], [false, "x"]);
  });

  test(`mcp ${name}: a timeout does not run it`, async (t) => {
    const { sandbox, write } = await start(t, name, { config: '[timeout]\ncli = "1s"' });
    assertRefused(sandbox, await write(), /timed out/);
  });

  test(`mcp ${name}: a daemon that cannot start does not run it`, async (t) => {
    const { sandbox, write } = await start(t, name);
    sandbox.breakDaemon();
    assertRefused(sandbox, await write(), /the daemon cannot start/);
  });

  test(`mcp ${name}: a held call reports progress, and cancelling withdraws it`, async (t) => {
    const { sandbox, write } = await start(t, name, { options: ["--patience", "1h"] });
    const cancel = new AbortController();
    const held = write({ signal: cancel.signal, onprogress: () => cancel.abort() });
    await assert.rejects(held);
    assert.ok(cancel.signal.aborted);
    for (let tries = 0; (await sandbox.pending()).length > 0; tries++) {
      assert.ok(tries < 1000, "the card is still there");
      await sleep(50);
    }
    assert.equal(sandbox.read("ran"), null);
  });
}

test("mcp filesystem: trusted reads pass, and the built-in rule lets undo restore a write", async (t) => {
  const options = ["--trust-annotations"];
  const { sandbox, client, write } = await start(t, "filesystem", { options });
  sandbox.write("ran", "old");
  await client.listTools();
  const read = { name: "read_text_file", arguments: { path: `${sandbox.project}/ran` } };
  assert.equal((await client.callTool(read)).content[0].text, "old");
  const { requests } = await sandbox.answering("approve", write());
  assert.equal(sandbox.read("ran"), "x");
  assert.equal((await sandbox.undo(requests[0])).status, "undone");
  assert.equal(sandbox.read("ran"), "old");
});

test("mcp: the official client gets the reason for a refused task, and accepts a fault", async (t) => {
  const { sandbox, client } = await start(t, "filesystem");
  const params = { name: "write_file", arguments: { path: "ran", content: "x" }, task: { ttl: 1000 } };
  const refused = client.request({ method: "tools/call", params }).catch((error) => error);
  assert.match((await sandbox.answering("deny", refused)).result.message, /not on a Friday/);

  const { output } = await sandbox.run("sh", ["-c", "echo '{' | myclaw mcp -- cat"]);
  assert.equal(deserializeMessage(output).error.code, -32700);
});
