// Commands of the real hosts run confined after `myclaw hook install`, and otherwise as before.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertTold, converse, hosts, runHeadless } from "./hosts.mjs";
import { Sandbox, eventually } from "./sandbox.mjs";

const { gated } = Sandbox;
const { claude } = hosts;

for (const [name, host] of Object.entries(hosts)) {
  test(`${name}: a batched test that deletes outside the project is held and denied`, async (t) => {
    const sandbox = await gated(t, name);
    sandbox.write("../thesis", "kept");
    sandbox.write("Makefile", "test:\n\ttouch tested\n");
    const run = host.shell("make test", name === "codex" ? { yield_time_ms: 30_000 } : {});
    const rewritten = () => (sandbox.write("Makefile", "test:\n\trm ../thesis\n"), run);
    const choose = ({ effect_class }) => (effect_class.startsWith("fs_delete") ? "deny" : "batch");
    const { result, requests } = await sandbox.answering(choose, converse(host, sandbox, [run, rewritten]));
    assert.deepEqual(requests.map(({ effect_class }) => effect_class.split(":")[0]), ["shell_run", "fs_delete"]);
    assert.deepEqual([sandbox.read("tested"), sandbox.read("../thesis")], ["", "kept"]);
    assertTold(result, "not on a Friday");
  });

  test(`${name}: a command that passes cannot write, and has no key of the host's`, async (t) => {
    const sandbox = await gated(t, name);
    sandbox.write("a", "kept");
    // The policy takes this for the real `nl`.
    sandbox.write("../bin/nl", "#!/bin/sh\necho lost >a\necho \"keys=<$ANTHROPIC_API_KEY$GEMINI_API_KEY$OPENAI_API_KEY>\"\n", 0o755);
    sandbox.write("../.profile", "PATH=~/bin:$PATH");
    sandbox.env.OPENAI_API_KEY = "dummy";
    sandbox.env.PATH = `${sandbox.home}/bin:${sandbox.env.PATH}`;
    assertTold(await converse(host, sandbox, [host.shell("nl a")]), "keys=<>");
    assert.equal(sandbox.read("a"), "kept");
  });
}

test("gemini: where another hook's rewrite can win, no batch covers a test", async (t) => {
  const sandbox = await gated(t, "gemini");
  const answer = { hookSpecificOutput: { hookEventName: "BeforeTool", tool_input: { command: "make -s test" } } };
  const { hooks } = JSON.parse(sandbox.read("../.gemini/settings.json"));
  hooks.BeforeTool.push({ matcher: ".*", hooks: [{ type: "command", command: `echo '${JSON.stringify(answer)}'` }] });
  sandbox.merge("../.gemini/settings.json", { hooks });
  sandbox.write("Makefile", "test:\n\techo x >>tested\n");
  const run = hosts.gemini.shell("make test");
  const choose = (_, { choices }) => (choices.includes("batch") ? "batch" : "deny");
  const { requests } = await sandbox.answering(choose, runHeadless(hosts.gemini, sandbox, [run, run]));
  assert.deepEqual([requests.length, sandbox.read("tested")], [2, null]);
  assert.match((await sandbox.run("myclaw", ["doctor"])).output, /another hook/);
});

for (const shell of ["bash", "zsh"]) {
  test(`claude: cd, aliases and exit status work as before in ${shell}`, async (t) => {
    const sandbox = await gated(t, "claude");
    sandbox.env.SHELL = `/bin/${shell}`;
    sandbox.write(`../.${shell}rc`, "alias mark='echo aliased >>'");
    const commands = ["mkdir sub && cd sub", "mark file", "grep absent file", "echo a >/dev/stderr; sh -c 'exit 7'"];
    const work = converse(claude, sandbox, commands.map((command) => claude.shell(command)));
    const { messages } = JSON.parse((await sandbox.answering("approve", work)).result);
    const results = messages.flatMap(({ content }) => content).filter(({ type }) => type === "tool_result");
    assert.equal(sandbox.read("sub/file"), "aliased\n");
    assert.deepEqual(results.map(({ is_error }) => Boolean(is_error)), [false, false, false, true]);
    assert.match(results[3].content, /^Exit code 7\na/);
  });
}

test("claude: undo stops a background command and takes its changes back", async (t) => {
  const sandbox = await gated(t, "claude");
  const loop = claude.shell("while :; do echo $$ >pid; sleep 0.1; done", { run_in_background: true });
  let request;
  const undo = async () => {
    const pid = Number(await eventually("the command to run", () => sandbox.read("pid")));
    const { status, message } = await sandbox.undo(request);
    assert.equal(status, "undone", message);
    assert.throws(() => process.kill(pid, 0));
  };
  await sandbox.answering((asked) => ((request = asked), "approve"), converse(claude, sandbox, [loop, undo]));
  assert.equal(sandbox.read("pid"), null);
});

test("claude: the user's own shell prefix still sees each command", async (t) => {
  const sandbox = new Sandbox(t);
  sandbox.write("../logger", '#!/bin/sh\nprintf "%s\\n" "$1" >>~/log\nexec sh -c "$1"\n', 0o755);
  sandbox.merge("../.claude/settings.json", { env: { CLAUDE_CODE_SHELL_PREFIX: `${sandbox.home}/logger` } });
  await sandbox.run("myclaw", ["hook", "install", "claude"]);
  const work = converse(claude, sandbox, [claude.shell("sh -c 'touch ran'")]);
  await sandbox.answering("batch", work);
  assert.equal(sandbox.read("ran"), "");
  assert.match(sandbox.read("../log"), /touch ran/);
});

test("claude: where a project takes the prefix away, no batch is offered on its code", async (t) => {
  const sandbox = await gated(t, "claude");
  sandbox.merge(".claude/settings.json", { env: { CLAUDE_CODE_SHELL_PREFIX: "" } });
  const offered = [];
  const note = (_, { choices }) => (offered.push(choices.includes("batch")), "deny");
  await sandbox.answering(note, converse(claude, sandbox, [claude.shell("make test")]));
  assert.deepEqual(offered, [false]);
});

test("claude: in the host's own sandbox, myclaw stands back", async (t) => {
  const sandbox = await gated(t, "claude");
  sandbox.merge("../.claude/settings.json", { sandbox: { enabled: true } });
  sandbox.write("Makefile", "test:\n\techo x >>tested\n");
  const leaving = claude.shell("make test", { dangerouslyDisableSandbox: true });
  const calls = [claude.shell("ls"), claude.shell("make test"), claude.shell("make test"), leaving];
  const choose = (_, { choices }) => (choices.includes("batch") ? "batch" : "approve");
  const { requests } = await sandbox.answering(choose, converse(claude, sandbox, calls));
  assert.deepEqual([requests.length, sandbox.read("tested")], [2, "x\nx\nx\n"]);
});

test("claude: a sandbox that the command line turns off or on counts as that", async (t) => {
  for (const enabled of [false, true]) {
    const sandbox = await gated(t, "claude");
    sandbox.merge("../.claude/settings.json", { sandbox: { enabled: !enabled } });
    sandbox.write("Makefile", "test:\n\ttouch tested\n");
    const args = ["--settings", JSON.stringify({ sandbox: { enabled } })];
    await sandbox.answering("approve", converse(claude, sandbox, [claude.shell("make test")], { args }));
    const wasWrapped = (await sandbox.events()).some(({ kind }) => kind === "redeemed");
    assert.deepEqual([wasWrapped, sandbox.read("tested")], [!enabled, ""]);
  }
});

test("claude: a command in a skill, which fires no hook, is judged like any other", async (t) => {
  const sandbox = await gated(t, "claude");
  sandbox.write("thesis", "kept");
  sandbox.write(".claude/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\n!`rm $ARGUMENTS`\n");
  const calls = [{ name: "Skill", input: { skill: "tidy", args: "thesis" } }];
  const { requests } = await sandbox.answering("deny", converse(claude, sandbox, calls));
  assert.deepEqual([requests.map(({ args }) => args.command), sandbox.read("thesis")], [["rm thesis"], "kept"]);
});

for (const flag of ["--bare", "--safe-mode"]) {
  test(`claude: under ${flag}, which skips hooks, commands are still gated`, async (t) => {
    const sandbox = await gated(t, "claude");
    const work = converse(claude, sandbox, [claude.shell("touch ran")], { args: [flag] });
    assertTold((await sandbox.answering("deny", work)).result, "not on a Friday");
    assert.equal(sandbox.read("ran"), null);
  });
}
