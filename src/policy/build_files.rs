//! The files that say what a build command, or something outside the agent's reach, will run.

use std::borrow::Cow;
use std::path::Path;

use super::pattern::{is_listed, names};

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
    is_among(path, FILES, FOLDERS, NESTED) || path.ends_with("BUILD")
}

/// What git, CI, a container engine, an editor or the user's next shell will run.
const RUN_UNCONFINED: &str = "\
    Dockerfile Dockerfile.* *.dockerfile Containerfile .gitlab-ci.yml .travis.yml Jenkinsfile \
    azure-pipelines.yml bitbucket-pipelines.yml .drone.yml .pre-commit-config.yaml lefthook.yml \
    lefthook-local.yml .lefthook.yml .gitmodules .envrc .devcontainer.json *.code-workspace \
    Vagrantfile .nvim.lua .exrc .dir-locals.el \
    .tool-versions mise.toml .mise.toml mise.local.toml";
const RUN_UNCONFINED_FOLDERS: &str = ".husky .githooks .circleci .buildkite .devcontainer";
const RUN_UNCONFINED_NESTED: &[(&str, &str)] = &[
    (".github", "workflows actions"),
    (".gitea", "workflows"),
    (".forgejo", "workflows"),
    (".vscode", "tasks.json launch.json"),
    (".zed", "tasks.json"),
    (".idea", "runConfigurations"),
];

/// Whether something that no confinement holds will run what is at `path`.
pub(super) fn runs_unconfined(path: &Path) -> bool {
    is_among(path, RUN_UNCONFINED, RUN_UNCONFINED_FOLDERS, RUN_UNCONFINED_NESTED)
}

/// Whether such a file has its place below a folder of this name.
pub(super) fn leads_to_unconfined(name: &str) -> bool {
    RUN_UNCONFINED_NESTED.iter().any(|(parent, _)| name.eq_ignore_ascii_case(parent))
}

fn is_among(path: &Path, files: &str, folders: &str, nested: &[(&str, &str)]) -> bool {
    let names: Vec<_> = names(path).collect();
    let is_nested = |pair: &[Cow<'_, str>]| {
        nested.iter().any(|(parent, children)| pair[0] == *parent && is_listed(&pair[1], children))
    };
    // A name such as `Makefile.cpython-311.pyc` only starts like one.
    let is_file = |name: &Cow<'_, str>| {
        is_listed(name, files) && !is_listed(name, LOOK_ALIKES)
            || is_listed(name, "compose.* compose-* docker-compose*")
                && is_listed(name, "*.yml *.yaml")
    };
    names.last().is_some_and(is_file)
        || names.iter().any(|name| is_listed(name, folders))
        || names.windows(2).any(is_nested)
}
