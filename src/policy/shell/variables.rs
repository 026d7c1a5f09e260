//! What setting or reading a variable means.
//!
//! A host may keep one shell for many calls, so a variable is judged when it is set, whether or not
//! a program runs afterwards.

use std::path::Path;

use super::withhold::MARK;
use super::{Arg, Known, Shell, State};
use crate::approval::Host;
use crate::policy::effects::Weight;
use crate::policy::pattern::is_listed;
use crate::policy::program::is_word;

/// These change no program's behaviour in a way that matters.
const HARMLESS: &str = "\
    LANGUAGE TZ TERM COLUMNS LINES CI NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE DEBUG VERBOSE \
    LOG_LEVEL PORT NODE_ENV NODE_NO_WARNINGS RUST_LOG RUST_BACKTRACE RUST_TEST_THREADS \
    RUST_MIN_STACK CARGO_TERM_* CARGO_INCREMENTAL CARGO_BUILD_JOBS CARGO_NET_OFFLINE \
    PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONIOENCODING PYTHONUTF8 \
    PYTHONFAULTHANDLER MPLBACKEND CGO_ENABLED GOOS GOARCH GOMAXPROCS GO111MODULE DEBIAN_FRONTEND \
    GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS GIT_AUTHOR_* GIT_COMMITTER_* OMP_NUM_THREADS \
    CUDA_VISIBLE_DEVICES DOCKER_BUILDKIT SOURCE_DATE_EPOCH \
    PYTEST_DISABLE_PLUGIN_AUTOLOAD UV_FROZEN UV_LOCKED UV_OFFLINE UV_NO_SYNC UV_NO_PROGRESS \
    PIP_DISABLE_PIP_VERSION_CHECK PIP_NO_INPUT PIP_QUIET NO_UPDATE_NOTIFIER DO_NOT_TRACK \
    *_TELEMETRY_DISABLED GH_NO_UPDATE_NOTIFIER GH_PROMPT_DISABLED V";

/// In other locales, a backslash or a quote can be the second half of a character.
const LOCALE: &str = "LANG LC_*";
const PLAIN_LOCALES: &str = "C POSIX *.UTF-8 *.utf8";

/// These name a program to run, which is harmless if it is one that does nothing.
const NAMES_PROGRAM: &str = "*PAGER *EDITOR VISUAL";

/// These say where code is loaded from, which is harmless if that is the project.
const NAMES_CODE: &str =
    "PYTHONPATH NODE_PATH MYPYPATH CLASSPATH RUBYLIB PERL5LIB CARGO_TARGET_DIR";

/// These change which program runs, what it loads, where it connects, or how the shell reads text.
const DANGEROUS: &str = "\
    LANG LC_* *PATH *PATH_* LD_* DYLD_* GCONV_* GLIBC_* MALLOC_* BASH* ZSH* ENV IFS HOME *_HOME \
    PWD OLDPWD SHELL* PS0 PS1 PS2 PS3 PS4 PROMPT* GLOB* EXECIGNORE POSIXLY_CORRECT HIST* RANDOM \
    SRANDOM SECONDS LINENO OPTIND UID EUID PPID GROUPS FUNCNAME DIRSTACK PIPESTATUS EPOCH* \
    MAILCHECK TMOUT TMPDIR *NULLCMD ZDOTDIR XDG_* GIT_* GH_* SSH_* SUDO_* *ASKPASS *PAGER \
    *EDITOR VISUAL BROWSER LESS* MAN* *OPTIONS *OPTS *OPT *FLAGS *CONFIG* *_PROXY *_COMMAND \
    *_CMD *_WRAPPER *_RUNNER *_BACKUP_* CC CXX CPP LD AR AS MAKE* CMAKE_* CARGO* RUST* GOROOT \
    GOPROXY GOBIN GOENV GOTOOLCHAIN GOWORK GOCACHE* NODE_* NPM_* YARN_* PNPM_* BUN_* DENO_* \
    COREPACK_* PYTHON* PYTEST_* PIP_* UV_* POETRY_* CONDA_* VIRTUAL_ENV PERL* RUBY* GEM_* \
    BUNDLE_* JAVA* JDK_* MAVEN_* GRADLE_* DOTNET_* DOCKER_* COMPOSE_* KUBE* CURL_* SSL_* \
    OPENSSL_* WGETRC TAR_* GZIP UNZIP* ZIP* AWK*";

/// The names in lower case that programs or zsh take notice of.
const DANGEROUS_IN_LOWER_CASE: &str = "path cdpath fpath module_path *_proxy npm_* yarn_* pnpm_*";

fn is_dangerous(name: &str) -> bool {
    match name.bytes().any(|byte| byte.is_ascii_lowercase()) {
        true => is_listed(name, DANGEROUS_IN_LOWER_CASE),
        false => {
            (is_listed(name, DANGEROUS) || is_of_gate(name))
                && !is_listed(name, HARMLESS)
                && !is_own_path(name)
        }
    }
}

/// These say which server, database, account or stage a program works on.
const NAMES_PLACE: &str = "\
    *HOST *HOSTNAME *HOSTADDR *_URL *_URI *_DSN *_ENDPOINT *_ADDR *_ADDRESS *_SERVER *DATABASE \
    *DB_NAME *_DB *_PROFILE *_CONTEXT *_PROJECT *_ENV *_STAGE *_SETTINGS_MODULE";

/// Whether a variable is myclaw's or an agent host's.
fn is_of_gate(name: &str) -> bool {
    let mut prefixes = Host::ALL.iter().map(|host| host.facts().variable_prefix);
    name.starts_with("MYCLAW") || prefixes.any(|prefix| name.starts_with(prefix))
}

/// The server or database that a variable points at, with no password, and whether it may be on
/// another machine. `None` if that cannot be told.
fn place_named(name: &str, value: &str) -> Option<(String, bool)> {
    let is_remote =
        |host: &str| !matches!(host, "" | "localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]" | "::1");
    let (place, is_remote) = match url::Url::parse(value.trim_start_matches("jdbc:")) {
        Ok(url) if value.contains("://") => {
            let host = url.host_str().unwrap_or_default();
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            // The path of a web address may be a token, and a query may name another host.
            let path = if url.scheme().starts_with("http") { "" } else { url.path() };
            url.query().is_none_or(|query| !query.contains("host")).then_some(())?;
            (format!("{host}{port}{path}"), is_remote(host))
        }
        _ => {
            let names_host = is_listed(name, "*HOST* *_ADDR* *_SERVER");
            (value.to_owned(), names_host && is_remote(value.split(':').next().unwrap_or(value)))
        }
    };
    (place.is_empty() || is_word(&place)).then_some((place, is_remote))
}

/// Whether a name such as `FILE_PATH` is one that scripts make up, and no program reads.
fn is_own_path(name: &str) -> bool {
    is_listed(name, "FILE_PATH FILEPATH SRC_PATH OUT_PATH OUTPUT_PATH LOG_PATH PROJECT_PATH")
}

impl Shell<'_, '_> {
    /// Sets a variable of the shell, which the programs see too if it was exported before.
    pub(super) fn assign(&mut self, name: &str, mut value: Arg, state: &mut State) {
        self.check_zsh_assignment(name, &value);
        if is_dangerous(name) {
            self.export(name, &value, state.cwd.as_deref());
        }
        value.known = match value.known {
            Known::Listed => Known::Exact,
            Known::Number | Known::Word if !value.text.is_empty() => Known::Start,
            Known::Nothing => return drop(state.variables.remove(name)),
            known => known,
        };
        // The shell sets `_` itself after each command.
        if name != "_" {
            state.variables.insert(name.to_owned(), value);
        }
    }

    /// Assesses a variable that is put into programs' environment.
    pub(in crate::policy) fn export(&mut self, name: &str, value: &Arg, cwd: Option<&Path>) {
        self.check_zsh_assignment(name, value);
        let text = value.as_exact();
        let is_idle =
            is_listed(name, NAMES_PROGRAM) && matches!(text, Some("" | "cat" | "true" | ":"));
        let is_plain_locale = is_listed(name, LOCALE)
            && text.is_some_and(|locale| is_listed(locale, PLAIN_LOCALES) && !locale.contains('/'));
        if is_idle
            || is_plain_locale
            || is_listed(name, HARMLESS)
                && !value.text.contains("..")
                && !value.text.starts_with('/')
        {
            return;
        }
        let in_project = |folder: &str| {
            let folder = cwd.and_then(|cwd| self.analysis.resolve(&cwd.join(folder)).ok());
            folder.is_some_and(|folder| self.analysis.is_in_project(&folder.real))
        };
        let is_tame = !is_dangerous(name)
            || is_listed(name, NAMES_CODE)
                && text.is_some_and(|text| {
                    text.split(':').take(64).all(in_project) && text.len() < 128
                })
            || text.is_some_and(|text| is_tame_options(name, text));
        let class = format!("shell_run:set_{name}");
        if is_tame && is_listed(name, NAMES_CODE) {
            self.analysis.runs_agent_code(name);
        }
        let points_away = is_listed(name, NAMES_PLACE) || value.text.contains("://");
        if is_tame && points_away {
            match text.and_then(|text| place_named(name, text)) {
                Some((place, is_remote)) => {
                    let (class, why) =
                        (format!("{class}@{place}"), format!("it points {name} at {place}"));
                    match is_remote {
                        true => self.analysis.effect(class, Weight::COSTLY, why),
                        false => self.analysis.local_effect(class, Weight::COSTLY, why),
                    }
                }
                None => {
                    let why = format!("it points {name} at a place that cannot be told");
                    self.analysis.local_effect(class, Weight::UNKNOWN, why);
                }
            }
        } else if is_tame {
            self.analysis.local_effect(
                class,
                Weight::COSTLY,
                format!("it sets {name} for programs"),
            );
        } else {
            let why = format!("it sets {name}, which can change what any command does");
            self.analysis.local_effect(class, Weight::UNKNOWN, why);
        }
        if is_of_gate(name) && is_listed(name, "MYCLAW* *_CONFIG_DIR *_HOME") {
            self.analysis.touches_gate();
        }
    }

    /// The value of a variable.
    pub(in crate::policy) fn value_of(&mut self, name: &str, state: &State) -> Arg {
        let path = |path: Option<&Path>| path.and_then(Path::to_str).map(Arg::exact);
        let value = state.variables.get(name).cloned().or_else(|| match name {
            "HOME" => path(Some(self.analysis.policy.home())),
            "PWD" => path(state.cwd.as_deref()),
            "OLDPWD" => path(state.previous_cwd.as_deref()),
            "?" | "$" | "!" | "#" | "RANDOM" | "SECONDS" | "UID" | "EUID" | "PIPESTATUS" => {
                Some(Arg::unknown(Known::Number))
            }
            "@" => Some(Arg::unknown(Known::Nothing)),
            _ => None,
        });
        if value.is_none() {
            self.analysis.expands(name);
        }
        let value = value.unwrap_or(Arg::unknown(Known::Start));
        if value.text.contains(MARK) {
            self.trail.marked_expansions.push(value.text.clone());
        }
        value
    }
}

/// Whether a variable of options holds only warnings, optimisation levels and memory limits.
fn is_tame_options(name: &str, text: &str) -> bool {
    const TAME: &str = "-D -Dwarnings warnings -Awarnings -Wall -Wextra -Werror -g -O0 -O1 -O2 -O3 \
                        --max-old-space-size=* --no-warnings --experimental-vm-modules -Xmx* -Xms*";
    is_listed(name, "RUSTFLAGS RUSTDOCFLAGS CFLAGS CXXFLAGS NODE_OPTIONS MAVEN_OPTS GRADLE_OPTS")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " -=".contains(c))
        && text.split_whitespace().all(|option| is_listed(option, TAME))
}
