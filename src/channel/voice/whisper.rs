//! The default recogniser: OpenAI's Whisper, run by CTranslate2 in a Python environment of its own.
//!
//! It decides what was said, so it lives among myclaw's own files, which no agent may change.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, ensure};

use super::devices::FILE;
use crate::config::{CommandLine, VoiceConfig};
use crate::home::Home;

const REQUIREMENTS: &str = include_str!("whisper/requirements.txt");
const CONVERT: &str = include_str!("whisper/convert.py");
const RECOGNISE: &str = include_str!("whisper/recognise.py");
/// Keeps Python from importing anything from the current folder, which may be an agent's.
const ISOLATED: &str = "-I";

/// Where the recogniser is, or would be, installed.
pub(crate) struct Whisper(PathBuf);

impl Whisper {
    /// That of one home.
    pub(crate) fn of(home: &Home) -> Self {
        Self(home.state_dir().join("voice"))
    }

    fn python(&self) -> PathBuf {
        self.0.join("python/bin/python")
    }

    /// Written last. It holds the requirements, so a release that needs others is noticed.
    fn receipt(&self) -> PathBuf {
        self.0.join("installed")
    }

    /// Whether a set-up has been completed, and its Python is still there.
    pub(crate) fn is_installed(&self) -> bool {
        self.python().exists()
            && fs::read_to_string(self.receipt()).is_ok_and(|text| text == REQUIREMENTS)
    }

    /// Downloads and installs it, in place of whatever an earlier try left. `announce` gets each step.
    pub(crate) fn install(&self, announce: impl Fn(&str)) -> anyhow::Result<()> {
        if self.0.exists() {
            fs::remove_dir_all(&self.0)?;
        }
        fs::create_dir(&self.0)?;
        announce(&format!("Making a Python environment in {}", self.0.display()));
        run(Command::new("python3").args([ISOLATED, "-m", "venv"]).arg(self.0.join("python")))
            .context("it takes Python 3.10 or later: `sudo apt install python3-venv`")?;
        announce("Installing CTranslate2 from PyPI");
        let pip = [ISOLATED, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"];
        run(Command::new(self.python())
            .args(pip)
            .arg("--only-binary=:all:")
            .args(REQUIREMENTS.lines()))
        .context(
            "CTranslate2 was not installed: check the network, and that Python is 3.10 or later",
        )?;
        announce("Downloading openai/whisper-base (290 MB) from Hugging Face");
        run(Command::new(self.python()).args([ISOLATED, "-c", CONVERT]).arg(&self.0)).context(
            "the model was not installed: check the network and the disk, and try again",
        )?;
        Ok(fs::write(self.receipt(), REQUIREMENTS)?)
    }

    pub(super) fn command(&self, config: &VoiceConfig) -> CommandLine {
        let (folder, language) =
            (self.0.to_string_lossy(), config.language.as_deref().unwrap_or("en"));
        let arguments =
            [ISOLATED, "-c", RECOGNISE, &folder, language, config.keyword.as_str(), FILE];
        CommandLine {
            program: self.python().to_string_lossy().into_owned(),
            arguments: arguments.map(str::to_owned).into(),
        }
    }
}

fn run(command: &mut Command) -> anyhow::Result<()> {
    let status = command.env("HF_HUB_DISABLE_TELEMETRY", "1").status()?;
    ensure!(status.success(), "Python failed ({status})");
    Ok(())
}
