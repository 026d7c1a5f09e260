// Each real host, with the hooks that `myclaw hook install` gives it.

import assert from "node:assert/strict";
import { test } from "node:test";

import { converse, hosts, installed } from "./hosts.mjs";
import { Sandbox } from "./sandbox.mjs";

async function gated(t, name, config) {
  const sandbox = new Sandbox(t, config);
  assert.ifError((await sandbox.run("myclaw", ["hook", "install", name])).error);
  return sandbox;
}

function assertTold(told, text) {
  assert.ok(told.includes(text), `the model was not told "${text}": ...${told.slice(-600)}`);
}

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
    const escalated = { sandbox_permissions: "require_escalated", justification: "May I?" };
    const calls = [host.shell("ls"), host.write("new", "text\n"), host.shell("rm old", escalated)];
    const work = converse(host, sandbox, calls, { lenient: false });
    const { requests } = await sandbox.answering("approve", work);
    assert.deepEqual([sandbox.read("new"), sandbox.read("old")], ["text\n", null]);
    assert.deepEqual(
      requests.map(({ sender, effect_class }) => `${sender} ${effect_class}`),
      ["fs_write", "fs_delete"].map((verb) => `${name}:~/project ${verb}:${sandbox.project}/*`),
    );
    assert.equal(requests[0].trace_id === requests[1].trace_id, name !== "gemini");

    for (const request of requests.toReversed()) await sandbox.undo(request);
    assert.deepEqual([sandbox.read("new"), sandbox.read("old")], [null, "kept"]);
  });

  test(`${name}: a denial blocks, and its reason reaches the model`, async (t) => {
    const sandbox = await gated(t, name);
    const { result } = await sandbox.answering("deny", converse(host, sandbox, touch));
    assertTold(result, "not on a Friday");
    assert.equal(sandbox.read("ran"), null);
  });

  test(`${name}: a timeout blocks`, async (t) => {
    const sandbox = await gated(t, name, '[timeout]\ncli = "2s"');
    assertTold(await converse(host, sandbox, touch), "timed out");
    assert.equal(sandbox.read("ran"), null);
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
    const sandbox = await gated(t, name);
    const command = `${process.execPath} ${installed("../shortcut.mjs")} ${sandbox.state} report`;
    const call = host.shell(command, { yield_time_ms: 30_000 });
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
