// Every tool that a pinned host offers its model is one that myclaw has classed.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";

import { converse, hosts, installed } from "./hosts.mjs";
import { Sandbox } from "./sandbox.mjs";

const names = (tools) => tools.map(({ name }) => name);

/** Codex tells a hook a tool's namespace and name as one word. */
function codexNames(body) {
  const lists = [body, ...body.input].flatMap(({ tools }) => tools ?? []);
  return lists.flatMap(({ name, tools }) =>
    tools ? names(tools).map((inner) => (name === "functions" ? inner : name + inner)) : (name ?? []),
  );
}

const offers = {
  async claude(sandbox) {
    const told = await converse(hosts.claude, sandbox, []);
    // Most tools are loaded on demand, and the package declares those.
    const declared = fs.readFileSync(installed("@anthropic-ai/claude-code/sdk-tools.d.ts"), "utf8");
    const inputs = [...declared.matchAll(/^export interface (\w+)Input\b/gm)].map(([, name]) => name);
    const spelled = inputs.map((name) => name.replace(/^File/, "").replace(/McpResource.*/, "$&Tool"));
    const deferred = told.match(/before calling them:((\\n\w+)+)/)[1].split("\\n");
    return [...names(JSON.parse(told).tools), ...spelled, ...deferred].filter((name) => name && name !== "Mcp");
  },

  async codex(sandbox) {
    const search = { type: "tool_search_call", execution: "client", arguments: { query: "agent tools", limit: 50 } };
    const plain = JSON.parse(await converse(hosts.codex, sandbox, [search]));
    const list = { type: "custom_tool_call", name: "exec", input: "text(ALL_TOOLS.map((t) => t.name).join())" };
    const coded = JSON.parse(await converse(hosts.codex, sandbox, [list], { codeMode: true }));
    const inScripts = coded.input.at(-1).output.at(-1).text.replaceAll("__", "").split(",");
    // The hook sees a command as `Bash`, and is not called for a script or for typed input.
    const unhooked = ["exec_command", "exec", "write_stdin"];
    return [...codexNames(plain), ...codexNames(coded), ...inScripts].filter((name) => !unhooked.includes(name));
  },

  gemini: async (sandbox) =>
    names(JSON.parse(await converse(hosts.gemini, sandbox, [])).tools[0].functionDeclarations),

  async opencode(sandbox) {
    const told = [];
    // Models of this name get `apply_patch` in place of `edit` and `write`.
    for (const model of ["claude-sonnet-4-5", "gpt-5"]) {
      told.push(JSON.parse(await converse(hosts.opencode, sandbox, [], { model })));
    }
    return told.flatMap(({ tools }) => names(tools));
  },
};

const gates = { gemini: "BeforeTool", opencode: "tool.execute.before" };

for (const [name, offered] of Object.entries(offers)) {
  test(`${name}: myclaw has classed every tool that the host offers`, async (t) => {
    const sandbox = new Sandbox(t);
    sandbox.write("../.gemini/settings.json", "{}");
    const tools = new Set(await offered(sandbox));
    assert.ok(tools.size >= 10, [...tools].join());
    const pipe = (value, command) =>
      sandbox.run("sh", ["-c", `printf %s "$INPUT" | ${command}`], { INPUT: JSON.stringify(value) });
    const hook = async () => {
      for (const tool_name of [...tools, "NoSuchTool"]) {
        const event = { hook_event_name: gates[name] ?? "PreToolUse", cwd: sandbox.project, tool_name, tool_input: {} };
        await pipe(event, `myclaw hook ${name}`);
      }
    };
    const unknown = [];
    for (const { tool_name, effect_class } of (await sandbox.answering("deny", hook())).requests) {
      // A tool that is judged as another has that one's name in its class.
      const call = { cwd: sandbox.project, tool_name: effect_class.split(":")[1], tool_input: {} };
      const { output } = await pipe(call, "myclaw policy check --json");
      if (output.includes("no rule describes the tool")) unknown.push(tool_name);
    }
    assert.deepEqual(unknown, ["NoSuchTool"]);
  });
}
