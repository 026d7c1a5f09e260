//! What some turns changed, for `myclaw diff`. An ordinary process reads that from undo's store.
//! A confined one asks its supervisor, with a line of JSON for each question and each answer.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::client::{Client, ClientError, Side, Start};
use crate::config::Config;
use crate::confine::{self, Visible};
use crate::home::Home;
use crate::protocol::{Turn, TurnsParams};
use crate::undo::{ChangeKind, FileChange, FileDiff, FileMode, NetChanges, Reader};

/// More than any question needs. The command that sends them is not trusted.
const QUESTION_BYTES_MAX: u64 = 4096;

/// Which turns are meant. With neither field, the latest.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Query {
    /// The start of a trace's id, or of a request's.
    pub trace: Option<String>,
    /// How many of the latest.
    pub last: Option<usize>,
}

/// All about the changes but their lines. Paths are absolute, and no text is escaped.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Overview {
    /// Each turn's title and whether it was undone, the latest first.
    pub turns: Vec<(String, bool)>,
    /// The root of the caller's project.
    pub project: OsString,
    /// The files that differ.
    pub files: Vec<ListedFile>,
    /// What differs in git, such as `branch main`.
    pub git: Vec<String>,
    /// The files that something else changed between two of the actions.
    pub shared: Vec<OsString>,
    /// The generated folders that undo keeps no copy of.
    pub generated: Vec<OsString>,
    /// How many actions the store cannot tell of.
    pub not_kept: usize,
}

/// A file that differs.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ListedFile {
    /// Where it is.
    pub path: OsString,
    /// How it differs.
    pub kind: ChangeKind,
    /// Its mode before and after, where it existed.
    pub modes: [Option<FileMode>; 2],
    /// Its content is not shown.
    pub is_credential: bool,
}

/// Gives the diff of the file at some place in [`Overview::files`].
pub(crate) type Diffs = Box<dyn FnMut(usize) -> anyhow::Result<FileDiff>>;

/// Compares the files of the turns that `query` means in the folder `cwd`.
pub(crate) fn compare(query: Query, cwd: &Path) -> anyhow::Result<(Overview, Diffs)> {
    let Some(stream) = confine::connect_to_diff_server() else {
        return read_store(query, cwd, None);
    };
    let mut supervisor = BufReader::new(stream);
    let overview = ask(&mut supervisor, &query)?;
    Ok((overview, Box::new(move |place| ask(&mut supervisor, &place))))
}

/// For a confined command, only what is `visible` to it.
fn read_store(
    query: Query,
    cwd: &Path,
    visible: Option<&Visible<'_>>,
) -> anyhow::Result<(Overview, Diffs)> {
    let home = Home::from_env()?;
    // A daemon that a supervisor started would be killed with the command.
    let start = if visible.is_some() { Start::Never } else { Start::IfNeeded };
    let params =
        TurnsParams { trace_id: query.trace, last: query.last, project: Some(cwd.to_owned()) };
    let turns: Vec<Turn> = match Client::connect(&home, Side::Approver, start) {
        Err(ClientError::NotRunning(_)) if visible.is_some() => {
            bail!(
                "myclaw's daemon is not running: try again after the next change, which starts it"
            )
        }
        client => client?.call(&params)?,
    };
    let policy = Config::load(&home)?.policy(&home)?;
    let requests: Vec<_> = turns.iter().rev().flat_map(|turn| turn.requests.clone()).collect();
    // A turn that was undone as a whole shows what it did, under a title that says so.
    let is_undone = turns.iter().all(|turn| turn.is_undone);
    let open = if is_undone { Reader::open } else { Reader::net_of_undos };
    let net: NetChanges = open(&home.undo())
        .changes(&requests, |path| visible.is_none_or(|visible| visible.name(path)));

    let list = |file: &FileChange| ListedFile {
        path: file.path.clone().into(),
        kind: file.kind,
        modes: file.modes(),
        is_credential: policy.is_credential(&file.path)
            || visible.is_some_and(|visible| !visible.content(&file.path)),
    };
    // A title quotes a prompt, and the turn may be another project's.
    let title = |turn: &Turn| match visible {
        Some(_) => format!("Turn {}", turn.trace_id.short()),
        None => turn.title.clone(),
    };
    let overview = Overview {
        turns: turns.iter().map(|turn| (title(turn), turn.is_undone)).collect(),
        project: policy.context(cwd.to_owned()).project.into(),
        files: net.files.iter().map(list).collect(),
        git: net.git.clone(),
        shared: net.shared.iter().cloned().map(PathBuf::into_os_string).collect(),
        generated: net.generated.iter().cloned().map(PathBuf::into_os_string).collect(),
        not_kept: net.not_kept.len(),
    };
    let credentials: Vec<_> = overview.files.iter().map(|file| file.is_credential).collect();
    let diffs = move |place: usize| {
        let file = net.files.get(place).context("there is no such file")?;
        Ok(net.diff(file, credentials[place]))
    };
    Ok((overview, Box::new(diffs)))
}

/// The supervisor's side: a [`Query`], and then any number of places in the list of files.
#[cfg_attr(any(not(target_os = "linux"), myclaw_portable), expect(dead_code))]
pub(crate) fn serve(stream: TcpStream, visible: &Visible<'_>) {
    // An error here means that the command has gone, or is not `myclaw diff`.
    let _ = answer_all(&mut BufReader::new(stream), visible);
}

fn answer_all(command: &mut BufReader<TcpStream>, visible: &Visible<'_>) -> io::Result<()> {
    let query = receive(command, QUESTION_BYTES_MAX)?;
    let project = visible.project().context(
        "a confined command sees only its project's changes, and this folder is no project",
    );
    let (overview, mut diffs) =
        match project.and_then(|root| read_store(query, &root, Some(visible))) {
            Ok(found) => found,
            Err(error) => return answer::<Overview>(command, Err(error)),
        };
    answer(command, Ok(overview))?;
    loop {
        let place = receive(command, QUESTION_BYTES_MAX)?;
        answer(command, diffs(place))?;
    }
}

fn answer<T: Serialize>(to: &BufReader<TcpStream>, result: anyhow::Result<T>) -> io::Result<()> {
    send(to, &result.map_err(|error| format!("{error:#}")))
}

fn ask<T: DeserializeOwned>(
    supervisor: &mut BufReader<TcpStream>,
    question: &impl Serialize,
) -> anyhow::Result<T> {
    let answer = send(supervisor, question).and_then(|()| receive(supervisor, u64::MAX));
    let answer: Result<T, String> =
        answer.map_err(|cause| anyhow!("the command's supervisor gave no answer: {cause}"))?;
    answer.map_err(anyhow::Error::msg)
}

fn send(to: &BufReader<TcpStream>, message: &impl Serialize) -> io::Result<()> {
    to.get_ref().set_nodelay(true)?;
    to.get_ref().write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(from: &mut BufReader<TcpStream>, bytes_max: u64) -> io::Result<T> {
    let mut line = String::new();
    from.take(bytes_max).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
