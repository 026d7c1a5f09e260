// One installation of myclaw in a temporary home, and a person who answers its cards.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const DEADLINE_MS = 240_000;

/** Waits until `probe` gives something. */
export async function eventually(what, probe) {
  for (const start = Date.now(); Date.now() - start < DEADLINE_MS / 4; await sleep(100)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${typeof what === "function" ? await what() : what}`);
}

/** Gives `call(method, params)` for one of the daemon's sockets. An error comes back as `error`. */
export async function connect(socketPath) {
  const socket = net.connect(socketPath);
  await once(socket, "connect");
  socket.on("error", () => {});
  const lines = readline.createInterface({ input: socket })[Symbol.asyncIterator]();
  const call = async (method, params = {}) => {
    socket.write(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) + "\n");
    for (;;) {
      const message = JSON.parse((await lines.next()).value);
      if (message.id === 1) return message.error ? { error: message.error } : message.result;
    }
  };
  return Object.assign(call, { close: () => socket.destroy() });
}

export class Sandbox {
  constructor(test, config = "", home = null) {
    const root = fs.mkdtempSync(path.join(os.tmpdir(), "t"));
    this.home = home ?? path.join(root, "home");
    this.project = path.join(this.home, "project");
    this.state = path.join(root, "state");
    this.env = { PATH: process.env.PATH, HOME: this.home, MYCLAW_HOME: this.state };
    fs.mkdirSync(this.project, { recursive: true });
    this.write(`${this.state}/config.toml`, `[pause]\nnormal = "0s"\ntutor = "0s"\n${config}`);
    test.after(() => this.run("myclaw", ["daemon", "stop"]));
  }

  write(file, text, mode) {
    const full = path.resolve(this.project, file);
    fs.mkdirSync(path.dirname(full), { recursive: true });
    fs.writeFileSync(full, text, { mode });
  }

  read(file) {
    const full = path.resolve(this.project, file);
    return fs.existsSync(full) ? fs.readFileSync(full, "utf8") : null;
  }

  /** Adds `fields` to the JSON object in a file. */
  merge(file, fields) {
    this.write(file, JSON.stringify({ ...JSON.parse(this.read(file) ?? "{}"), ...fields }));
  }

  /** A sandbox in which `host` has myclaw's hooks. */
  static async gated(test, host, config, home) {
    const sandbox = new Sandbox(test, config, home);
    assert.ifError((await sandbox.run("myclaw", ["hook", "install", host])).error);
    return sandbox;
  }

  /** The ledger's events. */
  async events() {
    const { output } = await this.run("myclaw-ledger", ["log", "--json"]);
    return output.trim().split("\n").map(JSON.parse);
  }

  /** Puts a folder where the daemon needs a file. */
  breakDaemon() {
    fs.mkdirSync(path.join(this.state, "lock"));
  }

  run(program, args, env = {}) {
    const options = { cwd: this.project, env: { ...this.env, ...env }, timeout: this.deadlineMs ?? DEADLINE_MS };
    return new Promise((resolve) => {
      const done = (error, stdout, stderr) => resolve({ error, output: stdout + stderr });
      execFile(program, args, options, done).stdin.end();
    });
  }

  async call(socket, method, params) {
    const call = await connect(path.join(this.state, `${socket}.sock`));
    return call(method, params).finally(call.close);
  }

  async pending() {
    return this.call("approver", "pending").catch(() => []);
  }

  /**
   * Answers every card until `work` ends, with a choice or a function from the request and its card
   * to one. Gives the result of `work` and the requests.
   */
  async answering(choose, work) {
    const requests = [];
    let isOver = false;
    let call;
    work.finally(() => (isOver = true)).catch(() => {});
    for (; !isOver; await sleep(50)) {
      if (!call) {
        call = await connect(path.join(this.state, "approver.sock")).catch(() => null);
        await call?.("watch");
      }
      for (const request of (await call?.("pending")) ?? []) {
        const shown = await call("show", { request_id: request.request_id });
        const choice = typeof choose === "function" ? choose(request, shown) : choose;
        const reason = choice === "deny" ? "not on a Friday" : null;
        const answer = { ticket: shown.ticket, choice, reason, confirm: shown.confirm_word };
        const { error } = shown.error ? shown : await call("decide", answer);
        if (error) throw new Error(error.message);
        requests.push(request);
      }
    }
    call?.close();
    return { result: await work, requests };
  }

  undo({ sender, trace_id }) {
    return this.call("agent", "undo", { sender, trace_id });
  }
}
