//! The rules that say what a program or a tool does.

use serde::Deserialize;

crate::words! {
    /// What kind of thing a program or tool does.
    Effect {
        /// Nothing but what its arguments show: reading, or changing the files that they name.
        None = "none",
        /// A change on this machine that takes some work to reverse, such as a commit or an
        /// install.
        Change = "change",
        /// A change that also runs the project's code, such as a build or a test.
        Build = "build",
        /// Not understood.
        Unknown = "unknown",
        /// Known to destroy something or to leave the machine.
        Destroy = "destroy",
    }
}

/// Calls that show what a rule means. They are checked when it is loaded.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Examples<T> {
    /// These need no approval.
    pub pass: Vec<T>,
    /// These ask, and a batch can cover them.
    pub batch: Vec<T>,
    /// These get a card every time.
    pub card: Vec<T>,
}

impl<T> Default for Examples<T> {
    fn default() -> Self {
        Self { pass: Vec::new(), batch: Vec::new(), card: Vec::new() }
    }
}

/// What a tool does, and which keys of its input name files.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolRule {
    /// Tool names, with `*` and `?` as wildcards.
    #[serde(rename = "match")]
    pub names: Vec<String>,
    /// What it does besides reading and changing the files below.
    pub effect: Effect,
    /// The name in its class, where several tools share one.
    pub class: Option<String>,
    /// Whether its paths have to be absolute, because it does not work in the agent's folder.
    #[serde(default)]
    pub absolute_paths: bool,
    /// With one of these keys in its input, it is not understood.
    #[serde(default)]
    pub unknown_keys: Vec<String>,
    /// Keys that name web addresses that it fetches.
    #[serde(default)]
    pub fetches: Vec<String>,
    /// Keys that name folders that it makes.
    #[serde(default)]
    pub creates: Vec<String>,
    /// Keys that name files that it moves away.
    #[serde(default)]
    pub moves: Vec<String>,
    /// Keys that name files that it reads.
    #[serde(default)]
    pub reads: Vec<String>,
    /// Keys that name files that it writes.
    #[serde(default)]
    pub writes: Vec<String>,
    /// Keys that name files that it deletes.
    #[serde(default)]
    pub deletes: Vec<String>,
    /// Inputs, by what must become of them.
    #[serde(default)]
    pub examples: Examples<serde_json::Value>,
}

crate::words! {
    /// What a program's operands, the arguments that are not options, are.
    Operands {
        /// Mere text, or files whose contents are not shown.
        Text = "text",
        /// Files that it reads.
        Read = "read",
        /// Files, and whole folders, that it reads.
        ReadTree = "read_tree",
        /// Files that it writes.
        Write = "write",
        /// Folders that it makes.
        Create = "create",
        /// Files that it deletes.
        Remove = "remove",
        /// The name of a task, which joins the class, and then the task's arguments.
        Task = "task",
        /// Names of tasks, each with a class of its own.
        Tasks = "tasks",
        /// A subcommand that no rule lists, which joins the class, and its arguments.
        Subcommand = "subcommand",
        /// Packages that it adds to the project, which join the class.
        Packages = "packages",
        /// A script of `package.json`, as for `npm run`.
        ScriptName = "script_name",
        /// The arguments of the script that the subcommand is named after, as for `npm test`.
        ScriptArguments = "script_arguments",
        /// A script of `package.json`, or else a program of a package.
        PackageScript = "package_script",
        /// A script and its arguments.
        Script = "script",
        /// A command, which it runs unchanged.
        Command = "command",
        /// A command, which it runs in a setting of its own. Its name joins the command's class.
        Launch = "launch",
        /// A command, which it runs as another user.
        Sudo = "sudo",
        /// A host, and shell text that runs there, as for `ssh`.
        Remote = "remote",
        /// A container, and a command that runs there, as for `docker exec`.
        Container = "container",
        /// A service and a verb, as for `aws` and `gcloud`.
        Cloud = "cloud",
        /// Statements for a database, as for `psql`.
        Query = "query",
        /// As for `gh api`.
        GithubApi = "github_api",
        /// As for `ps`.
        Ps = "ps",
        /// As for `date`.
        Date = "date",
        /// As for `printenv`.
        Variables = "variables",
        /// As for `git clone`.
        Clone = "clone",
        /// As for `sh`.
        Shell = "shell",
        /// As for `env`.
        Env = "env",
        /// As for `xargs`.
        Xargs = "xargs",
        /// As for `cp`.
        Copy = "copy",
        /// As for `mv`.
        Move = "move",
        /// As for `ln`.
        Link = "link",
        /// As for `grep`.
        Grep = "grep",
        /// As for `rg`.
        Ripgrep = "ripgrep",
        /// As for `find`.
        Find = "find",
        /// As for `sed`.
        Sed = "sed",
        /// As for `awk`.
        Awk = "awk",
        /// As for `curl`.
        Curl = "curl",
        /// As for `wget`.
        Wget = "wget",
        /// As for `git checkout`.
        Checkout = "checkout",
        /// As for `git apply`.
        Diff = "diff",
        /// As for Codex's `apply_patch`.
        Patch = "patch",
    }
}

/// A program's options by what they mean. Each field is a list parted by spaces, in which a name
/// may end with `*`.
#[derive(Debug, Default, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Harmless, with no value.
    pub flag: String,
    /// Harmless, with a value.
    pub value: String,
    /// With a value only where it is joined on, as in `-i.bak`.
    pub joined: String,
    /// With a value that stands for the operands that `skip` counts, as `-e` does for `grep`.
    pub pattern: String,
    /// With a file that is read.
    pub read: String,
    /// With a file that is written.
    pub write: String,
    /// With the folder that it works in.
    pub folder: String,
    /// With a file that says what it runs, which has to be named like a build file.
    pub build_file: String,
    /// With a value that joins the class, such as an account or a cluster.
    pub scope: String,
    /// With a package that it fetches, which counts as a new dependency.
    pub package: String,
    /// With one of these it cannot work confined.
    pub outside: String,
    /// These turn a check into a rewrite, and join the class, as `--fix` does for any program.
    pub mode: String,
    /// These make it read-only, provided that all options given are listed.
    pub pass: String,
    /// These raise its effect to `change`.
    pub change: String,
    /// These raise its effect to `unknown`.
    pub unknown: String,
    /// These raise its effect to `destroy`.
    pub destroy: String,
}

crate::words! {
    /// Where the packages of one language come from.
    Registry {
        /// For npm, pnpm, yarn, bun and deno.
        Npm = "npm",
        /// For pip, uv and poetry.
        Python = "python",
        /// For cargo.
        Cargo = "cargo",
        /// For go.
        Go = "go",
        /// For maven and gradle.
        Maven = "maven",
        /// For bundler and gem.
        Ruby = "ruby",
        /// For composer.
        Php = "php",
        /// For mix.
        Hex = "hex",
        /// For dotnet.
        Nuget = "nuget",
    }
}

/// What a program may reach when it is confined, beyond the project. Each list is parted by spaces.
#[derive(Debug, Default, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    /// The registry that it installs from, with the user's settings for it and the mirrors in those.
    pub registry: Option<Registry>,
    /// Servers, each as `host:port`.
    pub hosts: String,
    /// Guarded files that it reads.
    pub reads: String,
    /// Folders that it keeps a cache in.
    pub writes: String,
    /// Whether it finds processes by the files and ports that they have open.
    pub finds_processes: bool,
    /// Whether it also holds beside inline code or an unknown program. No rule can set this.
    #[serde(skip)]
    pub is_open_to_any_code: bool,
}

/// What a program, or one of its subcommands, does.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgramRule {
    /// Names such as `git stash drop`. A word may list alternatives, as in `npm|pnpm test`.
    #[serde(rename = "match")]
    pub names: Vec<String>,
    /// What it does besides what its operands and options show.
    pub effect: Effect,
    /// Its effect when it has no operands, where that differs.
    pub bare: Option<Effect>,
    /// The scope of its class, where that is not its words joined by `_`.
    pub class: Option<String>,
    /// What its operands are. Files that it reads, unless stated.
    pub operands: Option<Operands>,
    /// How many operands come first that are mere text.
    #[serde(default)]
    pub skip: usize,
    /// With more operands than this, it is not understood.
    pub most: Option<usize>,
    /// With an operand that has one of these words in it, it is not understood.
    #[serde(default)]
    pub unknown_words: String,
    /// Whether an option that is not listed makes it not understood.
    #[serde(default)]
    pub strict: bool,
    /// Whether `-abc` is one option, as for `go` and `gcc`, and not three.
    #[serde(default)]
    pub single_dash: bool,
    /// Whether a first argument with no dash is a bundle of options, as for `tar`.
    #[serde(default)]
    pub bundles: bool,
    /// Whether its options may also follow its subcommands.
    #[serde(default)]
    pub inherit: bool,
    /// Whether its effect is the same in any folder. Otherwise each folder outside the project has
    /// a class of its own.
    #[serde(default)]
    pub anywhere: bool,
    /// Whether it cannot work confined. That holds for its subcommands too.
    #[serde(default)]
    pub outside: bool,
    /// Whether all that it and its subcommands do is change files where they work.
    #[serde(default)]
    pub only_files: bool,
    /// What it and its subcommands may reach when they are confined.
    #[serde(default)]
    pub allow: Allow,
    /// The git hooks that it fires, parted by spaces.
    #[serde(default)]
    pub hooks: String,
    /// Its options.
    #[serde(default)]
    pub options: Options,
    /// Commands, by what must become of them.
    #[serde(default)]
    pub examples: Examples<String>,
}
