//! File systems of a test's own, inside its sandbox. These need root.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::run;

/// A mounted file system. Dropping this unmounts it, which also frees a loop device.
pub struct Mount(PathBuf);

impl Mount {
    pub fn tmpfs(megabytes: u32, at: &Path) -> Self {
        Self::new(
            &["-t", "tmpfs", "-o", &format!("size={megabytes}m,mode=700")],
            "tmpfs".as_ref(),
            at,
        )
    }

    /// The journal is committed by syncs alone, so that no timer does their work for them.
    pub fn image(image: &Path, at: &Path) -> Self {
        Self::new(&["-t", "ext4", "-o", "loop,commit=3600,errors=remount-ro"], image, at)
    }

    fn new(options: &[&str], source: &Path, at: &Path) -> Self {
        assert!(
            std::env::var_os("MYCLAW_OWN_MOUNTS").is_some(),
            "run this with tests/root/run, which gives it mounts that end with it"
        );
        fs::create_dir_all(at).unwrap();
        run(Command::new("mount").args(options).arg(source).arg(at)).success();
        Self(at.to_owned())
    }

    /// Puts all that has been written to it on its disk.
    pub fn sync(&self) {
        nix::unistd::syncfs(File::open(&self.0).unwrap()).unwrap();
    }

    /// Takes all its free space, and gives the file that holds it.
    pub fn fill(&self) -> PathBuf {
        let path = self.0.join("filler");
        let mut file = File::create(&path).unwrap();
        let error = std::iter::repeat_with(|| file.write_all(&[1; 4096])).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
        path
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

/// Makes a sparse image that holds an empty, journaled ext4.
pub fn format(image: &Path, megabytes: u64) {
    File::create(image).unwrap().set_len(megabytes << 20).unwrap();
    let eager = "lazy_itable_init=0,lazy_journal_init=0";
    run(Command::new("mkfs.ext4").args(["-q", "-b", "4096", "-E", eager]).arg(image)).success();
}

/// Copies what has reached an image, which is not what the page cache holds for its files.
pub fn snapshot(image: &Path, copy: &Path) {
    run(Command::new("cp").arg("--sparse=always").arg(image).arg(copy)).success();
}
