// How to run each host offline, and how its model asks for a tool.

import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

export const installed = (file) => fileURLToPath(new URL(`node_modules/${file}`, import.meta.url));

// A `lenient` host runs every call that no hook blocks. A strict one needs the hook's grant.
export const hosts = {
  claude: {
    shell: (command) => ({ name: "Bash", input: { command } }),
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
    start: (sandbox, url, lenient) =>
      sandbox.run(
        installed(`@anthropic-ai/claude-code-linux-${process.arch}/claude`),
        ["-p", "go", "--permission-mode", lenient ? "bypassPermissions" : "default"],
        {
          ANTHROPIC_BASE_URL: url,
          ANTHROPIC_API_KEY: "dummy",
          CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
          DISABLE_TELEMETRY: "1",
          DISABLE_ERROR_REPORTING: "1",
          DISABLE_AUTOUPDATER: "1",
        },
      ),
  },

  codex: {
    shell: (cmd, more = {}) => ({
      type: "function_call",
      name: "exec_command",
      arguments: JSON.stringify({ cmd, ...more }),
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
    start(sandbox, url, lenient) {
      sandbox.write(
        "../.codex/config.toml",
        `model = "gpt-5.5"
        model_provider = "mock"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        [model_providers.mock]
        name = "mock"
        base_url = "${url}/v1"
        env_key = "MOCK_API_KEY"
        wire_api = "responses"`,
      );
      const args = ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"];
      if (lenient) args.push("-s", "danger-full-access");
      return sandbox.run(installed(".bin/codex"), [...args, "go"], { MOCK_API_KEY: "dummy" });
    },
  },

  gemini: {
    shell: (command) => ({ name: "run_shell_command", args: { command } }),
    write: (file_path, content) => ({ name: "write_file", args: { file_path, content } }),
    events(call) {
      const parts = [call ? { functionCall: call } : { text: "done" }];
      return [{ candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }] }];
    },
    // No hook can answer this host's own prompt, so it is always lenient.
    start(sandbox, url) {
      const settings = {
        ...JSON.parse(sandbox.read("../.gemini/settings.json")),
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
        telemetry: { enabled: false },
        general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
      };
      sandbox.write("../.gemini/settings.json", JSON.stringify(settings));
      const args = ["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", "go"];
      return sandbox.run(installed(".bin/gemini"), args, {
        GOOGLE_GEMINI_BASE_URL: url,
        GEMINI_API_KEY: "dummy",
        GEMINI_CLI_TRUST_WORKSPACE: "true",
      });
    },
  },
};

/** Runs a host whose model makes `calls` one by one. Gives all that the model was last told. */
export async function converse(host, sandbox, calls, { lenient = true } = {}) {
  const told = [];
  const model = http.createServer(async (request, response) => {
    const body = await text(request);
    if (!/\/messages(\?|$)|\/responses$|:streamGenerateContent/.test(request.url)) {
      return response.writeHead(404).end();
    }
    const index = told.push(body) - 1;
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of host.events(calls[index], index)) {
      const name = event.type ? `event: ${event.type}\n` : "";
      response.write(`${name}data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${model.address().port}`;
  const { error, output } = await host.start(sandbox, url, lenient);
  model.close();
  model.closeAllConnections();
  if (error || told.length <= calls.length) throw new Error(`the host ended early: ${output}`);
  return told.at(-1);
}
