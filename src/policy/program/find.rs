//! `find`: its expression, and which files can reach each of its actions.

use std::rc::Rc;

use glob::{MatchOptions, Pattern};
use walkdir::DirEntry;

use super::Run;
use super::listing::{Listing, Selection, Splitting};
use crate::approval::Change;
use crate::policy::rule::Effect;
use crate::policy::shell::{Arg, Known, Shell, Stream, compile_wildcards};

const ARGS_MAX: usize = 200;

#[rustfmt::skip]
const PLAIN_TESTS: &[&str] = &[
    "-empty", "-readable", "-writable", "-executable", "-nouser", "-nogroup", "-true", "-false",
    "-xdev", "-mount", "-daystart", "-noleaf", "-quit", "-depth", "-follow",
];
#[rustfmt::skip]
const TESTS_WITH_VALUE: &[&str] = &[
    "-size", "-mtime", "-mmin", "-atime", "-amin", "-ctime", "-cmin", "-newer", "-newermt",
    "-anewer", "-cnewer", "-perm", "-user", "-group", "-uid", "-gid", "-links", "-inum",
    "-samefile", "-regex", "-iregex", "-regextype", "-lname", "-ilname", "-xtype", "-fstype",
];

#[derive(Debug)]
enum Expression {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    Name {
        pattern: Pattern,
        whole_path: bool,
        case_sensitive: bool,
    },
    Type(char),
    Prune,
    Action(usize),
    /// A test that is not worked out.
    Maybe,
}

#[derive(Debug)]
enum Action {
    Print {
        nul: bool,
    },
    /// Prints more than the path.
    Describe,
    Delete,
    Execute {
        command: Vec<Arg>,
        per_file: bool,
        moves_there: bool,
    },
}

#[derive(Debug)]
pub(super) struct Query {
    expression: Expression,
    actions: Vec<Action>,
    depths: std::ops::RangeInclusive<usize>,
    first_name: Option<String>,
    heeds_prune: bool,
}

/// What evaluating the expression for one file has come across.
struct Visit<'v> {
    entry: &'v DirEntry,
    spelled: &'v str,
    wanted: usize,
    may_reach: bool,
    is_pruned: bool,
}

impl Shell<'_, '_> {
    pub(super) fn find(&mut self, run: &mut Run<'_>) -> Option<Stream> {
        let is_mode = |arg: &&Arg| matches!(arg.as_exact(), Some("-L" | "-H" | "-P" | "-E"));
        let args = &run.args[run.args.iter().take_while(is_mode).count()..];
        let is_root = |arg: &&Arg| !arg.text.starts_with('-') && !matches!(&*arg.text, "(" | "!");
        let (roots, rest) = args.split_at(args.iter().take_while(is_root).count());
        let query = Query::parse(rest).filter(|_| !roots.iter().any(Arg::may_hide_option));
        let Some(query) = query.map(Rc::new) else {
            if rest.iter().any(|arg| arg.text == "-delete") {
                self.analysis.high_risk_unconfined = true;
            }
            run.raise(Effect::Unknown, "an expression that is not understood");
            return None;
        };
        let follows_links =
            run.args.iter().any(|arg| matches!(&*arg.text, "-L" | "-H" | "-follow"));
        let roots: Option<Vec<_>> =
            roots.iter().map(|root| root.as_text().map(str::to_owned)).collect();
        let listing = |action, nul| {
            let mut roots = roots.clone().filter(|_| !follows_links)?;
            roots.extend(roots.is_empty().then(|| ".".to_owned()));
            let selection = Selection::Find(query.clone(), action);
            Some(Listing { cwd: run.cwd.clone()?, roots, nul, is_bare: false, selection })
        };
        for (index, action) in query.actions.iter().enumerate() {
            let paths = |shell: &mut Self| {
                let paths = listing(index, true)
                    .and_then(|listing| shell.list_paths(&listing, Splitting::Lines));
                paths.unwrap_or_else(|| vec![Arg::unknown(Known::Nothing)])
            };
            match action {
                Action::Print { .. } | Action::Describe => {}
                Action::Delete => {
                    paths(self).iter().for_each(|path| self.touch(path, run.cwd(), Change::Remove))
                }
                Action::Execute { command, per_file, moves_there } => {
                    let items = if self.only_takes_names(command) {
                        vec![Arg::names()]
                    } else {
                        paths(self)
                    };
                    let cwd = run.cwd().filter(|_| !moves_there);
                    self.run_for_items(command, per_file.then_some("{}"), &items, cwd);
                }
            }
        }
        let [Action::Print { nul }] = query.actions.as_slice() else { return None };
        listing(0, *nul).map(|listing| Stream::Paths(listing.into()))
    }
}

impl Query {
    fn parse(args: &[Arg]) -> Option<Self> {
        let mut query = Self {
            expression: Expression::All(Vec::new()),
            actions: Vec::new(),
            depths: 0..=usize::MAX,
            first_name: None,
            heeds_prune: !args.iter().any(|arg| matches!(&*arg.text, "-depth" | "-delete")),
        };
        let mut rest = Some(args).filter(|args| args.len() <= ARGS_MAX)?;
        let mut parts = vec![query.any(&mut rest, 0)?];
        if query.actions.is_empty() {
            parts.push(query.action(Action::Print { nul: false }));
        }
        query.expression = Expression::All(parts);
        rest.is_empty().then_some(query)
    }

    /// Reads alternatives, up to a closing parenthesis or the end.
    fn any(&mut self, args: &mut &[Arg], depth: usize) -> Option<Expression> {
        let (mut alternatives, mut terms, mut negated) = (Vec::new(), Vec::new(), false);
        while let Some(arg) = args.first().filter(|arg| arg.text != ")") {
            *args = &args[1..];
            let term = match arg.as_exact()? {
                "-o" | "-or" => {
                    alternatives.push(Expression::All(std::mem::take(&mut terms)));
                    continue;
                }
                "-a" | "-and" => continue,
                "!" | "-not" => {
                    negated = !negated;
                    continue;
                }
                "(" if depth < 8 => {
                    let inner = self.any(args, depth + 1)?;
                    args.split_off_first()?.as_exact()?;
                    inner
                }
                name => self.primary(name, args)?,
            };
            terms.push(if std::mem::take(&mut negated) {
                Expression::Not(term.into())
            } else {
                term
            });
        }
        alternatives.push(Expression::All(terms));
        Some(Expression::Any(alternatives))
    }

    fn primary(&mut self, name: &str, args: &mut &[Arg]) -> Option<Expression> {
        let mut value = || {
            args.split_off_first()
                .filter(|arg| !matches!(arg.known, Known::Nothing | Known::Listed))
        };
        Some(match name {
            "-name" | "-iname" | "-path" | "-ipath" | "-wholename" => {
                let text = value()?.as_exact().filter(|text| !text.contains(['\\', '[']));
                let whole_path = !matches!(name, "-name" | "-iname");
                if !whole_path && self.first_name.is_none() {
                    self.first_name = text.filter(|text| !text.contains('/')).map(str::to_owned);
                }
                let case_sensitive = !name.starts_with("-i");
                let pattern = text.filter(|text| !text.contains("**")).and_then(compile_wildcards);
                pattern.map_or(Expression::Maybe, |pattern| Expression::Name {
                    pattern,
                    whole_path,
                    case_sensitive,
                })
            }
            "-type" => value()?
                .as_exact()
                .and_then(|text| text.parse().ok())
                .map_or(Expression::Maybe, Expression::Type),
            "-maxdepth" | "-mindepth" => {
                let (depth, (least, most)) =
                    (value()?.as_exact()?.parse().ok()?, self.depths.clone().into_inner());
                self.depths = if name == "-maxdepth" { least..=depth } else { depth..=most };
                Expression::All(Vec::new())
            }
            "-prune" => Expression::Prune,
            "-print" | "-print0" => self.action(Action::Print { nul: name == "-print0" }),
            "-ls" => self.action(Action::Describe),
            "-printf" => value().map(|_| self.action(Action::Describe))?,
            "-delete" => self.action(Action::Delete),
            "-exec" | "-execdir" => {
                let ends = |at: &usize| {
                    args[*at].text == ";" || args[*at].text == "+" && args[at - 1].text == "{}"
                };
                let end = (1..args.len()).find(ends)?;
                let per_file = args[end].text == ";";
                let command = args[..end - usize::from(!per_file)].to_vec();
                // An unknown argument could end the command, and start another action.
                args[..=end].iter().all(|arg| arg.as_exact().is_some()).then_some(())?;
                *args = &args[end + 1..];
                self.action(Action::Execute { command, per_file, moves_there: name == "-execdir" })
            }
            _ if PLAIN_TESTS.contains(&name) => Expression::Maybe,
            _ if TESTS_WITH_VALUE.contains(&name) => value().map(|_| Expression::Maybe)?,
            _ => return None,
        })
    }

    fn action(&mut self, action: Action) -> Expression {
        self.actions.push(action);
        Expression::Action(self.actions.len() - 1)
    }

    pub(super) fn first_name(&self) -> Option<&str> {
        self.first_name.as_deref()
    }

    /// Whether a file may reach an action, and whether `find` may go on below it.
    pub(super) fn visit(&self, entry: &DirEntry, spelled: &str, wanted: usize) -> (bool, bool) {
        let mut visit = Visit { entry, spelled, wanted, may_reach: false, is_pruned: false };
        if self.depths.contains(&entry.depth()) {
            visit.evaluate(&self.expression, true);
        }
        (
            visit.may_reach,
            entry.depth() < *self.depths.end() && !(visit.is_pruned && self.heeds_prune),
        )
    }
}

impl Visit<'_> {
    /// The value of an expression where it is certain. `is_sure` says that `find` evaluates it at
    /// all.
    fn evaluate(&mut self, expression: &Expression, mut is_sure: bool) -> Option<bool> {
        match expression {
            Expression::All(parts) | Expression::Any(parts) => {
                let decisive = matches!(expression, Expression::Any(_));
                let mut value = Some(!decisive);
                for part in parts {
                    match self.evaluate(part, is_sure) {
                        Some(found) if found == decisive => return Some(decisive),
                        Some(_) => {}
                        None => (value, is_sure) = (None, false),
                    }
                }
                value
            }
            Expression::Not(inner) => self.evaluate(inner, is_sure).map(|value| !value),
            Expression::Name { pattern, whole_path, case_sensitive } => {
                let name =
                    self.spelled.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
                let text = if *whole_path { self.spelled } else { name };
                let options =
                    MatchOptions { case_sensitive: *case_sensitive, ..MatchOptions::new() };
                Some(pattern.matches_with(text, options))
            }
            Expression::Type('f') => Some(self.entry.file_type().is_file()),
            Expression::Type('d') => Some(self.entry.file_type().is_dir()),
            Expression::Type('l') => Some(self.entry.file_type().is_symlink()),
            Expression::Prune => {
                self.is_pruned |= is_sure;
                Some(true)
            }
            Expression::Action(index) => {
                self.may_reach |= *index == self.wanted;
                None
            }
            Expression::Type(_) | Expression::Maybe => None,
        }
    }
}
