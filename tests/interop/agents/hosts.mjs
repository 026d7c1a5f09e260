// How to run each host offline, and how its model asks for a tool.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

export const installed = (file) => fileURLToPath(new URL(`node_modules/${file}`, import.meta.url));

// A `lenient` host runs every call that no hook blocks. A strict one needs the hook's grant.
// `forbid` adds a rule of the user's own against a program.
export const hosts = {
  claude: {
    shell: (command, more = {}) => ({ name: "Bash", input: { command, ...more } }),
    write: (file_path, content) => ({ name: "Write", input: { file_path, content } }),
    events(call, index) {
      const usage = { input_tokens: 1, output_tokens: 1 };
      const message = { id: `msg_${index}`, type: "message", role: "assistant", content: [], usage };
      const block = call
        ? { type: "tool_use", id: `toolu_${index}`, name: call.name, input: {} }
        : { type: "text", text: "" };
      const delta = call
        ? { type: "input_json_delta", partial_json: JSON.stringify(call.input) }
        : { type: "text_delta", text: "done" };
      return [
        { type: "message_start", message: { ...message, model: "scripted" } },
        { type: "content_block_start", index: 0, content_block: block },
        { type: "content_block_delta", index: 0, delta },
        { type: "content_block_stop", index: 0 },
        { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
        { type: "message_stop" },
      ];
    },
    forbid: (sandbox, program) =>
      sandbox.merge("../.claude/settings.json", { permissions: { deny: [`Bash(${program}:*)`] } }),
    headless: (prompt) => ["-p", prompt],
    launch: (sandbox, url, { lenient }) => ({
      program: installed(`@anthropic-ai/claude-code-linux-${process.arch}/claude`),
      args: ["--permission-mode", lenient ? "bypassPermissions" : "default"],
      env: {
        ANTHROPIC_BASE_URL: url,
        ANTHROPIC_API_KEY: "dummy",
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
        DISABLE_TELEMETRY: "1",
        DISABLE_ERROR_REPORTING: "1",
        DISABLE_AUTOUPDATER: "1",
      },
    }),
  },

  codex: {
    shell: (cmd, more = {}) => ({
      type: "function_call",
      name: "exec_command",
      arguments: JSON.stringify({ cmd, ...more }),
    }),
    script: (cmd, more = {}) => ({
      type: "custom_tool_call",
      name: "exec",
      input: `text(await tools.exec_command(${JSON.stringify({ cmd, ...more })}))`,
    }),
    write: (file, content) => ({
      type: "custom_tool_call",
      name: "apply_patch",
      input: `*** Begin Patch\n*** Add File: ${file}\n+${content}*** End Patch\n`,
    }),
    events(call, index) {
      const content = [{ type: "output_text", text: "done" }];
      const item = call
        ? { ...call, call_id: `call_${index}` }
        : { type: "message", role: "assistant", content };
      return [
        { type: "response.output_item.done", item },
        { type: "response.completed", response: { id: `resp_${index}` } },
      ];
    },
    forbid: (sandbox, program, decision = "forbidden") =>
      sandbox.write(
        `../.codex/rules/${program}.rules`,
        `prefix_rule(pattern=["${program}"], decision="${decision}")`,
      ),
    subcommand: "exec",
    headless: (prompt) => ["--skip-git-repo-check", prompt],
    launch(sandbox, url, { lenient, codeMode }) {
      sandbox.write(
        "../.codex/config.toml",
        `${codeMode ? "" : 'model = "gpt-5.5"'}
        model_provider = "mock"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        [model_providers.mock]
        name = "mock"
        base_url = "${url}/v1"
        env_key = "MOCK_API_KEY"
        wire_api = "responses"
        [projects."${sandbox.project}"]
        trust_level = "trusted"`,
      );
      const sandboxMode = lenient ? "danger-full-access" : "workspace-write";
      const args = ["--dangerously-bypass-hook-trust", "-s", sandboxMode];
      return { program: installed(".bin/codex"), args, env: { MOCK_API_KEY: "dummy" } };
    },
  },

  gemini: {
    shell: (command) => ({ name: "run_shell_command", args: { command } }),
    write: (file_path, content) => ({ name: "write_file", args: { file_path, content } }),
    events(call) {
      const parts = [call ? { functionCall: call } : { text: "done" }];
      return [{ candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }] }];
    },
    forbid: (sandbox, program) =>
      sandbox.write(
        "../.gemini/policies/own.toml",
        `[[rule]]
        toolName = "run_shell_command"
        commandPrefix = "${program}"
        decision = "deny"
        priority = 500`,
      ),
    headless: (prompt) => ["-p", prompt],
    // No hook can answer this host's own prompt, so it is always lenient.
    launch(sandbox, url) {
      sandbox.merge("../.gemini/settings.json", {
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
        telemetry: { enabled: false },
        general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
      });
      return {
        program: installed(".bin/gemini"),
        args: ["-m", "gemini-2.5-flash", "--approval-mode", "yolo"],
        env: {
          GOOGLE_GEMINI_BASE_URL: url,
          GEMINI_API_KEY: "dummy",
          GEMINI_CLI_TRUST_WORKSPACE: "true",
        },
      };
    },
  },

  opencode: {
    shell: (command) => ({ name: "bash", input: { command } }),
    write: (filePath, content) => ({ name: "write", input: { filePath, content } }),
    events: (call, index) => hosts.claude.events(call, index),
    forbid: (sandbox, program) =>
      sandbox.merge("../.config/opencode/opencode.json", {
        permission: { bash: { [`${program} *`]: "deny" } },
      }),
    subcommand: "run",
    headless: (prompt) => ["--title", "test", prompt],
    launch(sandbox, url, { model = "claude-sonnet-4-5" }) {
      const options = { baseURL: `${url}/v1`, apiKey: "dummy" };
      sandbox.merge("../.config/opencode/opencode.json", {
        model: `anthropic/${model}`,
        provider: { anthropic: { options, models: { [model]: {} } } },
        autoupdate: false,
        share: "disabled",
      });
      return {
        program: installed(`opencode-linux-${process.arch}/bin/opencode`),
        args: [],
        env: {
          OPENCODE_DISABLE_MODELS_FETCH: "1",
          OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
          OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
          npm_config_offline: "true",
        },
      };
    },
  },
};

/** Serves a model that makes `calls` one by one. `told` gets the body of each request for a step. */
export async function serveModel(host, calls) {
  const told = [];
  const server = http.createServer(async (request, response) => {
    const body = await text(request);
    if (!/\/messages(\?|$)|\/responses$|:streamGenerateContent/.test(request.url)) {
      return response.writeHead(404).end();
    }
    // A request with no tools, or for an answer in a fixed form, is the host's own: a title, say.
    const isStep = /"tools":\s*\[\s*{/.test(body) && !/"format":\s*{"type":\s*"json_schema"/.test(body);
    const index = isStep ? told.push(body) - 1 : -1;
    const call = typeof calls[index] === "function" ? await calls[index]() : calls[index];
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of host.events(call, index)) {
      const name = event.type ? `event: ${event.type}\n` : "";
      response.write(`${name}data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}`, told, close };
}

/** Runs a host with no terminal. Gives what its model was told at each step, and what it printed. */
export async function runHeadless(host, sandbox, calls, options = {}) {
  const model = await serveModel(host, calls);
  const { program, args, env } = host.launch(sandbox, model.url, { lenient: true, ...options });
  const all = [...args, ...(options.args ?? []), ...host.headless("go")];
  const ran = await sandbox.run(program, host.subcommand ? [host.subcommand, ...all] : all, env);
  model.close();
  return { ...ran, told: model.told };
}

/** Runs a host whose model makes `calls` one by one. Gives all that the model was last told. */
export async function converse(host, sandbox, calls, options) {
  const { error, output, told } = await runHeadless(host, sandbox, calls, options);
  if (error || told.length <= calls.length) throw new Error(`the host ended early: ${output}`);
  const marks = Object.keys(hosts).filter((name) => sandbox.read(`${sandbox.state}/displaced-${name}`));
  assert.deepEqual(marks, [], "myclaw took a command for one that another hook had rewritten");
  return told.at(-1);
}

export function assertTold(told, part) {
  assert.ok(told.includes(part), `the model was not told "${part}": ...${told.slice(-1500)}`);
}
