//! The files that say what a build command runs.

use std::borrow::Cow;
use std::path::Path;

use super::pattern::{is_listed, names};

const FILES: &str = "\
    package.json package.json5 package.yaml pnpm-workspace.yaml .pnpmfile.cjs .yarnrc \
    .yarnrc.yml bunfig.toml deno.json deno.jsonc turbo.json nx.json lerna.json gulpfile.* \
    Gruntfile.* binding.gyp Makefile Makefile.* GNUmakefile *.mk configure configure.ac \
    CMakeLists.txt CMakePresets.json CMakeUserPresets.json CTestTestfile.cmake *.cmake \
    meson.build *.ninja SConstruct BUILD.bazel MODULE.bazel WORKSPACE.bazel *.bzl .bazelrc \
    justfile .justfile *.just Taskfile.* Cargo.toml build.rs rust-toolchain rust-toolchain.toml \
    build.zig Package.swift pyproject.toml setup.py setup.cfg tox.ini tox.toml noxfile.py \
    pytest.ini .pytest.ini Pipfile uv.toml hatch.toml pip.conf sitecustomize.py usercustomize.py \
    *.pth go.mod go.work pom.xml build.xml *.gradle *.gradle.kts gradle.properties \
    gradle-wrapper.* gradlew mvnw build.sbt Rakefile *.rake Gemfile *.gemspec .rspec \
    composer.json mix.exs *.cabal stack.yaml pubspec.yaml *.csproj *.fsproj *.vbproj \
    Directory.Build.* Dockerfile Dockerfile.* *.dockerfile Containerfile compose.yml \
    compose.yaml compose.override.* docker-compose* flake.nix shell.nix default.nix mise.toml \
    .mise.toml .pre-commit-config.yaml lefthook.yml .lintstagedrc* .gitmodules .gitattributes \
    .gitlab-ci.yml";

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
    let names: Vec<_> = names(path).collect();
    let nested = |pair: &[Cow<'_, str>]| {
        NESTED.iter().any(|(parent, children)| pair[0] == *parent && is_listed(&pair[1], children))
    };
    names.last().is_some_and(|name| is_listed(name, FILES) || name == "BUILD")
        || names.iter().any(|name| is_listed(name, FOLDERS))
        || names.windows(2).any(nested)
}
