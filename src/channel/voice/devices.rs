//! The three commands that speak, record and recognise.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, bail, ensure};
use tempfile::NamedTempFile;

use super::utterances::{Splitter, Utterance};
use super::whisper::Whisper;
use crate::config::{CommandLine, VoiceConfig};
use crate::home::Home;
use crate::platform::signals::{self, Signal};

/// Stands for the utterance's WAV file among the recogniser's arguments.
pub(super) const FILE: &str = "{file}";
/// How much of a command's output is looked at.
const OUTPUT_BYTES_MAX: u64 = 64 << 10;

/// sox does the playing, because espeak-ng reports success even when it has no sound device, and
/// the card would then count as heard.
const SPEAK: &[&str] = &["/bin/sh", "-c", "espeak-ng -s 150 --stdin --stdout | sox -q -t wav - -d"];
const RECORD: &[&str] = &["sox", "-q", "-d", "-ts16", "-r16000", "-c1", "-L", "-"];

/// A command, and its key under `[voice]`.
struct Tool {
    key: &'static str,
    command: CommandLine,
}

/// The commands, all known to be there.
pub(crate) struct Devices {
    speak: Tool,
    record: Tool,
    recognise: Tool,
}

impl Devices {
    /// Finds the commands, or names every one that is missing.
    pub(crate) fn find(config: &VoiceConfig) -> anyhow::Result<Self> {
        let whisper = Whisper::of(&Home::from_env()?);
        let is_missing = |program: &&str| which::which(program).is_err();
        let lacks = |programs: &[&str]| {
            let missing: Vec<_> = programs.iter().copied().filter(is_missing).collect();
            (!missing.is_empty()).then(|| format!("run `sudo apt install {}`", missing.join(" ")))
        };
        let mut faults = Vec::new();
        let mut tool = |key, configured: &Option<CommandLine>, default, remedy: Option<String>| {
            faults.extend(match configured {
                Some(CommandLine { program, .. }) => is_missing(&program.as_str()).then(|| {
                    format!(
                        "{program} is missing: install it, or correct voice.{key} in config.toml"
                    )
                }),
                None => remedy
                    .map(|remedy| format!("To {key}, {remedy}, or set voice.{key} in config.toml")),
            });
            Tool { key, command: configured.clone().unwrap_or(default) }
        };
        let line = |words: &[&str]| CommandLine {
            program: words[0].to_owned(),
            arguments: words[1..].iter().map(|word| (*word).to_owned()).collect(),
        };
        let devices = Self {
            speak: tool("speak", &config.speak, line(SPEAK), lacks(&["espeak-ng", "sox"])),
            record: tool("record", &config.record, line(RECORD), lacks(&["sox"])),
            recognise: tool(
                "recognise",
                &config.recognise,
                whisper.command(config),
                (!whisper.is_installed()).then(|| "run `myclaw voice setup`".to_owned()),
            ),
        };
        ensure!(faults.is_empty(), "voice cannot start:\n{}", faults.join("\n"));
        Ok(devices)
    }

    /// Starts saying `text`.
    pub(crate) fn speak(&self, text: &str) -> anyhow::Result<Job> {
        let mut input = tempfile::tempfile()?;
        writeln!(input, "{text}").and_then(|()| input.rewind())?;
        Job::start(&self.speak, input, None)
    }

    /// Starts recognising an utterance, which is the command's standard input too.
    pub(crate) fn recognise(&self, utterance: &Utterance) -> anyhow::Result<Job> {
        let mut file = tempfile::Builder::new().prefix("myclaw").suffix(".wav").tempfile()?;
        file.write_all(&utterance.wav)?;
        Job::start(&self.recognise, file.reopen()?, Some(file))
    }

    /// Opens the microphone.
    pub(crate) fn record(&self) -> anyhow::Result<Microphone> {
        let job = Job::start(&self.record, File::open("/dev/null")?, None)?;
        Ok(Microphone { job, splitter: Splitter::default() })
    }
}

/// A running command. Dropping it ends the command and all that it started.
pub(crate) struct Job {
    name: String,
    child: Child,
    is_reaped: bool,
    output: File,
    errors: File,
    kept: Vec<u8>,
    _sound: Option<NamedTempFile>,
}

impl AsFd for Job {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.output.as_fd()
    }
}

impl Job {
    fn start(tool: &Tool, input: File, sound: Option<NamedTempFile>) -> anyhow::Result<Self> {
        let CommandLine { program, arguments } = &tool.command;
        let name = format!("voice.{}", tool.key);
        let path = sound.as_ref().map_or(Path::new(FILE), NamedTempFile::path).to_string_lossy();
        let errors = tempfile::tempfile()?;
        let mut child = Command::new(program)
            .args(arguments.iter().map(|argument| argument.replace(FILE, &path)))
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        let output = File::from(OwnedFd::from(child.stdout.take().context("it has no output")?));
        rustix::io::ioctl_fionbio(&output, true)?;
        Ok(Self { name, child, is_reaped: false, output, errors, kept: Vec::new(), _sound: sound })
    }

    /// Reads what it has written so far, and says whether that was the end.
    fn drain(&mut self, into: &mut Vec<u8>) -> io::Result<bool> {
        match (&self.output).take(OUTPUT_BYTES_MAX).read_to_end(into) {
            Ok(length) => Ok((length as u64) < OUTPUT_BYTES_MAX),
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
            Err(cause) => Err(cause),
        }
    }

    /// All its output, once it has ended well. It does not wait.
    pub(crate) fn result(&mut self) -> anyhow::Result<Option<String>> {
        let status = self.child.try_wait()?;
        self.is_reaped = status.is_some();
        let mut kept = std::mem::take(&mut self.kept);
        let is_closed = self.drain(&mut kept)?;
        if kept.len() as u64 > OUTPUT_BYTES_MAX {
            bail!("{} writes far more than words: check it in config.toml", self.name);
        }
        self.kept = kept;
        match status {
            Some(status) if !status.success() => Err(self.failure(&format!("failed ({status})"))),
            Some(_) if is_closed => Ok(Some(String::from_utf8_lossy(&self.kept).into_owned())),
            _ => Ok(None),
        }
    }

    fn failure(&mut self, what: &str) -> anyhow::Error {
        let said = self
            .errors
            .rewind()
            .and_then(|()| io::read_to_string((&self.errors).take(OUTPUT_BYTES_MAX)));
        let said = said.unwrap_or_default();
        let last =
            said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it gave no reason");
        anyhow::anyhow!(
            "{} {what}: {last}\nCheck the sound device, and that command under [voice] in config.toml.",
            self.name
        )
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Once it is reaped, its number may go to a stranger.
        if !self.is_reaped {
            signals::send_to_group(self.child.id(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

/// An open microphone.
pub(crate) struct Microphone {
    pub job: Job,
    splitter: Splitter,
}

impl Microphone {
    /// The utterances that have ended since this was last called. It does not wait.
    pub(crate) fn hear(&mut self) -> anyhow::Result<Vec<Utterance>> {
        let mut sound = Vec::new();
        if self.job.drain(&mut sound)? && sound.is_empty() {
            return Err(self.job.failure("ended, and has to record until it is stopped"));
        }
        Ok(self.splitter.hear(&sound))
    }
}
