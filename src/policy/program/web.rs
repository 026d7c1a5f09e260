//! `curl` and `wget`: a plain fetch is classed by its host.

use super::Run;
use crate::approval::Change;
use crate::policy::effects::Weight;
use crate::policy::extra_reach::{add_new, server_of};
use crate::policy::rule::{Effect, Operands};
use crate::policy::shell::{Arg, Shell};
use crate::policy::tool::host_of;

impl Shell<'_, '_> {
    pub(super) fn download(&mut self, run: &mut Run<'_>) {
        let is_wget = run.rule.operands == Some(Operands::Wget);
        let only_asks =
            |method: &Arg| matches!(method.as_exact(), Some("GET" | "HEAD" | "OPTIONS"));
        if !run.parsed.values("-X --request").all(only_asks) {
            run.raise(Effect::Destroy, "a method that sends");
        }
        // `@file` sends a file, and `%output{file}` writes one.
        let is_plain = |value: &Arg| {
            value
                .as_exact()
                .is_some_and(|value| !value.starts_with('@') && !value.contains("%output"))
        };
        if !run.parsed.values("-H --header -w --write-out -A --user-agent -U").all(is_plain) {
            run.raise(Effect::Unknown, "a header or format that is computed or names a file");
        }
        if run.parsed.values("-o --output").any(|file| file.text.contains('#')) {
            run.raise(Effect::Unknown, "a file name that is computed");
        }
        if run.effect >= Effect::Unknown {
            let values = run.parsed.options.iter().filter_map(|option| option.value.as_ref());
            self.check_mentions(
                values.filter(|value| value.text.contains('@')),
                run.cwd(),
                run.effect,
            );
        }
        let saves = match is_wget {
            true => !run.parsed.has("-O --output-document --spider"),
            false => run.parsed.has("-O --remote-name"),
        };
        let addresses: Vec<_> =
            run.parsed.operands.iter().chain(run.parsed.values("--url")).cloned().collect();
        // After an option that is not listed, an operand may be its value, and a secret one.
        let all_listed = run.parsed.all_listed();
        for address in addresses.iter().filter(|address| all_listed || address.text.contains("://"))
        {
            let Some((address, host)) = address.as_exact().and_then(with_host) else {
                run.raise(Effect::Unknown, "an address that is not a plain web address");
                continue;
            };
            self.request(run, &address, &host);
            match saved_name(&address).filter(|_| saves) {
                Some(name) => self.touch(&Arg::exact(name), run.cwd(), Change::Write),
                None if saves => {
                    run.raise(Effect::Unknown, "an address that gives no plain file name")
                }
                None => {}
            }
        }
        // Which operand is an address may be unclear. If it is confined, any other host is held.
        let mut named = addresses
            .iter()
            .filter(|it| it.text.contains("://") || is_local_address(it))
            .peekable();
        if run.effect == Effect::Destroy
            && !all_listed
            && named.peek().is_some()
            && named.all(is_local_address)
        {
            run.effect = Effect::Unknown;
        }
        // The hosts' classes then say it all.
        let has_host = |address: &Arg| address.as_exact().and_then(with_host).is_some();
        if run.effect == Effect::Destroy
            && run.parsed.fault.is_none()
            && !addresses.is_empty()
            && addresses.iter().all(has_host)
        {
            (run.effect, run.is_classed) = (Effect::None, true);
        }
    }

    /// A confined command reaches a server on this machine only if its sender started that server.
    fn request(&mut self, run: &Run<'_>, address: &str, host: &str) {
        let is_local = is_local(host);
        let (class, weight, why) = match run.effect == Effect::Destroy {
            true => {
                let weight = if is_local { Weight::UNKNOWN } else { Weight::DESTRUCTIVE };
                (format!("web_send:{host}"), weight, format!("{} sends data to {host}", run.words))
            }
            false => {
                (format!("web_fetch:{host}"), Weight::COSTLY, format!("it fetches from {host}"))
            }
        };
        if is_local {
            self.analysis.local_effect(class, weight, why);
        } else {
            self.analysis.effect(class, weight, why);
            add_new(&mut self.analysis.effects.shown.hosts, server_of(address));
        }
    }
}

fn is_local(host: &str) -> bool {
    matches!(host, "localhost" | "127.0.0.1" | "[::1]" | "0.0.0.0")
}

fn is_local_address(address: &Arg) -> bool {
    address.as_exact().and_then(with_host).is_some_and(|(_, host)| is_local(&host))
}

/// An address with its scheme, and its host. Without a scheme, curl guesses one from the host.
fn with_host(address: &str) -> Option<(String, String)> {
    let guesses_other = ["ftp.", "dict.", "ldap.", "imap.", "smtp.", "pop3."];
    let address = match address.split_once("://") {
        Some(_) => address.to_owned(),
        None if address.contains(":/")
            || guesses_other.iter().any(|start| address.starts_with(start)) =>
        {
            return None;
        }
        None => format!("http://{address}"),
    };
    host_of(&address).map(|host| (address, host))
}

fn saved_name(address: &str) -> Option<&str> {
    let (_, path) = address.split_once("://")?.1.split_once('/')?;
    let is_plain = |name: &&str| {
        !matches!(*name, "" | "." | "..") && !path.contains(['?', '#', '%', '{', '[', '\\'])
    };
    path.rsplit('/').next().filter(is_plain)
}
