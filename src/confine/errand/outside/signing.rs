//! Signing with the person's keys, and verifying against their keyring.

use std::io::Read;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::ensure;

use super::terms::{exit_code, run};
use super::{Outside, Terms};
use crate::confine::errand::Format;
use crate::confine::errand::answer::{Answer, Piece};

const PAYLOAD_BYTES_MAX: u64 = 16 << 20;
/// The settings that name lists of public keys.
const KEY_LISTS: [&str; 2] = ["gpg.ssh.allowedsignersfile", "gpg.ssh.revocationfile"];

impl Outside {
    pub(super) fn sign(
        &self,
        terms: &Terms,
        format: Format,
        key: &str,
        stream: &TcpStream,
        answer: &Answer,
    ) -> anyhow::Result<u8> {
        let payload = read_payload(stream)?;
        ensure!(is_gits(&payload), "only a commit, a tag or a push certificate is signed");
        let mut signer = signer(terms, format)?;
        let loan = self.borrow_terminal()?;
        let signed = match format {
            Format::Ssh => sign_by_ssh(&mut signer, &terms.private, key, &payload)?,
            _ => run(signer.args(["--status-fd=2", "-bsau", key]), &payload)?,
        };
        drop(loan);
        relay(&signed, answer)
    }
}

/// Other signers than `ssh-keygen` take only files, as git gives them.
fn sign_by_ssh(
    signer: &mut Command,
    private: &Path,
    key: &str,
    payload: &[u8],
) -> anyhow::Result<Output> {
    let folder = tempfile::tempdir_in(private)?;
    let (payload_file, mut key_file) = (folder.path().join("payload"), Path::new(key).to_owned());
    std::fs::write(&payload_file, payload)?;
    if !key_file.is_absolute() {
        key_file = folder.path().join("public");
        std::fs::write(&key_file, key)?;
    }
    signer.args(["-Y", "sign", "-n", "git", "-f"]).arg(key_file).arg(&payload_file);
    let signed = run(signer, &[])?;
    let stdout = std::fs::read(payload_file.with_extension("sig")).unwrap_or_default();
    Ok(Output { stdout, ..signed })
}

pub(super) fn verify(
    terms: &Terms,
    format: Format,
    signature: &str,
    stream: &TcpStream,
    answer: &Answer,
) -> anyhow::Result<u8> {
    // A signature can name a server to fetch its key or a list of revocations from.
    let options: &[&str] = match format {
        Format::OpenPgp => &["--no-auto-key-retrieve", "--disable-dirmngr", "--keyid-format=long"],
        Format::X509 => &["--disable-dirmngr"],
        Format::Ssh => anyhow::bail!("the command can verify this itself"),
    };
    let (payload, file) = (read_payload(stream)?, tempfile::NamedTempFile::new_in(&terms.private)?);
    std::fs::write(&file, signature)?;
    let (mut signer, usual) = (signer(terms, format)?, format.program());
    // Other programs know only git's own options.
    let name = Path::new(signer.get_program()).file_name().unwrap_or_default().to_string_lossy();
    let options = if name.starts_with(usual) { options } else { &[] };
    signer.args(options).args(["--status-fd=1", "--verify"]).arg(file.path()).arg("-");
    relay(&run(&mut signer, &payload)?, answer)
}

/// Answers with 1 for a file that the person's settings do not name.
pub(super) fn public_keys(terms: &Terms, file: &Path, answer: &Answer) -> anyhow::Result<u8> {
    let settings = terms.settings(&["--type=path", "--get-regexp", r"^gpg\.ssh\..*file$"])?;
    let is_named = settings.all(&KEY_LISTS).iter().any(|named| file == Path::new(named));
    if !is_named {
        return Ok(1);
    }
    // The name may lead through a link to any file, so nothing but public keys is handed over.
    let content = std::fs::read(file)?;
    let has_key = |line: &&[u8]| {
        memchr::memmem::find(line, b"AAAA")
            .is_some_and(|at| at > 0 && line[at - 1].is_ascii_whitespace())
    };
    let lines: Vec<_> = content.split_inclusive(|byte| *byte == b'\n').filter(has_key).collect();
    let is_revocation_list = content.starts_with(b"SSHKRL\n");
    answer
        .send(Piece::Output, &if is_revocation_list { content.clone() } else { lines.concat() })?;
    Ok(0)
}

fn signer(terms: &Terms, format: Format) -> anyhow::Result<Command> {
    let settings = terms.settings(&["--type=path", "--get-regexp", r"^gpg\.(.*\.)?program$"])?;
    Ok(terms.command(settings.last(format.settings()).unwrap_or(format.program())))
}

fn read_payload(stream: &TcpStream) -> anyhow::Result<Vec<u8>> {
    let (mut payload, mut bounded) = (Vec::new(), stream.take(PAYLOAD_BYTES_MAX));
    bounded.read_to_end(&mut payload)?;
    ensure!(bounded.limit() > 0, "what is signed has to be smaller than 16 MiB");
    Ok(payload)
}

fn relay(output: &Output, answer: &Answer) -> anyhow::Result<u8> {
    answer.send(Piece::Output, &output.stdout)?;
    answer.send(Piece::Errors, &output.stderr)?;
    Ok(exit_code(output.status))
}

/// Whether `payload` starts as a commit, a tag or a push certificate does.
fn is_gits(payload: &[u8]) -> bool {
    let lines = payload.split(|byte| *byte == b'\n').take_while(|line| !line.is_empty());
    let head: Vec<_> = lines.map(String::from_utf8_lossy).collect();
    let fields = head.iter().map(|line| line.split_once(' ').unwrap_or((line, "")));
    let is_id = |id: &str| matches!(id.len(), 40 | 64) && id.bytes().all(|c| c.is_ascii_hexdigit());
    let fields: Vec<_> = fields.filter(|(name, id)| *name != "parent" || !is_id(id)).collect();
    match fields[..] {
        [("tree", id), ("author", _), ("committer", _), ..]
        | [("object", id), ("type", _), ("tag", _), ("tagger", _), ..] => is_id(id),
        [("certificate", "version 0.1"), ("pusher", _), ..] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gits_own_texts_are_signed() {
        for (text, expected) in [
            ("tree ID\nparent ID\nauthor A\ncommitter A\n\nwords", true),
            ("object ID\ntype commit\ntag v1\ntagger A\n\nwords", true),
            ("certificate version 0.1\npusher A\nnonce 1\n\nID ID refs/heads/a\n", true),
            ("tree of life\nauthor A\ncommitter A\n\n", false),
            ("tree ID\nparent anything\nauthor A\ncommitter A\n\n", false),
            ("tree ID\n\nauthor A\ncommitter A\n", false),
            ("Origin: Debian\n", false),
            ("", false),
        ] {
            assert_eq!(
                is_gits(text.replace("ID", &"a1".repeat(20)).as_bytes()),
                expected,
                "{text}"
            );
        }
    }
}
