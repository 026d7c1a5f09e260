//! The output of `myclaw diff`. On a terminal a file's text is escaped. Anywhere else it keeps its
//! bytes, so that it can be applied; what is no patch is then text that `git apply` passes over.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};

use super::choose::Chosen;
use super::patch::{heading, mode_change, quote};
use crate::gateway::diff::{Diffs, ListedFile, Overview};
use crate::text::{count, escape, output, wrap};
use crate::undo::FileDiff;

/// The most signs in the bar of one file of `--stat`.
const BAR_MAX: usize = 40;

pub(super) struct Printer<'a> {
    out: BufWriter<Box<dyn Write>>,
    is_terminal: bool,
    is_coloured: bool,
    overview: &'a Overview,
}

impl<'a> Printer<'a> {
    pub(super) fn new(out: Box<dyn Write>, is_terminal: bool, overview: &'a Overview) -> Self {
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            out: BufWriter::new(out),
            is_terminal,
            is_coloured: is_terminal && !is_plain,
            overview,
        }
    }

    /// Prints everything, and says how many files it showed that are no patch.
    pub(super) fn print(
        mut self,
        chosen: &Chosen,
        diffs: &mut Diffs,
        is_stat: bool,
    ) -> anyhow::Result<usize> {
        for (title, is_undone) in &self.overview.turns {
            let undone = if *is_undone { " (since undone)" } else { "" };
            self.line(AnsiColor::Yellow.on_default(), &escape(&format!("{title}{undone}")))?;
        }
        writeln!(self.out)?;
        let (mut added, mut removed, mut skipped, mut rows) = (0, 0, 0, Vec::new());
        for &place in &chosen.shown {
            let (file, diff) = (&self.overview.files[place], diffs(place)?);
            (added, removed) = (added + diff.added, removed + diff.removed);
            if is_stat {
                rows.push((file, FileDiff { lines: Vec::new(), ..diff }));
            } else if !self.file(file, &diff)? {
                skipped += 1;
            }
        }
        self.stat(&rows)?;
        if !is_stat && !chosen.shown.is_empty() {
            writeln!(self.out)?;
        }
        let total = match (chosen.shown.len(), chosen.ignored + chosen.dependencies) {
            (0, 0) => Some("No file changed.".to_owned()),
            (0, _) => None,
            (files, _) => Some(format!("{} changed, +{added} -{removed}", count(files, "file"))),
        };
        for note in total.into_iter().chain(self.notes(chosen)) {
            writeln!(self.out, "{}", escape(&note))?;
        }
        self.out.flush()?;
        Ok(skipped)
    }

    /// What changed besides the files that are shown.
    fn notes(&self, chosen: &Chosen) -> Vec<String> {
        let Overview { git, shared, generated, not_kept, .. } = self.overview;
        let ignored = (chosen.ignored > 0).then(|| count(chosen.ignored, "ignored file"));
        let dependencies = (chosen.dependencies > 0)
            .then(|| format!("{} of installed dependencies", count(chosen.dependencies, "file")));
        let folded = Vec::from_iter(ignored.into_iter().chain(dependencies)).join(" and ");
        let generated = generated.iter().map(|it| quote("", &self.name(it.as_ref()).join("")));
        let generated = Vec::from_iter(generated).join(", ");
        let shared = shared.iter().map(|it| quote("", self.name(it.as_ref())));
        let shared = Vec::from_iter(shared).join(", ");
        let notes = [
            (!shared.is_empty())
                .then(|| format!("Changed by something else too, between two actions: {shared}")),
            (!folded.is_empty()).then(|| format!("Also changed: {folded} (--all shows them)")),
            (!git.is_empty()).then(|| format!("In git: {}", git.join(", "))),
            (!generated.is_empty()).then(|| format!("Generated, and not compared: {generated}")),
            (*not_kept > 0).then(|| {
                let actions = count(*not_kept, "action");
                format!("Not shown: {actions} with no reported end, or no copy any more")
            }),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Prints one file's diff, and says whether that is a patch.
    fn file(&mut self, file: &ListedFile, diff: &FileDiff) -> io::Result<bool> {
        let (name, bold) = (self.name(file.path.as_ref()), Style::new().bold());
        let heading = heading(name, file, diff);
        match &heading {
            Ok(lines) => lines.iter().try_for_each(|line| self.line(bold, line))?,
            Err(why) => {
                self.line(
                    bold,
                    &format!("Not a patch: {} ({}, {why})", quote("", name), file.kind),
                )?;
            }
        }
        let indent = if heading.is_ok() { "" } else { "    " };
        for line in &diff.lines {
            self.hunk_line(indent, line, diff.is_bytewise)?;
        }
        Ok(heading.is_ok())
    }

    fn hunk_line(&mut self, indent: &str, line: &str, is_bytewise: bool) -> io::Result<()> {
        write!(self.out, "{indent}")?;
        if !self.is_terminal {
            for c in line.chars() {
                match u8::try_from(c) {
                    Ok(byte) if is_bytewise => self.out.write_all(&[byte])?,
                    _ => self.out.write_all(c.encode_utf8(&mut [0; 4]).as_bytes())?,
                }
            }
            return writeln!(self.out);
        }
        let (sign, rest) = line.split_at_checked(1).unwrap_or(("", line));
        let colour = match sign {
            "+" => Some(AnsiColor::Green),
            "-" => Some(AnsiColor::Red),
            "@" => Some(AnsiColor::Cyan),
            _ => None,
        };
        // Indentation stays as it is, however deep.
        let code = rest.trim_start_matches([' ', '\t']);
        let text = format!("{sign}{}{}", &rest[..rest.len() - code.len()], escape(code));
        self.line(Style::new().fg_color(colour.map(Into::into)), &text)
    }

    fn stat(&mut self, rows: &[(&ListedFile, FileDiff)]) -> io::Result<()> {
        let names: Vec<_> =
            rows.iter().map(|(it, _)| quote("", self.name(it.path.as_ref()))).collect();
        let widest = names.iter().map(|name| wrap::columns(name)).max().unwrap_or(0);
        let width = widest.min(output::width() / 2);
        let most = rows.iter().map(|(_, diff)| diff.added + diff.removed).max().unwrap_or(0);
        let signs = |lines: usize| (lines * BAR_MAX).div_ceil(most.max(BAR_MAX));
        for ((file, diff), name) in rows.iter().zip(names) {
            let gap = " ".repeat(width.saturating_sub(wrap::columns(&name)));
            let what = match (diff.added + diff.removed, diff.hidden) {
                (0, Some(why)) => format!("{}: {why}", file.kind),
                (0, None) => mode_change(file).unwrap_or_else(|| format!("{}: empty", file.kind)),
                (lines, _) => format!(
                    "{lines:>digits$} {}{}",
                    self.styled(AnsiColor::Green.on_default(), &"+".repeat(signs(diff.added))),
                    self.styled(AnsiColor::Red.on_default(), &"-".repeat(signs(diff.removed))),
                    digits = most.to_string().len(),
                ),
            };
            writeln!(self.out, " {name}{gap} | {what}")?;
        }
        Ok(())
    }

    /// `path` from the project's root, if it lies there.
    fn name<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.overview.project).unwrap_or(path)
    }

    /// `text` has to be escaped.
    fn line(&mut self, style: Style, text: &str) -> io::Result<()> {
        let text = self.styled(style, text);
        writeln!(self.out, "{text}")
    }

    fn styled(&self, style: Style, text: &str) -> String {
        if self.is_coloured { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}
