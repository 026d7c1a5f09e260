//! The agent hosts that myclaw has hooks for. This is their one registration: every list of hosts
//! derives from it, and the compiler asks for a new host's module in `gateway::hook::hosts`.

use crate::words;

words! {
    /// A program that runs an agent, and its hooks. Its senders begin with this word.
    Host {
        /// Claude Code.
        Claude = "claude",
        /// Codex CLI.
        Codex = "codex",
        /// Gemini CLI.
        Gemini = "gemini",
        /// opencode.
        Opencode = "opencode",
    }
}

/// What the rest of myclaw knows about a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HostFacts {
    /// The name that its makers give it.
    pub title: &'static str,
    /// The npm package that it runs from.
    pub package: &'static str,
    /// The files and folders, in a home or a project, that hold its settings.
    pub settings: &'static [&'static str],
    /// The files in those that can turn the hooks off.
    pub hook_files: &'static [&'static str],
    /// The files in the home folder that hold its credentials.
    pub credentials: &'static [&'static str],
    /// How the names of its environment variables begin.
    pub variable_prefix: &'static str,
    /// The variables that lead to its own sockets and session, which no command needs. `*` stands
    /// for any ending.
    pub own_variables: &'static [&'static str],
    /// The variable that moves its settings.
    pub folder_variable: &'static str,
}

impl Host {
    /// What is known about this one.
    pub const fn facts(self) -> HostFacts {
        match self {
            Self::Claude => HostFacts {
                title: "Claude Code",
                package: "@anthropic-ai/claude-code",
                settings: &[".claude"],
                hook_files: &[
                    ".claude/settings.json",
                    ".claude/settings.local.json",
                    ".claude/myclaw-shell",
                ],
                credentials: &[".claude/.credentials.json", ".claude.json"],
                variable_prefix: "CLAUDE",
                own_variables: &[
                    "CLAUDE_CODE_MESSAGING_*",
                    "CLAUDE_CODE_OAUTH_*",
                    "CLAUDE_CODE_SSE_PORT",
                    "CLAUDE_CODE_SESSION_ACCESS_TOKEN",
                    "CLAUDE_CODE_API_KEY_*",
                    "ANTHROPIC_CUSTOM_HEADERS",
                    "ANTHROPIC_FOUNDRY_API_KEY",
                    "AWS_BEARER_TOKEN_BEDROCK",
                ],
                folder_variable: "CLAUDE_CONFIG_DIR",
            },
            Self::Codex => HostFacts {
                title: "Codex",
                package: "@openai/codex",
                settings: &[".codex"],
                hook_files: &[".codex/config.toml", ".codex/hooks.json"],
                credentials: &[".codex/auth.json"],
                variable_prefix: "CODEX",
                own_variables: &["CODEX_API_KEY"],
                folder_variable: "CODEX_HOME",
            },
            Self::Gemini => HostFacts {
                title: "Gemini CLI",
                package: "@google/gemini-cli",
                settings: &[".gemini"],
                hook_files: &[".gemini/settings.json"],
                credentials: &[".gemini/oauth_creds.json"],
                variable_prefix: "GEMINI",
                own_variables: &["GEMINI_CLI_IDE_*"],
                folder_variable: "GEMINI_CLI_HOME",
            },
            Self::Opencode => HostFacts {
                title: "opencode",
                package: "opencode-ai",
                settings: &[".config/opencode", ".opencode", "opencode.json", "opencode.jsonc"],
                hook_files: &[
                    ".config/opencode/opencode.json",
                    ".config/opencode/plugins",
                    ".opencode/plugins",
                ],
                credentials: &[".local/share/opencode/auth.json"],
                variable_prefix: "OPENCODE",
                own_variables: &["OPENCODE_SERVER_*"],
                folder_variable: "XDG_CONFIG_HOME",
            },
        }
    }
}
