//! Notices when the daemon's own files are deleted under it.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;

use tokio::io::unix::AsyncFd;

use super::listen::Sockets;
use crate::home::{Home, Lock};
use crate::platform::watch_folder;

/// How often to look at a folder that cannot be watched.
const BLIND_CHECK: Duration = Duration::from_secs(1);
/// A socket that goes may be the first file of a folder that is being deleted. A new one would keep
/// that folder from going, so it is only made once the lock has outlasted these checks.
const DELETION_CHECKS: u32 = 20;
const DELETION_CHECK: Duration = Duration::from_millis(10);

/// Makes sockets again that are deleted, and returns once the home is no longer this daemon's.
pub(super) async fn hold(home: &Home, lock: &Lock, sockets: &mut Sockets) {
    let mut folders: Vec<_> = sockets.folders().chain([home.state_dir().to_owned()]).collect();
    folders.dedup();
    let mut watches = watch(&folders);
    while lock.is_held() {
        if sockets.are_in_place() {
            changed(watches.as_deref()).await;
            continue;
        }
        for _ in 0..DELETION_CHECKS {
            tokio::time::sleep(DELETION_CHECK).await;
            if !lock.is_held() {
                return;
            }
        }
        // A guest's folder may be a new one too.
        watches = watch(&folders);
        if sockets.replace_missing().is_err() {
            changed(None).await;
        }
    }
}

fn watch(folders: &[PathBuf]) -> Option<Vec<AsyncFd<File>>> {
    let watches = folders.iter().map(|folder| {
        let watch = watch_folder(folder)?;
        // SAFETY: a `File` owns its descriptor, and keeps it open until it is dropped.
        Ok(unsafe { AsyncFd::register(watch) }?)
    });
    watches.collect::<io::Result<_>>().ok()
}

/// Waits until a file in one of the folders may have changed.
async fn changed(watches: Option<&[AsyncFd<File>]>) {
    let Some(watches) = watches else { return tokio::time::sleep(BLIND_CHECK).await };
    std::future::poll_fn(|context| {
        for watch in watches {
            if let Poll::Ready(Ok(mut ready)) = watch.poll_read_ready(context) {
                while let Ok(Ok(1..)) = ready.try_io(|watch| watch.get_ref().read(&mut [0; 4096])) {
                }
                return Poll::Ready(());
            }
        }
        Poll::Pending
    })
    .await;
}
