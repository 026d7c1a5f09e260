//! `myclaw diff`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};

use anstyle::{AnsiColor, Style};

use crate::client::{Client, Side, Start};
use crate::config::Config;
use crate::home::Home;
use crate::protocol::{Turn, TurnsParams};
use crate::text::{count, escape, mask, output, wrap};
use crate::undo::{ChangeKind, FileChange, FileDiff, NetChanges, Reader};

/// The most signs in the bar of one file of `--stat`.
const BAR_MAX: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// The start of a trace's id, or of a request's [default: your latest turn in this project]
    trace: Option<String>,
    /// Show the last N turns together
    #[arg(long, value_name = "N", conflicts_with = "trace", value_parser = clap::value_parser!(u8).range(1..=100))]
    last: Option<u8>,
    /// Show only how many lines each file gains and loses
    #[arg(long)]
    stat: bool,
    /// Print straight to the terminal
    #[arg(long)]
    no_pager: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (home, cwd) = (Home::from_env()?, std::env::current_dir().ok());
    let params = TurnsParams {
        trace_id: args.trace,
        last: args.last.map(usize::from),
        project: cwd.clone(),
    };
    let turns: Vec<Turn> =
        Client::connect(&home, Side::Approver, Start::IfNeeded)?.call(&params)?;
    if turns.is_empty() {
        writeln!(
            io::stdout(),
            "No turn here has changes to show. `myclaw undo --list` lists all that do."
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    let policy = Config::load(&home)?.policy(&home)?;
    let requests: Vec<_> = turns.iter().rev().flat_map(|turn| turn.requests.clone()).collect();
    let net = Reader::open(&home.undo()).changes(&requests);
    let is_terminal = io::stdout().is_terminal();
    let mut pager = (is_terminal && !args.no_pager).then(pager).flatten();
    let out: Box<dyn Write> = match pager.as_mut().and_then(|pager| pager.stdin.take()) {
        Some(input) => Box::new(input),
        None => Box::new(io::stdout().lock()),
    };
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let mut page = Page {
        out: io::BufWriter::new(out),
        is_coloured: is_terminal && !is_plain,
        top: cwd.map(|cwd| policy.context(cwd).project).unwrap_or_default(),
        is_credential: &crate::undo::is_credential(&policy),
    };
    let printed = page.all(&turns, &net, args.stat).and_then(|()| page.out.flush());
    drop(page);
    if let Some(mut pager) = pager {
        pager.wait()?;
    }
    match printed {
        // The person has left the pager.
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        printed => Ok(printed.map(|()| ExitCode::SUCCESS)?),
    }
}

/// The person's pager, or `less` if they have chosen none and it is there.
fn pager() -> Option<Child> {
    let chosen = std::env::var("PAGER").unwrap_or_else(|_| "less".to_owned());
    let words = shlex::split(&chosen)?;
    let (program, arguments) = words.split_first()?;
    let options = std::env::var_os("LESS").unwrap_or_else(|| "FRX".into());
    Command::new(program).args(arguments).env("LESS", options).stdin(Stdio::piped()).spawn().ok()
}

struct Page<'a> {
    out: io::BufWriter<Box<dyn Write>>,
    is_coloured: bool,
    /// Paths below this are shown from here.
    top: PathBuf,
    is_credential: &'a dyn Fn(&Path) -> bool,
}

impl Page<'_> {
    fn all(&mut self, turns: &[Turn], net: &NetChanges, is_stat: bool) -> io::Result<()> {
        for turn in turns {
            let undone = if turn.is_undone { " (since undone)" } else { "" };
            self.line(AnsiColor::Yellow.on_default(), &format!("{}{undone}", turn.title))?;
        }
        writeln!(self.out)?;
        let (mut added, mut removed, mut rows) = (0, 0, Vec::new());
        for file in &net.files {
            let diff = net.diff(file, self.is_credential);
            (added, removed) = (added + diff.added, removed + diff.removed);
            if is_stat {
                rows.push((file, FileDiff { lines: Vec::new(), ..diff }));
            } else {
                self.file(file, &diff)?;
            }
        }
        self.stat(&rows)?;
        let total = match net.files.len() {
            0 => "No file changed.".to_owned(),
            files => format!("{} changed, +{added} -{removed}", count(files, "file")),
        };
        let generated: Vec<_> =
            net.generated.iter().map(|folder| self.name(folder) + "/").collect();
        let notes = [
            Some(total),
            (!net.git.is_empty()).then(|| format!("In git: {}", net.git.join(", "))),
            (!generated.is_empty())
                .then(|| format!("Generated, and not compared: {}", generated.join(", "))),
            (!net.not_kept.is_empty()).then(|| {
                format!(
                    "Not shown: {} with no reported end, or no copy any more",
                    count(net.not_kept.len(), "action")
                )
            }),
        ];
        notes.iter().flatten().try_for_each(|note| self.line(Style::new(), note))
    }

    fn file(&mut self, file: &FileChange, diff: &FileDiff) -> io::Result<()> {
        let (name, bold) = (self.name(&file.path), Style::new().bold());
        let side = |side, is_there| {
            if is_there {
                format!("{side}/{}", name.trim_start_matches('/'))
            } else {
                "/dev/null".to_owned()
            }
        };
        self.line(bold, &format!("--- {}", side("a", file.kind != ChangeKind::Added)))?;
        self.line(bold, &format!("+++ {}", side("b", file.kind != ChangeKind::Removed)))?;
        if let Some(note) = note(file, diff) {
            self.line(Style::new().dimmed(), &format!("({note})"))?;
        }
        for line in &diff.lines {
            let colour = match line.as_bytes().first() {
                Some(b'+') => Some(AnsiColor::Green),
                Some(b'-') => Some(AnsiColor::Red),
                Some(b'@') => Some(AnsiColor::Cyan),
                _ => None,
            };
            // Indentation stays as it is, however deep.
            let (sign, rest) = line.split_at_checked(1).unwrap_or(("", line));
            let code = rest.trim_start_matches([' ', '\t']);
            let text = format!("{sign}{}{}", &rest[..rest.len() - code.len()], escape(code));
            let text = self.styled(Style::new().fg_color(colour.map(Into::into)), &text);
            writeln!(self.out, "{text}")?;
        }
        writeln!(self.out)
    }

    fn stat(&mut self, rows: &[(&FileChange, FileDiff)]) -> io::Result<()> {
        let names: Vec<_> =
            rows.iter().map(|(file, _)| escape(&self.name(&file.path)).into_owned()).collect();
        let width = names
            .iter()
            .map(|name| wrap::columns(name))
            .max()
            .unwrap_or(0)
            .min(output::width() / 2);
        let most = rows.iter().map(|(_, diff)| diff.added + diff.removed).max().unwrap_or(0);
        let signs = |lines: usize| (lines * BAR_MAX).div_ceil(most.max(BAR_MAX));
        for ((file, diff), name) in rows.iter().zip(names) {
            let gap = " ".repeat(width.saturating_sub(wrap::columns(&name)));
            let what = match note(file, diff) {
                Some(note) if diff.added + diff.removed == 0 => note,
                _ => format!(
                    "{:>digits$} {}{}",
                    diff.added + diff.removed,
                    self.styled(AnsiColor::Green.on_default(), &"+".repeat(signs(diff.added))),
                    self.styled(AnsiColor::Red.on_default(), &"-".repeat(signs(diff.removed))),
                    digits = most.to_string().len(),
                ),
            };
            writeln!(self.out, " {name}{gap} | {what}")?;
        }
        Ok(())
    }

    fn name(&self, path: &Path) -> String {
        mask(&path.strip_prefix(&self.top).unwrap_or(path).to_string_lossy()).into_owned()
    }

    fn line(&mut self, style: Style, text: &str) -> io::Result<()> {
        let text = self.styled(style, &escape(text));
        writeln!(self.out, "{text}")
    }

    fn styled(&self, style: Style, text: &str) -> String {
        if self.is_coloured { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

/// What there is to say about a file besides its lines.
fn note(file: &FileChange, diff: &FileDiff) -> Option<String> {
    let mode = file.modes().map(|(before, after)| format!("mode {before:o} to {after:o}"));
    let content = match diff.hidden {
        Some(why) => Some(format!("{}: {why}", file.kind)),
        None if !diff.lines.is_empty() || mode.is_some() => None,
        None if file.kind == ChangeKind::Mode => Some("another owner".to_owned()),
        None => Some(format!("{}: empty", file.kind)),
    };
    content.into_iter().chain(mode).reduce(|content, mode| format!("{content}; {mode}"))
}
