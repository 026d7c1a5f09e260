"""The toolchains of the person's home folder, each laid out as its own installer does."""

import hashlib
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

HOME = Path("/home/ada")
USER_ID = 4242

PYTHON_VERSION = "3.12.12"
UV_PYTHON = f".local/share/uv/python/cpython-{PYTHON_VERSION}-linux-$(uname -m)-gnu"
NODE = ".nvm/versions/node/default"

# What the scripts can call. `$H` is the home folder.
PRELUDE = f"""
set -euo pipefail
H={HOME}
forge() {{
    rm -rf "$H/$1"; micromamba create -qy --always-copy -c conda-forge -p "$H/$1" "${{@:2}}"
}}
debian() {{
    dpkg -s "$@" > /dev/null 2>&1 && return
    apt-get update -qq && apt-get install -qqy --no-install-recommends "$@"
}}
npm_global() {{ npm install -g --prefix $H/{NODE} --loglevel error --no-audit --no-fund "$@"; }}
pipx() {{
    venv=$H/.local/share/pipx/venvs/$1
    /usr/bin/python3 -m venv --clear --without-pip $venv
    python3 -m pip --python $venv/bin/python install -q --disable-pip-version-check "${{@:2}}"
    ln -sf $venv/bin/$1* $H/.local/bin
}}
"""


@dataclass(frozen=True)
class Toolchain:
    """A script that installs it, and what its lines in the shell's start-up file would set."""

    script: str
    needs: str = ""
    path: str = ""
    variables: dict[str, str] = field(default_factory=dict)


def of_npm(packages: str) -> Toolchain:
    return Toolchain(f"npm_global {packages}", needs="nvm")


TOOLCHAINS = {
    "git": Toolchain("debian git make gcc"),
    "nvm": Toolchain(
        f"""node=$(realpath "$(command -v node)") top=$H/{NODE}
        mkdir -p $top/bin $top/lib/node_modules; cp $node $top/bin
        cp -r "$(dirname "$(realpath "$(command -v npm)")")/.." -T $top/lib/node_modules/npm
        for name in npm npx
        do ln -sf ../lib/node_modules/npm/bin/$name-cli.js $top/bin/$name; done""",
        path=f"~/{NODE}/bin",
        variables={"NVM_DIR": "~/.nvm", "NODE_PATH": f"~/{NODE}/lib/node_modules"},
    ),
    "pnpm": of_npm("pnpm@10.18.3"),
    "yarn": of_npm("yarn@1.22.22"),
    "yarn-4": Toolchain(
        "npm install -g --prefix $H/.yarn-4 --loglevel error @yarnpkg/cli-dist@4",
        needs="nvm",
        path="~/.yarn-4/bin",
    ),
    "bun": Toolchain(
        """top=$(mktemp -d); npm install --prefix $top --loglevel error --no-audit bun@1
        install -D $top/node_modules/.bin/bun $H/.bun/bin/bun
        ln -sf bun $H/.bun/bin/bunx; rm -r $top""",
        path="~/.bun/bin",
        variables={"BUN_INSTALL": "~/.bun"},
    ),
    "deno": Toolchain("forge .deno deno=2", path="~/.deno/bin"),
    "husky": of_npm("husky@9"),
    "typescript": of_npm("typescript@5 tsx@4"),
    "jest": of_npm("jest@30"),
    "vitest": of_npm("vitest@3"),
    "next": Toolchain(
        "npm install --prefix $H/.next-app --loglevel error --no-audit"
        " next@15 react@19 react-dom@19",
        needs="nvm",
    ),
    "turbo": of_npm("turbo@2"),
    "playwright": Toolchain("debian chromium; npm_global playwright-core@1", needs="nvm"),
    "rustup": Toolchain(
        """name=stable-$(rustc -vV | sed -n 's/^host: //p'); top=$H/.rustup/toolchains/$name
        mkdir -p $top $H/.cargo/bin $H/.rustup/{downloads,tmp,update-hashes}
        cp -r "$(rustc --print sysroot)"/{bin,lib} $top
        printf 'version = "12"\\ndefault_toolchain = "%s"\\n' $name > $H/.rustup/settings.toml
        cp "$(command -v rustup)" $H/.cargo/bin
        for name in cargo rustc rustdoc; do ln -sf rustup $H/.cargo/bin/$name; done""",
        path="~/.cargo/bin",
    ),
    "uv": Toolchain(
        """top=$(mktemp -d)
        python3 -m pip install -q --disable-pip-version-check -t $top uv==0.14.0
        cp $top/bin/uv* $H/.local/bin; rm -r $top"""
    ),
    "uv-python": Toolchain(f"forge {UV_PYTHON} python={PYTHON_VERSION}", needs="uv"),
    "pyenv": Toolchain(
        f"""mkdir -p $H/.pyenv; cp -r "$(pyenv root)"/{{bin,libexec,pyenv.d,completions}} $H/.pyenv
        forge .pyenv/versions/{PYTHON_VERSION} python={PYTHON_VERSION} pip
        echo {PYTHON_VERSION} > $H/.pyenv/version
        PYENV_ROOT=$H/.pyenv $H/.pyenv/bin/pyenv rehash""",
        path="~/.pyenv/shims:~/.pyenv/bin",
        variables={"PYENV_ROOT": "~/.pyenv"},
    ),
    "conda": Toolchain(
        "forge miniforge3 conda python=3.12; forge miniforge3/envs/work python=3.12",
        path="~/miniforge3/condabin",
        variables={"CONDA_EXE": "~/miniforge3/bin/conda"},
    ),
    "mise": Toolchain(
        """forge .mise mise; cp $H/.mise/bin/mise $H/.local/bin; rm -r $H/.mise
        install -D "$(command -v node)" $H/.local/share/mise/installs/node/20.0.0/bin/node""",
        path="~/.local/share/mise/shims",
    ),
    "venv": Toolchain("debian python3-venv"),
    "pytest": Toolchain("pipx pytest pytest==8.4.2"),
    "poetry": Toolchain("pipx poetry 'poetry==2.*'"),
    "pipenv": Toolchain("pipx pipenv pipenv"),
    "matplotlib": Toolchain("debian python3-matplotlib"),
    "pre-commit": Toolchain("pipx pre-commit 'pre-commit==4.*'"),
    "tox": Toolchain("pipx tox 'tox==4.*'"),
    "linters": Toolchain("pipx ruff ruff; pipx mypy mypy"),
    "jupyter": Toolchain("pipx jupyter nbconvert ipykernel"),
    "go": Toolchain(
        "forge .forge go-nocgo=1.26; mkdir -p $H/sdk; rm -rf $H/sdk/go"
        "; cp -rL $H/.forge/go $H/sdk/go"
        "; cp -L --remove-destination $H/.forge/bin/go -t $H/sdk/go/bin"
        "; rm -r $H/.forge",
        path="~/sdk/go/bin:~/go/bin",
    ),
    "maven": Toolchain(
        "debian maven default-jdk-headless junit4 libsurefire-java"
        " libmaven-{compiler,resources,jar}-plugin-java"
    ),
    "gradle": Toolchain(
        "forge .sdkman/candidates/gradle/current gradle=9",
        path="~/.sdkman/candidates/gradle/current/bin",
        variables={"JAVA_HOME": "~/.sdkman/candidates/gradle/current/lib/jvm"},
    ),
    "bundler": Toolchain("debian ruby ruby-bundler"),
    "composer": Toolchain("debian composer php-cli unzip"),
    "git-lfs": Toolchain("debian git-lfs"),
    "ssh": Toolchain("debian openssh-client"),
    "cmake": Toolchain("debian cmake ninja-build ccache"),
    "sccache": Toolchain("debian sccache"),
    "postgresql": Toolchain("debian postgresql"),
    "redis": Toolchain("debian redis-server"),
    "processes": Toolchain("debian lsof psmisc procps curl"),
    "tmux": Toolchain("debian tmux"),
    "gdb": Toolchain("debian gdb"),
}


def with_needs(names: Iterable[str]) -> list[str]:
    """These toolchains, each after those that it needs."""
    found: list[str] = []
    for name in names:
        found += [*with_needs(TOOLCHAINS[name].needs.split()), name]
    return list(dict.fromkeys(found))


def install(names: Iterable[str], folder: Path) -> None:
    """Installs into `folder / "ada"` what is not there yet, with `folder` mounted on `/home`."""
    (folder / HOME.name / ".local/bin").mkdir(parents=True, exist_ok=True)
    for name in with_needs(["git", *names]):
        script = TOOLCHAINS[name].script
        mark = folder / f"{name}-{hashlib.sha256(script.encode()).hexdigest()[:12]}"
        if not mark.exists():
            print(f"installing {name}", file=sys.stderr)
            owned = f"find $H ! -uid {USER_ID} -exec chown -h {USER_ID}:{USER_ID} {{}} +"
            script = f'mount --bind "$0" {HOME.parent}; cd /\n{PRELUDE}\n{script}\n{owned}'
            words = ["unshare", "--mount", "bash", "-ec", script, str(folder)]
            subprocess.run(words, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)
            mark.touch()
