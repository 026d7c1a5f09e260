//! A batch covers only what a person who read its card would expect.

use myclaw::approval::{Confinement, Reach};
use myclaw::policy::Verdict;
use serde_json::json;

use crate::person::{Fate, Person};
use crate::world::World;

fn world(confinement: Confinement) -> World {
    let world = World { confinement, ..World::new() };
    let scripts = json!({
        "orm": "typeorm",
        "prisma": "prisma",
        "fresh-start": "prisma migrate reset --force",
        "pretidy": "git clean -fdx",
        "tidy": "true",
        "ship": "npm run build && npm run out",
        "out": "git push",
        "build": "rm -rf dist && frob --env-file .env",
        "scrub": "rm -r ~/out",
        "loop": "npm run loop",
    });
    let manifest = json!({ "scripts": scripts, "workspaces": ["apps/*"] });
    world.write("package.json", &format!("\u{feff}{manifest}"));
    world.write("apps/web/package.json", r#"{"name": "web", "scripts": {"seed": "node seed.js"}}"#);
    world.write("apps/db/package.json", r#"{"name": "db", "scripts": {"seed": "dropdb shop"}}"#);
    world
}

/// Checks what becomes of the second command of each pair while the first one's batch is open.
#[track_caller]
fn expect_after(world: &World, expected: Fate, pairs: &[(&str, &str)]) {
    for (first, then) in pairs {
        let (mut person, batched) = (Person::default(), world.command(first));
        assert!(batched.batchable, "{first}: {}", batched.why());
        person.face(&batched, 60_000);
        assert_eq!(person.face(&world.command(then), 120_000), expected, "{then} after {first}");
    }
}

#[test]
fn a_subcommand_is_part_of_the_class() {
    let pairs = [
        ("python admin.py check", "python admin.py flush --noinput"),
        ("python admin.py test", "python admin.py migrate orders zero"),
        ("python admin.py migrate", "python admin.py migrate orders zero"),
        ("uv run python admin.py test", "uv run python admin.py -v loaddata"),
        ("php artisan test", "php artisan migrate:fresh"),
        ("php artisan test", "php artisan tinker --execute='User::truncate();'"),
        ("vendor/bin/sail test", "vendor/bin/sail down -v"),
        ("tools/store.sh status", "tools/store.sh drop"),
        ("tools/store.sh --env dev status", "tools/store.sh --env production status"),
        ("tools/deploy.sh --dry-run", "tools/deploy.sh live"),
        ("go run ./cmd/schema up", "go run ./cmd/schema drop -f"),
        ("cargo run -- list", "cargo run -- store drop --yes"),
        ("cargo run --bin web", "cargo run --bin admin"),
        (".venv/bin/alembic current", ".venv/bin/alembic downgrade base"),
        ("node_modules/.bin/prisma generate", "node_modules/.bin/prisma migrate reset"),
        ("pnpm prisma generate", "pnpm prisma db push"),
        ("npm run orm -- migration:show", "npm run orm -- schema:drop"),
        ("npm run orm -- migration:show", "npm run orm -- migration:run"),
        ("sudo apt install jq", "sudo apt purge postgresql"),
        ("sudo apt install jq", "sudo apt remove postgresql"),
        ("git rebase main", "git rebase --abort"),
        ("git rebase main", "git rebase --skip"),
        ("git stash", "git stash -u"),
        ("git stash", "git stash push --all"),
    ];
    expect_after(&world(Confinement::Off), Fate::Card, &pairs);
}

#[test]
fn a_check_does_not_cover_a_rewrite() {
    let pairs = [
        ("black --check .", "black ."),
        ("ruff check .", "ruff check --fix ."),
        ("ruff check .", "ruff format ."),
        ("npx prettier --check src", "npx prettier -w src"),
        ("npm run lint", "npm run lint -- --fix"),
        ("cargo fmt --check", "cargo fmt"),
        ("gofmt -l .", "gofmt -l -w ."),
    ];
    expect_after(&world(Confinement::Off), Fate::Card, &pairs);
}

#[test]
fn a_tool_is_the_same_tool_however_it_is_launched() {
    let world = world(Confinement::Off);
    let pairs = [
        ("pytest", ".venv/bin/pytest -q"),
        ("pytest", ".venv/bin/python -m pytest"),
        ("pytest", "uv run --project api pytest"),
        ("pytest", "PYTEST_DISABLE_PLUGIN_AUTOLOAD= uv run --frozen pytest"),
        ("npx tsc", "node_modules/.bin/tsc --noEmit"),
        ("tsc", "pnpm exec tsc"),
        ("go test", "mise exec go@1.24 -- go test ./..."),
        ("python admin.py test", "uv run python admin.py test orders"),
    ];
    expect_after(&world, Fate::AutoGranted, &pairs);
    // The project's own copy of a program that runs no code is the agent's code all the same.
    expect_after(
        &world,
        Fate::Card,
        &[("git commit", "npx git commit"), ("pytest", "sudo pytest")],
    );
    world.expect(&[(".venv/bin/frob", "unknown frob"), ("python -m frob", "unknown frob")]);
}

#[test]
fn what_is_named_for_destroying_gets_a_card_each_time_confined_or_not() {
    for confinement in [Confinement::Off, Confinement::Kernel] {
        let world = world(confinement);
        world.expect_all(
            "grave",
            &[
                "npm run db:reset",
                "bundle exec rake db:reset",
                "make db-reset",
                "make wipe",
                "./gradlew dropAll",
                "./mvnw release:perform",
                "mise run release",
                "python reset_db.py",
                "frob store purge",
                "psql -c 'DROP TABLE orders'",
                "redis-cli flushall",
            ],
        );
        world.expect_all(
            "batch",
            &[
                "npm run build:release",
                "npm run test:reset-password",
                "./gradlew assembleRelease",
                "python test_reset.py",
                "python admin.py test upload",
                "cargo run --profile release",
                "python admin.py flush --help",
            ],
        );
    }
}

#[test]
fn a_package_script_is_judged_by_what_it_runs() {
    for confinement in [Confinement::Off, Confinement::Kernel] {
        let world = world(confinement);
        world.expect_all(
            "grave",
            &[
                "npm run tidy",
                "yarn ship",
                "pnpm -r seed",
                "npm run seed -w db",
                "yarn workspace db seed",
            ],
        );
        world.expect_all("batch", &["npm run build", "pnpm --filter web seed"]);
        assert!(!world.command("npm run loop").batchable);
    }
    let world = world(Confinement::Off);
    world.expect(&[("npm run scrub", "card npm_run_scrub fs_delete:~/*")]);
    let never = World::with("never = ['shell_run:terraform_plan']");
    never.write("package.json", r#"{"scripts": {"test": "terraform plan"}}"#);
    never.expect_all("never", &["npm test"]);
}

#[test]
fn a_script_cannot_set_itself_free() {
    assert_eq!(world(Confinement::Kernel).command("npm run out").reach, Some(Reach::Project));
}

#[test]
fn a_new_dependency_gets_a_card_that_names_it() {
    for confinement in [Confinement::Off, Confinement::Kernel] {
        let world = world(confinement);
        let pairs = [
            ("npm install", "npm install dayjs"),
            ("npm install dayjs", "npm install dayjs@npm:other"),
            ("pnpm add dayjs", "pnpm add zod"),
            ("pip install -r requirements.txt", "pip install tinyfmt"),
            ("uv sync", "uv add httpx"),
            ("uv run pytest", "uv run --with pytest-cov pytest"),
            ("cargo update", "cargo add serde"),
            ("go build", "go get example.com/x"),
        ];
        expect_after(&world, Fate::Card, &pairs);
        let pairs =
            [("npm ci", "npm install"), ("pip install -r a.txt", "pip install -e '.[dev]'")];
        expect_after(&world, Fate::AutoGranted, &pairs);
        let found = world.command("pip install 'flask[async]>=3' black");
        assert!(
            found.why().contains("it adds black, flask as a new dependency"),
            "{}",
            found.why()
        );
    }
}

#[test]
fn a_dependency_that_only_the_manifest_has_is_new() {
    let world = world(Confinement::Kernel);
    world.write("package.json", r#"{"dependencies": {"zod": "3", "day": "1"}}"#);
    world.write(
        "package-lock.json",
        r#"{"packages": {"node_modules/zod": {}, "node_modules/dayjs": {}}}"#,
    );
    assert_eq!(world.batch(&world.command("npm install")), "batch npm_install_day confined:P/*");
}

#[test]
fn a_variable_that_points_elsewhere_is_part_of_the_class() {
    let remote = "DATABASE_URL=postgres://ada:made-up@db.example.com/shop pytest";
    for confinement in [Confinement::Off, Confinement::Kernel] {
        let pairs = [
            ("DATABASE_URL=sqlite:///test.db pytest", remote),
            ("PGHOST=a.example.com pytest", "PGHOST=b.example.com pytest"),
        ];
        expect_after(&world(confinement), Fate::Card, &pairs);
    }
    let world = world(Confinement::Off);
    world.expect(&[(remote, "batch set_DATABASE_URL@db.example.com/shop pytest")]);
    world.expect_all("unknown", &["API_URL=$x pytest"]);
}

#[test]
fn a_command_elsewhere_is_judged_as_a_class_of_that_place() {
    let world = World::with("never = ['shell_run:reboot']");
    world.expect(&[
        ("ssh web 'df -h; tail /var/log/app.log'", "batch ssh@web:read"),
        ("ssh -p 2222 ada@db uptime", "batch ssh@2222@ada@db:read"),
        ("ssh web sudo apt install jq", "batch! ssh@web:sudo_apt_family"),
        ("ssh web 'echo > /srv/app/a'", "unknown ssh@web:fs_write:/srv/app/*"),
        ("ssh web rm /srv/app/a", "grave ssh@web:fs_delete:/srv/app/*"),
        ("ssh web cat .ssh/id_rsa", "grave ssh@web:fs_read:~/.ssh/id_rsa"),
        ("docker exec db ls", "batch docker_exec@db:read"),
        ("kubectl --context live get pods", "batch kubectl_read@live"),
        ("aws --profile live s3 ls", "batch aws_read@live"),
    ]);
    world.expect_all("unknown", &["ssh -o ProxyCommand=id web ls", "ssh web \"ls $x\""]);
    world.expect_all("never", &["ssh web sudo reboot"]);
    assert!(world.command("ssh web rm a").targets.is_empty());
}

#[test]
fn git_does_no_more_under_a_batch_than_its_class_says() {
    let world = World::new();
    for command in [
        "git rebase -m --exec=id HEAD~1",
        "git rebase -m -x id HEAD~1",
        "git revert --no-edit --output=a HEAD",
        "git merge --abort",
        "git fetch origin +main:draft",
        "git fetch --prune origin 'refs/heads/*:refs/heads/*'",
        "git clone ../.claude.git",
        "uv venv --clear --force src",
    ] {
        let found = world.command(command);
        assert!(found.verdict == Verdict::Ask && !found.batchable, "{command}");
    }
}

#[test]
fn routine_commands_need_no_card_of_their_own() {
    let world = World::new();
    world.write("app/[id]/page.tsx", "");
    world.write("sub/makefile.cpython-312.pyc", "");
    world.expect_all(
        "batch",
        &[
            "npx prisma generate",
            "uv run --with pytest pytest",
            "pnpm -w lint",
            "yarn workspace api test",
            "make check VERBOSE=1",
            "docker compose -f compose.test.yml up -d",
            "git worktree prune",
            "git cherry-pick -x main",
            "git rm 'app/[id]/page.tsx'",
            "pip list --outdated",
            "find . -name '*.pyc' -delete",
        ],
    );
    world.write(".git/refs/tags/v1", "");
    world.expect_all(
        "pass",
        &[
            "docker compose -f compose.test.yml ps",
            "docker stats --no-stream",
            "git -c color.ui=false log",
            "git branch --remote",
            "git symbolic-ref HEAD",
            "git config get user.email",
            "git log --oneline $(git describe --tags --abbrev=0)..HEAD",
            "tar tvzf old.tar.gz",
            "npm config get registry",
            "cargo version",
            "less README.md",
        ],
    );
    world.write(".git/refs/tags/--output=a", "");
    world.expect_all("unknown", &["git log $(git describe --tags)..HEAD"]);
}

#[test]
fn the_first_hour_in_a_project_takes_few_cards() {
    let world = world(Confinement::Kernel);
    let mut person = Person::default();
    let commands = [
        "git switch -c work",
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
        "source .venv/bin/activate && pytest | tail",
        "python -c 'import app'",
        "flask run &",
        "curl -d '{}' localhost:5000/a | python -m json.tool",
        "kill %1",
        "sed -i s/1/2/ pyproject.toml",
        "git add -A && git commit -m x",
    ];
    let fates = commands.map(|command| person.face(&world.command(command), 60_000));
    assert_eq!(fates.iter().filter(|fate| **fate == Fate::Card).count(), 1);
}
