"""Git, and the tools that hook into it."""

from ..work import Agent, Person, Work, adding

FIRST_COMMIT = Person("git init -q && git add -A && git commit -qm one")

# The person's ssh stands in for a server too. It works only where it can read their key.
SSH = """#!/bin/sh
grep -q 'PRIVATE KEY' ~/.ssh/id || exit 255; [ "$1" = -G ] && exit
for last; do :; done; eval "set -- ${last#git-}"; cd ~/server; exec git "$1" "./$2"
"""
SERVER = """chmod 700 ~/.ssh && ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id
    cd ~/server/part.git && git init -q && git add -A && git commit -qm one && git tag v1"""

PRE_COMMIT = """repos:
- repo: local
  hooks: [{id: spaces, name: spaces, entry: 'sed -i "s/ *$//"', language: system, files: txt$}]
- repo: https://forge.test/hooks
  rev: v1
  hooks: [{id: count}]
"""

TABLE = {
    "git": Work(
        "",
        {"a": "one\n"},
        [
            "git init && git add . && git commit -m one && git switch -c side",
            "for n in 1 2 3; do echo $n > f$n && git add . && git commit -m $n; done",
            "git switch main && echo two >> a && git stash && git stash pop && git commit -am two",
            "git rebase main side && git worktree add inner main",
            "cd inner && git mv a b && git commit -m moved && git log --stat",
            "git worktree remove inner && git gc -q && git status && git log --all --oneline",
            Person("touch -d tomorrow a"),
            "git diff",
        ],
    ),
    "git-keys": Work(
        "nvm ssh",
        {
            "package.json": '{"name": "app", "version": "1.0.0"}',
            ".gitignore": "node_modules\n",
            "~/.ssh/bin/ssh": SSH,
            "~/server/part.git/package.json": '{"name": "part", "version": "1.0.0"}',
            "~/server/part.git/index.js": "console.log('part')",
        },
        [
            FIRST_COMMIT,
            Person(SERVER),
            Person("git config --global gpg.format ssh; git config --global commit.gpgsign true"),
            Person("git config --global user.signingkey ~/.ssh/id"),
            Person("npm pkg set dependencies.part=git+ssh://git@forge.test/part.git#v1"),
            Agent("npm install --silent", cards=("git_fetch:ssh://git@forge.test/part.git",)),
            "npm ci --silent && node -e 'require(\"part\")'",
            Person("git add -A && git commit -qm part"),
            Agent("npm version patch --sign-git-tag", cards=("git_sign:~/.ssh/id",)),
            "npm version minor --sign-git-tag",
            "git cat-file -p v1.1.0 | grep -c 'SSH SIG'; git cat-file -p HEAD | grep -c 'SSH SIG'",
        ],
        variables={"GIT_SSH_COMMAND": "~/.ssh/bin/ssh"},
        volatile=".git/*",
    ),
    "git-lfs": Work(
        "git-lfs",
        {"a.bin": "one\n", ".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"},
        [
            Person("git lfs install --skip-repo"),
            FIRST_COMMIT,
            Person("echo two > a.bin"),
            "git status --short",
            "git diff --stat",
            "git commit -qam two && git lfs ls-files",
            "git switch -q --detach HEAD~ && cat a.bin",
        ],
    ),
    "husky": Work(
        "husky",
        {
            "package.json": '{"name": "app", "scripts": {"prepare": "husky", "test": "echo ok"}}',
            ".husky/pre-commit": "npm test\n",
        },
        [
            FIRST_COMMIT,
            Person("npm install --silent"),
            adding("npm install --silent part-7"),
            "git add package*.json && git commit -m two",
        ],
    ),
    "pre-commit": Work(
        "pre-commit",
        {
            "a.txt": "one\n",
            ".pre-commit-config.yaml": PRE_COMMIT,
            "~/server/hooks/.pre-commit-hooks.yaml": "- {id: count, name: count, entry: count,"
            " language: script}",
            "~/server/hooks/count": '#!/bin/sh\nwc -l "$@"',
            "~/.ssh/bin/ssh": SSH,
            "~/.ssh/id": "made-up PRIVATE KEY",
        },
        [
            FIRST_COMMIT,
            Person("cd ~/server/hooks; git init -q; git add -A; git commit -qm one; git tag v1"),
            Person("git config --global url.git@forge.test:.insteadOf https://forge.test/"),
            Person("pre-commit install --install-hooks > /dev/null"),
            "pre-commit run -a",
            "echo 'two  ' >> a.txt; git commit -qam two || git commit -qam two; git log --oneline",
            Person("pre-commit run -a"),
        ],
        variables={"GIT_SSH_COMMAND": "~/.ssh/bin/ssh"},
    ),
}
