//! Keeps `myclaw-ledger ship --follow` running while `[ship] url` is set.
//!
//! It is a process of its own, which reads only the mirror. So no verdict can wait for it, and
//! the program that every hook starts holds no database client.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::DaemonHandle;
use crate::client::ledger_program;
use crate::home::Home;
use crate::ledger::{Shipping, Trouble};

const RESTART_WAIT: Duration = Duration::from_secs(2);

pub(super) async fn run(daemon: DaemonHandle) {
    let mut config = daemon.embedded().ship_config.subscribe();
    loop {
        let is_wanted = config.borrow_and_update().url.is_some();
        tokio::select! {
            _ = config.changed() => {}
            () = ship(daemon.home()), if is_wanted => {}
        }
    }
}

/// Runs a shipper until it fails. When this is dropped or the daemon ends, however that happens,
/// the shipper's input is closed: it then ships what is signed, if it still may, and ends.
async fn ship(home: &Home) {
    let mut command = Command::new(ledger_program());
    command.args(["ship", "--follow", "--until-closed"]).envs(home.environment());
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let problem = match command.spawn() {
        Ok(mut child) => {
            // Waiting would close it.
            let _input = child.stdin.take();
            let status = child.wait().await.map_or_else(|it| it.to_string(), |it| it.to_string());
            format!("`myclaw-ledger ship` ended ({status}): run it to see why")
        }
        Err(cause) => format!("cannot start myclaw-ledger ({cause}): install it beside myclaw"),
    };
    let home = home.clone();
    tokio::task::spawn_blocking(move || {
        let server = Shipping::of(&home, true).unwrap_or_default().server;
        Shipping::note(&home, &server, Err((Trouble::Failed, problem)));
    });
    tokio::time::sleep(RESTART_WAIT).await;
}
