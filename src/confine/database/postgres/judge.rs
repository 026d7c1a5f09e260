//! Decides whether steps need a card, from what the session's catalog says of their objects.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use super::super::sql::{Act, Kind, Object, Reading, Step};
use super::super::{ALL_DATABASES, Danger, Loss, is_for_tests, shortened, unique_word};
use super::catalog::{self, Answer};
use super::message::{Name, SYNC, named_query};
use super::replies::{Inquiry, Progress, Transaction};
use super::{Outcome, STEPS_MAX, Session, unseen};
use crate::platform::lock;

/// Where in the protocol a statement is about to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    /// As a batch by itself.
    Alone,
    InBatch,
}

enum Heard {
    Answer(Answer),
    Nothing,
    /// The batch has failed, and the client has the error.
    Failure,
}

fn object_of(step: &Step) -> Option<&Object> {
    match &step.act {
        Act::Makes(object) | Act::Renames(object, _) | Act::Destroys(object) => Some(object),
        _ => None,
    }
}

impl<R: Read, W: Write> Session<'_, R, W> {
    pub(super) fn judge(&mut self, reading: Reading, moment: Moment) -> io::Result<Outcome> {
        let mut steps = self.expand(reading.steps);
        if let Some(words) = steps.iter().find_map(|step| self.denial_of_load(step)) {
            return Ok(Outcome::Denied(words));
        }
        steps.retain(|step| self.matters(step));
        if steps.is_empty() {
            return Ok(Outcome::Pass);
        }
        let answer = match self.inquire(&steps, moment, reading.has_several)? {
            Heard::Answer(answer) => Some(answer),
            Heard::Nothing => None,
            Heard::Failure => return Ok(Outcome::Skipped),
        };
        for loss in self.losses(&steps, answer.as_ref()) {
            self.wire.flush()?;
            if let Err(words) = self.gate.ask(loss) {
                let kept = &mut lock(self.gate.memory()).kept;
                for step in &steps {
                    if let Act::Destroys(table) = &step.act {
                        kept.insert((self.database.to_owned(), table.name.clone()), words.clone());
                    }
                }
                return Ok(Outcome::Denied(words));
            }
        }
        Ok(Outcome::Pass)
    }

    /// A restore goes on after a denial, and would load its rows beside those that it meant to drop.
    fn denial_of_load(&self, step: &Step) -> Option<String> {
        let Act::Loads(table) = &step.act else { return None };
        let key = (self.database.to_owned(), table.name.clone());
        lock(self.gate.memory()).kept.get(&key).cloned()
    }

    /// Remembers what `PREPARE` prepares, and puts that in place of each `EXECUTE`.
    fn expand(&mut self, mut due: Vec<Step>) -> Vec<Step> {
        due.reverse();
        let mut steps = Vec::new();
        for _ in 0..STEPS_MAX {
            let Some(step) = due.pop().filter(|_| due.len() < STEPS_MAX) else { break };
            match step.act {
                Act::Prepares(name, acts) => {
                    let statement = &step.statement;
                    let step = |act| Step { act, statement: statement.clone(), is_first: true };
                    self.statements
                        .add(Name::new(name.as_bytes()), acts.into_iter().map(step).collect());
                }
                Act::Executes(name) => {
                    let prepared = self.statements.get(&Name::new(name.as_bytes()));
                    due.extend(
                        prepared
                            .into_iter()
                            .rev()
                            .map(|inner| Step { is_first: step.is_first, ..inner }),
                    );
                }
                _ => steps.push(step),
            }
        }
        match due.is_empty() {
            true => steps,
            false => vec![unseen(Danger::Beyond, "(too many prepared statements at once)")],
        }
    }

    /// All that stays inside a test's database is free.
    fn matters(&self, step: &Step) -> bool {
        match object_of(step) {
            Some(object) if object.kind == Kind::Database => !is_for_tests(&object.name),
            // Knex sets its one row, with no condition, whenever it looks for migrations.
            Some(object)
                if object.kind == Kind::Rows && object.name.ends_with("migrations_lock") =>
            {
                false
            }
            _ if matches!(step.act, Act::Loads(_)) => false,
            _ => step.act == Act::Held(Danger::Beyond) || !is_for_tests(self.database),
        }
    }

    /// Asks the catalog in the client's own session, and so with its search path and transaction.
    fn inquire(&mut self, steps: &[Step], moment: Moment, has_several: bool) -> io::Result<Heard> {
        let victims = steps.iter().filter_map(|step| match &step.act {
            Act::Destroys(object) => Some((object, step.is_first)),
            _ => None,
        });
        let is_needed = {
            let made = &lock(self.gate.memory()).made;
            steps.iter().any(|step| match &step.act {
                Act::Makes(new) => made.since(self.database, new.kind, &new.name).is_none(),
                Act::Held(_) => made.since("", Kind::Database, self.database).is_some(),
                act => matches!(act, Act::Destroys(_)),
            })
        };
        // Such a name came in another encoding, and the server might fail on this spelling.
        let is_garbled = |object: &Object| {
            object.schema.iter().chain([&object.name]).any(|name| name.contains('\u{fffd}'))
        };
        let is_alone = moment == Moment::Alone;
        if !is_needed
            || is_alone && self.batch.is_open
            || victims.clone().any(|it| is_garbled(it.0))
        {
            return Ok(Heard::Nothing);
        }
        self.wire.flush()?;
        let Some(mut progress) = self.progress.wait_a_while(|progress| progress.batches_due == 0)
        else {
            return Ok(Heard::Nothing);
        };
        if progress.has_failed {
            return Ok(Heard::Failure);
        }
        // Several statements can start by ending the transaction that has failed.
        let may_recover = has_several && progress.transaction == Transaction::Failed;
        if !progress.has_catalog || progress.inquiry.is_some() || may_recover {
            return Ok(Heard::Nothing);
        }
        let hides_error = is_alone && progress.transaction == Transaction::None;
        progress.inquiry = Some(Inquiry { after: self.batch.parses, closes_due: 2, hides_error });
        progress.answer = None;
        drop(progress);
        let query = catalog::query(victims.clone().next().is_some());
        self.wire.insert(&named_query(&unique_word(), &query, &catalog::parameter(victims)))?;
        self.batch.parses += 1;
        // A database can be made or dropped only by the first statement of a batch.
        let is_on_database = steps.iter().filter_map(object_of).any(|it| it.kind == Kind::Database);
        self.hear_answer(is_alone || is_on_database && !self.batch.has_bound, hides_error)
    }

    fn hear_answer(&mut self, ends_batch: bool, hides_error: bool) -> io::Result<Heard> {
        // The client's own earlier statements come first, and it would wait for those too.
        let is_answered = |progress: &Progress| progress.inquiry.is_none();
        let mut progress =
            self.progress.wait(None, is_answered).ok_or(io::ErrorKind::BrokenPipe)?;
        if progress.has_failed && !hides_error {
            return Ok(Heard::Failure);
        }
        progress.hides_ready = ends_batch;
        let answer = progress.answer.take();
        drop(progress);
        if ends_batch {
            self.end_batch();
            self.wire.insert(SYNC)?;
        }
        let answer =
            answer.and_then(|json| serde_json::from_str(&String::from_utf8_lossy(&json)).ok());
        Ok(answer.map_or(Heard::Nothing, Heard::Answer))
    }

    /// Notes what the steps make, and gives what they destroy of others', for each database.
    fn losses(&self, steps: &[Step], answer: Option<&Answer>) -> Vec<Loss> {
        let (made, here) = (&mut lock(self.gate.memory()).made, self.database);
        let is_own_database =
            answer.is_some_and(|it| made.has("", Kind::Database, here, it.database));
        let mut victims = BTreeMap::<_, Vec<_>>::new();
        for (index, name, number) in answer.iter().flat_map(|answer| &answer.victims) {
            victims.entry(*index).or_default().push((name, *number));
        }
        let (mut is_linked, mut has_linked_rows, mut index) = (false, false, 0);
        let mut held = BTreeMap::<&str, (Danger, Vec<&str>)>::new();
        for step in steps {
            let (database, danger) = match &step.act {
                Act::Destroys(object) => {
                    let found = victims.remove(&index).unwrap_or_default();
                    index += 1;
                    // The server may fold the case of other letters, and so find what this did not.
                    let is_plain =
                        object.schema.iter().chain([&object.name]).all(|it| it.is_ascii());
                    let is_own = answer.is_some()
                        && !is_linked
                        && !(has_linked_rows && object.kind == Kind::Rows)
                        && (is_plain || !found.is_empty())
                        && found
                            .iter()
                            .all(|(name, number)| made.has(here, object.kind, name, *number));
                    match object.kind {
                        _ if is_own => continue,
                        Kind::Database => (&*object.name, Danger::Destroys),
                        _ if is_own_database => continue,
                        _ => (here, Danger::Destroys),
                    }
                }
                Act::Held(Danger::Beyond) => (ALL_DATABASES, Danger::Beyond),
                Act::Held(danger) if !is_own_database => (here, *danger),
                act => {
                    is_linked |= *act == Act::Links;
                    has_linked_rows |= *act == Act::LinksRows;
                    let new = match act {
                        Act::Makes(new) => {
                            answer.map(|answer| (new.kind, &new.name, answer.newest))
                        }
                        Act::Renames(old, name) => made
                            .since(here, old.kind, &old.name)
                            .map(|newest| (old.kind, name, newest)),
                        _ => None,
                    };
                    new.into_iter()
                        .for_each(|(kind, name, newest)| made.note(here, kind, name, newest));
                    continue;
                }
            };
            let (worst, statements) = held.entry(database).or_insert((danger, Vec::new()));
            *worst = danger.max(*worst);
            statements.push(&step.statement);
            statements.dedup();
        }
        let loss = |(database, (danger, statements)): (&str, (Danger, Vec<&str>))| Loss {
            database: database.to_owned(),
            statement: shortened(&statements.join(";\n")),
            danger,
        };
        held.into_iter().map(loss).collect()
    }
}
