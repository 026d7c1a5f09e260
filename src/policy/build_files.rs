//! The files that say what a build command, or something outside the agent's reach, will run.

use std::ffi::OsStr;
use std::path::Path;

use super::pattern::is_listed;
use super::{Guard, is_hidden, with_names};

const FILES: &str = "\
    package.json package.json5 package.yaml pnpm-workspace.yaml .pnpmfile.cjs .yarnrc .yarnrc.yml \
    bunfig.toml deno.json deno.jsonc turbo.json nx.json lerna.json gulpfile.* Gruntfile.* \
    binding.gyp Makefile Makefile.* GNUmakefile *.mk configure configure.ac CMakeLists.txt \
    CMakePresets.json CMakeUserPresets.json CTestTestfile.cmake *.cmake meson.build *.ninja \
    SConstruct BUILD.bazel MODULE.bazel WORKSPACE.bazel *.bzl .bazelrc justfile .justfile *.just \
    Taskfile.* Cargo.toml build.rs rust-toolchain rust-toolchain.toml build.zig Package.swift \
    pyproject.toml setup.py setup.cfg tox.ini tox.toml noxfile.py pytest.ini .pytest.ini Pipfile \
    uv.toml hatch.toml pip.conf sitecustomize.py usercustomize.py *.pth go.mod go.work pom.xml \
    build.xml *.gradle *.gradle.kts gradle.properties gradle-wrapper.* gradlew mvnw build.sbt \
    Rakefile *.rake Gemfile *.gemspec .rspec composer.json mix.exs *.cabal stack.yaml \
    pubspec.yaml *.csproj *.fsproj *.vbproj Directory.Build.* Dockerfile Dockerfile.* \
    *.dockerfile Containerfile flake.nix shell.nix default.nix mise.toml .mise.toml \
    .pre-commit-config.yaml lefthook.yml .lintstagedrc* .gitmodules .gitattributes .gitlab-ci.yml";

const LOOK_ALIKES: &str = "*.pyc *.md *.orig *.bak *.log";

/// Folders in which every file is one.
const FOLDERS: &str = ".husky .githooks .mvn .yarn";

/// Folders of that kind, by their name and their parent's.
const NESTED: &[(&str, &str)] = &[
    (".cargo", "config config.toml"),
    (".github", "workflows"),
    (".bundle", "config"),
    ("node_modules", ".bin"),
    (".venv", "bin"),
    ("venv", "bin"),
];

/// Whether a change to `path` can turn a batched build command into another command.
pub(super) fn defines_build(path: &Path) -> bool {
    is_among(path, FILES, FOLDERS, NESTED) || path.ends_with("BUILD") || is_compose_file(path)
}

/// What git, CI, a container engine or a debugger runs after a step of somebody's.
const RUN_LATER: &str = "\
    Dockerfile Dockerfile.* *.dockerfile Containerfile Containerfile.* docker-bake.* .gitlab-ci.yml \
    .travis.yml Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml .drone.yml .woodpecker.yml \
    .woodpecker.yaml .cirrus.yml appveyor.yml .appveyor.yml cloudbuild.yaml cloudbuild.yml \
    buildspec.yml .gitpod.yml .pre-commit-config.yaml .pre-commit-config.yml prek.toml lefthook.* \
    lefthook-local.* .lefthook.* .lefthook-local.* .overcommit.yml .gitmodules .lfsconfig \
    .lintstagedrc* lint-staged.config.* .devcontainer.json Vagrantfile .gdbinit .lldbinit";
const RUN_LATER_FOLDERS: &str =
    ".husky .githooks .lefthook .circleci .buildkite .woodpecker .semaphore .devcontainer";
const RUN_LATER_NESTED: &[(&str, &str)] = &[
    (".github", "workflows actions"),
    (".gitea", "workflows"),
    (".forgejo", "workflows"),
    (".gitlab", "ci"),
    (".vscode", "launch.json"),
    (".zed", "debug.json"),
    (".idea", "runConfigurations"),
];

/// What an editor, a shell's prompt or another version control system obeys as it finds it.
const OBEYED: &str = "\
    *.code-workspace .nvim.lua .nvimrc .lazy.lua .exrc .dir-locals.el .dir-locals-2.el .autoenv \
    .autoenv.zsh .tool-versions mise.toml .mise.toml mise.*.toml .mise.*.toml .rtx.toml";
const OBEYED_FOLDERS: &str = ".helix .mise";
const OBEYED_NESTED: &[(&str, &str)] = &[
    (".zed", "tasks.json"),
    (".idea", "workspace.xml watcherTasks.xml startup.xml tools"),
    (".hg", "hgrc"),
    ("mise", "config.toml config.*.toml"),
];

/// Whether something that no confinement holds will run what is at `path`, going by its name.
pub(super) fn guard_by_name(path: &Path) -> Option<Guard> {
    match is_among(path, OBEYED, OBEYED_FOLDERS, OBEYED_NESTED) {
        true => Some(Guard::Obeyed),
        false => (is_compose_file(path)
            || is_among(path, RUN_LATER, RUN_LATER_FOLDERS, RUN_LATER_NESTED))
        .then_some(Guard::RunLater),
    }
}

/// Whether such a file has its place below a folder of this name.
pub(super) fn leads_to_unconfined(name: &str) -> bool {
    let mut nested = RUN_LATER_NESTED.iter().chain(OBEYED_NESTED);
    nested.any(|(parent, _)| name.eq_ignore_ascii_case(parent))
        || is_listed(name, RUN_LATER_FOLDERS)
}

fn is_compose_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_listed(&name, "compose.* compose-* docker-compose*") && is_listed(&name, "*.yml *.yaml")
}

/// The name of each of the `folders` starts with a dot.
fn is_among(path: &Path, files: &str, folders: &str, nested: &[(&str, &str)]) -> bool {
    let names = || with_names(path).map(|(_, name)| name);
    let is_in = |name: &OsStr, list| is_listed(&name.to_string_lossy(), list);
    let is_nested = |(name, above): (&OsStr, &OsStr)| {
        nested.iter().any(|(parent, children)| above == *parent && is_in(name, children))
    };
    // A name such as `Makefile.cpython-311.pyc` only starts like one.
    names().next().is_some_and(|name| is_in(name, files) && !is_in(name, LOOK_ALIKES))
        || names().any(|name| is_hidden(name) && is_in(name, folders))
        || names().zip(names().skip(1)).any(is_nested)
}
