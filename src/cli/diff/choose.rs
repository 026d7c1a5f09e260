//! Which of the changed files are shown, and which are only counted.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use wildmatch::WildMatch;

use crate::gateway::diff::Overview;
use crate::git::{Git, Tracked};
use crate::policy::Generated;

/// After this long, files that git has not called ignored are shown.
const GIT_TIME_MAX: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Folded {
    Ignored,
    Dependency,
}

#[derive(Debug, Default)]
pub(super) struct Chosen {
    /// The files to show, by their places in [`Overview::files`].
    pub shown: Vec<usize>,
    pub ignored: usize,
    pub dependencies: usize,
}

impl Chosen {
    /// The files in `given`, or all if that is empty. A given path whose changes would all be
    /// folded is shown whole: it names an ignored file, or a folder of them.
    pub(super) fn of(
        overview: &Overview,
        given: &[PathBuf],
        cwd: &Path,
        folds_nothing: bool,
    ) -> Self {
        let given: Vec<_> = given.iter().map(|path| resolve(&cwd.join(path))).collect();
        let path_at = |place: usize| Path::new(&overview.files[place].path);
        // As for git, a wildcard matches across folders.
        let is_in = |place: usize, given: &Path| {
            path_at(place).starts_with(given)
                || WildMatch::new(&given.to_string_lossy())
                    .matches(&path_at(place).to_string_lossy())
        };
        let is_given = |place: &usize| given.iter().any(|it| is_in(*place, it));
        let places = (0..overview.files.len()).filter(|place| given.is_empty() || is_given(place));
        let places: Vec<_> = places.collect();
        if folds_nothing {
            return Self { shown: places, ..Self::default() };
        }
        let files: Vec<_> = places.iter().copied().zip(folds(overview, &places)).collect();
        let is_all_folded = |given: &&PathBuf| {
            files.iter().all(|(place, fold)| fold.is_some() || !is_in(*place, given))
        };
        let unfolded: Vec<_> = given.iter().filter(is_all_folded).collect();
        let mut chosen = Self::default();
        for &(place, fold) in &files {
            match fold.filter(|_| !unfolded.iter().any(|it| is_in(place, it))) {
                None => chosen.shown.push(place),
                Some(Folded::Ignored) => chosen.ignored += 1,
                Some(Folded::Dependency) => chosen.dependencies += 1,
            }
        }
        chosen
    }
}

/// Why each of the files at `places` is folded, if it is. What git tracks never is. Nor is an
/// ignored credential file such as `.env`, since that change matters and takes one line.
fn folds(overview: &Overview, places: &[usize]) -> Vec<Option<Folded>> {
    let (files, tracked) = (places.iter().map(|place| &overview.files[*place]), Tracked::default());
    let is_dependency = |path: &Path| {
        let inner = path.strip_prefix(&overview.project).ok();
        matches!(inner.and_then(Generated::outermost_above), Some((_, Generated::Dependencies)))
            && !tracked.includes(path)
    };
    let others = files.clone().filter(|file| !file.is_credential).map(|it| Path::new(&it.path));
    let home = crate::home::user_home().unwrap_or_default();
    let ignored = Git::new(&std::env::temp_dir(), GIT_TIME_MAX)
        .ignored(others.filter(|path| !is_dependency(path)), &home);
    let fold = |path: &Path| match is_dependency(path) {
        true => Some(Folded::Dependency),
        false => ignored.contains(path).then_some(Folded::Ignored),
    };
    files.map(|file| fold(file.path.as_ref())).collect()
}

/// An absolute path as undo knows it: with links resolved, but for its last name. It need not exist.
fn resolve(path: &Path) -> PathBuf {
    let real = |folder: PathBuf| folder.canonicalize().unwrap_or(folder);
    path.components().fold(PathBuf::new(), |above, part| match part {
        Component::ParentDir => real(above).parent().unwrap_or(Path::new("/")).to_owned(),
        part => real(above).join(part),
    })
}
