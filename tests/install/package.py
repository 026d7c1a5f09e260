#!/usr/bin/env python3
"""Builds what people install without Rust: a wheel and a .deb, each with both programs.

It needs cargo, binutils and dpkg-deb, and fetches its Python build tools from PyPI. The packages
run wherever glibc is as new as the programs need, so build them on the oldest system to support.
"""

import argparse
import gzip
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ["myclaw", "myclaw-ledger"]
BUILD_TOOLS = ["hatchling==1.33.0", "wheel==0.48.0"]
COMPLETIONS = {
    "bash": "bash-completion/completions/{}",
    "zsh": "zsh/vendor-completions/_{}",
    "fish": "fish/vendor_completions.d/{}.fish",
}
WHEEL_CONTENT = """
[tool.hatch.build.targets.wheel.shared-scripts]
"bin" = "/"

[tool.hatch.build.targets.wheel.shared-data]
"share" = "share"
"""


def run(*command: str | Path, cwd: Path = ROOT) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def build(profile: str) -> Path:
    """Compiles the programs, and gives their folder."""
    options = ["--workspace", "--bins", "--locked", "--message-format=json-render-diagnostics"]
    messages = run("cargo", "build", "--profile", profile, *options).splitlines()
    programs = [json.loads(message).get("executable") for message in messages]
    return Path(next(filter(None, programs))).parent


def crate_licences() -> str:
    """The licences of the crates that are compiled into the programs, each text once."""
    options = ["--workspace", "--locked", "--edges=normal,no-proc-macro", "--prefix=none"]
    used = {tuple(line.split()[:2]) for line in run("cargo", "tree", *options).splitlines()}
    host = run("rustc", "--print=host-tuple").strip()
    listing = run("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", host)
    crates: dict[str, list[str]] = {}
    for crate in json.loads(listing)["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in used:
            files = sorted(Path(crate["manifest_path"]).parent.iterdir())
            texts = [
                file.read_text(errors="replace").strip()
                for file in files
                if file.is_file() and re.match("(un)?licen[cs]e|copy|notice", file.name.lower())
            ]
            for text in texts or ["These crates name their licence, and hold no copy of it."]:
                crates.setdefault(text, []).append(
                    f"{crate['name']} {crate['version']} ({crate['license']})"
                )
    rule = "=" * 80
    return "".join("\n".join([rule, *names, rule, text, "\n"]) for text, names in crates.items())


def stage(programs: Path, tree: Path, licences: Path) -> None:
    """Lays out what both packages hold: `bin` and `share` in `tree`, and the licences."""
    (tree / "bin").mkdir(parents=True)
    for name in PROGRAMS:
        program = tree / "bin" / name
        run("strip", "-o", program, programs / name)
        run(program, "man", tree / "share/man/man1")
        for shell, place in COMPLETIONS.items():
            write(tree / "share" / place.format(name), run(program, "completions", shell))
    write(licences / "LICENSE-THIRD-PARTY", crate_licences())
    for licence in ROOT.glob("LICENSE-*"):
        shutil.copyfile(licence, licences / licence.name)


def glibc_needed(tree: Path) -> tuple[int, int]:
    symbols = run("objdump", "--dynamic-syms", *(tree / "bin").iterdir())
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", symbols)
    return max((int(major), int(minor)) for major, minor in versions)


def make_wheel(tree: Path, licences: Path, work: Path, version: str) -> Path:
    source = work / "wheel"
    shutil.copytree(ROOT / "src/python/myclaw", source / "myclaw")
    for folder in (tree, licences):
        shutil.copytree(folder, source, dirs_exist_ok=True)
    project = (ROOT / "src/python/pyproject.toml").read_text()
    project = project.replace("[project]\n", '[project]\nlicense-files = ["LICENSE-*"]\n')
    write(source / "pyproject.toml", project + WHEEL_CONTENT)

    run(sys.executable, "-m", "venv", work / "tools")
    python = work / "tools/bin/python"
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *BUILD_TOOLS)
    run(python, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
    [wheel] = source.glob("dist/*.whl")
    if not wheel.name.startswith(f"myclaw-{version}-"):
        sys.exit(f"the programs are {version}: set VERSION in src/python/myclaw/_home.py to that")
    tag = "manylinux_{}_{}_{}".format(*glibc_needed(tree), platform.machine())
    run(python, "-m", "wheel", "tags", "--remove", "--platform-tag", tag, wheel)
    return next(source.glob("dist/*.whl"))


def make_deb(tree: Path, licences: Path, work: Path, version: str) -> Path:
    root = work / "deb"
    shutil.copytree(tree, root / "usr")
    for page in list((root / "usr/share/man/man1").iterdir()):
        page.with_name(f"{page.name}.gz").write_bytes(gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()
    docs = root / "usr/share/doc/myclaw"
    shutil.copytree(licences, docs)
    shutil.copytree(ROOT / "docs", docs / "docs")
    shutil.copyfile(ROOT / "README.md", docs / "README.md")
    write(docs / "copyright", "myclaw is under MIT OR Apache-2.0. See the LICENSE files here.\n")
    # `myclaw daemon unit` also gives its user's PATH and home. This unit is for everybody.
    unit = (ROOT / "src/cli/myclaw.service").read_text().replace("{program}", "/usr/bin/myclaw")
    write(root / "usr/lib/systemd/user/myclaw.service", re.sub("Environment=.*\n", "", unit))

    architecture = run("dpkg", "--print-architecture").strip()
    size = sum(file.stat().st_size for file in root.rglob("*") if file.is_file())
    control = {
        "Package": "myclaw",
        "Version": version,
        "Architecture": architecture,
        "Maintainer": "The myclaw project",
        "Section": "utils",
        "Priority": "optional",
        "Installed-Size": size // 1024,
        "Depends": "libc6 (>= {}.{}), libgcc-s1".format(*glibc_needed(tree)),
        "Recommends": "ca-certificates",
        "Description": "approval broker for AI agents\n"
        " It asks a person before an agent acts, can take the action back, and keeps a\n"
        " record that can be verified.",
    }
    write(root / "DEBIAN/control", "".join(f"{key}: {value}\n" for key, value in control.items()))
    run("chmod", "-R", "u=rwX,go=rX", root)
    deb = work / f"myclaw_{version}_{architecture}.deb"
    run("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, deb)
    return deb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--profile", default="dist", help="the cargo profile (default: dist)")
    source.add_argument("--programs", type=Path, help="a folder with both programs, already built")
    parser.add_argument("--out", type=Path, default=ROOT / "target/packages", help="where they go")
    options = parser.parse_args()

    programs = options.programs.resolve() if options.programs else build(options.profile)
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    os.umask(0o022)
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        tree, licences = work / "tree", work / "licences"
        stage(programs, tree, licences)
        for make in (make_wheel, make_deb):
            print(shutil.copy(make(tree, licences, work, version), options.out))


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"no packages were built: {error}")
