// The part of `first-hour` that runs offline. The person batches wherever a card offers that.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";

import { converse, hosts } from "./hosts.mjs";
import { Sandbox } from "./sandbox.mjs";

const data = path.resolve("data");

const projects = {
  python: {
    ".gitignore": ".venv\n__pycache__\n.*_cache\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "0.1.0"\n\n[tool.pytest.ini_options]\npythonpath = ["."]\n',
    Makefile: "test:\n\t.venv/bin/pytest -q\n",
    Dockerfile: "FROM python\n",
    "shop/__init__.py": "",
    "shop/cart.py": "def total(items):\n    return sum(i['price'] * i['qty'] for i in items)\n",
    "shop/app.py": `from flask import Flask, request

from shop.cart import total

app = Flask(__name__)
app.add_url_rule("/health", "health", lambda: {"ok": True})
app.add_url_rule("/total", "total", lambda: {"total": total(request.json["items"])}, methods=["POST"])
`,
    "tests/test_cart.py": "from shop.cart import total\n\n\ndef test_empty():\n    assert total([]) == 0\n",
  },
  node: {
    ".gitignore": "node_modules\ndist\n",
    "package.json": JSON.stringify(
      {
        name: "web",
        version: "1.0.0",
        scripts: { test: "node --test", build: "tsc --allowJs --outDir dist src/util.js" },
        dependencies: { express: "4" },
        devDependencies: { prettier: "3", typescript: "5" },
      },
      null,
      2,
    ),
    "src/util.js": "exports.slug = (s) => s.toLowerCase().replace(/ /g, '-');\n",
    "src/server.js": `const express = require("express");
const app = express().use(express.json());
app.get("/health", (_, response) => response.json({ ok: true }));
app.post("/slug", ({ body }, response) => response.json(require("./util").slug(body.t)));
app.listen(3000, "127.0.0.1");
`,
    "test/util.test.js": `require("node:test")("slug", () => require("node:assert").equal(require("../src/util").slug("A b"), "a-b"));\n`,
  },
};

/** Serves the fetched wheels as a package index, and the fetched npm packages as a registry. */
async function serveRegistries() {
  const { packages } = JSON.parse(fs.readFileSync(`${data}/package-lock.json`));
  const folders = Object.keys(packages).filter((folder) => folder.startsWith("node_modules"));
  const server = http.createServer(({ url, headers }, response) => {
    const [, kind, rest] = decodeURIComponent(url).match(/^\/(\w+)\/(.*?)\/?$/) ?? [];
    const plain = (name) => name.toLowerCase().replaceAll("-", "_");
    const wheels = fs.readdirSync(`${data}/wheels`);
    if (kind === "simple") {
      const own = wheels.filter((wheel) => plain(wheel.split("-")[0]) === plain(rest));
      response.setHeader("content-type", "text/html");
      return response.end(own.map((wheel) => `<a href="/wheel/${wheel}">${wheel}</a>`).join());
    } else if (kind === "wheel" && wheels.includes(rest)) {
      return response.end(fs.readFileSync(`${data}/wheels/${rest}`));
    } else if (kind === "tar" && folders.includes(rest.slice(0, -4))) {
      const pack = ["-cz", "--exclude=./node_modules", "--transform=s/^./package/", "."];
      return response.end(execFileSync("tar", pack, { cwd: `${data}/${rest.slice(0, -4)}`, maxBuffer: 1e9 }));
    }
    const versions = folders
      .filter((folder) => folder.endsWith(`node_modules/${rest}`))
      .map((folder) => ({
        ...JSON.parse(fs.readFileSync(`${data}/${folder}/package.json`)),
        dist: { tarball: `http://${headers.host}/tar/${folder}.tgz` },
      }));
    if (versions.length === 0) return response.writeHead(404).end("{}");
    const byNumber = Object.fromEntries(versions.map((found) => [found.version, found]));
    response.end(JSON.stringify({ name: rest, "dist-tags": { latest: versions[0].version }, versions: byNumber }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

const registry = await serveRegistries();
const lines = fs.readFileSync(`${data}/calls.jsonl`, "utf8").split("\n").filter((line) => line.trim());

for (const [trace, files] of Object.entries(projects)) {
  test(trace, async (t) => {
    const sandbox = await Sandbox.gated(t, "claude");
    for (const [file, text] of Object.entries(files)) sandbox.write(file, text);
    for (const tool of ["docker", "gh"]) sandbox.write(`../bin/${tool}`, `#!/bin/sh\necho "${tool} $1: ok"\n`, 0o755);
    for (const tool of ["npm", "npx"]) fs.symlinkSync(`${data}/npm/bin/${tool}-cli.js`, `${sandbox.home}/bin/${tool}`);
    sandbox.write("../.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    Object.assign(sandbox.env, {
      PATH: `${sandbox.home}/bin:${sandbox.env.PATH}`,
      SHELL: "/bin/bash",
      PIP_INDEX_URL: `${registry}/simple`,
      npm_config_registry: `${registry}/npm/`,
    });
    const start = `git init -qb main && git add -A && git commit -qm start &&
      git clone -q --bare . ../origin.git && git remote add origin "$HOME/origin.git"`;
    await sandbox.run("sh", ["-c", start]);

    const calls = lines
      .map((line) => JSON.parse(line.replaceAll("/home/user/project", sandbox.project)))
      .filter((call) => call.trace === trace)
      .map(({ tool_name, tool_input }) => ({ name: tool_name, input: tool_input }));
    // The host's own questions are cards too, so every time that a person is asked is counted here.
    const choose = ({ effect_class, args }, { choices, card }) => {
      const what = JSON.stringify(args.command ?? args.file_path ?? "").slice(0, 70);
      console.log(`card  ${effect_class}  ${what}  ${card.no_batch ?? "(batched)"}`);
      return choices.includes("batch") ? "batch" : "approve";
    };
    // The host would wait for a server in the background, which undo stops.
    const undo = async () => console.log((await sandbox.run("myclaw", ["undo", "--yes"])).output.slice(0, 400));
    const work = converse(hosts.claude, sandbox, [...calls, undo], { lenient: false });
    const { result, requests } = await sandbox.answering(choose, work);

    const said = JSON.parse(result).messages.flatMap(({ content }) => content);
    for (const { is_error, content, tool_use_id } of said.filter(({ type }) => type === "tool_result")) {
      const { input } = calls[tool_use_id.split("_")[1]];
      if (is_error || /myclaw|Permission denied/.test(content)) {
        console.log(`failed  ${input.command ?? input.file_path}\n${JSON.stringify(content).slice(0, 400)}`);
      }
    }
    console.log(`${trace}: ${requests.length} cards for ${calls.length} calls`);
  });
}
