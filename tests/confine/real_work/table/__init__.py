"""The pieces of work, and what the person has set up for all of them."""

from ..registry import URL
from . import compiled, git, javascript, python, services

TABLE = git.TABLE | javascript.TABLE | python.TABLE | compiled.TABLE | services.TABLE

QUICK = [
    "git",
    "git-keys",
    "git-lfs",
    "husky",
    "npm",
    "pnpm",
    "pip",
    "uv",
    "pytest",
    "cargo",
    "moved-caches",
    "make",
    "sqlite",
    "server",
    "postgresql",
    "redis",
]

SETTINGS = {
    "~/.gitconfig": "[user]\nname = Ada\nemail = ada@example.org\n[init]\ndefaultBranch = main\n",
    "~/.npmrc": f"registry={URL}/npm/\naudit=false\nfund=false\nupdate-notifier=false\n",
    "~/.config/pip/pip.conf": f"[global]\nindex-url = {URL}/simple\n"
    "disable-pip-version-check = true\ntrusted-host = 127.0.0.1\n",
    "~/.config/uv/uv.toml": f'python-downloads = "never"\nindex-url = "{URL}/simple"\n',
    "~/.cargo/config.toml": '[source.crates-io]\nreplace-with = "near"\n'
    f'[source.near]\nregistry = "sparse+{URL}/cargo/"\n',
    "~/.config/go/env": f"GOPROXY={URL}/go\nGONOSUMDB=example.org\n",
    "~/.m2/settings.xml": "<settings><mirrors><mirror><id>near</id><mirrorOf>*</mirrorOf>\n"
    f"<url>{URL}/maven</url>\n</mirror></mirrors></settings>\n",
}

VARIABLES = {
    "LANG": "C.UTF-8",
    "NO_COLOR": "1",
    "GIT_AUTHOR_DATE": "1000000000 +0000",
    "GIT_COMMITTER_DATE": "1000000000 +0000",
}
