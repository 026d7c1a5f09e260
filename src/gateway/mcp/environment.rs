//! Finds the person's daemon when an MCP client has stripped the proxy's environment.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;

use crate::platform::Process;

/// The variables that say where myclaw's files are, when they are not in the usual place.
const PLACES: [&str; 4] = ["MYCLAW_HOME", "MYCLAW_SOCKET", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];

/// Starts this program anew with the places that the client itself was started with, if this
/// process was given none. Otherwise the proxy would start a second daemon, with no never list.
pub(super) fn restore() -> anyhow::Result<()> {
    let is_place = |(name, value): &(OsString, OsString)| {
        !value.is_empty() && PLACES.iter().any(|place| name == place)
    };
    if std::env::vars_os().any(|variable| is_place(&variable)) {
        return Ok(());
    }
    let own_home = std::env::var_os("HOME");
    let is_home = |(name, _): &(OsString, OsString)| name == "HOME";
    let ancestors = Process::of(std::process::id())?.lineage().skip(1);
    let found = (ancestors.filter_map(|process| process.environment().ok()))
        // Another home folder is another installation, by choice.
        .take_while(|variables| {
            let home = variables.iter().find(|variable| is_home(variable));
            home.zip(own_home.as_ref()).is_none_or(|((_, home), own)| home == own)
        })
        .find(|variables| variables.iter().any(is_place));
    let Some(mut variables) = found else { return Ok(()) };
    variables.retain(|variable| is_place(variable) || is_home(variable));
    let mut again = Command::new(std::env::current_exe()?);
    Err(again.args(std::env::args_os().skip(1)).envs(variables).exec()).context(
        "cannot find your daemon: set MYCLAW_HOME in the client's settings for this server",
    )
}
