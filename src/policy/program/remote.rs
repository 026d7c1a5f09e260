//! Commands that run on another machine or in a container, and the clients of services.

use super::{Run, is_word};
use crate::policy::disk::UNSEEN_HOME;
use crate::policy::effects::Weight;
use crate::policy::pattern::is_listed;
use crate::policy::rule::{Effect, Operands};
use crate::policy::shell::{Arg, Shell, State, Stream};
use crate::policy::{Context, Dialect};

/// The settings of `ssh -o` that run nothing and forward nothing.
const PLAIN_SSH_SETTINGS: &str = "\
    BatchMode=* ConnectTimeout=* ServerAlive* StrictHostKeyChecking=* LogLevel=* IdentitiesOnly=*";

const DESTROYING_STATEMENTS: &str = "drop truncate delete flushall flushdb dropDatabase deleteMany";

const READING: &str = "\
    list ls describe show status logs tail view whoami list-* describe-* head-* lookup-* \
    get-caller-identity get-log-events filter-log-events get-value";
const DESTROYING: &str = "\
    delete destroy terminate remove rm rb purge reset deploy publish push upload sync cp mv \
    rollback delete-* terminate-* deregister-* remove-* put-* send-*";
/// These act, so a `list` after one is the name of something.
const ACTING: &str = "\
    create update set unset add start stop restart resume suspend enable disable ssh scp exec \
    execute invoke call connect import export submit apply patch resize restore cancel init login";
/// What these show is a secret.
const SECRET: &str =
    "*secret* *token* *password* *credential* *key* *connection-string* appsettings auth env";

impl Shell<'_, '_> {
    /// `ssh HOST COMMAND`, `docker exec CONTAINER COMMAND` and their like. Each class of the
    /// command becomes one of that place, where no copy can be saved.
    pub(super) fn elsewhere(&mut self, run: &mut Run<'_>) {
        let is_ssh = run.rule.operands == Some(Operands::Remote);
        let operands = run.parsed.operands.clone();
        let Some((place, command)) = operands.split_first() else { return };
        let command = command.strip_prefix(&[Arg::exact("--")]).unwrap_or(command);
        if command.is_empty() {
            return run.raise(if is_ssh { Effect::Destroy } else { Effect::Unknown }, "no command");
        }
        let place = place.as_exact().filter(|place| place.split('@').all(is_word));
        let words: Option<Vec<_>> = command.iter().map(Arg::as_exact).collect();
        let Some((place, words)) = place.zip(words) else {
            return run
                .raise(Effect::Unknown, "a place or command that is only known once it runs");
        };
        if !run.parsed.values("-o").all(|setting| is_listed(&setting.text, PLAIN_SSH_SETTINGS)) {
            run.raise(Effect::Unknown, "a setting whose effect is not followed");
        }
        let context = Context::new(UNSEEN_HOME, UNSEEN_HOME);
        let found = self.apart(self.analysis.policy.remote(), &context, |shell| {
            let state = State { cwd: Some(UNSEEN_HOME.into()), ..State::default() };
            match is_ssh {
                true => shell.run_text(&words.join(" "), Dialect::Any, state),
                false => drop(shell.run_args(command, state, &Stream::Piped)),
            }
        });
        let prefix = self.class_prefix(Effect::Change);
        let start = format!("shell_run:{prefix}{}{}@{place}", run.name, run.scope);
        let analysis = &mut *self.analysis;
        if found.effects.classes.is_empty() {
            analysis.effect(
                format!("{start}:read"),
                Weight::COSTLY,
                format!("it reads on {place}"),
            );
        }
        for (class, effect) in &found.effects.classes {
            let weight = match class.verb() {
                "fs_write" => effect.weight.max(Weight::UNKNOWN),
                "fs_delete" => Weight::DESTRUCTIVE,
                _ => effect.weight,
            };
            let scope = class.as_str().trim_start_matches("shell_run:").replace(UNSEEN_HOME, "~");
            let why = format!("on {place}, {}", effect.why.replace(UNSEEN_HOME, "~"));
            analysis.effect(format!("{start}:{scope}"), weight, why);
        }
        analysis.effects.programs.extend(found.effects.programs);
        analysis.effects.high_risk |= found.effects.high_risk || found.effects.high_risk_unconfined;
        if let Some(why) =
            found.effects.forbidden.or(found.effects.no_batch).or(found.effects.no_batch_unconfined)
        {
            analysis.always_card(format!("on {place}, {why}"));
        }
        if let Some(code) = found.effects.agent_code {
            analysis.runs_agent_code(&code);
            analysis.effects.outside_runs_agent_code = true;
        }
        run.is_classed = true;
    }

    /// A database client is never understood, but some statements are known to destroy.
    pub(super) fn query(&mut self, run: &mut Run<'_>) {
        self.read_files(run, false);
        let input = if let Stream::Text(text) = run.input { &**text } else { "" };
        let texts = run.args.iter().map(|arg| &*arg.text).chain([input]);
        let is_sign = |c: char| !c.is_alphanumeric() && c != '_';
        let words =
            Vec::from_iter(texts.flat_map(|text| text.split(is_sign)).filter(|it| !it.is_empty()));
        let at = words.iter().position(|word| is_listed(word, DESTROYING_STATEMENTS));
        // The database guard sees what these really send, and may find that no data would be lost.
        let is_guarded = is_listed(&run.name, "psql dropdb");
        let is_mild = |word: &&str| is_listed(word, "where index trigger test test_* *_test");
        let is_known = run.name == "dropdb" || at.is_some();
        if is_known && is_guarded && words.iter().any(is_mild) {
            self.analysis.effects.high_risk_unconfined = true;
        } else if is_known {
            run.raise(
                Effect::Destroy,
                at.map_or("a database".to_owned(), |at| words[at].to_uppercase()),
            );
        }
        // The other clients work on files, which undo saves.
        let has_server = !is_listed(&run.name, "sqlite3* duckdb*");
        self.analysis.effects.shown.destroys_data |= has_server && run.effect == Effect::Destroy;
    }

    /// `gh api` only reads with `GET`, or with a GraphQL query that is there to see.
    pub(super) fn github_api(&mut self, run: &mut Run<'_>) {
        let parsed = &run.parsed;
        let methods: Vec<_> = parsed.values("-X --method").map(Arg::as_exact).collect();
        let mut fields = parsed.values("-f -F --field --raw-field").peekable();
        let is_graphql = parsed.operands == [Arg::exact("graphql")];
        let only_reads = match methods.as_slice() {
            [] => is_graphql || fields.peek().is_none(),
            methods => !is_graphql && methods.iter().all(|method| *method == Some("GET")),
        };
        // `name=@file` sends a file.
        let is_plain =
            |field: &Arg| field.as_exact().is_some_and(|text| !is_listed(text, "*=@* *mutation*"));
        if !only_reads || !fields.all(is_plain) || parsed.has("--input") {
            drop(fields);
            run.raise(Effect::Destroy, "a request that sends");
        }
    }

    /// `aws`, `gcloud`, `az` and their like, whose first operands name a service and a verb.
    pub(super) fn cloud(&mut self, run: &mut Run<'_>) {
        // After an option that is not listed, an operand may be its value.
        let is_unlisted = |arg: &Arg| {
            let name = arg.text.split('=').next();
            run.parsed
                .options
                .iter()
                .any(|option| !option.is_listed() && name == Some(&option.name))
        };
        let leading = run.args.iter().take(64).take_while(|arg| !is_unlisted(arg));
        let leading = leading.filter(|arg| run.parsed.operands.contains(arg));
        let words: Vec<_> = leading.take(6).flat_map(|arg| arg.text.split(':')).collect();
        let has = |list| words.iter().any(|word| is_listed(word, list));
        let names_file = run
            .args
            .iter()
            .any(|arg| arg.as_text().is_none_or(|text| is_listed(text, "*file://* *fileb://* @*")));
        let (effect, job) = match () {
            () if has(DESTROYING) => (Effect::Destroy, "change"),
            () if has(READING) && !has(ACTING) && !has(SECRET) && !names_file => {
                (Effect::Change, "read")
            }
            () => (Effect::Unknown, "other"),
        };
        let shown = words
            .iter()
            .take(3)
            .take_while(|word| super::is_subcommand(word) || is_listed(word, "s3* ec2"));
        let mut name = run.name.clone();
        for word in shown {
            name = format!("{name}_{word}");
            run.words = format!("{} {word}", run.words);
            self.record_program(&name);
        }
        run.name = format!("{}_{job}", run.name);
        if effect > run.effect {
            (run.effect, run.cause) = (effect, None);
        }
    }
}
