//! Word expansion: braces, tildes, variables, substitutions, splitting and globs, in bash's order.

use wildmatch::WildMatch;

use super::braces::{self, Atom};
use super::glob::has_wildcard;
use super::syntax::{Operation, Piece, Word, is_name};
use super::{Arg, Known, PIPE, Shell, State, Stream};

const EDITED_BYTES_MAX: usize = 512;

/// An argument in the making.
#[derive(Default)]
struct Field {
    characters: Vec<(char, bool)>,
    /// Set at the first part that is not known. The characters then stop.
    known: Option<Known>,
    /// Quotes make an argument even where they hold nothing.
    exists: bool,
}

impl Field {
    fn push(&mut self, text: &str, is_active: bool) {
        self.exists = true;
        match self.known {
            None => self.characters.extend(text.chars().map(|c| (c, is_active))),
            Some(_) if text.is_empty() => {}
            Some(_) if is_active && text.contains(['*', '?', '[']) => self.blur(Known::Nothing),
            // As in `$(git describe)..HEAD`.
            Some(Known::Word) if !text.contains(['/', ':']) => {}
            Some(_) => self.blur(Known::Start),
        }
    }

    fn blur(&mut self, known: Known) {
        self.exists = true;
        self.known = self.known.max(Some(known));
    }

    fn text(&self) -> String {
        self.characters.iter().map(|(c, _)| c).collect()
    }
}

impl Shell<'_, '_> {
    /// The arguments that a word becomes.
    pub(super) fn expand(&mut self, word: &Word, state: &mut State) -> Vec<Arg> {
        if !self.spend_bytes(0) {
            return vec![Arg::unknown(Known::Nothing)];
        }
        let atoms = braces::atoms(&word.0);
        let words =
            braces::expand(&atoms).filter(|words| words.len() == 1 || !self.dialect.may_be_dash());
        let Some(words) = words else {
            self.expand_whole(word, state);
            if atoms
                .iter()
                .any(|atom| atom.is('$') || matches!(atom, Atom::Piece(Piece::Parameter { .. })))
            {
                self.analysis
                    .not_understood("it mixes braces and variables in a way that is not followed");
            }
            return vec![Arg::unknown(Known::Nothing)];
        };
        let mut args = Vec::new();
        for atoms in &words {
            let fields = self.fields(atoms, word.assigned_name(), true, state);
            args.extend(self.finish_fields(fields, state));
        }
        args
    }

    /// The one value that a word has where nothing splits it, as in an assignment.
    pub(super) fn expand_whole(&mut self, word: &Word, state: &mut State) -> Arg {
        let fields = self.fields(&braces::atoms(&word.0), word.assigned_name(), false, state);
        let field = fields.into_iter().next().unwrap_or_default();
        Arg {
            text: field.text(),
            known: field.known.map_or(Known::Exact, |known| known.min(Known::Start)),
        }
    }

    /// Keeps a word's own text, in case it is headed into a credential file.
    pub(super) fn keep_literals(&mut self, word: &Word, state: &State) {
        for piece in &word.0 {
            let text = match piece {
                Piece::Text { text, .. } => Some(text),
                Piece::Parameter { name, .. } => state.variables.get(name).map(|value| &value.text),
                _ => None,
            };
            if let Some(text) = text.filter(|text| self.spend_bytes(text.len())) {
                self.literals.push(text.clone());
            }
        }
    }

    fn fields(
        &mut self,
        atoms: &[Atom<'_>],
        assigned_name: Option<&str>,
        splits: bool,
        state: &mut State,
    ) -> Vec<Field> {
        let mut fields = vec![Field::default()];
        if !self.spend_bytes(32 + atoms.len()) {
            fields[0].blur(Known::Nothing);
            return fields;
        }
        for (index, atom) in atoms.iter().enumerate() {
            let (value, quoted) = match atom {
                Atom::Bare('~') if starts_path(atoms, index, assigned_name) => {
                    let is_home = atoms.get(index + 1).is_none_or(|next| next.is('/'));
                    let home = is_home.then(|| self.value_of("HOME", state));
                    (home.unwrap_or(Arg::unknown(Known::Start)), true)
                }
                // In zsh, `=ls` is the path of that program, and `$f:h` is a part of `$f`.
                Atom::Bare('=')
                    if index == 0
                        && atoms.get(1).is_some_and(|next| !next.is('=') && !next.is('~'))
                        && self.dialect.may_be_zsh() =>
                {
                    (Arg::unknown(Known::Start), true)
                }
                Atom::Piece(Piece::Parameter { name, quoted, .. })
                    if self.dialect.may_be_zsh() && has_modifier(&atoms[index + 1..]) =>
                {
                    self.value_of(name, state);
                    (Arg::unknown(Known::Start), *quoted)
                }
                Atom::Bare(c) => {
                    let last = fields.len() - 1;
                    fields[last].push(c.encode_utf8(&mut [0; 4]), splits);
                    continue;
                }
                Atom::Piece(piece) => self.value_of_piece(piece, state),
            };
            // Zsh neither splits a variable's value nor takes it for a glob.
            let is_variable = matches!(atom, Atom::Piece(Piece::Parameter { .. }));
            let differs = is_variable && value.text.contains([' ', '\t', '\n', '*', '?', '[']);
            let value = match differs && splits && !quoted && self.dialect.may_be_zsh() {
                true => Arg::unknown(Known::Nothing),
                false => value,
            };
            self.split_into(&mut fields, &value, quoted || !splits);
        }
        fields
    }

    /// A piece's value, and whether it is quoted.
    fn value_of_piece(&mut self, piece: &Piece, state: &mut State) -> (Arg, bool) {
        match piece {
            Piece::Text { text, quoted } => (Arg::exact(text), *quoted),
            Piece::Parameter { name, operation, quoted } => {
                let value = self.value_of(name, state);
                let value = match operation {
                    Operation::Plain => Some(value),
                    Operation::Length => Some(Arg::unknown(Known::Number)),
                    Operation::All => Some(Arg::unknown(Known::Nothing)),
                    Operation::Other => Some(value).filter(|_| name == "PIPESTATUS"),
                    Operation::Edit(operator, operand) => value
                        .as_exact()
                        .and_then(|text| edited(text, operator, operand))
                        .map(Arg::exact),
                };
                (value.unwrap_or(Arg::unknown(Known::Start)), *quoted)
            }
            Piece::Substitution { script, quoted } => {
                (value_printed(self.substitute(script, state)), *quoted)
            }
            Piece::Process(script) => {
                let dangers = self.analysis.dangers;
                self.substitute(script, state);
                self.trail.has_dangerous_sink |= self.analysis.dangers > dangers;
                (Arg::exact(PIPE), true)
            }
            Piece::Arithmetic(expression) => {
                self.arithmetic(expression, state);
                (Arg::unknown(Known::Number), true)
            }
        }
    }

    fn split_into(&mut self, fields: &mut Vec<Field>, value: &Arg, quoted: bool) {
        let last = fields.len() - 1;
        if !self.spend_bytes(value.text.len() * if quoted { 2 } else { 32 }) {
            return fields[last].blur(Known::Nothing);
        }
        match value.known {
            Known::Exact | Known::Listed if quoted => fields[last].push(&value.text, false),
            Known::Exact | Known::Listed => {
                for (index, part) in value.text.split([' ', '\t', '\n']).enumerate() {
                    fields.extend((index > 0).then(Field::default));
                    let last = fields.len() - 1;
                    match part {
                        "" => {}
                        // In a glob that comes from a variable, a backslash quotes.
                        _ if part.contains('\\') => fields[last].blur(Known::Nothing),
                        _ => fields[last].push(part, true),
                    }
                }
            }
            Known::Number | Known::Word => fields[last].blur(value.known),
            Known::Start if quoted => {
                fields[last].push(&value.text, false);
                fields[last].blur(Known::Start);
            }
            Known::Start | Known::Nothing => fields[last].blur(Known::Nothing),
        }
    }

    fn finish_fields(&mut self, fields: Vec<Field>, state: &State) -> Vec<Arg> {
        let mut args = Vec::new();
        for field in fields.into_iter().filter(|field| field.exists) {
            let text = field.text();
            match (field.known, has_wildcard(&field.characters)) {
                (None, false) => args.push(Arg::exact(text)),
                (Some(known), false) if text.is_empty() => args.push(Arg::unknown(known)),
                // As in `-j$(nproc)`: how many jobs there are makes no difference.
                (Some(Known::Number), false) if matches!(&*text, "-j" | "-P") => {
                    args.push(Arg::exact(format!("{text}1")));
                }
                (Some(known), false) => args.push(Arg { text, known: known.max(Known::Start) }),
                (Some(_), true) => args.push(Arg::unknown(Known::Nothing)),
                (None, true) => match self.glob(&field.characters, state.cwd.as_deref()) {
                    None => args.push(Arg::unknown(Known::Nothing)),
                    Some(paths) => {
                        let known = if paths.len() > 1 { Known::Listed } else { Known::Exact };
                        args.extend(paths.is_empty().then(|| Arg::exact(text)));
                        args.extend(paths.into_iter().map(|text| Arg { text, known }));
                    }
                },
            }
        }
        args
    }

    /// Bash evaluates a variable's text as arithmetic in turn, where `a[$(...)]` runs a command. So
    /// each name has to hold a number, or be assigned one first.
    fn arithmetic(&mut self, expression: &Word, state: &mut State) {
        let mut text = String::new();
        for piece in &expression.0 {
            let (value, _) = self.value_of_piece(piece, state);
            self.spend_bytes(value.text.len() * 8);
            text.push_str(match value.known {
                Known::Exact => &value.text,
                Known::Number if !text.ends_with(is_word) => " 1 ",
                _ => "$",
            });
        }
        let mut is_safe =
            text.chars().all(|c| is_word(c) || " \t\n+-*/%()<>=!&|^~?:,;".contains(c));
        let assigns = text.contains('=') || text.contains("++") || text.contains("--");
        let mut rest = text.as_str();
        while let Some(start) = rest.find(is_word) {
            let is_first = rest.len() == text.len() && rest[..start].trim().is_empty();
            let name = rest[start..].split(|c| !is_word(c)).next().unwrap_or_default();
            rest = &rest[start + name.len()..];
            if !is_name(name) {
                continue;
            }
            // Only an assignment that cannot fail is sure to replace what the name held.
            let assigned =
                rest.trim_start().strip_prefix('=').and_then(|after| after.split(';').next());
            let is_decimal =
                |value: &str| value.parse::<u32>().is_ok_and(|number| number.to_string() == value);
            let is_set = is_first && assigned.is_some_and(|value| is_decimal(value.trim()));
            let value = self.value_of(name, state);
            let is_number = value.known == Known::Number
                || value.as_exact().is_some_and(|text| text.parse::<i64>().is_ok());
            is_safe &= is_set || is_number;
            if assigns {
                self.assign(name, Arg::unknown(Known::Number), state);
                self.counters.push(name.to_owned());
            }
        }
        if !is_safe {
            self.analysis.not_understood("it does arithmetic on text, which can run commands");
        }
    }
}

/// Whether what follows a variable starts with a colon and a letter that zsh gives a meaning.
fn has_modifier(rest: &[Atom<'_>]) -> bool {
    let is_modifier = |c: char| "aAcefFghlpPqQrsStuwWx&".contains(c);
    match rest {
        [Atom::Bare(':'), Atom::Bare(letter), ..] => is_modifier(*letter),
        [Atom::Piece(Piece::Text { text, .. }), ..] => {
            text.strip_prefix(':').is_some_and(|after| after.starts_with(is_modifier))
        }
        _ => false,
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn value_printed(output: Stream) -> Arg {
    match output {
        Stream::Text(text) => Arg::exact(text.trim_end_matches('\n')),
        Stream::Number => Arg::unknown(Known::Number),
        Stream::Word => Arg::unknown(Known::Word),
        Stream::Unknown | Stream::Piped => Arg::unknown(Known::Start),
    }
}

/// Whether a tilde at `index` is expanded: first in the word, or first in an assigned path.
fn starts_path(atoms: &[Atom<'_>], index: usize, assigned_name: Option<&str>) -> bool {
    index == 0
        || assigned_name.is_some_and(|name| index == name.len() + 1 || atoms[index - 1].is(':'))
}

/// The result of `${name<operator><operand>}`.
fn edited(text: &str, operator: &str, operand: &str) -> Option<String> {
    if text.len().max(operand.len()) > EDITED_BYTES_MAX || operand.matches('*').count() > 2 {
        return None;
    }
    let pattern = WildMatch::new(operand);
    let mut cuts = (0..=text.len()).filter_map(|at| text.split_at_checked(at));
    let (from, to) = operand.split_once('/').unwrap_or((operand, ""));
    let is_literal = !from.is_empty() && !from.contains(['*', '?', '#', '%']);
    let kept = match operator {
        ":-" => return (!text.is_empty()).then(|| text.to_owned()),
        "/" => return is_literal.then(|| text.replacen(from, to, 1)),
        "//" => return is_literal.then(|| text.replace(from, to)),
        "#" => cuts.find(|(start, _)| pattern.matches(start)).map(|(_, end)| end),
        "##" => cuts.rfind(|(start, _)| pattern.matches(start)).map(|(_, end)| end),
        "%" => cuts.rfind(|(_, end)| pattern.matches(end)).map(|(start, _)| start),
        _ => cuts.find(|(_, end)| pattern.matches(end)).map(|(start, _)| start),
    };
    Some(kept.unwrap_or(text).to_owned())
}
