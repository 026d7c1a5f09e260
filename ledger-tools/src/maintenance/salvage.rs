//! Finding the longest valid history that the two copies hold between them.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use myclaw::approval::upkeep::Replica;
use myclaw::approval::{Event, Level, Sender, Seq};
use myclaw::home::Home;
use myclaw::ledger::{
    Chain, Checkpoint, Context, Damage, End, Header, LedgerError, Mirror, Position, Record, Store,
    Tip, scan, scan_chain,
};

use crate::progress::Progress;
use crate::sled_copy;

/// Both copies, as far as they open. Reading them changes nothing in the home.
pub(crate) struct Copies {
    mirror: Result<Mirror, String>,
    sled: Result<Store, String>,
}

/// What one copy holds by itself.
pub(crate) struct Health {
    /// The end of its valid prefix.
    pub tip: Tip,
    /// What is wrong with it.
    pub fault: Option<String>,
    /// How many records it shows that there were, sound or not.
    pub records_known: u64,
}

/// A history, and where to read it.
pub(crate) struct Plan {
    /// Each stretch: its copy, and its first and last position there.
    pub stretches: Vec<(Replica, Position, Tip)>,
    /// What it adds up to.
    pub chain: Chain,
    /// Its end.
    pub tip: Tip,
    /// The records whose details are damaged wherever they are left.
    pub spoiled: Vec<Seq>,
}

type Visit<'a> = &'a mut dyn FnMut(&Record<'_>) -> ControlFlow<Option<Damage>>;

impl Copies {
    /// Opens both. sled is read from a copy, made in the first of `scratch` that takes it.
    pub(crate) fn open(home: &Home, scratch: &[PathBuf]) -> Result<Self, LedgerError> {
        let path = home.mirror();
        let mirror = match path.try_exists() {
            Ok(false) => Err(format!("{} is missing", path.display())),
            _ => Ok(Mirror::open(&path)?),
        };
        let _spinner = Progress::spinner("Opening sled");
        let mut opened = sled_copy::open(home, &scratch[0]);
        for folder in &scratch[1..] {
            if matches!(opened, Err(LedgerError::Io { .. })) {
                opened = sled_copy::open(home, folder);
            }
        }
        let sled = match opened {
            Ok(store) => Ok(store),
            Err(error) => Err(sled_copy::damage(error)?),
        };
        Ok(Self { mirror, sled })
    }

    /// Reads one copy from `from` on. If sled itself fails, the second value says why.
    pub(crate) fn read(
        &self,
        copy: Replica,
        from: Position,
        each: Visit<'_>,
    ) -> Result<(End, Option<String>), LedgerError> {
        let size = self.mirror.as_ref().map_or(Ok(0), Mirror::size)?;
        let mut progress = Progress::new("Reading", size);
        let mut position = from;
        let mut each = |record: &Record<'_>| {
            progress.reach(record.offset());
            each(record)?;
            position = Position::after(record);
            ControlFlow::Continue(())
        };
        let why = match (copy, &self.mirror, &self.sled) {
            (Replica::Mirror, Ok(mirror), _) => return Ok((mirror.scan(from, each)?, None)),
            (Replica::Sled, _, Ok(store)) => {
                match scan(store.bytes_from(from.tip.records), from, &mut each) {
                    Ok(end) => return Ok((end.refuse_newer(store.path())?, None)),
                    Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                        format!("{error}")
                    }
                    Err(error) => sled_copy::damage(store.explain("read", error))?,
                }
            }
            (Replica::Mirror, Err(why), _) | (Replica::Sled, _, Err(why)) => why.clone(),
        };
        Ok((End { position, damage: None }, Some(why)))
    }

    /// Where in one copy the record after `tip` is, if it can be there at all.
    fn locate(&self, copy: Replica, tip: Tip) -> Result<Option<Position>, LedgerError> {
        let (Replica::Mirror, Ok(mirror)) = (copy, &self.mirror) else {
            return Ok(Some(Position { tip, ..Position::START }));
        };
        let mut found = None;
        mirror.scan_past_damage(mirror.start(), |record| {
            found = record.ok().map(Position::before).filter(|place| place.tip == tip);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(found)
    }

    pub(crate) fn health(&self, copy: Replica) -> Result<Health, LedgerError> {
        let mirror = self.mirror.as_ref().ok().filter(|_| copy == Replica::Mirror);
        let start = mirror.map_or(Position::START, Mirror::start);
        let mut chain = Chain::default();
        let (end, failure) = self.read(copy, start, &mut |record| take(&mut chain, record))?;
        let damage = end.damage.or(chain.unlawful_erasures().next());
        let mut fault = failure.or(damage.map(|damage| damage.to_string()));
        let mut records_known = end.damage.map_or(end.position.tip.records, |damage| damage.seq);
        if let Some(mirror) = mirror {
            let last = mirror.find_before(mirror.size()?)?;
            records_known =
                records_known.max(last.map_or(0, |record| Position::after(&record).tip.records));
            if mirror.header() != Some(&Header::default()) {
                fault.get_or_insert("its header is not that of a home's mirror".into());
            }
        }
        Ok(Health { tip: end.position.tip, fault, records_known })
    }

    /// The history that begins in `first`, and changes to the other copy wherever one fails.
    pub(crate) fn plan(
        &self,
        first: Replica,
        expected: &[&Checkpoint],
    ) -> Result<Plan, LedgerError> {
        let chain = Chain::expecting(expected.iter().copied());
        let mut plan =
            Plan { stretches: Vec::new(), chain, tip: Tip::default(), spoiled: Vec::new() };
        let other = if first == Replica::Sled { Replica::Mirror } else { Replica::Sled };
        for (turn, copy) in [first, other].into_iter().cycle().enumerate() {
            let before = plan.tip;
            if let Some(from) = self.locate(copy, before)? {
                self.extend(&mut plan, copy, from)?;
            }
            if plan.tip == before && turn > 0 && !self.extend_past_details(&mut plan)? {
                break;
            }
        }
        Ok(plan)
    }

    /// Adds the mirror's next commit if nothing but details is wrong with it. Says whether it did.
    fn extend_past_details(&self, plan: &mut Plan) -> Result<bool, LedgerError> {
        let Ok(mirror) = &self.mirror else { return Ok(false) };
        let Some(from) = place_after(mirror, plan.tip)? else { return Ok(false) };
        let (mut chain, mut spoiled, mut end) = (plan.chain.clone(), Vec::new(), None);
        let read = scan_chain(mirror.bytes_from(from.offset), from, |record| {
            take(&mut chain, record)?;
            spoiled.extend(record.has_spoiled_details().then(|| record.seq()));
            end = record.ends_commit().then(|| Position::after(record).tip);
            if end.is_some() { ControlFlow::Break(None) } else { ControlFlow::Continue(()) }
        });
        read.cannot("read", mirror.path())?;
        let Some(end) = end.filter(|_| !spoiled.is_empty()) else { return Ok(false) };
        plan.stretches.push((Replica::Mirror, from, end));
        plan.spoiled.extend(spoiled);
        (plan.chain, plan.tip) = (chain, end);
        Ok(true)
    }

    /// Whom the records from `first` on made read-only, as far as either copy can still be read.
    /// `None` stands for everybody.
    pub(crate) fn made_read_only(
        &self,
        first: Seq,
    ) -> Result<BTreeSet<Option<Sender>>, LedgerError> {
        let mut senders = BTreeSet::new();
        let mut note = |record: &Record<'_>| {
            if record.seq() >= first
                && let Ok(Event::AutonomyChanged { level: Level::ReadOnly, sender, .. }) =
                    record.event()
            {
                senders.insert(sender);
            }
        };
        self.read(Replica::Sled, Position::START, &mut |record| {
            note(record);
            ControlFlow::Continue(())
        })?;
        if let Ok(mirror) = &self.mirror {
            let end = mirror.scan_past_damage(mirror.start(), |record| {
                record.into_iter().for_each(&mut note);
                ControlFlow::Continue(())
            })?;
            // The last commit may be only partly there.
            let mut offset = end.position.offset;
            while let Some(record) = mirror.find_from(offset)? {
                note(&record);
                offset = record.end();
            }
        }
        Ok(senders)
    }

    fn extend(&self, plan: &mut Plan, copy: Replica, from: Position) -> Result<(), LedgerError> {
        let mut chain = plan.chain.clone();
        let mut whole = from.tip;
        let (end, _) = self.read(copy, from, &mut |record| {
            take(&mut chain, record)?;
            if record.ends_commit() {
                whole = Position::after(record).tip;
            }
            ControlFlow::Continue(())
        })?;
        // An event that cannot be read takes the start of its commit with it.
        if end.position.tip != whole {
            chain = plan.chain.clone();
            self.read(copy, from, &mut |record| match record.seq() < whole.records {
                true => take(&mut chain, record),
                false => ControlFlow::Break(None),
            })?;
        }
        if whole != from.tip {
            plan.stretches.push((copy, from, whole));
            (plan.chain, plan.tip) = (chain, whole);
        }
        Ok(())
    }

    /// Hands `each` the records of `plan`.
    pub(crate) fn follow(
        &self,
        plan: &Plan,
        mut each: impl FnMut(&Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for &(copy, from, to) in &plan.stretches {
            let mut result = Ok(());
            let mut visit = |record: &Record<'_>| {
                if record.seq() >= to.records {
                    return ControlFlow::Break(None);
                }
                result = each(record);
                if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(None) }
            };
            let end = match (copy, &self.mirror) {
                (Replica::Mirror, Ok(mirror)) if !plan.spoiled.is_empty() => {
                    scan_chain(mirror.bytes_from(from.offset), from, visit)?
                }
                _ => self.read(copy, from, &mut visit)?.0,
            };
            result?;
            anyhow::ensure!(
                end.position.tip == to,
                "{copy} gave other records on a second reading"
            );
        }
        Ok(())
    }
}

fn take(chain: &mut Chain, record: &Record<'_>) -> ControlFlow<Option<Damage>> {
    match chain.push(record) {
        Ok(_) => ControlFlow::Continue(()),
        Err(damage) => ControlFlow::Break(Some(damage)),
    }
}

/// Where the record after `tip` begins in `mirror`, whatever else is damaged there.
fn place_after(mirror: &Mirror, tip: Tip) -> Result<Option<Position>, LedgerError> {
    let mut from = mirror.start();
    while from.tip != tip {
        let end =
            scan_chain(mirror.bytes_from(from.offset), from, |record| {
                match Position::before(record).tip == tip {
                    true => ControlFlow::Break(None),
                    false => ControlFlow::Continue(()),
                }
            });
        let End { position, damage } = end.cannot("read", mirror.path())?;
        from = match damage.filter(|_| position.tip != tip) {
            Some(damage) => match mirror.find_from(damage.offset.max(from.offset + 1))? {
                Some(next) => Position::before(&next),
                None => return Ok(None),
            },
            None => return Ok(Some(position).filter(|position| position.tip == tip)),
        };
    }
    Ok(Some(from))
}
