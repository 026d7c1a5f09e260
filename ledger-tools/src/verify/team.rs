//! `verify --from`: the server's ledgers, their rows, and which machines have stopped shipping.

use myclaw::approval::Millis;
use myclaw::text::output::json_line;
use myclaw::text::{count, escape};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{BREACHES_SHOWN, Check, Report, Task, as_json, verify_with_progress};
use crate::ship::{Download, Machine, Team};
use crate::source::{Source, is_newer};
use crate::time::local;

/// Judges the columns that SQL and dashboards read, which no hash covers.
pub(super) fn check_rows(download: &Download, report: &mut Report) {
    for (seq, column) in download.wrong_rows.iter().take(BREACHES_SHOWN) {
        let why = format!("the column {column} of row {seq} does not match its record");
        report.fail(Check::Rows, Some(*seq), why);
    }
    if let Some(more @ 1..) = download.wrong_rows.len().checked_sub(BREACHES_SHOWN) {
        report.fail(Check::Rows, None, format!("and {}", count(more, "more row")));
    }
    if download.has_wrong_origins && report.is_sound() {
        report.fail(Check::Rows, None, "myclaw.machines lists other origins than its records name");
    }
    report.pass(Check::Rows, "each row's columns match its record".into());
}

/// What is found about one machine.
struct Finding<'a> {
    machine: &'a Machine,
    /// There is none if it has shipped nothing.
    report: Option<Report>,
    is_quiet: bool,
}

impl Finding<'_> {
    fn is_sound(&self) -> bool {
        self.report.as_ref().is_none_or(Report::is_sound)
    }

    fn is_refused(&self) -> bool {
        self.machine.refused_at.is_some() && !self.machine.retired
    }

    fn contact(&self) -> String {
        let Machine { refused_at, seen_at, silence, retired, .. } = *self.machine;
        match (refused_at, seen_at) {
            _ if retired => "retired".to_owned(),
            (Some(since), _) => {
                format!(
                    "REFUSED since {}: it had a log that does not extend this copy",
                    local(since)
                )
            }
            (_, Some(at)) if self.is_quiet => format!("QUIET since {}", local(at)),
            (_, Some(at)) => format!("last seen {}", local(at)),
            (_, None) if self.is_quiet => format!("QUIET, and added {silence} ago"),
            (_, None) => "not seen yet".to_owned(),
        }
    }

    fn line(&self, name_width: usize) -> String {
        let ledger = match &self.report {
            None => "nothing shipped".to_owned(),
            Some(report) => match (report.problems.first(), &report.origin) {
                (Some(problem), _) => format!("UNSOUND: {}", problem.message),
                (None, origin) => format!(
                    "sound: {} of {}",
                    count(report.records, "record"),
                    origin.as_deref().unwrap_or_default()
                ),
            },
        };
        let line = format!("{:name_width$}  {ledger}; {}", self.machine.name, self.contact());
        escape(&line).into_owned() + "\n"
    }

    fn json(&self) -> anyhow::Result<String> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            machine: &'a Machine,
            quiet: bool,
            #[serde(flatten)]
            report: Map<String, Value>,
        }
        let report = as_json(self.report.as_ref().unwrap_or(&Report::default()))?;
        Ok(json_line(&Line { machine: self.machine, quiet: self.is_quiet, report })? + "\n")
    }
}

/// Verifies each ledger with the task that `task_for` gives. Returns the text to print, and
/// whether all is well. A machine that is only quiet may be switched off, so that is no failure.
pub(super) fn verify(
    team: &Team,
    task_for: impl Fn(Source) -> Task,
    quiet_after: Millis,
    is_json: bool,
) -> anyhow::Result<(String, bool)> {
    let mut findings = Vec::new();
    for machine in &team.machines {
        let download = team.download(machine)?;
        let is_unused = machine.origins.is_empty()
            && machine.seen_at.is_none()
            && download.open().is_ok_and(|it| it.size().ok() == Some(it.start().offset));
        let task = (!is_unused).then(|| task_for(Source::Server(download)));
        let report = match task.as_ref().map(verify_with_progress).transpose() {
            // No machine may keep the others from being checked.
            Err(error) if is_newer(&error) && !team.is_one => {
                let mut report = Report::default();
                report.fail(Check::Chain, None, format!("not checked, since {error}"));
                Some(report)
            }
            other => other?,
        };
        let is_quiet = machine.silence > quiet_after && !machine.retired;
        findings.push(Finding { machine, report, is_quiet });
    }
    let text = match &*findings {
        _ if is_json => findings.iter().map(Finding::json).collect::<Result<_, _>>()?,
        [one @ Finding { report: Some(report), .. }] if team.is_one => {
            format!("{report}\n{}: {}\n", escape(&one.machine.name), one.contact())
        }
        _ => summary(&findings),
    };
    Ok((text, findings.iter().all(|it| it.is_sound() && !it.is_refused())))
}

fn summary(findings: &[Finding<'_>]) -> String {
    let number = |is: fn(&Finding<'_>) -> bool| findings.iter().filter(|it| is(it)).count();
    let width = findings.iter().map(|it| it.machine.name.len()).max().unwrap_or(0);
    let lines: String = findings.iter().map(|finding| finding.line(width)).collect();
    format!(
        "{}: {} unsound, {} refused, {} quiet\n\n{lines}\n--origin NAME gives one ledger's report.\n",
        count(findings.len(), "machine"),
        number(|it| !it.is_sound()),
        number(|it| it.is_refused()),
        number(|it| it.is_quiet),
    )
}
