"""JavaScript's installers, runtimes and test runners. Node.js is laid out as by nvm."""

import json

from ..registry import SERVER_CLASS, URL
from ..work import Agent, Person, Work, adding

MANIFEST = {"name": "app", "dependencies": {"part-0": "1"}, "scripts": {"test": "part-0"}}
PACKAGE = {"package.json": json.dumps(MANIFEST), ".gitignore": "node_modules\n"}
CLEAN = Person("rm -rf node_modules")
RUN_BOTH = "node -p \"require('part-0') + require('extra')\""

BROWSE = """const server = require('http').createServer((_, answer) => {
    answer.setHeader('Content-Type', 'text/html')
    answer.end('<button onclick="this.textContent = 42">press</button>')
}).listen(0, '127.0.0.1', async () => {
    const browser = await require('playwright-core').chromium.launch({
        executablePath: '/usr/bin/chromium' })
    const page = await browser.newPage()
    await page.goto(`http://localhost:${server.address().port}`)
    await page.click('button')
    console.log(await page.textContent('button'), (await page.screenshot()).length > 0)
    await browser.close()
    server.close()
})"""

WORKSPACES = {"name": "all", "packageManager": "npm@10.0.0", "workspaces": ["web"]}

TABLE = {
    "npm": Work(
        "nvm",
        PACKAGE,
        [
            Person("npm install --silent"),
            "npm ci --silent --offline",
            adding("npm install --silent extra && npm test"),
            "npm ls --all",
            Agent("npx -y part-7@2", cards=(SERVER_CLASS,)),
            "npx -y part-7@2",
            Person("npm ci --silent --offline"),
            Agent("npm uninstall --silent part-0", is_undone=True),
            adding("npm install --silent part-7@2", is_undone=True),
        ],
    ),
    "pnpm": Work(
        "pnpm",
        PACKAGE,
        [
            Person("pnpm install --silent"),
            adding("pnpm add --silent extra"),
            "pnpm exec part-0",
            Person("pnpm install --offline | grep -v Done"),
            CLEAN,
            "pnpm install --silent --offline && pnpm test",
            Agent("pnpm --silent dlx part-7@2", cards=(SERVER_CLASS,)),
            "pnpm --silent dlx part-7@2",
            Agent("pnpm remove --silent part-0", is_undone=True),
            adding("pnpm add --silent part-7@2", is_undone=True),
        ],
        volatile="node_modules/.modules.yaml node_modules/.pnpm-workspace-state*",
    ),
    "pnpm-cold": Work(
        "pnpm",
        PACKAGE,
        ["pnpm install --silent", Person("pnpm add --silent extra"), RUN_BOTH],
        volatile="node_modules/.modules.yaml node_modules/.pnpm-workspace-state*",
    ),
    "yarn": Work(
        "yarn",
        PACKAGE | {"~/.yarnrc": f'registry "{URL}/npm/"\n'},
        [
            Person("yarn install --silent"),
            adding("yarn add --silent extra"),
            Person("yarn install | grep -v Done"),
            CLEAN,
            "yarn install --silent --frozen-lockfile && yarn --silent test",
        ],
    ),
    "yarn-4": Work(
        "yarn-4",
        PACKAGE
        | {"~/.yarnrc.yml": f'npmRegistryServer: "{URL}/npm"\nunsafeHttpWhitelist: [127.0.0.1]\n'},
        [
            Person("yarn install > /dev/null"),
            "yarn test",
            adding("yarn add extra > /dev/null"),
            Person(f"yarn {RUN_BOTH}"),
        ],
        volatile=".yarn/install-state.gz",
    ),
    "bun": Work(
        "bun",
        PACKAGE | {"a.test.ts": "test('adds', () => expect(require('part-0')).toBe(8))"},
        [
            Person("bun install --silent"),
            adding("bun add --silent extra"),
            CLEAN,
            "bun install --silent --frozen-lockfile",
            "bun test 2>&1 | grep '^ .*pass'",
            Agent("bunx --silent part-7@2", cards=(SERVER_CLASS,)),
            "bunx --silent part-7@2",
            "bun build a.test.ts --outdir dist > /dev/null",
        ],
    ),
    "deno": Work(
        "deno",
        {
            "deno.json": "{}",
            "main.ts": "import n from 'npm:part-0@1';\nconsole.log(n);\n"
            "Deno.test('a', () => {});\n",
        },
        ["deno run -q main.ts", "deno test -q main.ts | grep -o '1 passed'", "deno fmt -q"],
    ),
    "typescript": Work(
        "typescript",
        {"a.ts": "const n: number = 42\nconsole.log(n)\n"},
        ["tsc --lib es5,dom --skipLibCheck a.ts && node a.js", "tsx a.ts"],
    ),
    "jest": Work(
        "jest",
        {"package.json": "{}"}
        | {f"{name}.test.js": "test('a', () => expect(1).toBe(1))" for name in "ab"},
        [
            Person("jest 2>&1 | grep Tests:"),
            "jest --maxWorkers 2 2>&1 | grep Tests:",
        ],
    ),
    "vitest": Work(
        "vitest",
        {"package.json": "{}", "a.test.ts": "test('a', () => expect(1).toBe(1))"},
        ["vitest run --globals | grep Tests"],
        volatile="node_modules/.vite/*",
    ),
    "turbo": Work(
        "turbo",
        {
            "package.json": json.dumps(WORKSPACES),
            "web/package.json": '{"name": "web", "scripts": {"build": "echo built > out"}}',
            "turbo.json": '{"tasks": {"build": {"outputs": ["out"]}}}',
            ".gitignore": "node_modules\n.turbo\nout\n",
        },
        [
            Person("git init -q; npm install --silent; turbo run build 2>&1 | grep Cached:"),
            "turbo run build 2>&1 | grep Cached:",
            "echo > web/new; turbo run build 2>&1 | grep Cached:",
            Person("turbo run build 2>&1 | grep Cached:"),
        ],
        volatile=".turbo/*",
    ),
    "next": Work(
        "next",
        {"package.json": "{}", "pages/index.js": "export default () => <p>42</p>"},
        [
            Person("cp -a ~/.next-app/node_modules ."),
            "npx next build > /dev/null 2>&1 && grep -o '<p>42</p>' .next/server/pages/index.html",
            Person("rm -r node_modules"),
        ],
        volatile=".next/*",
    ),
    "playwright": Work("playwright", {"browse.js": BROWSE}, ["node browse.js"] * 2),
    "mise": Work(
        "mise",
        {"mise.toml": '[tools]\nnode = "20.0.0"\n[tasks.test]\nrun = "node -p 42"\n'},
        [
            Person("mise trust -q && mise reshim"),
            "node -p process.execPath",
            "mise exec -- node -p 1",
            "mise run -q test",
            "node --version",
        ],
    ),
}
