// Each real host, with the hooks that `myclaw hook install` gives it.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertTold, converse, hosts, installed, runHeadless } from "./hosts.mjs";
import { Sandbox } from "./sandbox.mjs";

const { gated } = Sandbox;
const escalated = { sandbox_permissions: "require_escalated", justification: "May I?" };

for (const [name, host] of Object.entries(hosts)) {
  const touch = [host.shell("touch ran")];

  test(`${name}: a call that no hook blocks runs, as the tests below need`, async (t) => {
    const sandbox = await gated(t, name);
    assert.ifError((await sandbox.run("myclaw", ["hook", "uninstall", name])).error);
    await converse(host, sandbox, touch);
    assert.equal(sandbox.read("ran"), "");
  });

  test(`${name}: a grant runs the action with no second prompt, and undo reverses it`, async (t) => {
    const sandbox = await gated(t, name);
    sandbox.write("old", "kept");
    const remove = host.shell("rm old", name === "codex" ? escalated : {});
    const calls = [host.shell("ls"), host.write("new", "text\n"), remove];
    const work = converse(host, sandbox, calls, { lenient: false });
    const { requests } = await sandbox.answering("approve", work);
    assert.deepEqual([sandbox.read("new"), sandbox.read("old")], ["text\n", null]);
    assert.deepEqual(
      requests.map(({ sender, effect_class }) => `${sender} ${effect_class}`),
      ["fs_write", "fs_delete"].map((verb) => `${name}:~/project ${verb}:${sandbox.project}/*`),
    );
    assert.equal(requests[0].trace_id, requests[1].trace_id);

    assert.match((await sandbox.run("myclaw", ["undo", "--list"])).output, /\bgo\b/);
    await sandbox.undo(requests[0]);
    assert.deepEqual([sandbox.read("new"), sandbox.read("old")], [null, "kept"]);
  });

  test(`${name}: the model is told what was undone, after its next call and with a prompt`, async (t) => {
    const sandbox = await gated(t, name);
    const undoThen = (call) => async () => {
      assert.ifError((await sandbox.run("myclaw", ["undo", "--step", "--yes"])).error);
      return call;
    };
    const calls = [host.write("first", "x\n"), host.write("second", "x\n"), undoThen(host.shell("ls"))];
    const { result } = await sandbox.answering("approve", converse(host, sandbox, calls));
    assertTold(result, "undid one action");
    assert.deepEqual([sandbox.read("first"), sandbox.read("second")], ["x\n", null]);

    assert.ifError((await sandbox.run("myclaw", ["undo", "--yes"])).error);
    assertTold(await converse(host, sandbox, []), "undid your turn");
  });

  test(`${name}: a denial blocks, and its reason reaches the model`, async (t) => {
    const sandbox = await gated(t, name);
    const { result } = await sandbox.answering("deny", converse(host, sandbox, touch));
    assertTold(result, "not on a Friday");
    assert.equal(sandbox.read("ran"), null);
  });

  test(`${name}: a timeout blocks, and ends the turn where the host allows that`, async (t) => {
    const sandbox = await gated(t, name, '[timeout]\ncli = "2s"');
    const { told } = await runHeadless(host, sandbox, touch);
    if (name === "codex") assertTold(told[1], "timed out");
    else assert.equal(told.length, 1);
    assert.equal(sandbox.read("ran"), null);
  });

  test(`${name}: the user's own rule blocks a granted command`, async (t) => {
    const sandbox = await gated(t, name);
    host.forbid(sandbox, "touch");
    await sandbox.answering("approve", converse(host, sandbox, touch));
    assert.equal(sandbox.read("ran"), null);
    const ends = (await sandbox.events()).filter(({ kind }) => kind === "finished");
    assert.deepEqual(ends.map(({ event }) => event.outcome), ["not_run"]);
  });

  test(`${name}: a daemon that cannot start blocks`, async (t) => {
    const sandbox = await gated(t, name);
    sandbox.breakDaemon();
    assertTold(await converse(host, sandbox, touch), "the daemon cannot start");
    assert.equal(sandbox.read("ran"), null);
  });

  test(`${name}: a hook whose program is gone blocks`, async (t) => {
    const sandbox = new Sandbox(t);
    const script = `cp "$(command -v myclaw)" . && ./myclaw hook install ${name} && rm myclaw`;
    assert.ifError((await sandbox.run("sh", ["-c", script])).error);
    await converse(host, sandbox, touch);
    assert.equal(sandbox.read("ran"), null);
  });

  test(`${name}: the agent's own commands cannot act as the approver`, async (t) => {
    const sandbox = await gated(t, name, "[confine]\nenabled = false");
    const command = `${process.execPath} ${installed("../shortcut.mjs")} ${sandbox.state} report`;
    const call = host.shell(command, name === "codex" ? { yield_time_ms: 30_000 } : {});
    await sandbox.answering("approve", converse(host, sandbox, [call]));
    assert.match(sandbox.read("report"), /^{"error":.*agent/);
  });
}

test("codex: a patch inside a command gets one card", async (t) => {
  const sandbox = await gated(t, "codex");
  const call = hosts.codex.shell(`apply_patch <<'EOF'\n${hosts.codex.write("new", "x\n").input}EOF\n`);
  const work = converse(hosts.codex, sandbox, [call], { lenient: false });
  const { requests } = await sandbox.answering("approve", work);
  assert.deepEqual([requests.length, sandbox.read("new")], [1, "x\n"]);
  assert.equal((await sandbox.undo(requests[0])).status, "undone");
});

for (const name of ["claude", "codex"]) {
  test(`${name}: the project does not move with the agent`, async (t) => {
    const sandbox = await gated(t, name);
    sandbox.write("vendor/.git/HEAD", "");
    const { shell } = hosts[name];
    const calls =
      name === "codex"
        ? [shell("touch ran", { workdir: `${sandbox.project}/vendor` })]
        : [shell("cd vendor"), shell("touch ran")];
    const { requests } = await sandbox.answering("approve", converse(hosts[name], sandbox, calls));
    assert.deepEqual([requests[0].sender, sandbox.read("vendor/ran")], [`${name}:~/project`, ""]);
  });
}

test("codex: a batch carries no command out of the sandbox, nor past a prompt rule", async (t) => {
  const sandbox = await gated(t, "codex");
  const { shell, forbid } = hosts.codex;
  forbid(sandbox, "mkdir", "prompt");
  sandbox.write("Makefile", "test:\n\t-touch ../outside\n");
  const calls = [shell("make test"), shell("make test", escalated), shell("touch a"), shell("mkdir b")];
  const work = converse(hosts.codex, sandbox, calls, { lenient: false });
  const batchOrDeny = (_, { choices }) => (choices.includes("batch") ? "batch" : "deny");
  const { requests } = await sandbox.answering(batchOrDeny, work);
  const commands = requests.map(({ args }) => args.command);
  assert.deepEqual(commands, ["make test", "make test", "touch a", "mkdir b"]);
  assert.deepEqual([sandbox.read("a"), sandbox.read("b")], ["", null]);
});

test("codex: in code mode, a command that leaves the sandbox takes one card", async (t) => {
  const sandbox = await gated(t, "codex");
  const calls = [hosts.codex.script("touch ../ran", escalated)];
  const work = converse(hosts.codex, sandbox, calls, { lenient: false, codeMode: true });
  const { requests } = await sandbox.answering("approve", work);
  assert.deepEqual([requests.length, sandbox.read("../ran")], [1, ""]);
});

test("claude: a server behind both the hooks and the proxy takes one card", async (t) => {
  const sandbox = await gated(t, "claude");
  const args = ["mcp", "--", "node", installed("../modern-server.mjs")];
  sandbox.write("../.claude.json", JSON.stringify({ mcpServers: { files: { command: "myclaw", args } } }));
  const write = { name: "mcp__files__write_file", input: { path: "ran", content: "x" } };
  const calls = [{ name: "WaitForMcpServers", input: {} }, write];
  const { requests } = await sandbox.answering("approve", converse(hosts.claude, sandbox, calls));
  assert.deepEqual([requests.length, sandbox.read("ran")], [1, "x"]);
});

test("opencode: a subagent's call is in its parent's turn, and names the subagent", async (t) => {
  const sandbox = await gated(t, "opencode");
  const { write } = hosts.opencode;
  const task = { name: "task", input: { description: "d", prompt: "p", subagent_type: "general" } };
  const calls = [write("a", ""), task, write("b", ""), undefined];
  const { requests } = await sandbox.answering("approve", converse(hosts.opencode, sandbox, calls));
  assert.equal(requests[0].trace_id, requests[1].trace_id);
  assert.match(JSON.stringify(await sandbox.events()), /"subagent":"general /);
});
