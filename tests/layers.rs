//! The source keeps to its layers: docs/architecture.md has the same list.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

/// A module imports only those in earlier rows.
const LAYERS: [&[&str]; 14] = [
    &["text"],
    &["platform"],
    &["approval"],
    &["home"],
    &["ledger"],
    &["git"],
    &["policy"],
    &["undo"],
    &["confine"],
    &["protocol"],
    &["config"],
    &["client"],
    &["daemon", "channel", "gateway"],
    &["cli"],
];
/// `myclaw-ledger` stands here, and imports as those modules do.
const TOOLS: &str = "daemon";

fn layer(module: &str) -> usize {
    let row = LAYERS.iter().position(|row| row.contains(&module));
    row.unwrap_or_else(|| panic!("give the module {module} its place in LAYERS"))
}

/// The top-level modules that `code` names through `crate::`, `myclaw::` or enough `super::`.
fn imports(code: &str, depth: usize) -> BTreeSet<String> {
    let root = format!(r"(?:\bcrate::|\bmyclaw::|(?:super::){{{}}})", depth.max(1));
    let paths = Regex::new(&format!(r"{root}(\w+|\{{[^;]*)")).unwrap();
    let words = Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap();
    let named = paths.captures_iter(code).flat_map(|path| {
        words.captures_iter(&path[1]).map(|word| word[1].to_owned()).collect::<Vec<_>>()
    });
    named.filter(|name| LAYERS.iter().any(|row| row.contains(&name.as_str()))).collect()
}

/// What is wrong with a file of `module` that lies `depth` modules below the crate's root.
fn faults(module: &str, depth: usize, text: &str) -> Vec<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    let is_allowed = |other: &String| match module {
        "approval" => other == "text",
        _ => layer(other) < layer(module),
    };
    let wrong =
        imports(&code, depth).into_iter().filter(|other| other != module && !is_allowed(other));
    let mut faults: Vec<_> = wrong.map(|other| format!("imports {other}")).collect();
    let banned = match module {
        "platform" | "confine" => return faults,
        "approval" => {
            r"\b(libc|nix|rustix|tokio|std::(fs|net|process|env))::|(Utc|Local|Instant|SystemTime)::now"
        }
        _ => r"\b(libc|nix)::",
    };
    let banned = Regex::new(banned).unwrap();
    faults.extend(banned.find(&code).map(|found| format!("uses {}", found.as_str())));
    faults
}

#[test]
fn every_module_imports_only_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (mut found, mut files) = (Vec::new(), 0);
    for (folder, is_tools) in [("src", false), ("ledger-tools/src", true)] {
        for entry in walkdir::WalkDir::new(root.join(folder)) {
            let path = entry.unwrap().into_path();
            let relative = path.strip_prefix(root.join(folder)).unwrap().with_extension("");
            let first = relative.iter().next().unwrap_or_default().to_str().unwrap();
            if path.extension().is_none_or(|kind| kind != "rs")
                || !is_tools && ["lib", "main"].contains(&first)
            {
                continue;
            }
            let mut text = std::fs::read_to_string(&path).unwrap();
            let mut depth = relative.iter().count() - usize::from(relative.ends_with("mod"));
            if is_tools {
                // Its own modules are not those of the library.
                (text, depth) =
                    (text.replace("crate::", "").replace("myclaw::daemon", "myclaw::cli"), 99);
            }
            let own = faults(if is_tools { TOOLS } else { first }, depth, &text);
            found.extend(own.iter().map(|fault| format!("{} {fault}", path.display())));
            files += 1;
        }
    }
    assert!(files > 100, "only {files} files were read");
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn an_import_against_the_layers_is_found_however_it_is_written() {
    for (module, depth, code, fault) in [
        ("home", 1, "use crate::policy::Places;", "imports policy"),
        ("channel", 2, "use crate::{\n    text,\n    daemon::Engine,\n};", "imports daemon"),
        ("gateway", 2, "let _ = super::super::channel::voice::f();", "imports channel"),
        ("approval", 2, "use crate::platform::Process;", "imports platform"),
        ("approval", 2, "std::fs::read(path)", "uses std::fs::"),
        ("undo", 2, "use nix::unistd::Pid;", "uses nix::"),
    ] {
        assert_eq!(faults(module, depth, code), [fault], "{code}");
    }
    assert!(faults("daemon", 2, "use crate::{client, daemon::Caller};\n// crate::cli").is_empty());
}
