//! The check of sled against the mirror.

use std::ops::ControlFlow;

use myclaw::home::Home;
use myclaw::ledger::{Compared, End, LedgerError, Mirror, Position, scan};
use myclaw::text::count;

use super::{Check, Report};
use crate::progress::Progress;
use crate::sled_copy;

/// A copy of sled that is taken while the daemon writes can be unreadable through no fault.
const ATTEMPTS: usize = 3;

/// Checks that sled holds the mirror's records up to `sound`, which was read before. sled is
/// written behind the mirror, so it may lack what comes after the first `signed` records.
pub(super) fn check(
    home: &Home,
    mirror: &Mirror,
    sound: Position,
    signed: u64,
    report: &mut Report,
) -> anyhow::Result<()> {
    for _ in 0..ATTEMPTS {
        let before = sled_copy::version(home);
        let (seq, message) = match compare(home, mirror) {
            Ok((End { damage: Some(damage), .. }, _)) => {
                (Some(damage.seq), format!("in sled, {damage}"))
            }
            Ok((end, agreed)) if agreed >= sound.offset => {
                let ahead = end.position.tip.records.saturating_sub(sound.tip.records);
                report.pass(Check::Copies, "sled holds the same records as the mirror".into());
                if ahead > 0 && report.is_sound() {
                    let records = count(ahead, "later record");
                    report.not_covered.push(format!("{records} that only sled had yet"));
                }
                return Ok(());
            }
            Ok((End { position, .. }, agreed)) if agreed == position.offset => {
                let has = position.tip.records;
                if has >= signed.max(1) {
                    report.pass(
                        Check::Copies,
                        format!("sled holds the mirror's first {has} records"),
                    );
                    let records = count(sound.tip.records - has, "later record");
                    report.not_covered.push(format!("{records} that only the mirror had yet"));
                    return Ok(());
                }
                (Some(has), format!("sled lacks record {has} and all after it"))
            }
            Ok((_, agreed)) => {
                let seq = mirror.find_before(agreed)?.map_or(0, |record| record.seq() + 1);
                (Some(seq), format!("sled and the mirror differ at record {seq}"))
            }
            Err(error) => (None, sled_copy::damage(error)?),
        };
        if sled_copy::version(home) == before && !mirror.is_replaced() {
            report.fail(Check::Copies, seq, message);
            return Ok(());
        }
    }
    let why = "sled, which the daemon kept writing to: try again when it is idle or stopped";
    report.not_covered.push(why.into());
    Ok(())
}

/// Where sled's records end, and the offset up to which the mirror has the same bytes.
fn compare(home: &Home, mirror: &Mirror) -> Result<(End, u64), LedgerError> {
    let mut progress = Progress::new("Comparing with sled", mirror.size()?);
    let store = sled_copy::open(home, &std::env::temp_dir())?;
    let mut bytes = Compared::new(store.bytes_from(0), Some(mirror), Position::START);
    let end = scan(&mut bytes, Position::START, |record| {
        progress.reach(record.offset());
        ControlFlow::Continue(())
    });
    let end = end.map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidData => LedgerError::Damaged(format!("in sled, {error}")),
        _ => store.explain("read", error),
    })?;
    Ok((end.refuse_newer(&home.ledger())?, bytes.agreed()))
}
