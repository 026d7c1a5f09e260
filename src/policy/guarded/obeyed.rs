//! The files that the real settings of git, the agent hosts and direnv have something unconfined
//! run or obey.
//!
//! A folder's settings are read when something in it is first about to change, and again once they
//! have changed themselves.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde_json::Value;

use super::mentions::{Role, Source, is_script_name, lines_of, mentions, without_file_patterns};
use super::moved::{self, HOST_FILES, SHELL_FILES};
use super::{Guard, is_work_folder, leads_to_guarded};
use crate::git::{Layout, Setting};
use crate::platform::files::{Stamp, stamp};
use crate::platform::lock;
use crate::policy::disk::Disk;
use crate::policy::{Generated, Policy, Project, expand_home, inside, with_names};

/// Settings that start programs, in a project or in the home folder.
const HOST_SETTINGS: &str = ".mcp.json .claude/settings.json .claude/settings.local.json \
    .codex/config.toml .codex/hooks.json .gemini/settings.json opencode.json opencode.jsonc \
    .opencode/opencode.json .opencode/opencode.jsonc .config/opencode/opencode.json \
    .config/opencode/opencode.jsonc .cursor/mcp.json .cursor/hooks.json .vscode/mcp.json";
const MANAGED_SETTINGS: &str = "/etc/claude-code/managed-settings.json \
    /etc/claude-code/managed-mcp.json /etc/gemini-cli/settings.json /etc/codex/config.toml";
/// Folders in which a host runs each file.
const PLUGIN_FOLDERS: &str =
    ".opencode/plugins .opencode/plugin .opencode/tools .opencode/tool .claude/hooks";
/// Files that the person's shell runs as it enters their folder.
const FOLDER_SCRIPTS: &str = ".envrc mise.toml .mise.toml mise.local.toml";
const START_UP_FILES: &str =
    ".profile .bashrc .bash_profile .bash_aliases .zshenv .zprofile .zshrc";
/// What git's hooks take their commands from.
const HOOK_SETTINGS: &str = ".pre-commit-config.yaml lefthook.yml .lefthook.yml lefthook-local.yml";
/// A folder inside a work tree has settings of its own only if it has one of these.
const SIGNS: [&str; 5] = [".git", ".envrc", ".mcp.json", ".claude", "opencode.json"];

const RECHECK_AFTER: Duration = Duration::from_millis(20);
const FOLDERS_MAX: usize = 4096;
const SCRIPTS_MAX: usize = 256;
const SCRIPT_BYTES_MAX: u64 = 256 << 10;
const SETTINGS_BYTES_MAX: u64 = 32 << 20;
/// How far below a guarded folder, and among how many entries, links are looked for.
const LINK_DEPTH_MAX: usize = 3;
const LINK_ENTRIES_MAX: usize = 2000;

/// What is known of each folder's settings: of those inside a work tree, and of those at a top.
#[derive(Debug, Default)]
pub(in crate::policy) struct Obeyed(Mutex<[HashMap<OsString, Findings>; 2]>);

#[derive(Debug)]
struct Findings {
    files: HashMap<PathBuf, Guard>,
    /// With all that they hold. Of those that are [`Guard::Programs`], only some names count.
    folders: Vec<(PathBuf, Guard)>,
    /// What was read or missed to find those.
    sources: Vec<(PathBuf, Option<Stamp>)>,
    checked_at: Instant,
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    path.metadata().ok().as_ref().map(stamp)
}

impl Findings {
    fn is_current(&mut self) -> bool {
        if self.checked_at.elapsed() < RECHECK_AFTER {
            return true;
        }
        let is_current = self.sources.iter().all(|(path, then)| stamp_of(path) == *then);
        self.checked_at = Instant::now();
        is_current
    }
}

impl Policy {
    /// Why a setting guards a resolved path, if one does.
    pub(in crate::policy) fn obeyed(&self, path: &Path, project: &Project) -> Option<Guard> {
        let mut guards = Vec::new();
        self.with_findings(path, project, |found| {
            let counts = |(folder, guard): &&(PathBuf, Guard)| match guard {
                Guard::Programs => {
                    path.parent() == Some(folder) && self.hides_program(path, project)
                }
                _ => inside(path, folder).is_some(),
            };
            guards.extend(found.folders.iter().filter(counts).map(|(_, guard)| *guard));
            guards.extend(found.files.get(path));
        });
        guards.into_iter().min()
    }

    /// Whether a guarded file has its place below a resolved path, so that a symlink there would
    /// bring another file in its stead.
    pub fn leads_to_guarded(&self, path: &Path, project: &Project) -> bool {
        let mut leads = leads_to_guarded(path) || self.forbidden.has_place_below(path);
        self.with_findings(path, project, |found| {
            let mut places = found.files.keys().chain(found.folders.iter().map(|(at, _)| at));
            leads |= places.any(|place| place.starts_with(path));
        });
        leads
    }

    /// Has all settings read again, since one of them is about to change.
    pub(crate) fn forget_settings(&self) {
        *lock(&self.forbidden.obeyed.0) = Default::default();
    }

    /// Visits the findings of the project's root, and of each folder of the project above `path`.
    fn with_findings(&self, path: &Path, project: &Project, mut visit: impl FnMut(&Findings)) {
        if self.disk != Disk::Local {
            return;
        }
        let root = project.trees.first().unwrap_or(&self.real_home);
        let inner = project.trees.iter().find_map(|tree| inside(path, tree));
        let depth = |path: &Path| with_names(path).count();
        let (skipped, taken) = inner.map_or((0, 0), |inner| {
            let last = Generated::only_the_tools_above(inner).unwrap_or(inner);
            (depth(inner) - depth(last) + 1, depth(last))
        });
        let above = with_names(path).map(|(folder, _)| folder).skip(skipped).take(taken);
        let above = above.filter(|folder| folder.as_os_str() != root.as_os_str());
        let mut all = lock(&self.forbidden.obeyed.0);
        for folder in above.chain([root.as_path()]) {
            let key = folder.as_os_str();
            let is_top = project.trees.iter().chain([root]).any(|tree| tree.as_os_str() == key);
            let known = &mut all[usize::from(is_top)];
            if !known.get_mut(key).is_some_and(Findings::is_current) {
                if known.len() > FOLDERS_MAX {
                    known.clear();
                }
                known.insert(key.to_owned(), Search::of(self, folder, is_top));
            }
            visit(&known[key]);
        }
    }
}

/// A look through the settings that hold in one folder.
struct Search<'a> {
    policy: &'a Policy,
    folder: &'a Path,
    found: Findings,
    /// The scripts that have yet to be read, and those that have been queued.
    scripts: VecDeque<(PathBuf, Guard)>,
    queued: HashSet<PathBuf>,
}

impl<'a> Search<'a> {
    fn of(policy: &'a Policy, folder: &'a Path, is_top: bool) -> Findings {
        let (files, folders, sources) = Default::default();
        let found = Findings { files, folders, sources, checked_at: Instant::now() };
        let (scripts, queued) = Default::default();
        let mut search = Self { policy, folder, found, scripts, queued };
        if is_top || SIGNS.iter().any(|sign| search.watch(&folder.join(sign))) {
            let layout = Layout::of(folder);
            // What acts at once comes first, so that a script which both kinds name does too.
            search.read_own_settings();
            if is_top {
                search.read_outer_settings();
            }
            search.read_git(layout.as_ref());
            if folder != policy.real_home {
                search.find_links();
            }
        }
        search.found
    }

    /// Notes that the findings depend on `path`, and says whether it is there.
    fn watch(&mut self, path: &Path) -> bool {
        let stamp = stamp_of(path);
        self.found.sources.push((path.to_owned(), stamp));
        stamp.is_some()
    }

    fn text(&mut self, path: &Path, bytes_max: u64) -> Option<String> {
        let bytes = self.watch(path).then(|| self.policy.disk.file(path, bytes_max))??;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    fn files_in(&mut self, folder: &Path) -> Vec<PathBuf> {
        let entries = self.watch(folder).then(|| self.policy.disk.list(folder)).flatten();
        entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    fn read_own_settings(&mut self) {
        let folder = self.folder;
        HOST_SETTINGS.split_whitespace().for_each(|name| self.read_settings(&folder.join(name)));
        self.read_folder_scripts(folder);
        let tasks = folder.join(".vscode/tasks.json");
        if self.text(&tasks, SCRIPT_BYTES_MAX).is_some_and(|text| text.contains("folderOpen")) {
            self.read_settings(&tasks);
        }
        for name in PLUGIN_FOLDERS.split(' ') {
            self.files_in(&folder.join(name))
                .into_iter()
                .for_each(|it| self.queue(it, Guard::Obeyed));
        }
    }

    /// The user's and the administrator's, and those that direnv finds above the folder.
    fn read_outer_settings(&mut self) {
        let (agent, home) = (&self.policy.forbidden.places().agent, &self.policy.home);
        let places = |name| moved::places_of(agent, name).chain([home.join(name)]);
        let mut files: Vec<_> = HOST_SETTINGS.split_whitespace().flat_map(places).collect();
        files.extend(MANAGED_SETTINGS.split_whitespace().map(PathBuf::from));
        files.extend(self.files_in(Path::new("/etc/claude-code/managed-settings.d")));
        files.extend(moved::values(agent, HOST_FILES));
        files.iter().for_each(|file| self.read_settings(file));
        places(".claude.json").for_each(|file| self.read_claude_servers(&file));
        self.folder.ancestors().skip(1).for_each(|above| self.read_folder_scripts(above));
        let scripts = places(".config/direnv/direnvrc").chain(moved::values(agent, SHELL_FILES));
        scripts.for_each(|script| self.queue(script, Guard::Obeyed));
        START_UP_FILES.split(' ').flat_map(places).for_each(|file| self.read_start_up(&file));
    }

    /// What each new shell of the person's sources from this folder.
    fn read_start_up(&mut self, file: &Path) {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        let text = self.text(file, SCRIPT_BYTES_MAX).unwrap_or_default();
        let sources = |line: &&str| {
            line.contains(&*name) && line.split_whitespace().any(|it| matches!(it, "source" | "."))
        };
        let lines = Vec::from_iter(text.lines().filter(sources)).join("\n");
        self.add_mentions(&lines, Source::Script, &self.policy.home, Guard::Obeyed);
    }

    fn read_folder_scripts(&mut self, folder: &Path) {
        for file in FOLDER_SCRIPTS.split(' ').map(|name| folder.join(name)) {
            if let Some(text) = self.text(&file, SCRIPT_BYTES_MAX) {
                // A file that is only watched is not run.
                let is_run = |line: &&str| !line.trim_start().starts_with("watch_");
                let text = text.lines().filter(is_run).collect::<Vec<_>>().join("\n");
                self.add_mentions(&text, Source::Settings, folder, Guard::Obeyed);
            }
        }
    }

    fn read_settings(&mut self, file: &Path) {
        let Some(text) = self.text(file, SETTINGS_BYTES_MAX) else { return };
        let settings = match file.extension().is_some_and(|kind| kind == "toml") {
            true => toml::from_str::<Value>(&text).ok(),
            false => jsonc_parser::parse_to_ast(&text, &Default::default(), &Default::default())
                .ok()
                .and_then(|parsed| parsed.value.map(Value::from)),
        };
        // A host may make more of a faulty file than this does.
        let lines = settings.map_or(text, |settings| lines_of(&settings));
        self.add_mentions(&lines, Source::Settings, file.parent().unwrap_or(file), Guard::Obeyed);
    }

    /// Claude Code keeps MCP servers among much else, for all projects and for each.
    fn read_claude_servers(&mut self, file: &Path) {
        let text = self.text(file, SETTINGS_BYTES_MAX).filter(|text| text.contains("\"command\""));
        let Some(all) = text.and_then(|text| serde_json::from_str::<Value>(&text).ok()) else {
            return;
        };
        for scope in [&all, &all["projects"][&*self.folder.to_string_lossy()]] {
            let lines = lines_of(&scope["mcpServers"]);
            self.add_mentions(&lines, Source::Settings, self.folder, Guard::Obeyed);
        }
    }

    /// Git's files of settings and each file that those name, and then its hooks.
    fn read_git(&mut self, layout: Option<&Layout>) {
        self.watch(&self.folder.join(".git/config"));
        let settings = layout.map(|layout| self.policy.git_settings(layout)).unwrap_or_default();
        for file in &settings.files {
            self.watch(file);
            self.add_file(file, Guard::Obeyed);
        }
        let is_inert = |setting: &&Setting| {
            matches!(
                setting.parts(),
                ("branch" | "user" | "submodule", ..) | (_, _, "url" | "fetch")
            )
        };
        let values = settings.possible().filter(|it| !is_inert(it)).filter_map(Setting::text);
        let lines = values.collect::<Vec<_>>().join("\n");
        self.add_mentions(&lines, Source::Settings, self.folder, Guard::Obeyed);
        self.read_scripts();

        let mut folders =
            layout.map(|layout| self.policy.hook_folders(layout, &settings)).unwrap_or_default();
        folders.iter().for_each(|folder| self.add_folder(folder, Guard::RunLater));
        folders.push(self.folder.join(".husky"));
        for hook in folders.iter().flat_map(|folder| self.files_in(folder)).collect::<Vec<_>>() {
            if hook.extension().is_none_or(|kind| kind != "sample") && hook.is_file() {
                self.add_file(&hook, Guard::RunLater);
                self.queue(hook, Guard::RunLater);
            }
        }
        for file in HOOK_SETTINGS.split(' ').map(|name| self.folder.join(name)) {
            self.queue(file, Guard::RunLater);
        }
        self.read_scripts();
    }

    /// What a link among the folder's guarded files leads to is guarded like the link.
    fn find_links(&mut self) {
        let (forbidden, folder) = (&self.policy.forbidden, self.folder);
        let is_searched = |entry: &walkdir::DirEntry| {
            let inner = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            let below_top = PathBuf::from_iter(inner.iter().skip(1));
            match entry.depth() {
                0 => true,
                1 if entry.file_type().is_dir() => {
                    leads_to_guarded(inner) && Generated::by_name(inner).is_none()
                }
                _ => !is_work_folder(Guard::AgentSettings, &below_top),
            }
        };
        let walk = walkdir::WalkDir::new(folder).max_depth(LINK_DEPTH_MAX).into_iter();
        let entries = walk.filter_entry(is_searched).take(LINK_ENTRIES_MAX).flatten();
        for link in entries.filter(|entry| entry.depth() > 0 && entry.path_is_symlink()) {
            let guard = forbidden.guard(link.path(), true).filter(|guard| guard.is_obeyed());
            let guard = guard.or(leads_to_guarded(link.path()).then_some(Guard::RunLater));
            if let Some(guard) = guard {
                self.add_folder(link.path(), guard);
            }
        }
    }

    /// Guards what `text` mentions. A relative path may start in the folder, at `beside`, at home,
    /// or in a folder that the same text names.
    fn add_mentions(&mut self, text: &str, source: Source, beside: &Path, guard: Guard) {
        let Policy { disk, home, .. } = self.policy;
        let mut mentioned = mentions(text, source);
        let mut seen = HashSet::new();
        mentioned.retain(|(word, role)| seen.insert((word.clone(), *role as u8)));
        let mut starts = vec![self.folder.to_owned(), beside.to_owned()];
        starts.dedup();
        let sure_starts = starts.len();
        if source == Source::Settings {
            let named = mentioned.iter().map(|(word, _)| self.folder.join(word));
            let inner =
                named.filter(|named| named.starts_with(self.folder) && disk.is_folder(named));
            starts.extend(inner.take(8).chain([home.clone()]).collect::<Vec<_>>());
        }
        for (word, role) in mentioned {
            if role == Role::PackageScript {
                self.read_package_script(&word, guard);
                continue;
            }
            let written = expand_home(Path::new(&word), home);
            let count = if written.is_absolute() { 1 } else { starts.len() };
            for (index, start) in starts.iter().take(count).enumerate() {
                let path = start.join(&written);
                let is_awaited = role == Role::Awaited && index < sure_starts;
                if role == Role::Programs {
                    self.add_folder(&path, Guard::Programs);
                } else if disk.is_file(&path) || is_awaited && !disk.is_folder(&path) {
                    self.add_file(&path, guard);
                    if role != Role::Given && disk.is_file(&path) {
                        self.queue(path, guard);
                    }
                }
            }
        }
    }

    /// Guards the folder's `package.json` if it has this script, and what the script mentions.
    fn read_package_script(&mut self, name: &str, guard: Guard) {
        let file = self.folder.join("package.json");
        let text =
            self.text(&file, SCRIPT_BYTES_MAX).filter(|_| self.queued.insert(file.join(name)));
        let package = text.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        if let Some(script) = package.as_ref().and_then(|it| it["scripts"][name].as_str()) {
            self.add_file(&file, guard);
            self.add_mentions(script, Source::Settings, self.folder, guard);
        }
    }

    fn queue(&mut self, script: PathBuf, guard: Guard) {
        let is_installed = Generated::outermost_above(&script).is_some()
            || self.policy.forbidden.is_system(&script) && !script.starts_with(self.folder);
        let Ok(script) = self.policy.resolve(&script, self.folder) else { return };
        if !is_installed && self.queued.len() < SCRIPTS_MAX && self.queued.insert(script.real) {
            self.scripts.push_back((script.location, guard));
        }
    }

    fn read_scripts(&mut self) {
        while let Some((script, guard)) = self.scripts.pop_front() {
            let text = self.text(&script, SCRIPT_BYTES_MAX);
            let is_text =
                |text: &String| is_script_name(&script.to_string_lossy()) || !text.contains('\0');
            if let Some(text) = text.filter(is_text) {
                let is_of_pre_commit = script.ends_with(".pre-commit-config.yaml");
                let text = if is_of_pre_commit { without_file_patterns(&text) } else { text };
                self.add_mentions(&text, Source::Script, script.parent().unwrap_or(&script), guard);
            }
        }
    }

    /// Where `path` is, where it leads, and each link on the way.
    fn places(&self, path: &Path) -> Vec<PathBuf> {
        let resolve = |path: &Path| self.policy.resolve(path, self.folder).ok();
        let Some(resolved) = resolve(path) else { return Vec::new() };
        let mut places = vec![resolved.location, resolved.real];
        if places[0] != crate::policy::resolve::tidy(path) {
            let links = path.ancestors().skip(1).filter(|above| above.is_symlink());
            places.extend(links.filter_map(resolve).map(|link| link.location));
        }
        places
    }

    fn add_file(&mut self, path: &Path, guard: Guard) {
        for place in self.places(path) {
            let is_systems =
                self.policy.forbidden.is_system(&place) && !place.starts_with(self.folder);
            if !is_systems {
                self.found.files.entry(place).or_insert(guard);
            }
        }
    }

    /// Where the folder is the whole project or more, only the names of git's hooks count.
    fn add_folder(&mut self, path: &Path, guard: Guard) {
        let places = self.places(path);
        for (index, place) in places.into_iter().enumerate() {
            if index >= 2 {
                self.found.files.entry(place).or_insert(guard);
            } else if guard == Guard::Programs || !self.folder.starts_with(&place) {
                self.found.folders.push((place, guard));
            } else {
                let hooks = crate::git::HOOKS.split_whitespace();
                self.found.files.extend(hooks.map(|hook| (place.join(hook), guard)));
            }
        }
    }
}
