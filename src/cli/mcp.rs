//! `myclaw mcp`.

use std::process::ExitCode;

use anyhow::Context;

use crate::approval::Millis;
use crate::config::parse_span;
use crate::gateway::call::PATIENCE;
use crate::gateway::mcp::{self, Options, check_name, server_name};

#[derive(clap::Args)]
#[command(
    after_help = "In your MCP client's settings, put `myclaw mcp --` before the server's command."
)]
pub(super) struct Args {
    /// The server's name in senders, classes and policy rules [default: from its command]
    #[arg(long, value_parser = check_name)]
    name: Option<String>,
    /// Believe the server's annotations: read-only tools pass, and harmless ones can be batched
    #[arg(long)]
    trust_annotations: bool,
    /// Refuse a call after this long. Keep it below the client's own limit
    /// [default: 55s, or `timeout.cli` if the client asks for progress]
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    timeout: Option<Millis>,
    /// Refuse a call once no approver has been reachable for this long
    #[arg(long, value_name = "TIME", value_parser = parse_span, default_value = PATIENCE)]
    patience: Millis,
    /// The server's command
    #[arg(required = true, trailing_var_arg = true, value_name = "SERVER")]
    command: Vec<String>,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (program, arguments) = args.command.split_first().context("give the server's command")?;
    let options = Options {
        name: args.name.unwrap_or_else(|| server_name(&args.command)),
        trusts_annotations: args.trust_annotations,
        timeout: args.timeout,
        patience: args.patience,
    };
    mcp::run(program, arguments, options)
}
