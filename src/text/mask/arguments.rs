//! Secrets that a command takes as an argument, or on its input.

use std::ops::Range;

use super::looks::could_act;
use super::names::{self, Secrecy};
use super::scan::Scan;
use super::value::Value;
use super::{blanks_end, is_listed, run_end, runs_text, window};

/// How far a statement is searched for a sign that it reads a secret.
const STATEMENT_BYTES_MAX: usize = 256;

/// With one of these words, a statement reads a secret from its input.
const INPUT_READERS: &str = "--password-stdin --with-token --passphrase-fd --with-api-key chpasswd \
                             passwd smbpasswd htpasswd kinit cryptsetup secret secrets";

/// How an option holds its secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Form {
    /// In the next word, or joined to the option.
    Word,
    /// Only joined to the option: the next word is something else.
    Joined,
    /// After a user's name and this character.
    AfterUser(char),
    /// As a list of cookies.
    Cookies,
}

/// The options that take a secret, in a statement that holds `word`.
fn secret_options(word: &str) -> &'static [(&'static str, Form)] {
    use Form::{AfterUser, Cookies, Joined, Word};
    match word {
        "curl" => &[("-u -U --user --proxy-user", AfterUser(':')), ("-b --cookie", Cookies)],
        "http" | "https" | "xh" => &[("-a --auth", AfterUser(':'))],
        "smbclient" | "rpcclient" => &[("-U --user", AfterUser('%'))],
        "mysql" | "mysqldump" | "mysqladmin" | "mysqlimport" | "mariadb" | "mariadb-dump"
        | "7z" | "7za" | "rar" | "unrar" => &[("-p", Joined)],
        "sshpass" | "login" | "mongo" | "mongosh" | "mongodump" | "mongorestore"
        | "mongoexport" | "mongoimport" | "twine" | "useradd" | "usermod" | "cqlsh" => {
            &[("-p", Word)]
        }
        "redis-cli" | "valkey-cli" | "redis-benchmark" => &[("-a --pass AUTH auth", Word)],
        "zip" | "unzip" | "sqlcmd" | "bcp" | "ipmitool" | "mosquitto_pub" | "mosquitto_sub" => {
            &[("-P", Word)]
        }
        "ldapsearch"
        | "ldapadd"
        | "ldapmodify"
        | "ldapdelete"
        | "ldapwhoami"
        | "add-generic-password"
        | "add-internet-password" => &[("-w", Word)],
        "ssh-keygen" => &[("-N -P", Word)],
        "openssl" => &[("-k -K", Word), ("-pass -passin -passout -password", AfterUser(':'))],
        "secret" | "secrets" | "put-parameter" => &[("-b --body --value", Word)],
        _ => &[],
    }
}

/// What the words of a statement so far say about those that follow.
#[derive(Debug, Default)]
pub(super) struct Cues {
    options: &'static [(&'static str, Form)],
    names_secrets: bool,
    sets: bool,
    identifies_user: bool,
    is_htpasswd: bool,
}

impl Cues {
    pub(super) fn note(&mut self, word: &str) {
        match secret_options(word) {
            // `-p` is a port again, once `sshpass` has had its own.
            [] if word == "ssh" => self.options = &[],
            // A user or a path may be called `login`.
            options if self.options.is_empty() => self.options = options,
            _ => {}
        }
        match word {
            "secret" | "secrets" | "user-secrets" | "kv" => self.names_secrets = true,
            "set" | "setenv" | "setx" | "config" | "ENV" | "ARG" | "define" | "put" | "generic" => {
                self.sets = true;
            }
            "IDENTIFIED" | "identified" => self.identifies_user = true,
            "htpasswd" => self.is_htpasswd = true,
            _ => {}
        }
    }

    /// Whether a name is followed by its value, with no sign between.
    pub(super) fn sets_names(&self) -> bool {
        self.sets
    }

    /// Whether every `name=value` goes into a store of secrets.
    pub(super) fn stores_secrets(&self) -> bool {
        self.names_secrets && self.sets
    }

    /// Whether it is SQL that gives a user a password.
    pub(super) fn identifies_user(&self) -> bool {
        self.identifies_user
    }

    /// The form of the secret that `word` introduces, and how much of `word` is the option.
    fn form(&self, word: &str) -> Option<(Form, usize)> {
        let is_short = word.starts_with('-') && !word.starts_with("--");
        self.options.iter().find_map(|(options, form)| {
            options.split(' ').find_map(|option| match option.as_bytes() {
                _ if option == word => Some((*form, word.len())),
                [b'-', letter] if is_short => {
                    // Switches that take no value can come first, as in `curl -su`.
                    let switches =
                        run_end(word, 1, |byte| byte != *letter && b"fsSLkvig".contains(&byte));
                    let is_option = word.as_bytes().get(switches) == Some(letter)
                        && (switches == 1 || *form != Form::Word);
                    is_option.then_some((*form, switches + 1))
                }
                _ => None,
            })
        })
    }
}

impl Scan<'_> {
    /// Finds the secret that the word at `span` introduces, as an option or a program.
    pub(super) fn argument(&mut self, span: Range<usize>) -> Option<()> {
        let text = self.text;
        let word = &text[span.clone()];
        let is_own_word =
            || span.start == 0 || text[..span.start].ends_with([' ', '\t', '\'', '"']);
        if let Some((form, length)) = self.cues.form(word).filter(|_| is_own_word()) {
            return self.option(span.start + length, form);
        }
        let from = blanks_end(text, span.end);
        let secrecy = match word {
            _ if from == span.end => return None,
            "echo" | "printf" => return self.piped(span.end),
            "Bearer" | "bearer" => Secrecy::Maybe,
            "-b" | "-bc" | "-cb" | "-nb" | "-Bb" | "-bB" | "-nbB" | "-Bbn"
                if self.cues.is_htpasswd =>
            {
                return self.last_argument(span.end);
            }
            _ if word.len() >= 5 && reads_secret_input(word, &text[from..]) => {
                return self.here_string(span.end);
            }
            _ => names::option_secrecy(word)?,
        };
        let value = self.value_at(span.end, from);
        self.take_if(value, secrecy, |found| !could_act(found))
    }

    /// The secret of an option that ends at `end`.
    fn option(&mut self, end: usize, form: Form) -> Option<()> {
        let text = self.text;
        let is_long = text[..end].trim_end_matches(char::is_alphabetic).ends_with("--");
        let from = blanks_end(text, end + usize::from(is_long && text[end..].starts_with('=')));
        let is_next_word = text[..from].ends_with([' ', '\t']);
        let value = self.value_at(end, from);
        match form {
            Form::Joined if is_next_word => None,
            Form::Word | Form::Joined => {
                self.take_if(value, Secrecy::Sure, |found| !(is_next_word && could_act(found)))
            }
            Form::Cookies => self.header(value, end),
            Form::AfterUser(sign) => {
                let (user, _) = text[value.span.clone()].split_once(sign)?;
                let start = value.span.start + user.len() + 1;
                if super::looks::is_generated(user) {
                    self.take(Value::within(value.span.start..start - 1, &value), Secrecy::Maybe);
                }
                let password = match value.is_quoted() {
                    true => Value::within(start..value.span.end, &value),
                    false => self.value_at(end, start),
                };
                let is_openssl_source = is_listed(user, "env file fd");
                (!is_openssl_source).then(|| self.take(password, Secrecy::Sure))?
            }
        }
    }

    /// The last argument of the statement that goes on at `end`, and where that statement ends.
    fn final_argument(&self, end: usize) -> Option<(Value, usize)> {
        const ARGUMENTS_MAX: usize = 4;
        let text = self.text;
        let mut at = blanks_end(text, end);
        for _ in 0..ARGUMENTS_MAX {
            let mut value = self.value_at(at, at);
            if !value.is_quoted() {
                value.end_at(text[value.span.clone()].find('|'));
            }
            at = blanks_end(text, value.end());
            if at == value.end()
                || at == text.len()
                || text[at..].starts_with(['|', '&', ';', '>', '\n'])
            {
                return Some((value, at));
            }
        }
        None
    }

    fn last_argument(&mut self, end: usize) -> Option<()> {
        let (value, _) = self.final_argument(end)?;
        self.take_if(value, Secrecy::Sure, |found| !could_act(found))
    }

    /// What `echo` or `printf` gives to a program that reads a secret.
    fn piped(&mut self, end: usize) -> Option<()> {
        let (value, at) = self.final_argument(end)?;
        let next = window(self.text[at..].strip_prefix('|')?, STATEMENT_BYTES_MAX);
        let next = next.split(['|', ';', '&', '\n']).next()?;
        let mut words = next.split_whitespace();
        let is_read =
            next.contains("sudo -S") || words.clone().any(|word| is_listed(word, INPUT_READERS));
        let is_run = words.any(|word| runs_text(word) && word != "ssh");
        (is_read && !is_run).then(|| self.take(value, Secrecy::Sure))?
    }

    /// What `<<<` gives to the statement that goes on at `end`.
    fn here_string(&mut self, end: usize) -> Option<()> {
        let (before, _) = window(&self.text[end..], STATEMENT_BYTES_MAX).split_once("<<<")?;
        let value = self.value_at(end, blanks_end(self.text, end + before.len() + 3));
        let is_same_statement = !before.contains(['|', ';', '&', '\n']);
        is_same_statement.then(|| self.take_if(value, Secrecy::Sure, |found| !could_act(found)))?
    }
}

/// Whether `word` makes its statement read a secret, and `rest` may give it one.
fn reads_secret_input(word: &str, rest: &str) -> bool {
    let is_likely =
        word.starts_with("--") || word.starts_with("secret") || word.ends_with("passwd");
    is_likely && is_listed(word, INPUT_READERS) && window(rest, STATEMENT_BYTES_MAX).contains("<<<")
}
