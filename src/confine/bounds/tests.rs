use super::*;
use crate::policy::{AgentPlaces, Places, PolicyConfig};

/// Bounds on a machine whose paths do not exist here, so that nothing but their text counts.
fn bounds(reach: Reach, targets: &[(&str, Change)], never: &[&str]) -> Bounds {
    let places = Places {
        home: "/nowhere/ada".into(),
        own: vec!["/nowhere/state".into()],
        state: "/nowhere/state".into(),
        agent: AgentPlaces {
            path_dirs: vec!["/nowhere/ada/.cache/tools".into()],
            ..AgentPlaces::default()
        },
    };
    let never = never.iter().map(|pattern| (*pattern).to_owned()).collect();
    let policy = Policy::new(&PolicyConfig { never, ..PolicyConfig::default() }, places).unwrap();
    let extra_reach = ExtraReach {
        hosts: vec!["registry.test:443".into(), "localhost:4873".into()],
        reads: vec![path("~/.npmrc"), path("/nowhere/state/keys")],
        ..ExtraReach::default()
    };
    let targets = targets.iter().map(|(target, change)| (path(target), *change)).collect();
    let mut bounds = Bounds::new(policy, reach, &path(""), targets, extra_reach);
    bounds.project.git_folders = vec![path(".git")];
    bounds
}

/// `~` is the home folder, and a relative path is in the project.
fn path(text: &str) -> PathBuf {
    Path::new("/nowhere/ada/project").join(text.replace('~', "/nowhere/ada")).components().collect()
}

fn word(ruling: Ruling) -> &'static str {
    match ruling {
        Ruling::Free => "free",
        Ruling::Save => "save",
        Ruling::Hold(_) => "hold",
        Ruling::Refuse(_) | Ruling::RefuseAsReadOnly => "refuse",
        Ruling::RefuseSilently => "ignore",
        Ruling::Hide | Ruling::WithoutSecrets => "hide",
    }
}

#[test]
fn a_change_is_judged_by_its_place_and_the_reach() {
    use Edit::*;
    let [project, read_only] = [Reach::Project, Reach::ReadOnly].map(|at| bounds(at, &[], &[]));
    for (text, edit, in_project, in_read_only) in [
        ("src/a.rs", Content, "save", "refuse"),
        ("node_modules/a/.env", NewFile, "save", "refuse"),
        ("venv/.env", NewFile, "hold", "refuse"),
        ("/tmp/a/.git/config", Content, "free", "free"),
        ("~/.cache/pip/a", Delete, "hold", "refuse"),
        ("~/.local/share", NewFolder, "free", "free"),
        ("~/.cache/tools/ls", NewFile, "hold", "refuse"),
        ("~/.cache/huggingface/token", Content, "hold", "refuse"),
        ("~/project2/a", NewFile, "hold", "refuse"),
        ("", Delete, "hold", "refuse"),
        (".env", NewFile, "hold", "refuse"),
        (".github/workflows/ci.yml", Content, "hold", "refuse"),
        (".github", NewFolder, "save", "refuse"),
        (".github", Symlink, "hold", "refuse"),
        (".git/index.lock", NewFile, "save", "ignore"),
        (".git/worktrees/a/HEAD", Content, "save", "refuse"),
        (".git/worktrees/a/config.worktree", NewFile, "hold", "refuse"),
        (".git/modules/a/b/refs/heads/main", Content, "save", "refuse"),
        (".git/modules/a/refs/config", Content, "hold", "refuse"),
        (".git/modules/a/logs/hooks/pre-push", NewFile, "hold", "refuse"),
        (".git/info/attributes", NewFile, "hold", "refuse"),
        (".git/what-git-adds-next", NewFile, "hold", "refuse"),
        (".git/HEAD", Delete, "hold", "refuse"),
        ("fixture/.git/config", Delete, "save", "refuse"),
        ("~/other/.git/HEAD", Content, "hold", "refuse"),
        ("/usr/lib/python3/__pycache__/a.pyc", NewFile, "ignore", "ignore"),
        ("/nowhere/state/config.toml", Content, "refuse", "refuse"),
    ] {
        let rulings =
            [&project, &read_only].map(|of| word(of.judge(Act::Change(&path(text), edit))));
        assert_eq!(rulings, [in_project, in_read_only], "{edit:?} of {text}");
    }
}

#[test]
fn a_card_adds_what_it_showed_and_no_guarded_file_below_that() {
    let targets = [
        ("~/notes.txt", Change::Write),
        ("~/made/deep", Change::Create),
        ("~/.bashrc", Change::Write),
        ("~/read", Change::Read),
        ("web", Change::Write),
        ("old", Change::Remove),
    ];
    let bounds = bounds(Reach::Project, &targets, &[]);
    for (text, edit, expected) in [
        ("~/notes.txt", Edit::Content, "save"),
        ("~/sedAb12Cd", Edit::NewFile, "save"),
        ("~/notes.txt.tmp", Edit::NewFile, "save"),
        ("~/Makefile", Edit::NewFile, "hold"),
        ("~/made", Edit::NewFolder, "save"),
        ("~/made/deep/file", Edit::Content, "hold"),
        ("~/.bashrc", Edit::Content, "save"),
        ("~/read", Edit::Content, "hold"),
        ("web/.env", Edit::NewFile, "hold"),
        ("old/.env", Edit::Delete, "save"),
        ("old/.env", Edit::Content, "hold"),
    ] {
        assert_eq!(word(bounds.judge(Act::Change(&path(text), edit))), expected, "{text}");
    }
}

#[test]
fn reads_and_connections_go_by_the_extra_reach_and_the_never_list() {
    let bounds = bounds(Reach::Project, &[], &["fs_read:~/private/*", "net_connect:localhost:*"]);
    for (text, expected) in [
        ("/etc/passwd", "free"),
        ("~/.config/any/settings", "hold"),
        ("~/.npmrc", "free"),
        ("~/.netrc", "hide"),
        ("~/.aws/credentials", "refuse"),
        ("/nowhere/state/keys/signing", "refuse"),
        (".env.local", "hold"),
        (".env.example", "free"),
        ("~/private/a", "hold"),
    ] {
        assert_eq!(word(bounds.judge(Act::Read(&path(text)))), expected, "{text}");
    }
    for (host, port, expected) in [
        ("registry.test", 443, "free"),
        ("registry.test", 22, "hold"),
        ("other.registry.test", 443, "hold"),
        ("127.0.0.1", 4873, "refuse"),
        ("localhost", 4873, "hold"),
        ("telemetry.nextjs.org", 443, "ignore"),
    ] {
        assert_eq!(word(bounds.judge(Act::Connect(host, port))), expected, "{host}:{port}");
    }
}
