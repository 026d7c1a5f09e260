//! Works out what shell text does.

use super::findings::Findings;

pub(super) fn assess_text(findings: &mut Findings<'_>, _text: &str) {
    findings.not_understood("shell text is not understood");
}

pub(super) fn assess_argv(findings: &mut Findings<'_>, argv: &[String]) {
    findings.programs.extend(argv.first().map(|name| format!("shell_run:{name}").as_str().into()));
    findings.not_understood("the command is not understood");
}
