//! Git's settings, read as git reads them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::{Layout, SMALL_FILE_BYTES_MAX, read, refs};

const FILES_MAX: usize = 64;
/// Git gives up on includes that are nested more deeply.
const DEPTH_MAX: usize = 10;

/// One assignment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Setting {
    /// As `git config --list` spells it: in lower case, but for a subsection.
    pub key: String,
    /// A key that stands alone has none, and means "true".
    pub value: Option<Vec<u8>>,
}

impl Setting {
    /// The settings in the text of one file, without its includes. `None` if git would reject it.
    pub(crate) fn parse(text: &[u8]) -> Option<Vec<Self>> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let is_kept = |at: &usize| !text[*at..].starts_with(b"\r\n");
        let mut bytes = (0..text.len()).filter(is_kept).map(|at| text[at]).peekable();
        let (mut section, mut found) = (String::new(), Vec::new());
        while let Some(byte) = bytes.next() {
            match byte {
                b'#' | b';' => while bytes.next_if(|byte| *byte != b'\n').is_some() {},
                b'[' => section = heading(&mut bytes)? + ".",
                _ if is_space(byte) => {}
                _ if byte.is_ascii_alphabetic() => {
                    let mut key = format!("{section}{}", char::from(byte.to_ascii_lowercase()));
                    while let Some(byte) = bytes.next_if(is_in_name) {
                        key.push(char::from(byte.to_ascii_lowercase()));
                    }
                    let value = match bytes.find(|byte| !matches!(byte, b' ' | b'\t')) {
                        None | Some(b'\n') => None,
                        Some(b'=') => Some(value(&mut bytes)?),
                        Some(_) => return None,
                    };
                    found.push(Self { key, value });
                }
                _ => return None,
            }
        }
        Some(found)
    }

    /// Its value, if that is text.
    pub(crate) fn text(&self) -> Option<&str> {
        self.value.as_deref().map_or(Some("true"), |value| str::from_utf8(value).ok())
    }

    /// Its value as a path from `folder`, in which `~/` stands for `home`.
    pub(crate) fn path(&self, folder: &Path, home: &Path) -> Option<PathBuf> {
        let path = Path::new(OsStr::from_bytes(self.value.as_deref()?));
        Some(path.strip_prefix("~").map_or_else(|_| folder.join(path), |inner| home.join(inner)))
    }

    /// Its section, its subsection if it has one, and its name.
    pub(crate) fn parts(&self) -> (&str, Option<&str>, &str) {
        let (heading, name) = self.key.rsplit_once('.').unwrap_or(("", &self.key));
        match heading.split_once('.') {
            Some((section, subsection)) => (section, Some(subsection), name),
            None => (heading, None, name),
        }
    }

    fn is_true(&self) -> bool {
        let text = self.text().unwrap_or_default().to_ascii_lowercase();
        let number = text.trim_end_matches(['k', 'm', 'g']).parse::<i64>();
        matches!(&*text, "true" | "yes" | "on") || number.is_ok_and(|number| number != 0)
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'-'
}

/// Reads what follows `[`, and gives it as `section` or `section.subsection`.
fn heading(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Option<String> {
    let mut name = Vec::new();
    while let Some(byte) = bytes.next_if(|byte| is_in_name(byte) || *byte == b'.') {
        name.push(byte.to_ascii_lowercase());
    }
    let is_blank = |byte: &u8| is_space(*byte) && *byte != b'\n';
    if bytes.next_if(is_blank).is_some() {
        bytes.find(|byte| !is_blank(byte)).filter(|byte| *byte == b'"')?;
        name.push(b'.');
        while let Some(byte) = bytes.next().filter(|byte| *byte != b'"') {
            let byte = if byte == b'\\' { bytes.next()? } else { byte };
            // Git would end the key at a zero byte, and so take it for another.
            name.push(Some(byte).filter(|byte| !matches!(byte, b'\n' | 0))?);
        }
    }
    let is_closed = bytes.next() == Some(b']') && !name.is_empty();
    is_closed.then(|| String::from_utf8_lossy(&name).into_owned())
}

/// Reads what follows `=`, to the end of the line or of those that continue it.
fn value(bytes: &mut impl Iterator<Item = u8>) -> Option<Vec<u8>> {
    let (mut value, mut length, mut is_quoted) = (Vec::new(), 0, false);
    while let Some(byte) = bytes.next().filter(|byte| *byte != b'\n') {
        match byte {
            b'#' | b';' if !is_quoted => {
                bytes.find(|byte| *byte == b'\n');
                break;
            }
            _ if is_space(byte) && !is_quoted => {
                value.extend((!value.is_empty()).then_some(byte));
                continue;
            }
            b'"' => is_quoted = !is_quoted,
            b'\\' => match bytes.next() {
                None | Some(b'\n') => {}
                Some(b'n') => value.push(b'\n'),
                Some(b't') => value.push(b'\t'),
                Some(b'b') => value.push(8),
                Some(byte @ (b'\\' | b'"')) => value.push(byte),
                Some(_) => return None,
            },
            _ => value.push(byte),
        }
        length = value.len();
    }
    value.truncate(memchr::memchr(0, &value).unwrap_or(length));
    (!is_quoted).then_some(value)
}

/// All the settings of a work tree, in the order in which later ones override earlier ones.
#[derive(Debug, Default)]
pub(crate) struct Settings {
    /// Each, and whether the conditions of the includes that led to it hold.
    all: Vec<(Setting, bool)>,
    /// The files that git reads or would read, whether or not they are there.
    pub files: Vec<PathBuf>,
    /// One of those whose settings are not known.
    pub unreadable: Option<PathBuf>,
}

struct Reader<'a> {
    layout: &'a Layout,
    home: &'a Path,
    variables: &'a BTreeMap<String, PathBuf>,
    /// The addresses of the remotes, which an include can depend on.
    addresses: Vec<String>,
    found: Settings,
}

impl Settings {
    /// Reads the system's, the user's, the repository's and the worktree's files, and their includes.
    pub(crate) fn read(layout: &Layout, home: &Path) -> Self {
        Self::read_from(layout, home, &BTreeMap::new())
    }

    /// The same for a git that is started with these variables.
    pub(crate) fn read_from(
        layout: &Layout,
        home: &Path,
        variables: &BTreeMap<String, PathBuf>,
    ) -> Self {
        let read = |addresses| {
            Reader { layout, home, variables, addresses, found: Self::default() }.read_all()
        };
        let first = read(Vec::new());
        if !first.possible().any(|setting| setting.key.starts_with("includeif.hasconfig:")) {
            return first;
        }
        let urls = first.in_force().filter(|url| matches!(url.parts(), ("remote", Some(_), "url")));
        read(urls.filter_map(Setting::text).map(str::to_owned).collect())
    }

    /// The settings that git heeds now.
    pub(crate) fn in_force(&self) -> impl Iterator<Item = &Setting> {
        self.all.iter().filter(|(_, holds)| *holds).map(|(setting, _)| setting)
    }

    /// Those, and the ones that it would heed on another branch or in another folder.
    pub(crate) fn possible(&self) -> impl Iterator<Item = &Setting> {
        self.all.iter().map(|(setting, _)| setting)
    }

    /// The assignment of `key` that counts.
    pub(crate) fn last(&self, key: &str) -> Option<&Setting> {
        self.in_force().filter(|setting| setting.key == key).last()
    }

    /// The value of `key` that counts.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.last(key)?.text()
    }

    /// Whether `key` is switched on.
    pub(crate) fn is_true(&self, key: &str) -> bool {
        self.last(key).is_some_and(Setting::is_true)
    }
}

impl Reader<'_> {
    fn read_all(mut self) -> Settings {
        let [system, global, folder] =
            ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"]
                .map(|name| self.variables.get(name).cloned());
        let usual = self.home.join(".config/git/config");
        let moved = folder.map(|folder| folder.join("git/config")).filter(|moved| *moved != usual);
        // The person's own git may be started without the variables, so the usual files are read too.
        let files = [
            (Some("/etc/gitconfig".into()), system.is_none()),
            (system, true),
            (Some(usual), global.is_none() && moved.is_none()),
            (moved, global.is_none()),
            (Some(self.home.join(".gitconfig")), global.is_none()),
            (global, true),
            (Some(self.layout.common.join("config")), true),
        ];
        for (file, holds) in files {
            file.into_iter().for_each(|file| self.read_file(file, holds, 0));
        }
        let is_heeded = self.found.is_true("extensions.worktreeconfig");
        self.read_file(self.layout.own.join("config.worktree"), is_heeded, 0);
        self.found
    }

    fn read_file(&mut self, file: PathBuf, holds: bool, depth: usize) {
        let is_in_bounds = depth <= DEPTH_MAX && self.found.files.len() < FILES_MAX;
        let text = is_in_bounds.then(|| read(&file, SMALL_FILE_BYTES_MAX).ok()).flatten();
        self.found.files.extend(is_in_bounds.then(|| file.clone()));
        let Some(settings) = text.and_then(|text| Setting::parse(&text.unwrap_or_default())) else {
            // People point git at /dev/null to have it read nothing.
            if !file.canonicalize().is_ok_and(|real| real == Path::new("/dev/null")) {
                self.found.unreadable.get_or_insert(file);
            }
            return;
        };
        let folder = file.parent().unwrap_or(&file);
        for setting in settings {
            let included = match setting.parts() {
                ("include", None, "path") => Some(holds),
                ("includeif", Some(condition), "path") => {
                    Some(holds && self.condition_holds(condition, &file))
                }
                _ => None,
            };
            let included =
                included.and_then(|holds| Some((setting.path(folder, self.home)?, holds)));
            self.found.all.push((setting, holds));
            if let Some((file, holds)) = included {
                self.read_file(file, holds, depth + 1);
            }
        }
    }

    fn condition_holds(&self, condition: &str, file: &Path) -> bool {
        let (kind, pattern) = condition.split_once(':').unwrap_or_default();
        let fits = |pattern: &str, text: &str| {
            let all_below = if pattern.ends_with('/') { "**" } else { "" };
            let options = MatchOptions {
                case_sensitive: kind != "gitdir/i",
                require_literal_separator: true,
                require_literal_leading_dot: false,
            };
            Pattern::new(&format!("{pattern}{all_below}"))
                .is_ok_and(|pattern| pattern.matches_with(text, options))
        };
        let literal = |path: &Path, levels_up: usize| {
            let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            Pattern::escape(&real.ancestors().nth(levels_up).unwrap_or(&real).to_string_lossy())
        };
        match kind {
            "gitdir" | "gitdir/i" => {
                let pattern = match pattern.split_once('/') {
                    Some(("~", rest)) => format!("{}/{rest}", literal(self.home, 0)),
                    Some((".", rest)) => format!("{}/{rest}", literal(file, 1)),
                    Some(("", _)) => pattern.to_owned(),
                    _ => format!("**/{pattern}"),
                };
                fits(&pattern, &self.layout.own.to_string_lossy())
            }
            "onbranch" => refs::branch(&self.layout.own).is_some_and(|name| fits(pattern, &name)),
            "hasconfig" => pattern
                .strip_prefix("remote.*.url:")
                .is_some_and(|pattern| self.addresses.iter().any(|url| fits(pattern, url))),
            _ => false,
        }
    }
}
