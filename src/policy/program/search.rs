//! Searches through folders, which print what they find in a credential file like any other.

use std::collections::HashSet;
use std::path::Path;

use walkdir::DirEntry;

use super::Run;
use super::needles::{holds_any, needles};
use crate::policy::analysis::Analysis;
use crate::policy::disk::Disk;
use crate::policy::guarded::{is_env_file, may_be_guarded};
use crate::policy::reads::KernelRead;
use crate::policy::rule::Operands;
use crate::policy::shell::{Arg, Shell, Stream, compile_wildcards};
use crate::policy::{Generated, Reading};

const NAMES_ONLY: &str =
    "-l --files-with-matches --files-without-match -c --count -q --quiet --files";

/// What a search looks at. The default is every line of every file.
#[derive(Debug, Default, Clone)]
pub(in crate::policy) struct Search {
    /// A file that holds none of these prints nothing.
    pub needles: Option<Vec<String>>,
    /// Where there are any, only files with such names are read.
    pub includes: Vec<String>,
    pub excludes: Vec<String>,
    pub excluded_folders: Vec<String>,
    pub skips_hidden: bool,
    pub heeds_gitignore: bool,
    pub follows_links: bool,
    /// It prints names or counts, and no line of any file.
    pub prints_no_lines: bool,
}

impl Search {
    /// Records the files below `root` that the search could read, and that are not open.
    pub(crate) fn check(&self, analysis: &mut Analysis<'_>, root: &Path) {
        let Some(root) = analysis
            .resolve(root)
            .ok()
            .map(|root| root.real)
            .filter(|root| analysis.disk().is_folder(root))
        else {
            return;
        };
        let (disk, project) = (analysis.disk(), analysis.project.clone());
        let rules =
            self.heeds_gitignore.then(|| disk.small_file(&project.join(".gitignore"))).flatten();
        let rules = String::from_utf8_lossy(&rules.unwrap_or_default()).into_owned();
        let is_ignored =
            |path: &Path| !self.follows_links && is_ignored(disk, &rules, path, &project);
        let (policy, is_command) = (analysis.policy, analysis.effects.is_command);
        analysis.search_skips.get_or_insert_default();
        analysis.gave_up_search |= policy.has_never_list() || self.follows_links;
        let (mut ahead, mut seen) = (vec![root], HashSet::new());
        while let Some(root) = ahead.pop() {
            analysis.read(&root);
            if self.prints_no_lines && !is_command && !policy.has_never_list() {
                return;
            }
            let is_in_project = analysis.is_in_project(&root);
            // Anywhere else, an open folder can hold files that are not.
            let looks_at_all =
                !is_in_project && policy.reading(&root, analysis.folders()) == Reading::Open;
            if !self.prints_no_lines && policy.forbidden.holds_credential_store(&root) {
                return analysis.read_credential(&root);
            }
            let is_generated = |entry: &DirEntry| {
                let name = entry.file_name().to_string_lossy();
                // Few folders are named in the rules, and the full test takes system calls.
                let is_named = || rules.lines().any(|rule| rule.trim_matches('/') == name);
                // Such a folder is vast, and no place for the user's secrets.
                entry.depth() > 0
                    && entry.file_type().is_dir()
                    && !policy.never_reads_in(entry.path())
                    && (name == ".git"
                        || Generated::by_name(&*name).is_some()
                        || is_named() && is_ignored(entry.path()))
            };
            let Some(walk) = analysis.disk().walk(&root) else { return };
            let entries =
                walk.into_iter().filter_entry(|entry| self.enters(entry) && !is_generated(entry));
            // What cannot be listed cannot be searched either.
            for entry in entries.flatten() {
                if !analysis.spend_entry() {
                    analysis.gave_up_search = true;
                    if !self.prints_no_lines || policy.has_never_list() {
                        analysis.not_understood(
                            "it searches more files than can be checked for credentials",
                        );
                    }
                    return;
                }
                if entry.path_is_symlink() && self.follows_links {
                    let real = analysis.resolve(entry.path()).ok().map(|link| link.real);
                    ahead.extend(real.filter(|real| seen.insert(real.clone())));
                }
                let path = entry.path();
                let may_read = || self.follows_links || self.reads(path) && !is_ignored(path);
                if !entry.file_type().is_file() {
                    continue;
                } else if policy.never_reads(path) && may_read() {
                    match is_command {
                        true => analysis.read_by_kernel(path, KernelRead::Never),
                        false => drop(analysis.reads.insert(path.to_owned())),
                    }
                } else if looks_at_all || may_be_guarded(path, &entry.file_name().to_string_lossy())
                {
                    let prints =
                        || !self.prints_no_lines && may_read() && self.may_match(disk, path);
                    let reading = policy.reading(path, analysis.folders());
                    let is_closed = reading != Reading::Open && (is_in_project || looks_at_all);
                    let is_secret = policy.is_credential(path)
                        && (reading != Reading::Open || !is_env_file(path));
                    if is_closed || is_secret {
                        analysis.search_skips.get_or_insert_default().push(path.to_owned());
                        match prints() {
                            true if reading == Reading::Open => {
                                return analysis.read_credential(path);
                            }
                            true => analysis.read_secret(path),
                            false => {}
                        }
                    }
                }
            }
        }
    }

    fn enters(&self, entry: &DirEntry) -> bool {
        let name = entry.file_name().to_string_lossy();
        let is_excluded = entry.file_type().is_dir()
            && self.excluded_folders.iter().any(|folder| *folder == name);
        entry.depth() == 0 || !(is_excluded || self.skips_hidden && name.starts_with('.'))
    }

    /// Whether a file of this name may be read.
    fn reads(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let matches = |glob: &String| name_matches(glob, &name);
        // With both, the order and the program decide which wins.
        match (self.includes.as_slice(), self.excludes.as_slice()) {
            ([], excludes) => !excludes.iter().any(|glob| matches(glob) == Some(true)),
            (includes, []) => includes.iter().any(|glob| matches(glob) != Some(false)),
            _ => true,
        }
    }

    fn may_match(&self, disk: Disk, path: &Path) -> bool {
        let both =
            self.needles.as_ref().and_then(|needles| Some((disk.small_file(path)?, needles)));
        both.is_none_or(|(contents, needles)| holds_any(contents, needles))
    }
}

/// Whether the `rules` of the project's `.gitignore` surely hide a path, and nothing takes that
/// back.
fn is_ignored(disk: Disk, rules: &str, path: &Path, project: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_folder = disk.is_folder(path);
    let mut is_ignored = false;
    for rule in rules.lines().map(str::trim_end) {
        let rule = rule.strip_suffix('/').filter(|_| is_folder).unwrap_or(rule);
        let rule = rule
            .strip_prefix('/')
            .filter(|rule| path.parent() == Some(project) && !rule.starts_with('!'))
            .unwrap_or(rule);
        match rule.strip_prefix('!').map(|kept| kept.rsplit('/').next().unwrap_or(kept)) {
            Some(kept) => is_ignored &= name_matches(kept, &name) == Some(false),
            None => is_ignored |= !rule.starts_with('#') && name_matches(rule, &name) == Some(true),
        }
    }
    let has_other_rules = |folder: &Path| {
        let nested = (folder != project).then_some([".gitignore", ".git"]).into_iter().flatten();
        nested.chain([".ignore", ".rgignore"]).any(|name| disk.exists(&folder.join(name)))
    };
    let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(project));
    is_ignored
        && path.starts_with(project)
        && disk.exists(&project.join(".git"))
        && !folders.any(has_other_rules)
}

/// Whether a name matches a glob, where every program would agree.
fn name_matches(glob: &str, name: &str) -> Option<bool> {
    let glob = glob.strip_prefix("**/").unwrap_or(glob);
    if let Some((start, rest)) = glob.split_once('{') {
        let (choices, end) = rest.split_once('}').filter(|(_, end)| !end.contains('{'))?;
        let is_refused =
            |choice| name_matches(&format!("{start}{choice}{end}"), name) == Some(false);
        return (!choices.contains('{')
            && choices.split(',').all(is_refused)
            && !name.contains('{'))
        .then_some(false);
    }
    let is_plain = !glob.contains(['/', '\\', '[']);
    compile_wildcards(glob).filter(|_| is_plain).map(|pattern| pattern.matches(name))
}

impl Shell<'_, '_> {
    pub(super) fn search(&mut self, run: &Run<'_>) {
        let (parsed, is_ripgrep) = (&run.parsed, run.rule.operands == Some(Operands::Ripgrep));
        let lists_files = is_ripgrep && parsed.has("--files");
        let files = if lists_files { &parsed.operands } else { run.files() };
        files.iter().for_each(|file| self.read(file, run.cwd()));
        let is_recursive = "-r -R --recursive --dereference-recursive -d --directories";
        let filters_input = files.is_empty() && !matches!(run.input, Stream::Unknown);
        // Ripgrep lets a later option take an earlier one back.
        let prints_lines =
            !parsed.has(NAMES_ONLY) || parsed.has("--json --passthru") || !parsed.all_listed();
        let searches_folders =
            if is_ripgrep { lists_files || !filters_input } else { parsed.has(is_recursive) };
        if !searches_folders || lists_files {
            return;
        }
        let search = Search { prints_no_lines: !prints_lines, ..described(run, is_ripgrep) };
        let mut roots = files.to_vec();
        // After an option that is not listed, what looks like a file may be the pattern.
        if files.is_empty() || !parsed.all_listed() {
            roots.push(Arg::exact("."));
        }
        let roots: Vec<_> = roots.iter().filter_map(|root| self.path(root, run.cwd())).collect();
        roots.iter().for_each(|root| search.check(self.analysis, root));
    }
}

/// What a call of `grep` or `rg` searches. An option that is not listed may widen it.
fn described(run: &Run<'_>, is_ripgrep: bool) -> Search {
    let parsed = &run.parsed;
    let follows_links =
        parsed.has(if is_ripgrep { "-L --follow" } else { "-R --dereference-recursive" });
    if !parsed.all_listed() {
        return Search { follows_links: true, ..Search::default() };
    }
    let texts = |names| {
        parsed
            .values(names)
            .map(|value| value.as_exact().unwrap_or("[").to_owned())
            .collect::<Vec<_>>()
    };
    let mut patterns: Vec<_> = parsed.values("-e --regexp").collect();
    patterns.extend(parsed.operands.first().filter(|_| patterns.is_empty()));
    let is_fixed = parsed.has("-F --fixed-strings") && !parsed.has("-E -G -P");
    let each = patterns
        .iter()
        .map(|pattern| needles(pattern.as_exact()?, is_fixed))
        .collect::<Option<Vec<_>>>();
    let matches_all = parsed.has("-v --invert-match -f --file --passthru --files");
    let needles =
        each.map(|each| each.concat()).filter(|needles| !matches_all && !needles.is_empty());
    if !is_ripgrep {
        let (includes, excludes) = (texts("--include"), texts("--exclude"));
        let excluded_folders = texts("--exclude-dir");
        return Search {
            needles,
            includes,
            excludes,
            excluded_folders,
            follows_links,
            ..Search::default()
        };
    }
    let (negated, includes): (Vec<_>, Vec<_>) =
        texts("-g --glob").into_iter().partition(|glob| glob.starts_with('!'));
    // A glob or a type that names a file overrides its being hidden.
    let selects = !includes.is_empty() || parsed.has("--iglob");
    let excludes = negated.iter().filter(|_| !selects).map(|glob| glob[1..].to_owned()).collect();
    Search {
        needles,
        includes: if parsed.has("--iglob") { Vec::new() } else { includes },
        excludes,
        excluded_folders: Vec::new(),
        skips_hidden: !selects && !parsed.has("--hidden -. -u --unrestricted -t --type"),
        heeds_gitignore: !selects && !parsed.has("-u --unrestricted --no-ignore*"),
        follows_links,
        prints_no_lines: false,
    }
}
