//! The shims through which git signs and verifies.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use super::{is_own_path, run_here};
use crate::confine::errand::{Errand, Format};

pub(super) fn run(format: Format, args: &[&str]) -> anyhow::Result<ExitCode> {
    if let Some(program) = own_program(format) {
        return run_here(program);
    }
    match args {
        _ if format == Format::Ssh => ssh(args),
        _ if has_own_keyring() => run_here(format.program()),
        ["--status-fd=2", "-bsau", key] => Errand::Sign { format, key: (*key).to_owned() }.run(),
        [.., "--status-fd=1", "--verify", signature, "-"] => {
            Errand::Verify { format, signature: std::fs::read_to_string(signature)? }.run()
        }
        _ => run_here(format.program()),
    }
}

/// The signer that this repository's settings name, if it is a file of the command's own.
fn own_program(format: Format) -> Option<PathBuf> {
    format.settings().iter().find_map(|setting| {
        let mut git = Command::new("git");
        git.args(["config", "--type=path", "--get", setting]).env_remove("GIT_CONFIG_COUNT");
        let program = PathBuf::from(String::from_utf8(git.output().ok()?.stdout).ok()?.trim_end());
        (program.is_file() && is_own_path(&program)).then_some(program)
    })
}

fn has_own_keyring() -> bool {
    let in_home = || Some(Path::new(&std::env::var_os("HOME")?).join(".gnupg"));
    let keyring = std::env::var_os("GNUPGHOME").map(PathBuf::from).or_else(in_home);
    keyring.is_some_and(|keyring| is_own_path(&keyring))
}

fn ssh(args: &[&str]) -> anyhow::Result<ExitCode> {
    let (["-Y", "sign", "-n", "git", "-f", key_file, "-U", payload]
    | ["-Y", "sign", "-n", "git", "-f", key_file, payload]) = args
    else {
        return verify_here(args);
    };
    let Some(key) = persons_key(Path::new(key_file))? else {
        return run_here(Format::Ssh.program());
    };
    let mut signature = Vec::new();
    let errand = Errand::Sign { format: Format::Ssh, key };
    let code = errand.run_with(File::open(payload)?, &mut signature)?;
    if code == 0 {
        std::fs::write(format!("{payload}.sig"), signature)?;
    }
    Ok(code.into())
}

/// The path of a key of the person's, or a public key whose secret half their agent may have.
/// `None` if the command has the secret half itself.
fn persons_key(file: &Path) -> io::Result<Option<String>> {
    if !is_own_path(file) {
        return Ok(Some(std::path::absolute(file)?.to_string_lossy().into_owned()));
    }
    let text = std::fs::read_to_string(file)?;
    let is_half_of_pair =
        file.extension().is_some_and(|end| end == "pub") && file.with_extension("").exists();
    Ok((!text.starts_with("-----") && !is_half_of_pair).then(|| text.trim().to_owned()))
}

/// Verifying takes only lists of public keys. People keep those beside their secret ones, so the
/// runner hands over a copy.
fn verify_here(args: &[&str]) -> anyhow::Result<ExitCode> {
    let (mut command, mut copies) = (Command::new(Format::Ssh.program()), Vec::new());
    for (before, arg) in [""].iter().chain(args).zip(args) {
        if matches!(*before, "-f" | "-r") && !is_own_path(Path::new(arg)) {
            let mut copy = tempfile::NamedTempFile::new()?;
            if Errand::PublicKeys(arg.into()).run_with(io::empty(), &mut copy)? == 0 {
                command.arg(copy.path());
                copies.push(copy);
                continue;
            }
        }
        command.arg(arg);
    }
    Ok(command.status()?.code().map_or(ExitCode::FAILURE, |code| (code as u8).into()))
}
