//! `myclaw request`.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use serde_json::{Map, Value};

use crate::approval::{Channel, Millis, RequestId, Reversibility, Risk, Timestamp, TraceId};
use crate::channel::terminal::{self, Attended};
use crate::client::{self, Asking};
use crate::config::parse_span;
use crate::home::{Home, own_sender};
use crate::protocol::{ApprovalRequest, MESSAGE_BYTES_MAX};
use crate::text::mask;
use crate::text::output;

/// A request that is within the daemon's limit can be several times as long once it is indented.
const INPUT_BYTES_MAX: usize = 8 * MESSAGE_BYTES_MAX;

#[derive(clap::Args)]
#[command(after_help = "\
With no options, the request is read from standard input as one JSON object.
The exit status is 0 if it is granted, 77 if it is denied, and 75 if nobody answered in time.

Example:
  myclaw request --tool-name deploy --effect-class deploy:staging --summary 'Ship build 42'")]
pub(super) struct Args {
    #[command(flatten)]
    flags: Option<Flags>,
}

#[derive(clap::Args)]
#[group(requires_all = ["tool_name", "effect_class", "summary"])]
struct Flags {
    /// The tool that would run
    #[arg(long, visible_alias = "tool", value_name = "NAME", required = false)]
    tool_name: String,
    /// A verb and a narrow scope, such as 'fs_write:~/out/*'
    #[arg(long, visible_alias = "class", value_name = "CLASS", required = false)]
    effect_class: String,
    /// What it is for, in one line
    #[arg(long, value_name = "TEXT", required = false)]
    summary: String,
    /// reversible, reversible_with_cost or irreversible [default: irreversible]
    #[arg(long, value_name = "LEVEL")]
    reversibility: Option<Reversibility>,
    /// medium or high [default: medium]
    #[arg(long, value_name = "LEVEL")]
    risk: Option<Risk>,
    /// The tool's arguments, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = parse_object)]
    args: Option<Map<String, Value>>,
    /// A path that it changes; can be repeated
    #[arg(long = "target", value_name = "PATH")]
    targets: Vec<PathBuf>,
    /// A further effect; can be repeated
    #[arg(long = "extra-class", value_name = "CLASS")]
    extra_classes: Vec<String>,
    /// Who asks [default: cli:<user>]
    #[arg(long)]
    sender: Option<String>,
    /// cli, telegram or voice, which sets the timeout [default: cli]
    #[arg(long)]
    channel: Option<Channel>,
    /// Give up sooner than the channel would, such as after 30s
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    timeout: Option<Millis>,
    /// The folder that relative paths start from [default: this one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Names the request, so that it can be asked again safely
    #[arg(long, value_name = "UUID")]
    request_id: Option<RequestId>,
    /// The piece of work that it belongs to, and is undone with
    #[arg(long, value_name = "UUID")]
    trace_id: Option<TraceId>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut request = args.flags.map_or_else(from_input, from_flags)?;
    request.cwd = request.cwd.or_else(|| std::env::current_dir().ok());
    request.validate()?;
    let home = Home::from_env()?;
    let mut asking = Asking::send(&home, request)?;
    match terminal::attend_elsewhere(&home, &mut asking)? {
        Attended::Verdict(approval) => {
            output::json(&approval)?;
            Ok(client::exit_code(&approval).into())
        }
        Attended::Interrupted { signal, approval } => {
            match approval {
                // Nobody gets this grant, so the record must not suggest that the action ran.
                Some(grant) if grant.granted => {
                    let end = crate::protocol::FinishParams::new(
                        grant.request_id,
                        crate::approval::Outcome::Stopped,
                    );
                    asking.into_client().call(&end)?;
                }
                Some(refusal) => output::json(&refusal)?,
                None => {}
            }
            Ok(crate::platform::signals::exit_code(signal).into())
        }
    }
}

fn parse_object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

fn from_flags(flags: Flags) -> anyhow::Result<ApprovalRequest> {
    let plain = ApprovalRequest::new(
        flags.sender.as_deref().map_or_else(own_sender, Into::into),
        flags.tool_name,
        flags.effect_class.as_str().into(),
        flags.summary,
        flags.reversibility.unwrap_or(Reversibility::Irreversible),
        flags.risk.unwrap_or(Risk::Medium),
    );
    Ok(ApprovalRequest {
        request_id: flags.request_id,
        trace_id: flags.trace_id,
        channel: flags.channel.unwrap_or(plain.channel),
        args: flags.args.unwrap_or_default(),
        timeout_at: flags.timeout.map(|timeout| Timestamp::from(chrono::Utc::now()) + timeout),
        cwd: flags.cwd.map(std::path::absolute).transpose().context("--cwd cannot be used")?,
        targets: flags.targets,
        extra_classes: flags.extra_classes.iter().map(|class| class.as_str().into()).collect(),
        ..plain
    })
}

fn from_input() -> anyhow::Result<ApprovalRequest> {
    const HELP: &str = "give options, or one JSON object on standard input: `myclaw request --help` has an example";
    if io::stdin().is_terminal() {
        bail!("there is no request: {HELP}");
    }
    let mut bytes = Vec::new();
    io::stdin().take(INPUT_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > INPUT_BYTES_MAX {
        bail!(
            "the request is past the limit of 1 MiB: send less, such as a digest in place of content"
        );
    }
    let text =
        String::from_utf8(bytes).context("the request is not UTF-8 text: save it as that")?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    if text.trim().is_empty() {
        bail!("standard input is empty: {HELP}");
    }
    match serde_json::from_str(text) {
        Ok(Value::Object(_)) => {}
        Ok(_) => bail!("the request is not a JSON object: {HELP}"),
        Err(cause) => bail!("malformed JSON ({cause}): correct it, and give one object"),
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(
        |cause| {
            let cause: String = mask(&cause.to_string()).chars().take(1000).collect();
            anyhow::anyhow!("the request cannot be used: {cause}. Correct it, and ask again")
        },
    )
}
