// Puts opencode behind myclaw. `myclaw hook install opencode` writes this file, and `uninstall`
// removes it. It only passes events on: `myclaw hook opencode` decides.

import { spawn } from "node:child_process";

const PROGRAM = __PROGRAM__;
const SHELL = __SHELL__;
const WAITING = "myclaw is waiting: answer the card in `myclaw watch`";

export const Myclaw = async ({ client, directory }) => {
  let config = {};
  let ownShell;
  const parents = new Map(); // of subagents' sessions
  const agents = new Map();
  const calls = new Map(); // those that have not ended
  const untold = new Map(); // what was undone, until there is a way to tell the session's model
  const waiting = new Map(); // hook processes that wait for a person, each with the ids it waits under

  const rootOf = (session) => (parents.has(session) ? rootOf(parents.get(session)) : session);
  const keyOf = (session, call) => `${session} ${call}`;

  /** The hook's answer. It fails unless the hook succeeds. */
  function send(name, session, fields, waitsAs) {
    const subagent = parents.has(session)
      ? { agent_id: session.slice(-8), agent_type: agents.get(session) }
      : {};
    const event = { hook_event_name: name, session_id: rootOf(session), cwd: directory };
    const env = { ...process.env, MYCLAW_SHELL_PREFIX: config.shell === SHELL ? SHELL : "" };
    const hook = spawn(PROGRAM, ["hook", "opencode", "--deadline", "59m"], { env });
    if (waitsAs) waiting.set(hook, [session, waitsAs]);
    let [stdout, stderr] = ["", ""];
    hook.stdout.setEncoding("utf8").on("data", (text) => (stdout += text));
    hook.stderr.setEncoding("utf8").on("data", (text) => (stderr += text));
    hook.stdin.on("error", () => {});
    hook.stdin.end(JSON.stringify({ ...event, ...subagent, ...fields }));
    return new Promise((resolve, reject) => {
      const fail = () => reject(new Error(stderr || "The myclaw hook failed, so this call is blocked."));
      hook.on("error", fail).on("close", (status) => (status === 0 ? resolve(stdout) : fail()));
    })
      .then((text) => JSON.parse(text || "{}"))
      .finally(() => waiting.delete(hook));
  }

  async function report(name, session, fields) {
    const answer = await send(name, session, fields).catch(() => ({}));
    const news = answer.hookSpecificOutput?.additionalContext;
    if (news) untold.set(session, [...(untold.get(session) ?? []), news]);
  }

  function takeNews(session) {
    const news = untold.get(session)?.join("\n");
    untold.delete(session);
    return news;
  }

  function mcpContext(tool) {
    const prefixOf = (server) => `${server.replace(/[^\w-]/g, "_")}_`;
    const servers = Object.keys(config.mcp ?? {}).sort((a, b) => b.length - a.length);
    const server = servers.find((name) => tool.startsWith(prefixOf(name)));
    if (!server || tool === "apply_patch") return undefined;
    return { server_name: server, tool_name: tool.slice(prefixOf(server).length) };
  }

  async function end(session, call, tool_response) {
    const { fields } = calls.get(keyOf(session, call)) ?? {};
    calls.delete(keyOf(session, call));
    if (fields) await report("tool.execute.after", session, { ...fields, tool_response });
  }

  function giveUp(id) {
    for (const [hook, ids] of waiting) if (ids.includes(id)) hook.kill();
  }

  /** The host's question stays on screen, and the first answer counts. */
  async function answerQuestion({ id, sessionID, permission, tool }) {
    const { fields } = calls.get(keyOf(sessionID, tool?.callID)) ?? {};
    if (!fields) return;
    const own = [config, ...Object.values(config.agent ?? {})].map((part) => part.permission ?? {});
    const isRule = own.some((rules) => JSON.stringify(rules[permission] ?? rules["*"] ?? "").includes('"ask"'));
    const permission_mode = isRule || permission === "doom_loop" ? "rule" : "default";
    const { decision } = await send("permission.asked", sessionID, { ...fields, permission_mode }, id);
    if (!decision) return;
    await client.postSessionIdPermissionsPermissionId({
      path: { id: sessionID, permissionID: id },
      body: { response: decision === "allow" ? "once" : "reject" },
    });
  }

  return {
    async config(loaded) {
      config = loaded;
      if (config.shell !== SHELL) ownShell = config.shell;
      config.shell = SHELL;
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      agents.set(sessionID, message.agent);
      const typed = parts.find((part) => part.type === "text" && !part.synthetic);
      if (!parents.has(sessionID)) await report("chat.message", sessionID, { prompt: typed?.text });
      const text = typed && takeNews(sessionID);
      if (text) parts.push({ ...typed, id: `${typed.id}m`, text, synthetic: true });
    },

    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      const fields = { tool_name: tool, tool_input: args, tool_use_id: callID, mcp_context: mcpContext(tool) };
      const toast = () => client.tui.showToast({ body: { message: WAITING, variant: "info" } });
      const reminder = setInterval(() => toast().catch(() => {}), 2000);
      const asked = send("tool.execute.before", sessionID, fields, callID);
      const answer = await asked.finally(() => clearInterval(reminder));
      if (answer.ends_turn) client.session.abort({ path: { id: rootOf(sessionID) } }).catch(() => {});
      if (answer.decision === "deny") throw new Error(answer.reason);
      calls.set(keyOf(sessionID, callID), { fields, token: answer.token });
    },

    async "shell.env"({ sessionID, callID }, { env }) {
      const call = calls.get(keyOf(sessionID, callID));
      env.MYCLAW_AGENT_SESSION = call ? rootOf(sessionID) : "";
      env.MYCLAW_TOKEN = call?.token ?? "";
      env.MYCLAW_OWN_SHELL = ownShell ?? "";
    },

    async "tool.execute.after"({ sessionID, callID }, result) {
      await end(sessionID, callID, { exit: result?.metadata?.exit });
      const news = typeof result?.output === "string" && takeNews(sessionID);
      if (news) result.output += `\n\n${news}`;
    },

    async event({ event: { type, properties } }) {
      const { info, part, sessionID } = properties ?? {};
      if (type === "session.created" && info.parentID) {
        parents.set(info.id, info.parentID);
      } else if (type === "message.part.updated" && part.state?.status === "error") {
        await end(part.sessionID, part.callID, { error: String(part.state.error) });
      } else if (type === "permission.asked") {
        await answerQuestion(properties).catch(() => {});
      } else if (type === "permission.replied") {
        giveUp(properties.requestID);
      } else if (type === "session.idle") {
        // The person has interrupted whatever still waits.
        giveUp(sessionID);
        if (!parents.has(sessionID)) await report("session.idle", sessionID, {});
      }
    },
  };
};
