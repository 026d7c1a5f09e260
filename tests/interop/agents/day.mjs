// The part of `day` that runs offline. The person takes `a` or `b` wherever a card offers it.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";

import { converse, hosts } from "./hosts.mjs";
import { Sandbox } from "./sandbox.mjs";

const HOME = "/home/user";
const TURN_MS_MAX = 30 * 60_000;
/** What Claude Code tells its model where, with a terminal, it would have asked the person itself. */
const HOST_ASKED = /requested permissions|requires? (manual |explicit )?approval|haven't granted/;
/** A pipe into `tail` hides a command's status, so its words count too. */
const TROUBLE = /myclaw:|Permission denied|not permitted|EACCES|EPERM|Traceback/;

const isVerbose = fs.existsSync("data/verbose");
const lines = fs.readFileSync("data/day.jsonl", "utf8").split("\n").filter((line) => line.trim());
const steps = lines.map((line) => JSON.parse(line));
const calls = steps.filter((step) => step.tool_name);
const brief = ({ command, file_path }) => JSON.stringify(command ?? file_path ?? "").slice(0, 100);

/** Runs the calls of one turn, and gives the number of times that the person was asked. */
async function runTurn(sandbox, turn) {
  let current;
  const script = turn.map(({ tool_name, tool_input }) => () => {
    current = tool_input;
    return { name: tool_name, input: tool_input };
  });
  const choose = ({ effect_class, summary }, { choices, card }) => {
    const choice = ["allow", "batch"].find((offered) => choices.includes(offered)) ?? "approve";
    console.log(`card (${choice})  ${effect_class}  ${JSON.stringify(summary)}  at ${brief(current)}`);
    if (isVerbose) console.log(JSON.stringify(card));
    return choice;
  };
  // Not lenient: where the host would ask, myclaw's hook is asked, and that is a card like any other.
  const work = converse(hosts.claude, sandbox, script, { lenient: false });
  const { result, requests } = await sandbox.answering(choose, work);

  const said = JSON.parse(result).messages.flatMap(({ content }) => content);
  let prompts = 0;
  for (const { is_error, content, tool_use_id } of said.filter(({ type }) => type === "tool_result")) {
    const text = typeof content === "string" ? content : content.map((part) => part.text ?? part.type).join("\n");
    const isPrompt = is_error && HOST_ASKED.test(text);
    const news = text.replace(/^myclaw: waiting for approval.*$/gm, "");
    const kind = isPrompt ? "host's prompt" : is_error || TROUBLE.test(news) ? "trouble" : "ok";
    prompts += isPrompt ? 1 : 0;
    if (kind !== "ok" || isVerbose) {
      console.log(`${kind}  ${brief(turn[tool_use_id.split("_")[1]].tool_input)}`);
      console.log(text.slice(-1500).replace(/^/gm, "    "));
    }
  }
  return requests.length + prompts;
}

test("the day", async (t) => {
  const sandbox = await Sandbox.gated(t, "claude", "", HOME);
  sandbox.deadlineMs = TURN_MS_MAX;
  const usual = { PATH: `${HOME}/.local/bin:${sandbox.env.PATH}`, SHELL: "/bin/bash", USER: "user", LANG: "C.UTF-8" };
  // Otherwise the host waits ten minutes for a server that the day has left running.
  usual.CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS = "1000";
  Object.assign(sandbox.env, usual, ...steps.map((step) => step.env));
  for (const { person } of steps.filter((step) => step.person)) {
    const { error, output } = await sandbox.run("bash", ["-ec", person]);
    assert.ok(!error, `the person's step failed: ${person}\n${output}`);
  }
  let cards = 0;
  for (const trace of new Set(calls.map((call) => call.trace))) {
    cards += await runTurn(sandbox, calls.filter((call) => call.trace === trace));
  }
  console.log(`${cards} cards for ${calls.length} calls, or ${((100 * cards) / calls.length).toFixed(1)} per 100`);
});
