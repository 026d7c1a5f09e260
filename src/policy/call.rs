//! The ways into an analysis: a call as a gateway sends it, and its simpler forms.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::analysis::Analysis;
use super::{Context, Effects, Policy, shell, tool};
use crate::approval::Change;

/// What kind of call it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JudgedAs {
    /// The program and the arguments under `argv`, which no shell will expand.
    Program,
    /// A tool of an agent host or of an MCP server.
    Tool(Tool),
}

/// A tool, as Claude Code spells it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tool {
    /// Its name.
    pub name: String,
    /// The inputs that stand for the call's arguments, where those are spelled otherwise.
    pub inputs: Option<Vec<Value>>,
    /// Its paths are on another machine.
    pub is_remote: bool,
    /// What its server says of it, if the person trusts that.
    pub annotation: Option<Annotation>,
}

/// What an MCP server says of a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Annotation {
    /// It changes nothing.
    ReadOnly,
    /// It neither destroys anything nor reaches beyond its server.
    Contained,
}

impl Policy {
    /// The effects of a call with these arguments.
    pub(crate) fn analyse(&self, judged_as: &JudgedAs, args: &Value, context: &Context) -> Effects {
        let JudgedAs::Tool(tool) = judged_as else {
            return self
                .analyse_argv(&Vec::deserialize(&args["argv"]).unwrap_or_default(), context);
        };
        let inputs = match tool.inputs.as_deref() {
            None => std::slice::from_ref(args),
            Some([]) => &[Value::Null],
            Some(inputs) => inputs,
        };
        let mut effects = self.gather(context, |analysis| {
            if tool.is_remote {
                tool::assess(analysis, &format!("remote_{}", tool.name), &json!({}));
            }
            inputs.iter().for_each(|input| tool::assess(analysis, &tool.name, input));
        });
        if tool.is_remote {
            // The paths would be looked up, and saved, on the wrong machine.
            effects.targets.clear();
            effects.credentials_read.clear();
        }
        Effects { annotation: tool.annotation, ..effects }
    }

    /// The effects of a tool call as Claude Code spells it, or of Codex's `apply_patch`.
    pub fn analyse_tool(&self, name: &str, input: &Value, context: &Context) -> Effects {
        self.gather(context, |analysis| tool::assess(analysis, name, input))
    }

    /// The effects of shell text, as the context's shell would read it.
    pub fn analyse_command(&self, command: &str, context: &Context) -> Effects {
        self.gather(context, |analysis| shell::assess_text(analysis, command))
    }

    /// The effects of a program and its arguments, which no shell will expand.
    pub fn analyse_argv(&self, argv: &[String], context: &Context) -> Effects {
        self.gather(context, |analysis| shell::assess_argv(analysis, argv))
    }

    /// The effects of changes to files, as a file tool makes them. The paths are absolute.
    pub(crate) fn analyse_changes<'p>(
        &self,
        changes: impl IntoIterator<Item = (&'p Path, Change)>,
        context: &Context,
    ) -> Effects {
        self.gather(context, |analysis| {
            for (path, change) in changes {
                match change {
                    Change::Read => analysis.read(path),
                    _ => analysis.touch(path.to_owned(), change),
                }
            }
        })
    }

    fn gather(&self, context: &Context, follow: impl FnOnce(&mut Analysis<'_>)) -> Effects {
        let mut analysis = Analysis::new(self, context);
        follow(&mut analysis);
        analysis.finish()
    }
}
