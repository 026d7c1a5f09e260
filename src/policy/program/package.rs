//! Package managers: the scripts that they run, and the packages that they add.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Run, is_word};
use crate::policy::Dialect;
use crate::policy::disk::Disk;
use crate::policy::effects::Weight;
use crate::policy::pattern::is_listed;
use crate::policy::rule::Effect;
use crate::policy::shell::{Arg, Shell, State};

const WORKSPACES_MAX: usize = 256;
const PACKAGES_MAX: usize = 40;
/// Reading a project's manifests counts as much as copying this much text.
const MANIFEST_COST_BYTES: usize = 16 << 10;
const LOCK_BYTES_MAX: u64 = 32 << 20;

/// Such a name is taken for a script's even where no `package.json` is found to have it.
const USUAL_SCRIPTS: &str = "build check compile coverage dev e2e fmt format lint preview start \
                             test typecheck type watch";

const WORKSPACE_OPTIONS: &str = "-w --workspace -F --filter";
const EVERY_WORKSPACE: &str = "-r --recursive --workspaces --ws";
const LOCK_FILES: &[&str] = &["package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"];

/// An operand like these is a package on this machine.
const LOCAL_PACKAGES: &str =
    ".* /* file:* link:* workspace:* *.whl *.tgz *.tar.gz *.gem *.txt *.in";

/// A `package.json`.
struct Manifest {
    folder: PathBuf,
    fields: Value,
}

impl Manifest {
    fn at(disk: Disk, folder: &Path) -> Option<Self> {
        let fields = serde_json::from_str(&disk.small_text(&folder.join("package.json"))?).ok()?;
        Some(Self { folder: folder.to_owned(), fields })
    }

    fn nearest(disk: Disk, cwd: &Path) -> Option<Self> {
        cwd.ancestors().find_map(|folder| Self::at(disk, folder))
    }

    fn script(&self, name: &str) -> Option<&str> {
        self.fields["scripts"][name].as_str()
    }

    fn workspaces(&self, disk: Disk) -> Vec<Self> {
        let listed = &self.fields["workspaces"];
        let listed = listed.as_array().or(listed["packages"].as_array()).into_iter().flatten();
        let yaml = disk.small_text(&self.folder.join("pnpm-workspace.yaml")).unwrap_or_default();
        let in_yaml = yaml.lines().filter_map(|line| line.trim().strip_prefix("- "));
        let mut folders = Vec::new();
        for pattern in listed.filter_map(Value::as_str).chain(in_yaml) {
            let pattern = pattern.trim().trim_matches(['"', '\'']);
            let start = self.folder.join(pattern.trim_end_matches(['*', '/']));
            match pattern.ends_with('*') {
                true => {
                    let entries = disk.list(&start).into_iter().flatten().flatten();
                    folders.extend(entries.take(WORKSPACES_MAX).map(|entry| entry.path()));
                }
                false => folders.push(start),
            }
        }
        let folders = folders.iter().filter(|folder| **folder != self.folder).take(WORKSPACES_MAX);
        folders.filter_map(|folder| Self::at(disk, folder)).collect()
    }

    /// The dependencies that are neither installed nor in the lock file, where there is one.
    fn unlocked(&self, disk: Disk) -> Vec<String> {
        let tables = ["dependencies", "devDependencies", "optionalDependencies"];
        let wanted = tables.iter().filter_map(|table| self.fields[table].as_object()).flatten();
        let is_installed = |name: &str| {
            self.folder
                .ancestors()
                .any(|folder| disk.exists(&folder.join("node_modules").join(name)))
        };
        let is_local = |version: &Value| is_listed(version.as_str().unwrap_or(""), LOCAL_PACKAGES);
        let missing = wanted.filter(|(name, version)| !is_local(version) && !is_installed(name));
        let mut missing: Vec<_> = missing.map(|(name, _)| name.clone()).collect();
        let mut places = self.folder.ancestors().filter(|_| !missing.is_empty());
        let lock = places.find_map(|folder| {
            LOCK_FILES.iter().find_map(|name| disk.file(&folder.join(name), LOCK_BYTES_MAX))
        });
        let Some(lock) = lock else { return Vec::new() };
        missing.retain(|name| {
            !memchr::memmem::find_iter(&lock, name).any(|at| {
                at.checked_sub(1).is_none_or(|before| b"/\"' \n".contains(&lock[before]))
                    && lock.get(at + name.len()).is_some_and(|after| b"@\"':".contains(after))
            })
        });
        missing
    }
}

impl Shell<'_, '_> {
    /// `yarn NAME` and its like run a script of `package.json`, or else a package's program.
    pub(super) fn package_script(&mut self, run: &mut Run<'_>) {
        let Some(name) = run.files().first().and_then(Arg::as_exact) else {
            return self.tasks(run, true);
        };
        let is_usual = is_listed(name.split([':', '-']).next().unwrap_or(name), USUAL_SCRIPTS);
        if is_usual || self.manifests(run).iter().any(|manifest| manifest.script(name).is_some()) {
            self.tasks(run, true);
        } else {
            self.launch(run);
        }
    }

    /// `npm test` and `npm start`.
    pub(super) fn named_script(&mut self, run: &mut Run<'_>) {
        self.read_files(run, false);
        let name = run.name.rsplit('_').next().unwrap_or_default().to_owned();
        self.follow_script(run, &name, run.files());
        if name != "test" {
            let args = run.files().to_vec();
            self.add_subcommand(run, &args);
        }
    }

    /// The packages whose scripts a call may run. Where a selector is not plain, that is all.
    fn manifests(&mut self, run: &Run<'_>) -> Vec<Manifest> {
        let disk = self.analysis.disk();
        let cwd = run.cwd().filter(|_| self.spend_bytes(MANIFEST_COST_BYTES));
        let Some(own) = cwd.and_then(|cwd| Manifest::nearest(disk, cwd)) else {
            return Vec::new();
        };
        let named = run.parsed.operands.iter().take(run.rule.skip);
        let selectors =
            run.earlier.values(WORKSPACE_OPTIONS).chain(run.parsed.values(WORKSPACE_OPTIONS));
        let selectors: Vec<_> = selectors.chain(named).collect();
        if selectors.is_empty()
            && !run.earlier.has(EVERY_WORKSPACE)
            && !run.parsed.has(EVERY_WORKSPACE)
        {
            return vec![own];
        }
        let mut all = own.workspaces(disk);
        let selects = |selector: &Arg, manifest: &Manifest| {
            manifest.fields["name"] == *selector.text
                || manifest.folder.ends_with(selector.text.trim_start_matches("./"))
        };
        let is_plain = |selector: &&Arg| all.iter().any(|manifest| selects(selector, manifest));
        if !selectors.is_empty() && selectors.iter().all(is_plain) {
            all.retain(|manifest| selectors.iter().any(|selector| selects(selector, manifest)));
        }
        all
    }

    /// Judges a package's script by the commands in it. It is the project's code in any case, so
    /// only what is worse than that counts.
    pub(super) fn follow_script(&mut self, run: &Run<'_>, name: &str, args: &[Arg]) {
        let args = args.iter().filter_map(Arg::as_text).filter(|text| *text != "--");
        let args = shlex::try_join(args).unwrap_or_default();
        for manifest in self.manifests(run) {
            for (start, args) in [("pre", ""), ("", &*args), ("post", "")] {
                let script = format!("{start}{name}");
                let Some(body) = manifest.script(&script) else { continue };
                self.analysis.effects.scripts.insert(manifest.folder.join("package.json"));
                let state = State { cwd: Some(manifest.folder.clone()), ..State::default() };
                let (policy, context) = (self.analysis.policy, self.analysis.context);
                let found = self.apart(policy, context, |shell| {
                    shell.run_text(&format!("{body} {args}"), Dialect::Bash, state);
                });
                self.analysis.take_dangers(found, &format!("the script {script}"));
            }
        }
    }

    /// An install from the lock file is routine. A new package gets a class that names it.
    pub(super) fn packages(&mut self, run: &mut Run<'_>) {
        let is_local =
            |arg: &&Arg| arg.as_text().is_some_and(|text| is_listed(text, LOCAL_PACKAGES));
        let (local, named): (Vec<_>, Vec<_>) = run.files().iter().partition(is_local);
        self.check_mentions(local.into_iter(), run.cwd(), run.effect);
        let mut wanted: Vec<_> =
            named.iter().map(|arg| arg.as_text().unwrap_or("").to_owned()).collect();
        if is_listed(&run.name, "npm_* pnpm_* yarn_* bun_*") {
            let disk = self.analysis.disk();
            let cwd = run.cwd().filter(|_| self.spend_bytes(MANIFEST_COST_BYTES * 8));
            let manifest = cwd.and_then(|cwd| Manifest::nearest(disk, cwd));
            wanted.extend(manifest.iter().flat_map(|manifest| manifest.unlocked(disk)));
        }
        self.new_packages(run, &wanted);
    }

    pub(super) fn new_packages(&mut self, run: &Run<'_>, wanted: &[String]) {
        let names: Option<BTreeSet<_>> = wanted.iter().map(|text| package_name(text)).collect();
        let class = format!("shell_run:{}{}", self.class_prefix(Effect::Build), run.name);
        match names.map(Vec::from_iter).filter(|names| names.len() <= PACKAGES_MAX) {
            Some(names) if names.is_empty() => {}
            Some(names) => {
                let why = format!("it adds {} as a new dependency", names.join(", "));
                self.analysis.effect(format!("{class}_{}", names.join("+")), Weight::COSTLY, why);
            }
            None => {
                let why = "it adds a dependency that is not a plain name from the registry";
                self.analysis.effect(format!("{class}_unnamed"), Weight::UNKNOWN, why);
            }
        }
    }
}

/// The name in `lodash@4`, `@types/node` or `flask[async]>=3`, unless it comes from elsewhere.
fn package_name(text: &str) -> Option<&str> {
    let bare = text.strip_prefix('@').unwrap_or(text);
    let version =
        bare.find(['@', '=', '<', '>', '~', '!', '[', ';', ' ']).map_or("", |at| &bare[at..]);
    let name = &text[..text.len() - version.len()];
    let is_plain = !name.contains(':') && !version.contains([':', '/']);
    (is_plain && is_word(name.trim_start_matches('@'))).then_some(name)
}
