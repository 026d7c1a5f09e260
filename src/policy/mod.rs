//! Turns a tool call or shell text into a verdict, with classes, targets, risk and reversibility.
//!
//! An analysis finds a call's [`Effects`], and [`Effects::weigh`] makes a [`Judgement`] of them for
//! the confinement at hand. Nothing here runs a command or changes a file. The disk is looked at,
//! within bounds, to follow links, expand globs and see what a folder holds.
#![forbid(unsafe_code)]

mod analysis;
mod build_files;
mod call;
mod changes;
mod config;
mod context;
mod disk;
mod effects;
mod environments;
mod examples;
mod extra_reach;
mod finish;
mod forbidden;
mod generated;
mod git_use;
mod guarded;
mod judgement;
mod never;
mod open;
pub mod patch;
mod pattern;
mod places;
mod program;
mod project;
mod reads;
mod resolve;
mod rule;
mod running;
mod scratch;
mod shell;
mod stores;
mod tidy_path;
mod tool;
mod weigh;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use call::{Annotation, JudgedAs, Tool};
pub use config::{PolicyConfig, PolicyError};
pub use context::{Context, Dialect};
pub use effects::Effects;
pub(crate) use environments::EnvironmentMarks;
pub use extra_reach::{ExtraReach, is_telemetry};
pub use generated::Generated;
pub(crate) use git_use::{GitAddress, GitUse, Remote};
pub use guarded::{Guard, is_env_file};
pub use judgement::{Judgement, Target, Verdict};
pub use open::Reading;
pub use places::{AgentPlaces, Places};
pub use project::Project;
pub use resolve::{Resolved, expand_home, resolve};
pub use rule::{Allow, Effect, Examples, Operands, Options, ProgramRule, Registry, ToolRule};
pub(crate) use scratch::Scratch;
pub(crate) use stores::InStore;
pub(crate) use tidy_path::{inside, is_hidden, with_names};

use crate::approval::{Class, EffectClass, Invocation};
use disk::Disk;
use forbidden::Forbidden;
use never::NeverList;

/// The rules in force: the built-in ones and the user's.
#[derive(Debug)]
pub struct Policy {
    disk: Disk,
    home: PathBuf,
    real_home: PathBuf,
    forbidden: Forbidden,
    never: NeverList,
    programs: Vec<ProgramRule>,
    tools: Vec<ToolRule>,
    scratch: Option<Scratch>,
    temporary_folders: OnceLock<Vec<PathBuf>>,
    stores: OnceLock<Vec<stores::Store>>,
    open: open::OpenPlaces,
    remote: OnceLock<Box<Policy>>,
}

impl Policy {
    /// Checks the user's rules and their examples. Built-in rules are read when first needed.
    pub fn new(config: &PolicyConfig, places: Places) -> Result<Self, PolicyError> {
        Self::on(Disk::Local, config, places)
    }

    /// The policy for another machine's paths, which are judged as text and never looked at. Its
    /// home folder is `/~`, and `/root` and every folder in `/home` count as that too.
    pub fn textual(config: &PolicyConfig) -> Result<Self, PolicyError> {
        Self::on(
            Disk::Unseen,
            config,
            Places { home: disk::UNSEEN_HOME.into(), ..Places::default() },
        )
    }

    fn on(disk: Disk, config: &PolicyConfig, places: Places) -> Result<Self, PolicyError> {
        let home = places.home.clone();
        let real_home = disk
            .resolve(&home, Path::new("/"), &home)
            .map_or(home.clone(), |resolved| resolved.real);
        let never = NeverList::new(&config.never, &home, disk)?;
        let forbidden = Forbidden::new(places, &real_home, disk).with(&config.forbidden_paths)?;
        let policy = Self {
            programs: config.program.clone(),
            tools: config.tool.clone(),
            ..Self::bare(disk, real_home, forbidden)
        };
        // An example shows what its rule does, which the never list would hide.
        if !config.is_checked {
            config.program.iter().try_for_each(|rule| examples::check_program(&policy, rule))?;
            config.tool.iter().try_for_each(|rule| examples::check_tool(&policy, rule))?;
        }
        Ok(Self { never, ..policy })
    }

    /// With no rules of the person's, and nothing looked up yet.
    fn bare(disk: Disk, real_home: PathBuf, forbidden: Forbidden) -> Self {
        Self {
            disk,
            home: forbidden.places().home.clone(),
            real_home,
            forbidden,
            never: NeverList::default(),
            programs: Vec::new(),
            tools: Vec::new(),
            scratch: None,
            temporary_folders: OnceLock::new(),
            stores: OnceLock::new(),
            open: open::OpenPlaces::default(),
            remote: OnceLock::new(),
        }
    }

    /// The same rules for an agent with these places.
    pub fn for_agent(&self, agent: &AgentPlaces) -> Self {
        Self {
            never: self.never.clone(),
            programs: self.programs.clone(),
            tools: self.tools.clone(),
            ..Self::bare(self.disk, self.real_home.clone(), self.forbidden.for_agent(agent))
        }
    }

    /// The same rules for programs, on a machine that a command logs in to.
    fn remote(&self) -> &Self {
        self.remote.get_or_init(|| {
            let (disk, home) = (Disk::Unseen, PathBuf::from(disk::UNSEEN_HOME));
            let places = Places { home: home.clone(), ..Places::default() };
            let forbidden = Forbidden::new(places, &home, disk);
            Box::new(Self { programs: self.programs.clone(), ..Self::bare(disk, home, forbidden) })
        })
    }

    /// The user's home folder.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// [`resolve`], or for a textual policy the same by the text alone.
    pub fn resolve(&self, path: &Path, cwd: &Path) -> std::io::Result<Resolved> {
        self.disk.resolve(path, cwd, &self.home)
    }

    /// [`Context::at`], or for a textual policy one whose project is `cwd`.
    pub fn context(&self, cwd: PathBuf) -> Context {
        Context::on(self.disk, cwd)
    }

    /// Whether a rule describes the tool of this name, or the program with these subcommands.
    pub(crate) fn has_rule(&self, name: &str) -> bool {
        tool::rule_for(self, name).is_some()
            || program::rule_of(self, &Vec::from_iter(name.split_whitespace())).is_some()
    }

    /// Why no batch may reach `path`, which is already resolved: a phrase such as "a system
    /// folder". With `deep`, a folder that holds such a path counts too, as does one that is too
    /// large to look through.
    pub fn forbidden(&self, path: &Path, deep: bool) -> Option<String> {
        let mut entries_left = forbidden::ENTRIES_MAX;
        self.forbidden.why(path, deep.then_some(&mut entries_left))
    }

    /// Whether the contents of `path` are secret, and so must never be recorded or sent.
    pub fn is_credential(&self, path: &Path) -> bool {
        self.forbidden.is_credential(path)
    }

    /// The pattern of the never list that refuses one of these classes or `(verb, path)` targets.
    pub fn never(&self, classes: &[Class], targets: &[(&str, &Path)]) -> Option<String> {
        self.never.refusing(self.disk, classes, targets).map(str::to_owned)
    }

    /// Resolves `~`, `..` and symlinks in the scope of an `fs_*` class.
    pub fn resolve_class(&self, class: &EffectClass, cwd: &Path) -> Class {
        let resolved = class
            .place()
            .filter(|_| !class.scope().trim_matches(['*', ' ']).is_empty())
            .and_then(|place| place.to_str())
            .and_then(|place| self.resolve(&pattern::with_tilde(place), cwd).ok())
            .map(|place| match class.scope().trim_end_matches('*').ends_with('/') {
                true => EffectClass::below(class.verb(), &place.real),
                false => EffectClass::new(format!("{}:{}", class.verb(), place.real.display())),
            });
        Class { name: class.clone(), resolved: resolved.filter(|resolved| resolved != class) }
    }

    /// Whether a class has no scope, or one as wide as `*`, `/` or the home folder.
    pub fn is_too_wide(&self, class: &Class) -> bool {
        class.name.is_unbounded()
            || class.key().is_unbounded()
            || class.key().place().is_some_and(|place| self.holds_home(place))
    }

    fn holds_home(&self, folder: &Path) -> bool {
        self.home.starts_with(self.disk.with_any_home(folder)) || self.real_home.starts_with(folder)
    }
}
