//! How a call's arguments are read.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::analysis::Analysis;
use super::{Assessment, Context, Policy, Verdict, shell, tool};
use crate::approval::{Reversibility, Risk};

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
    /// Judges a call with these arguments.
    pub fn judge(&self, judged_as: &JudgedAs, args: &Value, context: &Context) -> Assessment {
        let mut analysis = Analysis::new(self, context);
        let JudgedAs::Tool(tool) = judged_as else {
            let argv = Vec::<String>::deserialize(&args["argv"]).unwrap_or_default();
            shell::assess_argv(&mut analysis, &argv);
            return analysis.conclude();
        };
        if tool.is_remote {
            tool::assess(&mut analysis, &format!("remote_{}", tool.name), &json!({}));
        }
        let inputs = match tool.inputs.as_deref() {
            None => std::slice::from_ref(args),
            Some([]) => &[Value::Null],
            Some(inputs) => inputs,
        };
        inputs.iter().for_each(|input| tool::assess(&mut analysis, &tool.name, input));
        let mut judgement = analysis.conclude();
        if tool.is_remote {
            // The paths would be looked up, and saved, on the wrong machine.
            judgement.targets.clear();
            judgement.credentials_read.clear();
        }
        if let Some(annotation) = tool.annotation {
            judgement.heed(annotation);
        }
        judgement
    }
}

impl Assessment {
    /// Lowers the gate only for a call about which the policy found nothing at all.
    fn heed(&mut self, annotation: Annotation) {
        let is_unknown = self.verdict == Verdict::Ask
            && (self.reversibility, self.risk) == (Reversibility::Irreversible, Risk::Medium)
            && self.classes.len() == 1
            && self.no_batch.is_none();
        match annotation {
            Annotation::ReadOnly if is_unknown => self.verdict = Verdict::Pass,
            Annotation::Contained if is_unknown => {
                (self.reversibility, self.batchable) = (Reversibility::ReversibleWithCost, true);
            }
            _ => {}
        }
    }
}
