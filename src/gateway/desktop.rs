//! Tells the person at the desktop that a card is waiting.

use std::process::{Command, Stdio};

use crate::platform;
use crate::protocol::{ApprovalRequest, Waiting};
use crate::text::{escape, mask};

const DESKTOP_VARIABLES: [&str; 3] = ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"];

/// Raises a notification, if there is a desktop and `notify-send`. It names the sender and the
/// class alone: a notification can show on a locked screen, and is no place to read a card.
pub fn announce(request: &ApprovalRequest, waiting: &Waiting) {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if !DESKTOP_VARIABLES.iter().any(is_set) {
        return;
    }
    let next =
        if waiting.attended { "A card is waiting." } else { "Run `myclaw watch` to answer." };
    let asks = format!("{} asks for {}.", request.sender, request.effect_class);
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
