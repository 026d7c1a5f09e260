//! Tells the person that a card is waiting.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::approval::{EffectClass, Sender};
use crate::client::myclaw_program;
use crate::home::Home;
use crate::platform;
use crate::text::{escape, mask};

const DESKTOP_VARIABLES: [&str; 3] = ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"];

/// How long a new pane can take to start watching.
const PANE_START: Duration = Duration::from_secs(10);

/// Opens a pane if nobody is watching, and raises a notification.
pub(super) fn announce(sender: &Sender, class: &EffectClass, is_attended: bool) {
    let is_attended = is_attended || is_set("TMUX") && open_pane().is_some();
    notify(sender, class, is_attended);
}

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty())
}

/// Has tmux run `myclaw watch` beside the agent. The pane is tmux's child and not the agent's, so
/// it may decide. It does not take the focus, since the person may be typing.
fn open_pane() -> Option<()> {
    // A guest's cards are answered where its daemon runs.
    if is_set("MYCLAW_SOCKET") {
        return None;
    }
    let home = Home::from_env().ok()?;
    // Calls that wait side by side share one pane.
    let mark = home.state_dir().join("pane-opened");
    let mark = File::options().create(true).append(true).open(mark).ok()?;
    mark.lock().ok()?;
    let found = mark.metadata().ok()?;
    if found.len() > 0 && found.modified().ok()?.elapsed().is_ok_and(|age| age < PANE_START) {
        return Some(());
    }
    let program = myclaw_program().ok()?;
    let opens = |how: &[&str]| {
        let mut tmux = Command::new("tmux");
        tmux.args(how).args(["-d", "--", "env"]);
        // The tmux server's environment can differ from the agent's.
        tmux.args(["-u", "MYCLAW_HOME", "-u", "MYCLAW_SOCKET"]);
        tmux.args(
            home.environment().iter().map(|(name, path)| format!("{name}={}", path.display())),
        );
        tmux.arg(&program).arg("watch");
        let ran = tmux.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
        ran.is_ok_and(|status| status.success())
    };
    (opens(&["split-window"]) || opens(&["new-window"])).then_some(())?;
    mark.set_len(1).and_then(|()| mark.set_modified(SystemTime::now())).ok()
}

/// Raises a notification, if there is a desktop and `notify-send`. It names the sender and the
/// class alone: a notification can show on a locked screen, and is no place to read a card.
fn notify(sender: &Sender, class: &EffectClass, is_attended: bool) {
    if !DESKTOP_VARIABLES.into_iter().any(is_set) {
        return;
    }
    let next = if is_attended { "A card is waiting." } else { "Run `myclaw watch` to answer." };
    let asks = format!("{sender} asks for {class}.");
    // The body is read as markup, after `notify-send` has taken backslashes for escapes.
    let asks = escape(&mask(&asks)).replace('&', "&amp;").replace('<', "&lt;").replace('\\', r"\\");
    let mut command = Command::new("notify-send");
    command
        .args(["--app-name=myclaw", "--", "myclaw: approval needed"])
        .arg(format!("{asks}\n{next}"))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // The card waits all the same.
    let _ = platform::detach(&mut command).status();
}
