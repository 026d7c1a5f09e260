//! Assesses a call to one of an agent host's tools.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;
use wildmatch::WildMatch;

use super::analysis::Analysis;
use super::effects::Weight;
use super::program::{Search, needles};
use super::resolve::absolute;
use super::rule::{Effect, ToolRule};
use super::{Policy, PolicyConfig, patch, shell};
use crate::approval::Change;

/// A host's own bookkeeping. The calls of a subagent or a skill reach the hook one by one.
#[rustfmt::skip]
const BOOKKEEPING: &[&str] = &[
    "Glob", "LS", "LSP", "WebSearch", "ToolSearch", "TodoRead", "TodoWrite", "Task", "Agent",
    "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop", "BashOutput",
    "KillShell", "KillBash", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "exit_plan_mode",
    "Skill", "CronList", "ListMcpResourcesTool", "StructuredOutput", "update_plan",
    "request_user_input", "spawn_agent", "wait_agent", "close_agent", "tool_search",
    "list_mcp_resources", "list_mcp_resource_templates", "list_agent_models", "ListAgents",
    "ReportFindings", "ScheduleWakeup", "SubagentHandback", "SendMessage", "WaitForMcpServers",
    "DeferredToolPlaceholder", "RefreshMcpTools", "ReadNotifications", "PushNotification",
    "ShowOnboardingRolePicker", "OfferChromeSetup", "ProposeSkills", "ProposeGoal", "CronDelete",
    "ReadMcpResourceTool", "ReadMcpResourceDirTool", "Workflow",
];

/// A host's own tools that have an effect.
const ACTING: &[(&str, Weight, &str)] = &[
    ("EnterWorktree", Weight::COSTLY, "it makes a git worktree and works there"),
    ("ExitWorktree", Weight::UNKNOWN, "it leaves a git worktree, and may remove it"),
    ("CronCreate", Weight::COSTLY, "it schedules a prompt to run later"),
    ("RemoteTrigger", Weight::DESTRUCTIVE, "it manages agents that run elsewhere"),
    ("Artifact", Weight::DESTRUCTIVE, "it publishes a file as a web page"),
    ("Projects", Weight::DESTRUCTIVE, "it can change documents that are kept elsewhere"),
    ("PowerShell", Weight::UNKNOWN, "myclaw does not read PowerShell"),
];

/// The tools that are judged by their input, and other hosts' names for them where those differ by
/// more than letter case.
#[rustfmt::skip]
const JUDGED: &[&str] = &[
    "Bash", "Monitor", "Write", "Edit", "MultiEdit", "NotebookEdit", "Read", "NotebookRead", "Grep",
    "WebFetch", "apply_patch", "view_image", "shell", "shell_command", "exec_command",
    "run_shell_command", "write_file", "read_file", "read_many_files", "replace", "grep_search",
    "search_file_content", "web_fetch", "list_directory", "google_web_search",
];

/// The keys under which a tool that has no rule usually names a path.
#[rustfmt::skip]
const PATH_KEYS: &[&str] = &[
    "path", "paths", "file_path", "file", "filename", "source", "destination", "directory",
];

/// The rules for widely used MCP servers. They are read only for a call to one.
pub(super) fn built_in_tools(name: &str) -> &'static [ToolRule] {
    static RULES: LazyLock<Vec<ToolRule>> = LazyLock::new(|| {
        let config = toml::from_str::<PolicyConfig>(include_str!("rules/tools.toml"));
        config.map(|config| config.tool).unwrap_or_default()
    });
    if name.starts_with("mcp__") { &RULES } else { &[] }
}

fn matching<'r>(rule: &'r ToolRule, name: &str) -> impl Iterator<Item = &'r String> {
    rule.names.iter().filter(move |pattern| WildMatch::new(pattern).matches(name))
}

fn built_in_rule(name: &str) -> Option<&'static ToolRule> {
    built_in_tools(name).iter().find(|rule| matching(rule, name).next().is_some())
}

/// The person's first rule for a tool, but for one that another narrows down.
fn personal_rule<'p>(policy: &'p Policy, name: &str) -> Option<&'p ToolRule> {
    let all =
        || policy.tools.iter().flat_map(|rule| matching(rule, name).map(move |own| (rule, own)));
    all()
        .find(|(_, own)| !all().any(|(_, other)| ToolRule::narrows(other, own)))
        .map(|(rule, _)| rule)
}

/// The built-in rule for a tool, or else the person's.
pub(super) fn rule_for<'p>(policy: &'p Policy, name: &str) -> Option<&'p ToolRule> {
    built_in_rule(name).or_else(|| personal_rule(policy, name))
}

impl ToolRule {
    /// Whether `pattern` matches only some of the tools that `wider` does, and so comes first.
    pub(crate) fn narrows(pattern: &str, wider: &str) -> bool {
        WildMatch::new(wider).matches(pattern) && !WildMatch::new(pattern).matches(wider)
    }

    /// A tool that myclaw judges itself and that `pattern` matches, for which a person's rule is
    /// refused.
    pub(crate) fn built_in_match(pattern: &str) -> Option<&'static str> {
        let matcher = WildMatch::new_case_insensitive(pattern);
        let hosts = JUDGED.iter().chain(BOOKKEEPING).chain(ACTING.iter().map(|(name, ..)| name));
        let mut servers = built_in_tools("mcp__").iter().flat_map(|rule| &rule.names);
        (hosts.copied().find(|name| matcher.matches(name)))
            .or_else(|| servers.find(|known| overlaps(pattern, known)).map(String::as_str))
    }

    /// Whether one tool may match both rules. Where that is hard to tell, it may.
    pub(crate) fn shares_tool(&self, other: &Self) -> bool {
        let may_meet = |a: &str, b: &str| {
            let [a, b] = [a, b].map(|pattern| Vec::from_iter(pattern.split(['*', '?'])));
            let (starts, ends) = ([a[0], b[0]], [a[a.len() - 1], b[b.len() - 1]]);
            if a.len() == 1 && b.len() == 1 {
                return a == b;
            }
            (starts[0].starts_with(starts[1]) || starts[1].starts_with(starts[0]))
                && (ends[0].ends_with(ends[1]) || ends[1].ends_with(ends[0]))
        };
        self.names.iter().any(|own| other.names.iter().any(|name| may_meet(own, name)))
    }

    /// Whether its tools get a card every time, under their own names.
    pub(crate) fn grants_nothing(&self) -> bool {
        self.effect == Effect::Destroy && self.class.is_none()
    }

    /// What it changes as a person's rule, in clauses.
    pub fn changes(&self) -> Vec<String> {
        let keys = [&self.fetches, &self.creates, &self.moves, &self.writes, &self.deletes];
        let meaning = match self.effect {
            Effect::None if keys.iter().all(|keys| keys.is_empty()) => "runs with no card",
            Effect::None => "is judged by the files or addresses that it names",
            Effect::Change | Effect::Build => "can be covered by a batch",
            Effect::Unknown => "counts as not understood",
            Effect::Destroy => "gets a card every time",
        };
        self.names.iter().map(|name| format!("{name} {meaning}")).collect()
    }
}

/// Whether a person's pattern is aimed at tools that a built-in pattern for an MCP server matches.
/// Nearly any two patterns share some contrived name, and for such a name the built-in rule wins.
fn overlaps(pattern: &str, known: &str) -> bool {
    let covers = |wide: &str, narrow: &str| WildMatch::new(wide).matches(&narrow.replace('*', ""));
    let meet = |a: &str, b: &str| covers(a, b) || covers(b, a);
    let by_parts = pattern.rsplit_once("__").zip(known.rsplit_once("__"));
    meet(pattern, known)
        || by_parts.is_some_and(|((server, tool), (known_server, known_tool))| {
            known_server != "mcp__*" && meet(server, known_server) && meet(tool, known_tool)
        })
}

pub(super) fn assess(analysis: &mut Analysis<'_>, name: &str, input: &Value) {
    let text = |key: &str| input.get(key).and_then(Value::as_str);
    let understood = match name {
        "Bash" | "Monitor" => text("command").map(|command| shell::assess_text(analysis, command)),
        "Write" => write(analysis, text("file_path")),
        "Edit" | "MultiEdit" => edit(analysis, text("file_path")),
        "NotebookEdit" => edit(analysis, text("notebook_path")),
        "Read" => read(analysis, text("file_path")),
        "NotebookRead" => read(analysis, text("notebook_path")),
        "view_image" => read(analysis, text("path")),
        "Grep" => grep(analysis, input),
        "WebFetch" => text("url").and_then(|url| fetch(analysis, url)),
        "apply_patch" => text("command").or(text("patch")).map(|text| {
            apply_patch(analysis, text, &analysis.context.cwd.clone());
        }),
        "Agent" | "Task" if text("isolation").is_some_and(|place| place != "none") => {
            isolated_agent(analysis, name, text("isolation") == Some("worktree"))
        }
        _ if BOOKKEEPING.contains(&name) => Some(()),
        _ => other_tool(analysis, name, input),
    };
    if understood.is_none() {
        unknown(analysis, name, input, format!("the input of {name} is not as expected"));
    }
}

fn other_tool(analysis: &mut Analysis<'_>, name: &str, input: &Value) -> Option<()> {
    if let Some((_, weight, why)) = ACTING.iter().find(|(tool, ..)| *tool == name) {
        analysis.effect(class_of(name), *weight, *why);
        if *weight < Weight::UNKNOWN {
            return Some(());
        }
    } else if let Some(rule) = built_in_rule(name) {
        return by_rule(analysis, rule, name, input);
    } else if let Some(rule) = personal_rule(analysis.policy, name) {
        // A person's rule does not open credentials by leaving out the key that names them.
        let changed = [&rule.creates, &rule.moves, &rule.writes, &rule.deletes];
        let is_changed = |key: &str| changed.into_iter().flatten().any(|own| own == key);
        let others = PATH_KEYS.iter().filter(|key| !is_changed(key));
        for path in others.filter_map(|key| paths_at(input, key)).flatten() {
            read(analysis, Some(path));
        }
        return by_rule(analysis, rule, name, input);
    }
    unknown(analysis, name, input, format!("no rule describes the tool {name}"));
    Some(())
}

/// A subagent in a worktree makes one, with a branch. Any other works where no hook sees it.
fn isolated_agent(analysis: &mut Analysis<'_>, name: &str, in_worktree: bool) -> Option<()> {
    let (place, weight, why) = match in_worktree {
        true => ("worktree", Weight::COSTLY, "it makes a git worktree for a subagent"),
        false => ("remote", Weight::DESTRUCTIVE, "it sends the project to a subagent elsewhere"),
    };
    analysis.effect(format!("tool_call:{name}_{place}"), weight, why);
    Some(())
}

/// Records the changes of a Codex patch.
pub(super) fn apply_patch(analysis: &mut Analysis<'_>, text: &str, cwd: &Path) {
    match patch::changes(text) {
        Ok(changes) => {
            for change in changes {
                analysis.touch(cwd.join(change.path), change.change);
                if change.path.starts_with("~/") {
                    analysis.touch(path_of(analysis, change.path), change.change);
                }
            }
        }
        Err(error) => analysis.effect("tool_call:apply_patch", Weight::UNKNOWN, error.to_string()),
    }
}

/// The host of a web address, where every client would agree on it.
pub(super) fn host_of(address: &str) -> Option<String> {
    let (_, rest) = address.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let is_plain = |c: char| c.is_alphanumeric() || "-._:@[]%".contains(c);
    let url = url::Url::parse(address).ok()?;
    let agreed = authority.chars().all(is_plain) && authority.matches('@').count() < 2;
    let host = url.host_str().filter(|_| agreed && matches!(url.scheme(), "http" | "https"))?;
    Some(host.trim_end_matches('.').to_owned())
}

pub(super) fn fetch(analysis: &mut Analysis<'_>, address: &str) -> Option<()> {
    let host = host_of(address)?;
    analysis.effect(format!("web_fetch:{host}"), Weight::COSTLY, format!("it fetches from {host}"));
    Some(())
}

fn path_of(analysis: &Analysis<'_>, text: &str) -> PathBuf {
    absolute(Path::new(text), &analysis.context.cwd, analysis.policy.home())
}

fn write(analysis: &mut Analysis<'_>, path: Option<&str>) -> Option<()> {
    let path = path_of(analysis, path.filter(|path| !path.is_empty())?);
    if !is_plan(analysis, &path) {
        analysis.touch(path, Change::Write);
    }
    Some(())
}

/// A host shows its model the lines around an edit, so the never list for reads holds too.
fn edit(analysis: &mut Analysis<'_>, path: Option<&str>) -> Option<()> {
    let resolved = analysis.resolve(&path_of(analysis, path?));
    analysis.reads.extend(resolved.map(|resolved| resolved.real));
    write(analysis, path)
}

/// Whether `path` is a host's own notes on what it plans to do, and no link to another file.
fn is_plan(analysis: &Analysis<'_>, path: &Path) -> bool {
    let policy = analysis.policy;
    let is_in_plans =
        |real: PathBuf| real.parent() == Some(&policy.real_home.join(".claude/plans"));
    path.extension().is_some_and(|extension| extension == "md")
        && analysis.resolve(path).is_ok_and(|resolved| {
            resolved.location == resolved.real
                && policy.forbidden(&resolved.real, false).is_none()
                && policy.never(&[], &[("fs_write", &resolved.real)]).is_none()
                && is_in_plans(resolved.real)
        })
}

fn read(analysis: &mut Analysis<'_>, path: Option<&str>) -> Option<()> {
    analysis.read(&path_of(analysis, path?));
    Some(())
}

/// The host's search is ripgrep, with hidden files included.
fn grep(analysis: &mut Analysis<'_>, input: &Value) -> Option<()> {
    let text = |key: &str| input.get(key).and_then(Value::as_str);
    let root = path_of(analysis, text("path").unwrap_or("."));
    analysis.read(&root);
    let globs = text("glob")
        .filter(|glob| !glob.contains([' ', '!']) && glob.contains(',') == glob.ends_with('}'));
    let search = Search {
        needles: text("pattern").and_then(|pattern| needles(pattern, false)),
        includes: globs.map(str::to_owned).into_iter().collect(),
        heeds_gitignore: text("glob").is_none() && input["no_ignore"] != true,
        prints_no_lines: matches!(text("output_mode"), Some("files_with_matches" | "count")),
        ..Search::default()
    };
    search.check(analysis, &root);
    Some(())
}

fn class_of(name: &str) -> String {
    match name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
        Some((server, tool)) => format!("mcp_call:{server}/{tool}"),
        None => format!("tool_call:{name}"),
    }
}

/// The one path or the list of paths under a key, or `None` if it holds anything else.
fn paths_at<'v>(input: &'v Value, key: &str) -> Option<Vec<&'v str>> {
    match input.get(key)? {
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        single => single.as_str().map(|path| vec![path]),
    }
}

fn by_rule(analysis: &mut Analysis<'_>, rule: &ToolRule, name: &str, input: &Value) -> Option<()> {
    let weight = match rule.effect {
        Effect::None => None,
        Effect::Change | Effect::Build => Some(Weight::COSTLY),
        Effect::Unknown => Some(Weight::UNKNOWN),
        Effect::Destroy => Some(Weight::DESTRUCTIVE),
    };
    if let Some(weight) = weight {
        let (own, server) = (class_of(name), name.rsplit_once("__").map_or("", |(start, _)| start));
        let shared = rule.class.as_ref().map(|class| match server {
            "" => class_of(class),
            _ => class_of(&format!("{server}__{class}")),
        });
        let does = match rule.effect {
            Effect::Unknown => "can do anything",
            Effect::Destroy => "cannot be taken back",
            _ => "makes a change",
        };
        analysis.effect(shared.unwrap_or(own), weight, format!("{name} {does}"));
    }
    let is_given = |key: &&String| input.get(key).is_some_and(|value| !value.is_null());
    let paths = |key: &String| {
        let is_placed =
            |path: &&str| !rule.absolute_paths || path.starts_with('/') || path.starts_with("~/");
        paths_at(input, key).filter(|paths| paths.iter().all(is_placed))
    };
    for key in rule.reads.iter().filter(is_given) {
        paths(key)?.into_iter().try_for_each(|path| read(analysis, Some(path)))?;
    }
    for key in &rule.fetches {
        fetch(analysis, input.get(key)?.as_str()?)?;
    }
    let changes = [
        (&rule.moves, Change::Move),
        (&rule.creates, Change::Create),
        (&rule.writes, Change::Write),
        (&rule.deletes, Change::Remove),
    ];
    for (keys, change) in changes {
        for key in keys {
            paths(key)?
                .into_iter()
                .for_each(|path| analysis.touch(path_of(analysis, path), change));
        }
    }
    analysis.effects.programs.insert(class_of(name).as_str().into());
    (!rule.unknown_keys.iter().any(|key| is_given(&key))).then_some(())
}

fn unknown(analysis: &mut Analysis<'_>, name: &str, input: &Value, why: String) {
    analysis.effect(class_of(name), Weight::UNKNOWN, why);
    for text in PATH_KEYS.iter().filter_map(|key| paths_at(input, key)).flatten().take(100) {
        let Ok(resolved) = analysis.resolve(&path_of(analysis, text)) else { continue };
        let forbidden = &analysis.policy.forbidden;
        if [resolved.location, resolved.real].iter().any(|path| forbidden.why(path, None).is_some())
        {
            analysis.raise_risk();
        }
    }
    let values =
        input.as_object().into_iter().flat_map(|fields| fields.values()).filter_map(Value::as_str);
    if values
        .filter(|text| text.len() < 1 << 16)
        .any(|text| analysis.policy.forbidden.mentions_gate(text))
    {
        analysis.touches_gate();
    }
}
