//! A home folder with a project in it, and short ways to say what is expected of a command.

use std::fs;
use std::path::{Path, PathBuf};

use myclaw::approval::{Confinement, EffectClass, Reversibility, Risk};
use myclaw::policy::{
    AgentPlaces, Context, Dialect, Judgement, Places, Policy, PolicyError, Verdict,
};
use serde_json::Value;
use tempfile::TempDir;

pub struct World {
    pub _root: TempDir,
    pub home: PathBuf,
    pub project: PathBuf,
    pub policy: Policy,
    pub confinement: Confinement,
    pub shell: Dialect,
}

impl World {
    pub fn new() -> Self {
        Self::with("")
    }

    /// With this text as the `[policy]` table.
    pub fn with(table: &str) -> Self {
        Self::try_with(table).unwrap()
    }

    pub fn try_with(table: &str) -> Result<Self, PolicyError> {
        let root = tempfile::Builder::new().prefix("policy").tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("ada");
        let project = home.join("project");
        for folder in ["project/.git", "project/src", "project/sub", "out", "other", "tools"] {
            fs::create_dir_all(home.join(folder)).unwrap();
        }
        for file in ["src/a.rs", "src/b.rs", "README.md", "s.sh"] {
            fs::write(project.join(file), "text\n").unwrap();
        }
        let own = vec![home.join("state")];
        let agent = AgentPlaces { path_dirs: vec![home.join("tools")], ..AgentPlaces::default() };
        let places = Places { home: home.clone(), state: home.join("state"), own, agent };
        let policy = Policy::new(&toml::from_str(table).unwrap(), places)?;
        Ok(Self {
            _root: root,
            home,
            project,
            policy,
            confinement: Confinement::Off,
            shell: Dialect::Bash,
        })
    }

    /// A path that starts at `~/` or in the project.
    pub fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or(self.project.join(path), |rest| self.home.join(rest))
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn link(&self, path: &str, to: impl AsRef<Path>) {
        std::os::unix::fs::symlink(to, self.path(path)).unwrap();
    }

    pub fn context(&self) -> Context {
        Context::at(&self.project).read_by(self.shell)
    }

    pub fn command(&self, command: &str) -> Judgement {
        self.policy.analyse_command(command, &self.context()).weigh(self.confinement)
    }

    pub fn call(&self, tool: &str, input: Value) -> Judgement {
        self.policy.analyse_tool(tool, &input, &self.context()).weigh(self.confinement)
    }

    /// Text with `P` for the project and `~` for the home folder.
    pub fn short(&self, text: &str) -> String {
        let (project, home) = (self.project.to_str().unwrap(), self.home.to_str().unwrap());
        text.replace(project, "P").replace(home, "~").replace("shell_run:", "")
    }

    /// The grade and then the classes, such as `batch npm_test fs_write:P/*`.
    pub fn summary(&self, judgement: &Judgement) -> String {
        self.graded(judgement, &judgement.classes)
    }

    /// The grade and then the classes that batches have to cover.
    pub fn batch(&self, judgement: &Judgement) -> String {
        self.graded(judgement, &judgement.batch_classes)
    }

    fn graded(&self, judgement: &Judgement, classes: &[EffectClass]) -> String {
        let classes = classes.iter().map(|class| format!(" {class}"));
        self.short(&format!("{}{}", grade(judgement), String::from_iter(classes)))
    }

    /// The targets, such as `move P/a, write P/b`.
    pub fn targets(&self, judgement: &Judgement) -> String {
        let targets = judgement.targets.iter().map(|target| {
            let resolved = self.policy.resolve(&target.path, &self.project).unwrap();
            format!("{} {}", target.change, resolved.location.display())
        });
        self.short(&Vec::from_iter(targets).join(", "))
    }

    /// Checks each command's summary.
    #[track_caller]
    pub fn expect(&self, rows: &[(&str, &str)]) {
        self.compare(rows.iter().copied(), |judgement| self.summary(judgement));
    }

    /// Checks each command's targets.
    #[track_caller]
    pub fn expect_targets(&self, rows: &[(&str, &str)]) {
        self.compare(rows.iter().copied(), |judgement| self.targets(judgement));
    }

    /// Checks that all of the commands have one grade.
    #[track_caller]
    pub fn expect_all(&self, expected: &str, commands: &[&str]) {
        self.compare(commands.iter().map(|command| (*command, expected)), |it| {
            grade(it).to_owned()
        });
    }

    #[track_caller]
    fn compare<'r>(
        &self,
        rows: impl Iterator<Item = (&'r str, &'r str)>,
        describe: impl Fn(&Judgement) -> String,
    ) {
        let wrong = rows.filter_map(|(command, expected)| {
            let judgement = self.command(command);
            let (found, why) = (describe(&judgement), self.short(&judgement.why()));
            (found != expected)
                .then(|| format!("{command:?}\n  expected {expected}\n  found    {found} ({why})"))
        });
        let wrong: Vec<_> = wrong.collect();
        assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    }
}

/// One word for how much asking a judgement means. A `!` marks high risk.
pub fn grade(judgement: &Judgement) -> &'static str {
    let is_irreversible = judgement.reversibility == Reversibility::Irreversible;
    match (judgement.verdict, judgement.batchable, is_irreversible, judgement.risk) {
        (Verdict::Pass, ..) => "pass",
        (Verdict::Never, ..) => "never",
        (_, true, _, Risk::Medium) => "batch",
        (_, true, _, Risk::High) => "batch!",
        (_, _, false, Risk::Medium) => "card",
        (_, _, false, Risk::High) => "card!",
        (_, _, true, Risk::Medium) => "unknown",
        (_, _, true, Risk::High) => "grave",
    }
}
