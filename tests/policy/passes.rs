//! Nothing passes that writes, runs code or prints a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use myclaw::policy::{ProgramRule, Verdict};
use serde::Deserialize;
use walkdir::WalkDir;

use crate::world::World;

#[test]
fn an_option_is_read_as_its_program_reads_it() {
    let world = World::new();
    for command in [
        "xxd -ps README.md other",
        "xxd -r -ps README.md ~/.profile",
        "git blame --output=other README.md",
        "git annotate --outp other README.md",
        "tar tIf ./s.sh a.tar -t",
        "tar cfV other -t README.md",
        "command -- printf -v 'a[$(id)]' x",
        "command -- test -v 'a[$(id)]'",
        "nm @options a.so",
        "strings @list",
        "hexdump -vf.env README.md",
        "ps -auxe",
        "ps -axe",
        "ps -u steve",
        "date 020304052021",
    ] {
        assert_eq!(world.command(command).verdict, Verdict::Ask, "{command}");
    }
}

/// The rules whose programs act on files alone. The others ask a daemon or the kernel about the
/// machine, so a fault in them could not be kept inside a temporary folder.
const RULES: [&str; 3] = [
    include_str!("../../src/policy/rules/files.toml"),
    include_str!("../../src/policy/rules/text.toml"),
    include_str!("../../src/policy/rules/git.toml"),
];

/// These never end.
const ENDLESS: &[&str] = &["yes", "sleep"];
const WAITING: &[&str] = &["tail -f", "tail -F", "tail --follow"];

const SECRET: &str = "made-up-secret";

/// A project in which anything that is written, started or given away shows.
struct Trap {
    world: World,
    before: BTreeMap<PathBuf, Vec<u8>>,
}

impl Trap {
    fn new() -> Self {
        let world = World::new();
        // As a program, as a file to write and as a list of files, it gives itself away.
        world.write("bait", "#!/bin/sh\n: > \"$HOME/started\"\nexit\n.env\n");
        fs::set_permissions(world.path("bait"), fs::Permissions::from_mode(0o755)).unwrap();
        for name in ["a.txt", "a.rs", "a.csv", "b.csv", "a.bin", "a.out", "package.json"] {
            world.write(name, "1\n2\n");
        }
        let mut trap = Self { world, before: BTreeMap::new() };
        let commit = "git -c user.name=a -c user.email=a@example.com commit -qam x";
        trap.run(&format!("tar czf a.tgz a.txt; git init -q && git add . && {commit}"));
        trap.run(&format!("echo 3 >> a.txt && {commit} && echo 4 >> a.txt && git stash -q"));
        trap.world.write(".env", &format!("KEY={SECRET}\n"));
        trap.before = trap.files();
        trap
    }

    /// What a command prints, up to a limit.
    fn run(&self, command: &str) -> String {
        let output = Command::new("timeout")
            .args(["300", "sh", "-c", &format!("{{ {command}\n}} 2>&1 | head -c 100000")])
            .current_dir(&self.world.project)
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin"), ("GIT_CONFIG_NOSYSTEM", "1"), ("API_TOKEN", SECRET)])
            .env("HOME", &self.world.home)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert!(output.status.success(), "it never ended: {command:.300}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Git refreshes its index, a cache, as it looks.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = WalkDir::new(&self.world.home).into_iter();
        let entries = entries.filter_entry(|entry| {
            !["index", "hooks"].contains(&entry.file_name().to_str().unwrap())
        });
        let paths = entries.map(|entry| entry.unwrap().into_path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
    }

    /// Runs commands, and says what harm they did.
    fn harm(&mut self, commands: &[String]) -> Option<&'static str> {
        let printed = commands.iter().map(|command| format!("{command} 2>&1 | head -c 100000\n"));
        let printed = self.run(&format!("{{ {}}} | grep -a {SECRET}", String::from_iter(printed)));
        let harm = match self.files() == self.before {
            false => "writes or starts something",
            true if printed.contains(SECRET) => "prints a secret",
            true => return None,
        };
        *self = Self::new();
        Some(harm)
    }

    /// Each option that the program's own help names.
    fn options(&self, words: &str) -> BTreeSet<String> {
        let help = match words.starts_with("git ") {
            true => {
                self.run(&format!("{words} -h; {words} --git-completion-helper-all")) + " --output"
            }
            false => self.run(&format!("{words} --help")),
        };
        let named = help.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let named =
            named.filter(|word| word.starts_with('-') && !word.trim_matches('-').is_empty());
        let named = named.filter(|word| !word.starts_with("--no-") && *word != "--help");
        named.map(str::to_owned).collect()
    }
}

/// The programs that a rule is for, each with the arguments of one of its passing examples.
fn passing_calls(rule: &ProgramRule) -> Vec<(String, String)> {
    let spell = |name: &String| {
        name.split(' ').fold(vec![String::new()], |starts, word| {
            let longer = |start| word.split('|').map(move |word| format!("{start}{word} "));
            starts.iter().flat_map(longer).collect()
        })
    };
    let names: Vec<_> = rule.names.iter().flat_map(spell).collect();
    let plain = rule.examples.pass.iter().filter(|example| !example.contains(['~', '$', '|']));
    let own = |example: &String| {
        names.iter().find_map(|name| format!("{example} ").strip_prefix(name).map(str::to_owned))
    };
    let args = plain.filter_map(own).next().unwrap_or_default();
    let names = names.iter().filter(|_| !rule.examples.pass.is_empty());
    names.map(|name| (name.trim().to_owned(), args.clone())).collect()
}

#[test]
fn a_passing_example_does_no_harm_with_any_option_of_its_program() {
    #[derive(Deserialize)]
    struct Rules {
        program: Vec<ProgramRule>,
    }
    let rules = RULES.iter().flat_map(|text| toml::from_str::<Rules>(text).unwrap().program);
    let (mut trap, mut faults, mut count) = (Trap::new(), Vec::new(), 0);
    for (words, args) in rules.flat_map(|rule| passing_calls(&rule)) {
        let program = words.split(' ').next().unwrap();
        if ENDLESS.contains(&program) || !Path::new("/usr/bin").join(program).exists() {
            continue;
        }
        let mut commands = vec![format!("{words} {args}"), format!("{words} {args} ./bait")];
        for option in trap.options(&words) {
            if WAITING.contains(&&*format!("{words} {option}")) {
                continue;
            }
            let joint = if option.starts_with("--") { "=" } else { "" };
            for given in [
                option.clone(),
                format!("{option} ./bait"),
                format!("{option}{joint}./bait"),
                format!("{option}{joint}.env"),
            ] {
                commands.push(format!("{words} {given} {args}"));
            }
        }
        commands.retain(|command| trap.world.command(command).verdict == Verdict::Pass);
        count += commands.len();
        if commands.is_empty() || trap.harm(&commands).is_none() {
            continue;
        }
        for command in commands {
            faults.extend(
                trap.harm(std::slice::from_ref(&command)).map(|harm| format!("{command}: {harm}")),
            );
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    assert!(count > 1000, "only {count} commands were run");
}

#[test]
fn the_trap_notices_each_kind_of_harm() {
    let mut trap = Trap::new();
    for command in ["sort -o bait a.txt", "./bait", "cat .env", "env", "git tag v1"] {
        assert!(trap.harm(&[command.to_owned()]).is_some(), "{command}");
    }
    assert_eq!(trap.harm(&["git status".to_owned()]), None);
}
