//! Gemini CLI's tools, as their equals in Claude Code.

use std::path::{Component, Path, PathBuf};

use anyhow::ensure;
use serde_json::{Value, json};

use super::call::Call;
use super::event::Event;

/// Tools that change nothing outside the host. A subagent's calls reach the hook one by one.
#[rustfmt::skip]
const BOOKKEEPING: &[&str] = &[
    "activate_skill", "ask_user", "complete_task", "enter_plan_mode", "exit_plan_mode",
    "get_internal_docs", "invoke_agent", "list_background_processes", "list_mcp_resources",
    "read_background_output", "tracker_add_dependency", "tracker_create_task", "tracker_get_task",
    "tracker_list_tasks", "tracker_update_task", "tracker_visualize", "update_topic", "write_todos",
];

pub(super) fn translate(call: &mut Call, event: &Event) -> anyhow::Result<()> {
    if let Some(mcp) = &event.mcp_context {
        call.judged_as = format!("mcp__{}__{}", mcp.server_name, mcp.tool_name);
        return Ok(());
    }
    let folder = |call: &Call| locate(call.text("dir_path").unwrap_or("."), &call.cwd);
    let judged_as = match event.tool_name.as_str() {
        "run_shell_command" => {
            call.cwd = folder(call)?;
            call.take_text("dir_path");
            call.description = call.take_text("description");
            "Bash"
        }
        "write_file" => locate_file(call).map(|()| "Write")?,
        "read_file" => locate_file(call).map(|()| "Read")?,
        "replace" => {
            call.description = call.take_text("instruction");
            locate_file(call).map(|()| "Edit")?
        }
        "grep_search" | "search_file_content" => {
            let glob = call.text("include_pattern").or(call.text("include"));
            let pattern = call.text("pattern");
            let path = folder(call)?;
            let mode =
                if call.input["names_only"] == true { "files_with_matches" } else { "content" };
            let grep =
                json!({ "path": path, "glob": glob, "pattern": pattern, "output_mode": mode });
            call.equivalent = Some(grep);
            "Grep"
        }
        "read_many_files" => {
            let patterns = call.input["include"].as_array().into_iter().flatten();
            let reads = patterns.map(|it| many_files(it.as_str().unwrap_or("**"), &call.cwd));
            call.equivalent = Some(reads.collect::<anyhow::Result<_>>()?);
            "Grep"
        }
        "web_fetch" => {
            // The host fetches every word of the prompt that has a scheme.
            let words = call.text("prompt").unwrap_or_default().split_whitespace();
            let urls = words.filter(|word| word.contains("://")).chain(call.text("url"));
            call.equivalent = Some(urls.map(|url| json!({ "url": url })).collect());
            "WebFetch"
        }
        "glob" => "Glob",
        "list_directory" => "LS",
        "google_web_search" => "WebSearch",
        name if BOOKKEEPING.contains(&name) => "TodoWrite",
        name => name,
    };
    call.judged_as = judged_as.to_owned();
    Ok(())
}

/// A search that reads what `pattern` matches: the folder before its first wildcard, and the rest.
fn many_files(pattern: &str, cwd: &Path) -> anyhow::Result<Value> {
    let (folder, glob) = match pattern.find(['*', '?', '[', '{', '(']) {
        Some(wildcard) => pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |at| at + 1)),
        None => (pattern, ""),
    };
    let glob = Some(glob).filter(|glob| !glob.is_empty());
    Ok(json!({ "path": locate(folder, cwd)?, "glob": glob, "output_mode": "content" }))
}

fn locate_file(call: &mut Call) -> anyhow::Result<()> {
    let Some(given) = call.text("file_path") else { return Ok(()) };
    let path = locate(given, &call.cwd)?;
    // The host would search the workspace for a file whose path ends like this, and edit that.
    let is_edit = call.text("old_string").is_some_and(|old| !old.is_empty());
    ensure!(
        !is_edit || given.starts_with('/') || path.exists(),
        "there is no file {}: give the file's absolute path",
        path.display()
    );
    call.input["file_path"] = json!(path);
    Ok(())
}

/// The path that the host makes of `given`: it drops `..` without looking at the disk, and takes
/// `~` for a name. Spellings that it goes on to rewrite are refused, since the card would be wrong.
fn locate(given: &str, cwd: &Path) -> anyhow::Result<PathBuf> {
    let mut path = PathBuf::new();
    for part in cwd.join(given).components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    let is_escape = |it: &[u8]| it[0] == b'%' && it[1..].iter().all(u8::is_ascii_hexdigit);
    let is_rewritten = given.contains('\0')
        || given.starts_with("file:")
        || given.starts_with('@') && !path.exists()
        || given.as_bytes().windows(3).any(is_escape);
    ensure!(
        !is_rewritten,
        "Gemini CLI would rewrite the path {given:?}: give an absolute path with no percent escapes"
    );
    Ok(path)
}
