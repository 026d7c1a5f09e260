"""Compilers, their build tools and caches, and the installers of Ruby and PHP."""

import json

from ..registry import SERVER_CLASS, URL
from ..work import Agent, Person, Work, adding

CRATE = {
    "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n'
    '[dependencies]\nanswer = "1"\n',
    "src/main.rs": 'fn main() { println!("{}", answer::N) }\n',
}
# It names what it compiles, so a needless rebuild shows.
CARGO_RUN = "cargo run 2>&1 | grep -v Finished"

MODULE = {
    "go.mod": "module app\n\ngo 1.21\n",
    "main.go": 'package main\n\nimport "example.org/answer"\n\nfunc main() { println(answer.N) }\n',
}

C_FILES = {
    "main.c": '#include <stdio.h>\nint part(void);\nint main() { printf("%d\\n", part()); }\n',
    "part.c": "int part(void) { return 7; }\n",
}

JAVA = {
    "src/main/java/App.java": "public class App { public static void main(String[] words) {"
    ' System.out.println(App.class.getResource("/answer.txt") != null); } }'
}
VERSIONS = {"resources": "3.3.0", "compiler": "3.10.1", "surefire": "2.22.3", "jar": "3.3.0"}
PLUGINS = "".join(
    f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
    for name, version in VERSIONS.items()
)
POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>org.example</groupId><artifactId>app</artifactId><version>1</version>
<properties><maven.compiler.release>17</maven.compiler.release></properties>
<dependencies>
<dependency><groupId>org.example</groupId><artifactId>answer</artifactId><version>1.0</version>
</dependency>
<dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
</dependency></dependencies>
<build><plugins>{PLUGINS}</plugins></build></project>"""
GRADLE = f"""plugins {{ id 'application' }}
repositories {{ maven {{ url = '{URL}/maven'; allowInsecureProtocol = true }} }}
dependencies {{ implementation 'org.example:answer:1.0' }}
application {{ mainClass = 'App' }}
"""
TASKS = "--console plain run | grep -E '^(> Task|true)'"

GEMFILE = {
    "Gemfile": "source 'https://gems.test'\ngem 'answer'\n",
    "~/.bundle/config": f'BUNDLE_MIRROR__ALL: "{URL}/ruby/"\n',
}
RUN_GEMS = "bundle exec ruby -e 'Bundler.require'"
COMPOSER = {
    "repositories": [{"type": "composer", "url": f"{URL}/php"}, {"packagist.org": False}],
    "config": {"secure-http": False},
}

TABLE = {
    "cargo": Work(
        "rustup",
        CRATE,
        [
            Person(CARGO_RUN),
            f"CARGO_NET_OFFLINE=true {CARGO_RUN}",
            adding(f"cargo add -q extra && {CARGO_RUN}"),
            Person(CARGO_RUN),
            "cargo --version && rustup show active-toolchain",
        ],
        volatile="target/*",
    ),
    "sccache": Work(
        "rustup sccache",
        CRATE | {"~/code/other/a.c": "int n;\n"},
        [
            "cargo run -q",
            Person("cd ../other && timeout 60 sccache gcc -c a.c && ls"),
        ],
        variables={"RUSTC_WRAPPER": "sccache"},
        volatile="target/*",
    ),
    "go": Work(
        "go",
        MODULE,
        [
            Person("go mod tidy"),
            "GOPROXY=off go run .",
            adding("go get example.org/extra && go build"),
            Person("GOPROXY=off go mod download example.org/extra && go mod verify && ./app"),
            "go version && go env GOPATH GOMODCACHE",
        ],
    ),
    "moved-caches": Work(
        "go rustup uv",
        CRATE | MODULE | {"needs.txt": "greet\n"},
        [
            "go mod tidy && go list -m all",
            "uv venv -q && uv pip install -q -r needs.txt",
            ".venv/bin/greet",
            Person("cargo run -q"),
            "cargo run -q",
            Person(CARGO_RUN),
        ],
        variables={
            "GOPATH": "~/work/go",
            "UV_CACHE_DIR": "~/work/uv",
            "XDG_DATA_HOME": "~/work/data",
            "CARGO_TARGET_DIR": "~/work/target",
        },
    ),
    "make": Work(
        "",
        C_FILES
        | {"Makefile": "app: main.o part.a\n\tgcc -o $@ $^\npart.a: part.o\n\tar rcs $@ $^\n"},
        ["make -s -j2 && ./app", Person("make")],
    ),
    "cmake": Work(
        "cmake",
        C_FILES
        | {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n"
            "add_executable(app main.c part.c)\nenable_testing()\nadd_test(runs app)\n"
        },
        [
            "cmake -GNinja -B build -DCMAKE_C_COMPILER_LAUNCHER=ccache > /dev/null",
            "cmake --build build -j1 && ctest -Q --test-dir build",
            Person("cmake --build build"),
        ],
        volatile="build/.ninja_* build/CMakeFiles/*.log build/Testing/*",
    ),
    "maven": Work(
        "maven",
        JAVA
        | {
            "pom.xml": POM,
            "src/test/java/AppTest.java": "public class AppTest {"
            " @org.junit.Test public void runs() { App.main(null); } }",
        },
        [
            Person("mvn -B -q compile"),
            "mvn -B --offline compile | grep -iE 'Compiling|up to date'",
            "mvn -B -q package",
            Person("mvn -B --offline test | grep -iE 'Compiling|up to date|^true'"),
        ],
        volatile="target/surefire-reports/* target/*.jar target/maven-archiver/*",
    ),
    "gradle": Work(
        "gradle",
        JAVA | {"build.gradle": GRADLE, "settings.gradle": ""},
        [
            Person(f"gradle {TASKS}"),
            f"gradle --offline {TASKS}",
            f"echo 'class More {{}}' >> src/main/java/App.java; gradle {TASKS}",
            Person(f"gradle --offline {TASKS}"),
        ],
        volatile=".gradle/* build/tmp/* build/reports/*",
    ),
    "bundler": Work(
        "bundler",
        GEMFILE | {".bundle/config": 'BUNDLE_PATH: "vendor/bundle"\n'},
        [Person("bundle install --quiet"), adding("bundle add extra > /dev/null"), RUN_GEMS],
    ),
    "bundler-home": Work(
        "bundler",
        GEMFILE,
        [
            Person("bundle install --quiet"),
            RUN_GEMS,
            # Every Ruby program of the person's can load what is installed there.
            Agent("bundle add extra > /dev/null", cards=("shell_run:*", "fs_write:~/.gem/*")),
            RUN_GEMS,
        ],
        variables={"GEM_HOME": "~/.gem"},
    ),
    "composer": Work(
        "composer",
        {"composer.json": json.dumps(COMPOSER)},
        [
            Person("composer require -q --no-audit ada/answer"),
            # Only the project names this registry.
            Agent("composer require -q --no-audit ada/extra", ("shell_run:*", SERVER_CLASS)),
            "composer update -q --no-audit",
            "php vendor/autoload.php",
        ],
        volatile="vendor/autoload.php vendor/composer/autoload_*",
    ),
}
