//! Refusals that are not the supervisor's own decision, and that it can only infer.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use rustix::io::Errno;

use super::call::Call;
use super::caller::Caller;
use super::effect::Effect;
use super::filter::Trapped;
use super::refusal::{Refusal, WayOut};
use super::resolve::process_of;
use super::supervisor::{Shared, Supervisor};

/// With this status, a search says that it has found nothing.
const NO_MATCH: i32 = 1;

impl Shared {
    /// Notes why a call has failed with `errno`, where that is the kernel's word for a limit of
    /// confinement.
    pub(super) fn infer_refusal(&self, caller: &Caller, errno: Errno) {
        if !matches!(errno, Errno::XDEV | Errno::ACCESS) {
            return;
        }
        let Ok(Trapped::ToCheck(syscall)) = self.filter.explain(caller.number, &caller.arguments)
        else {
            return;
        };
        let action = match (Call::read(syscall, caller), errno) {
            (Ok(Call::Rename { .. }), Errno::XDEV) => "move something without copying it (EXDEV)",
            (Ok(Call::Link { .. }), Errno::XDEV) => "make a hard link in place of a copy (EXDEV)",
            // A command that seeks a server has been told more.
            (Ok(Call::Open { name, .. }), _)
                if is_of_another_command(Path::new(&name.path)) && !self.lock().seeks_server =>
            {
                "look into a process of another command"
            }
            _ => return,
        };
        self.lock().note(Refusal::of_action(action, "", WayOut::SeldomNeeded));
    }
}

/// Programs that list all processes come upon the supervisor too, and miss nothing there.
fn is_of_another_command(path: &Path) -> bool {
    process_of(path).is_some_and(|pid| pid != std::process::id().cast_signed())
}

impl Supervisor {
    /// Takes in the command's end, just before that is reported.
    pub(super) fn note_end(&mut self, status: i32, lingers: bool) {
        let status = ExitStatus::from_raw(status);
        if !status.success() {
            for refusal in self.peers.servers_refusals() {
                let why = format!("{} (in a server that an earlier command left)", refusal.why);
                self.note(Refusal { why, ..refusal });
            }
        }
        if !status.success() && status.code() != Some(NO_MATCH) {
            for skipped in self.bounds.search_skips().unwrap_or_default().to_vec() {
                let advice = WayOut::Advice("To have the person asked, name the file.".to_owned());
                let why = "a search goes without what is not open to the agent";
                self.note(Refusal::of_effect(Effect::Read(skipped), why, advice));
            }
        }
        if lingers {
            self.peers.note_end();
        }
    }
}
