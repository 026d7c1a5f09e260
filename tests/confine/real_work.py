"""Runs real tools plain and confined, and compares. `real-work` starts this."""

import fnmatch
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import registry

MANIFEST = {"name": "app", "dependencies": {"part-0": "1"}, "scripts": {"test": "part-0"}}
PACKAGE = {"package.json": json.dumps(MANIFEST)}
SERVER = """require('http').createServer((_, answer) => answer.end('served'))
    .listen(0, '127.0.0.1', function () {
        require('fs').writeFileSync(process.env.TMPDIR + '/port', `${this.address().port}`) })"""

# Each piece of work has its files, and the commands that run one after another.
WORK = {
    "git": (
        {"a": "one\n"},
        [
            "git init -b main && git add . && git commit -m one && git switch -c side",
            "for n in 1 2 3; do echo $n > f$n && git add . && git commit -m $n; done",
            "git switch main && echo two >> a && git stash && git stash pop && git commit -am two",
            "git rebase main side && git worktree add inner main",
            "cd inner && git mv a b && git commit -m moved && git log --stat",
            "git worktree remove inner && git gc -q && git status && git log --all --oneline",
        ],
    ),
    "npm": (
        PACKAGE,
        ["npm install --silent", "npm ci --silent", "npm test", "npm ls --all"],
    ),
    "pnpm": (
        PACKAGE,
        ["pnpm install --silent", "pnpm install --silent --force", "pnpm exec part-0"],
    ),
    # An unknown program in the same command would keep the registry out of the installer's reach.
    "pip": ({}, ["python -m venv .venv", ".venv/bin/pip install -q greet", ".venv/bin/greet"]),
    "uv": (
        {"pyproject.toml": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n'},
        ["uv add -q greet", "uv run -q greet"],
    ),
    "pytest": (
        {
            "test_app.py": "import multiprocessing, os, socket\n"
            "def test_files(tmp_path):\n    (tmp_path / 'a').write_text('a')\n"
            "def test_terminal():\n    os.close(os.open(os.ttyname(os.openpty()[1]), os.O_RDWR))\n"
            "def test_server():\n    server = socket.create_server(('127.0.0.1', 0))\n"
            "    socket.create_connection(server.getsockname()).close()\n"
            "def test_workers():\n"
            "    with multiprocessing.get_context('forkserver').Pool(1) as pool:\n"
            "        assert pool.map(abs, [-1]) == [1]\n"
        },
        ["pytest -qq"],
    ),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n'
            '[dependencies]\nanswer = "1"\n',
            "src/main.rs": 'fn main() { println!("{}", answer::N) }\n',
        },
        ["cargo run -q", "echo // more >> src/main.rs && cargo run -q"],
    ),
    "make": (
        {
            "Makefile": "app: main.o libpart.a\n\tgcc -o $@ $^\n"
            "libpart.a: part.o\n\tar rcs $@ $^\n",
            "main.c": "#include <stdio.h>\nint part(void);\n"
            'int main() { printf("%d\\n", part()); }\n',
            "part.c": "int part(void) { return 7; }\n",
        },
        ["make -s -j2 && ./app"],
    ),
    "sqlite": (
        {
            "app.py": "import sqlite3\nfor mode in ['delete', 'wal']:\n"
            "    one, other = (sqlite3.connect(mode + '.db', timeout=0) for _ in range(2))\n"
            "    one.execute(f'pragma journal_mode={mode}').fetchall()\n"
            "    one.execute('create table if not exists t(n)')\n"
            "    one.executemany('insert into t values (?)', [(n,) for n in range(999)])\n"
            "    try:\n        other.execute('delete from t')\n"
            "    except sqlite3.OperationalError as error:\n        print(error)\n"
            "    other.close(), one.commit(), one.execute('vacuum')\n"
            "    print(one.execute('select sum(n) from t').fetchall()), one.close()\n"
        },
        ["python app.py", "python app.py"],
    ),
    "server": (
        {"server.js": SERVER},
        [
            "node server.js > /dev/null 2>&1 & echo $! > $TMPDIR/pid",
            "until [ -s $TMPDIR/port ]; do sleep 0.02; done; node -e \"fetch('http://127.0.0.1:' + "
            'process.argv[1]).then(answer => answer.text()).then(console.log)" $(cat $TMPDIR/port)',
            "kill $(cat $TMPDIR/pid) && echo killed",
        ],
    ),
}

# After a piece of work, each of these commands is run confined and then undone.
UNDONE = {
    "npm": ["npm uninstall --silent part-0", "npm install --silent part-7@2", "npm ci --silent"],
    "pnpm": ["pnpm remove --silent part-0", "pnpm add --silent part-7@2"],
    "pip": [".venv/bin/pip uninstall -qy greet"],
    "uv": ["uv remove -q greet"],
}

# These hold times or inode numbers, so only their names and modes are compared.
VOLATILE = [
    ".git/index",
    ".git/objects/pack/*.mtimes",
    "*.pyc",
    "node_modules/.modules.yaml",
    "node_modules/.pnpm-workspace-state*",
    "target/*/.fingerprint/*",
    "target/.rustc_info.json",
    "*/uv_cache.json",
]


def picture(root):
    found = {}
    for path in root.rglob("*"):
        name = str(path.relative_to(root))
        # rustc gives these random names.
        if name.startswith("target/debug/incremental/"):
            continue
        content = os.readlink(path) if path.is_symlink() else None
        is_volatile = any(fnmatch.fnmatch(name, pattern) for pattern in VOLATILE)
        if content is None and path.is_file() and not is_volatile:
            content = hashlib.sha256(path.read_bytes()).hexdigest()
        found[name] = (oct(path.lstat().st_mode), content)
    return found


class Installation:
    def __init__(self, root):
        self.root, self.url = root, registry.start()
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "home"),
            "MYCLAW_HOME": str(root / "state"),
            "TMPDIR": str(root / "tmp"),
            "LANG": "C.UTF-8",
            # A tool that asks for any other host gets an error from the registry.
            "https_proxy": self.url,
            "no_proxy": "127.0.0.1",
            "GIT_AUTHOR_DATE": "1000000000 +0000",
            "GIT_COMMITTER_DATE": "1000000000 +0000",
            "CARGO_PROFILE_DEV_STRIP": "true",
            "UV_DEFAULT_INDEX": f"{self.url}/simple",
            "UV_PYTHON_DOWNLOADS": "never",
        }
        self.settings = {
            ".gitconfig": "[user]\nname = Ada\nemail = ada@example.org\n",
            ".npmrc": f"registry={self.url}/npm/\naudit=false\nfund=false\n",
            ".config/pip/pip.conf": f"[global]\nindex-url = {self.url}/simple\n"
            "disable-pip-version-check = true\n",
            ".cargo/config.toml": '[source.crates-io]\nreplace-with = "near"\n'
            f'[source.near]\nregistry = "sparse+{self.url}/cargo/"\n',
        }
        for folder in ["state", "home"]:
            (root / folder).mkdir()
        (root / "state/config.toml").write_text('[pause]\nnormal = "0s"\ntutor = "0s"\n')
        self.daemon = subprocess.Popen(
            ["myclaw", "daemon"],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.daemon.stdout.readline()
        approver = socket.socket(socket.AF_UNIX)
        approver.connect(str(root / "state/approver.sock"))
        self.approver = approver.makefile("rw")

    def call(self, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=self.approver, flush=True)
        answers = (json.loads(line) for line in self.approver)
        return next(answer for answer in answers if "id" in answer).get("result")

    def run(self, command, is_confined):
        """The status and output of a command. Its own card is approved, and any other denied."""
        words = ["myclaw", "run", "--"] * is_confined + ["sh", "-c", command]
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(
                words,
                cwd=self.root / "home/project",
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            while process.poll() is None:
                for request in self.call("pending"):
                    if shown := self.call("show", request_id=request["request_id"]):
                        is_held = request["tool_name"] == "held_effect"
                        choice, word = "deny" if is_held else "approve", shown["confirm_word"]
                        answer = {"ticket": shown["ticket"], "choice": choice, "confirm": word}
                        verdict = self.call("decide", **answer)
                        # A command that ran unconfined would prove nothing.
                        assert is_held or verdict["reach"] != "unconfined", command
                time.sleep(0.01)
            output.seek(0)
            lines = [line for line in output if "waits for approval" not in line]
            return process.returncode, "".join(lines)

    def work(self, name, is_confined):
        """Does one piece of work in a new home folder, and gives all that came of it."""
        files, commands = WORK[name]
        for folder in ["home", "tmp"]:
            shutil.rmtree(self.root / folder, ignore_errors=True)
        (self.root / "home/project").mkdir(parents=True)
        (self.root / "tmp").mkdir()
        files = self.settings | {f"project/{path}": text for path, text in files.items()}
        for path, text in files.items():
            (self.root / "home" / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / "home" / path).write_text(text)
        outputs = {command: self.run(command, is_confined) for command in commands}
        assert is_confined or all(code == 0 for code, _ in outputs.values()), outputs
        return outputs | picture(self.root / "home/project")

    def undo_faults(self, name):
        """What undo fails to bring back, after a piece of work has installed its dependencies."""
        for command in UNDONE.get(name, []):
            before = picture(self.root / "home/project")
            code, output = self.run(command, is_confined=True)
            _, report = self.run("myclaw undo --yes --json", is_confined=False)
            after = picture(self.root / "home/project")
            differing = [path for path in before | after if before.get(path) != after.get(path)]
            # To install the very same files again leaves nothing to undo.
            is_back = json.loads(report)["status"] in ["undone", "already_completed"]
            if code != 0 or differing or not is_back:
                yield f"{name}: `{command}` is not undone: {output}{report}{differing[:5]}"


def main():
    runs, failed = int(os.environ.get("RUNS", "20")), False
    with tempfile.TemporaryDirectory() as root:
        installation = Installation(Path(root).resolve())
        try:
            for name in sys.argv[1:] or WORK:
                plain = installation.work(name, is_confined=False)
                for run in range(1, runs + 1):
                    confined = installation.work(name, is_confined=True)
                    if confined != plain:
                        failed = True
                        print(f"{name}: run {run} differs")
                        keys = plain | confined
                        keys = [key for key in keys if plain.get(key) != confined.get(key)]
                        for key in keys[:5]:
                            print(f"  {key}\n    plain    {plain.get(key)}")
                            print(f"    confined {confined.get(key)}")
                        break
                else:
                    print(f"{name}: the same in {runs} runs", flush=True)
                for fault in installation.undo_faults(name):
                    failed = True
                    print(fault)
        finally:
            installation.daemon.terminate()
            installation.daemon.wait()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
