// The hosts as a person uses them: in tmux, with the cards in a pane of their own.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { hosts, serveModel } from "./hosts.mjs";
import { Sandbox, eventually } from "./sandbox.mjs";

const [AGENT, CARDS] = ["%0", "%1"];
const PASTE_ENDS_MS = 500;

// What makes each host start at its prompt, and what its screen then shows.
const readiness = {
  claude(sandbox) {
    sandbox.merge("../.claude.json", {
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: ["dummy"], rejected: [] },
      projects: { [sandbox.project]: { hasTrustDialogAccepted: true } },
    });
    return { options: {}, ready: /for shortcuts|mode on/ };
  },
  // With an older model named, it would offer a newer one first.
  codex: () => ({ options: { codeMode: true }, ready: /gpt-.*project/i }),
  opencode: () => ({ options: {}, ready: /Ask anything/ }),
};

/** Starts a host in tmux, and waits until it takes a prompt. */
async function open(t, name, calls) {
  let tmux;
  t.after(() => tmux("kill-server"));
  const sandbox = await Sandbox.gated(t, name);
  const { options, ready } = readiness[name](sandbox);
  const model = await serveModel(hosts[name], calls(options.codeMode ? hosts.codex.script : hosts[name].shell));
  t.after(model.close);
  const { program, args, env } = hosts[name].launch(sandbox, model.url, options);
  const variables = { ...env, LANG: "C.UTF-8", SHELL: "/bin/bash" };
  tmux = async (...words) =>
    (await sandbox.run("tmux", ["-S", `${sandbox.home}/tmux`, ...words], variables)).output;
  await tmux("new-session", "-d", "-x", "120", "-y", "80", "--", program, ...args);

  const screen = (pane) => tmux("capture-pane", "-p", "-t", pane);
  const both = async () => `\n${await screen(AGENT)}\n----\n${await screen(CARDS)}`;
  const until = (what, probe) => eventually(async () => `${what}${await both()}`, probe);
  const see = (pane, pattern) => until(pattern, async () => pattern.test(await screen(pane)));
  const press = (pane, ...keys) => tmux("send-keys", "-t", pane, ...keys);
  async function prompt(text) {
    await press(AGENT, "-l", text);
    await see(AGENT, new RegExp(text));
    // An Enter that comes soon after another key counts as part of a paste, and prolongs that.
    await until("the prompt to be sent", async () => {
      await sleep(PASTE_ENDS_MS);
      if (model.told.some((told) => told?.includes(text))) return true;
      await press(AGENT, "Enter");
    });
  }
  async function answer(card, line) {
    await see(CARDS, new RegExp(`${card}[^]*\\[y/[^\\n]*\\]\\s*$`));
    await press(CARDS, line, "Enter");
  }
  await see(AGENT, ready);
  return { sandbox, until, see, press, prompt, answer };
}

for (const name of ["claude", "codex"]) {
  test(`${name} in a terminal: a card, an answer, an interrupt and an undo`, async (t) => {
    const { sandbox, until, see, press, prompt, answer } = await open(t, name, (shell) => [
      shell("echo new > notes"),
      undefined,
      shell("touch unwanted"),
    ]);
    sandbox.write("notes", "old\n");
    await prompt("rewrite the notes");
    await see(AGENT, /answer the card in `myclaw watch`/);
    await answer("echo new > notes", "y");
    await see(AGENT, /done/);
    assert.equal(sandbox.read("notes"), "new\n");

    await prompt("add another file");
    await see(CARDS, /touch unwanted/);
    await press(AGENT, "Escape");
    await until("the card to go", async () => (await sandbox.pending()).length === 0);

    const undone = await sandbox.run("myclaw", ["undo", "--yes"]);
    assert.ifError(undone.error);
    assert.deepEqual([sandbox.read("notes"), sandbox.read("unwanted")], ["old\n", null]);
  });
}

test("claude in a terminal: an interrupt ends a confined command", async (t) => {
  const { sandbox, until, press, prompt, answer } = await open(t, "claude", (shell) => [
    shell("sh -c 'echo $$ >pid; exec sleep 600'"),
  ]);
  await prompt("wait a while");
  await answer("sleep 600", "y");
  const pid = Number(await until("the command to run", () => sandbox.read("pid")));
  await press(AGENT, "Escape");
  await until("the command to end", () => !sandbox.read(`/proc/${pid}/cmdline`));
});

test("claude in a terminal: its own question is a card too, and either answer counts", async (t) => {
  const { sandbox, until, see, press, prompt, answer } = await open(t, "claude", (shell) => [
    shell("touch first"),
    // myclaw lets these be read, and the host asks since they lie outside the project.
    shell("cat ../.inputrc"),
    shell("cat ../.editrc"),
  ]);
  sandbox.write("../.inputrc", "first text");
  sandbox.write("../.editrc", "second text");
  await prompt("read them");
  await answer("touch first", "y");
  await see(AGENT, /cat \.\.\/\.inputrc[^]*Do you want/);
  await answer("cat \\.\\./.inputrc", "y");
  await see(AGENT, /cat \.\.\/\.editrc[^]*Do you want/);
  await see(CARDS, /cat \.\.\/\.editrc/);
  await until("the host to take the answer", async () => {
    await press(AGENT, "1");
    return (await sandbox.pending()).length === 0;
  });
  await see(AGENT, /done/);
});

test("opencode in a terminal: a call outside the project takes one answer", async (t) => {
  const { sandbox, see, prompt, answer } = await open(t, "opencode", () => [
    hosts.opencode.write("../outside", "text"),
    { name: "read", input: { filePath: "../other" } },
  ]);
  sandbox.write("../other", "");
  await prompt("work outside");
  await see(AGENT, /myclaw is waiting/);
  await answer("outside", "y");
  await answer("other", "y");
  await see(AGENT, /done/);
  assert.equal(sandbox.read("../outside"), "text");
});
