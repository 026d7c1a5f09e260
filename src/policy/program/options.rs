//! Splits a program's arguments into options and operands, as `getopt` would.
//!
//! Where a rule does not list an option, it is not known whether the next argument is its value. It
//! is then looked at both ways, or the arguments are not understood.

use crate::policy::rule::{Options, ProgramRule};
use crate::policy::shell::{Arg, Known};

/// An option that was given.
#[derive(Debug)]
pub(super) struct Given<'r> {
    pub name: String,
    pub value: Option<Arg>,
    /// The table that lists it.
    table: Option<&'r Options>,
}

impl Given<'_> {
    /// Whether its rule lists it in the given field.
    pub(super) fn is_in(&self, field: impl Fn(&Options) -> &String) -> bool {
        self.table.is_some_and(|table| lists(field(table), &self.name))
    }

    /// Whether it makes this very rule read-only. That is not inherited: `pip install -V` installs.
    pub(crate) fn is_passing_for(&self, rule: &ProgramRule) -> bool {
        lists(&rule.options.pass, &self.name)
    }

    pub(super) fn is_listed(&self) -> bool {
        self.table.is_some()
    }

    fn takes_value(&self) -> bool {
        let takes = |table: &Options| {
            [
                &table.value,
                &table.pattern,
                &table.read,
                &table.write,
                &table.folder,
                &table.build_file,
                &table.scope,
                &table.package,
            ]
            .iter()
            .any(|list| lists(list, &self.name))
        };
        self.table.is_some_and(takes)
    }
}

#[derive(Debug, Default)]
pub(super) struct Parsed<'r> {
    pub options: Vec<Given<'r>>,
    pub operands: Vec<Arg>,
    /// How many operands came before a `--`.
    pub before_dashes: Option<usize>,
    /// Why the arguments are not understood, as the end of "it is given ...".
    pub fault: Option<String>,
}

impl Parsed<'_> {
    /// Whether any of the options in a list parted by spaces was given.
    pub(super) fn has(&self, names: &str) -> bool {
        self.options.iter().any(|option| lists(names, &option.name))
    }

    /// The values given to the options in a list parted by spaces.
    pub(super) fn values<'s>(&'s self, names: &'s str) -> impl Iterator<Item = &'s Arg> {
        self.options
            .iter()
            .filter(|option| lists(names, &option.name))
            .filter_map(|option| option.value.as_ref())
    }

    pub(crate) fn all_listed(&self) -> bool {
        self.options.iter().all(Given::is_listed)
    }

    fn refuse(&mut self, why: impl Into<String>) {
        self.fault.get_or_insert_with(|| why.into());
    }
}

fn lists(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| match listed.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => listed == name,
    })
}

/// The fields whose options matter if they are missed.
pub(super) fn weighty(table: &Options) -> [&String; 6] {
    [&table.read, &table.write, &table.folder, &table.change, &table.unknown, &table.destroy]
}

fn all(table: &Options) -> impl Iterator<Item = &String> {
    [
        &table.flag,
        &table.value,
        &table.joined,
        &table.pattern,
        &table.pass,
        &table.build_file,
        &table.scope,
        &table.mode,
        &table.package,
        &table.outside,
    ]
    .into_iter()
    .chain(weighty(table))
}

/// `rules` has the program's own rule first, and then those that it inherits options from. With
/// `stops`, the first operand ends the options, and all options must be listed.
pub(super) fn parse<'r>(rules: &[&'r ProgramRule], args: &[Arg], stops: bool) -> Parsed<'r> {
    let mut parser = Parser { rules, args, stops, in_doubt: false, parsed: Parsed::default() };
    while let Some((arg, rest)) = parser.args.split_first() {
        parser.args = rest;
        let after_unlisted = std::mem::take(&mut parser.in_doubt);
        if arg.may_hide_option() {
            parser.parsed.refuse("an argument that is only known once it runs");
        }
        if arg.as_exact() == Some("--") {
            parser.parsed.before_dashes.get_or_insert(parser.parsed.operands.len());
            if !after_unlisted {
                break;
            }
        } else if parser.is_option(arg) {
            parser.option(arg, after_unlisted);
        } else {
            parser.parsed.operands.push(arg.clone());
            if stops {
                break;
            }
        }
    }
    parser.parsed.operands.extend_from_slice(parser.args);
    parser.parsed
}

struct Parser<'p, 'r> {
    rules: &'p [&'r ProgramRule],
    args: &'p [Arg],
    stops: bool,
    /// Whether the next argument may be the value of an option that is not listed.
    in_doubt: bool,
    parsed: Parsed<'r>,
}

impl<'r> Parser<'_, 'r> {
    fn table(&self, name: &str) -> Option<&'r Options> {
        self.rules
            .iter()
            .map(|rule| &rule.options)
            .find(|table| all(table).any(|list| lists(list, name)))
    }

    fn is_option(&self, arg: &Arg) -> bool {
        arg.text.len() > 1
            && (arg.text.starts_with('-')
                || arg.text.starts_with('+') && self.table(&arg.text).is_some())
    }

    fn option(&mut self, arg: &Arg, after_unlisted: bool) {
        let part = |text: &str| Arg { text: text.to_owned(), known: arg.known };
        let (name, value) = match arg.text.split_once('=') {
            Some((name, value)) => (name, Some(part(value))),
            None => (&*arg.text, None),
        };
        let is_whole = name.starts_with("--") || name.len() > 2 && self.table(name).is_some();
        if is_whole {
            return self.push(name, value, after_unlisted);
        }
        if name[1..].bytes().all(|byte| byte.is_ascii_digit()) && self.table("-NUMBER").is_some() {
            return self.push("-NUMBER", value, after_unlisted);
        }
        let letters = &arg.text[1..];
        for (index, letter) in letters.char_indices().take(64) {
            let (short, rest) = (format!("-{letter}"), &letters[index + letter.len_utf8()..]);
            let probe = Given { table: self.table(&short), name: short, value: None };
            if probe.takes_value() || probe.is_in(|table| &table.joined) {
                let value = (!rest.is_empty()).then(|| part(rest));
                return self.push(&probe.name, value, after_unlisted || self.in_doubt);
            }
            if self.rules.iter().any(|rule| rule.single_dash) {
                return self.push(name, value, after_unlisted);
            }
            self.push(&probe.name, None, after_unlisted);
        }
        if letters.len() > 64 {
            self.parsed.refuse("an option that is too long");
        }
    }

    fn push(&mut self, name: &str, value: Option<Arg>, in_doubt: bool) {
        let mut given = Given { name: name.to_owned(), value, table: self.table(name) };
        if !given.is_listed() {
            self.in_doubt = given.value.is_none();
            // `getopt` takes any start of a long option for the whole.
            let mut listed = self.rules.iter().flat_map(|rule| all(&rule.options));
            let may_matter = name.starts_with("--")
                && listed.any(|list| {
                    list.split_ascii_whitespace().any(|listed| listed.starts_with(name))
                });
            if self.stops || self.rules.iter().any(|rule| rule.strict) || may_matter {
                self.parsed.refuse(format!("the option {name}, which its rule does not list"));
            }
        } else if given.value.is_none()
            && given.takes_value()
            && let Some((next, rest)) = self.args.split_first()
        {
            if matches!(next.known, Known::Nothing | Known::Listed) {
                self.parsed.refuse(format!("a value for {name} that may be several arguments"));
            }
            if in_doubt && (self.is_option(next) || next.may_hide_option()) {
                self.parsed.refuse(format!("options around {name} that can be read in two ways"));
            }
            (given.value, self.args) = (Some(next.clone()), rest);
        }
        self.parsed.options.push(given);
    }
}
