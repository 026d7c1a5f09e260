//! Putting the ledger's signed checkpoint in a chat, where nothing on this machine can change it.

use std::convert::Infallible;
use std::time::Duration;

use chrono::{Local, TimeZone};

use super::bot::Bot;
use super::buttons::Keyboard;
use super::chat::Write;
use super::html::{Style, Text};
use super::pace::Priority;
use crate::approval::telegram::{Telegram, TelegramEvent, UserId};
use crate::approval::{Millis, Moment, Timestamp};
use crate::home::Home;
use crate::ledger::{Checkpoint, latest_checkpoint};
use crate::protocol::{ErrorKind, RpcError};
use crate::text::count;

/// A checkpoint is signed within 10 s of a write, so looking more often would find little more.
const CHECK_INTERVAL: Duration = Duration::from_secs(15);
/// The message would push a waiting card out of sight, so it lets cards go first for this long.
const DEFERRAL_MAX: Millis = Millis::minutes(60);
/// A message that could not be sent for this long is drawn up again, for whoever is the owner then.
const SEND_TIME_MAX: Duration = Duration::from_secs(60);

pub(super) async fn latest(home: &Home) -> Result<Checkpoint, RpcError> {
    let home = home.clone();
    let read = tokio::task::spawn_blocking(move || latest_checkpoint(&home)).await;
    let text = read.map_err(RpcError::internal)?.map_err(RpcError::internal)?;
    text.and_then(|text| Checkpoint::parse(&text)).ok_or_else(|| {
        RpcError::new(ErrorKind::Ledger, "No checkpoint is signed yet: try again in 10 s.")
    })
}

pub(super) fn message(checkpoint: &Checkpoint) -> Text {
    let mut text = Text::of(Style::Bold, "Ledger checkpoint");
    text.push(Style::Plain, &format!(" over {}", count(checkpoint.size, "record")));
    text.whole_line(Style::Pre, checkpoint.to_string().trim_end()).line();
    text.push(Style::Plain, "Keep it. Saved in a file, it shows if they were changed: ");
    text.push(Style::Code, "myclaw-ledger verify --checkpoint FILE");
    text
}

/// Sends the owner one silent message a day, if there is activity that none has covered.
pub(super) async fn run(bot: &Bot) -> Result<Infallible, RpcError> {
    loop {
        let queue = bot.service.approver.queue().await?;
        let owed =
            due(&bot.service.projection.borrow(), queue.requests.is_empty(), queue.now, &Local);
        if let Some((user_id, size_min)) = owed
            && let Ok(checkpoint) = latest(&bot.service.home).await
            && checkpoint.size >= size_min
        {
            let html = message(&checkpoint).html();
            let send = || Write::Send {
                html: html.clone(),
                keyboard: Keyboard::default(),
                is_silent: true,
            };
            let late = tokio::time::sleep(SEND_TIME_MAX);
            if bot.chat(user_id).write(Priority::Backlog(usize::MAX), late, send).await.is_ok() {
                bot.record(TelegramEvent::CheckpointSent { user_id, size: checkpoint.size });
            }
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

/// Who is owed a message now, and the smallest checkpoint that is worth sending.
fn due(
    state: &Telegram,
    is_quiet: bool,
    now: Moment,
    zone: &impl TimeZone,
) -> Option<(UserId, u64)> {
    let day = |time: Timestamp| time.to_datetime().with_timezone(zone).date_naive();
    let open = state.uncovered()?;
    let is_new_day = state.checkpoint_sent_at().is_none_or(|sent| day(sent) != day(now.wall));
    let can_go = is_quiet || now.since(open.since) >= DEFERRAL_MAX;
    (is_new_day && can_go).then_some((state.owner()?.user_id, open.first_size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::approval::{Event, Level};

    #[test]
    fn one_message_a_day_until_all_activity_is_covered() {
        let hour = |hours: u64| Moment::default() + Millis::minutes(hours * 60);
        let record = |state: &mut Telegram, at, event| state.apply(hour(at), &event);
        let due = |state: &Telegram, at, is_quiet| due(state, is_quiet, hour(at), &chrono::Utc);
        let (sender, by) = ("telegram:@ada".into(), crate::approval::Sender::new("cli:ada"));
        let activity =
            Event::AutonomyChanged { level: Level::ReadOnly, sender: None, by: by.clone() };
        let sent = |size| Event::Telegram(TelegramEvent::CheckpointSent { user_id: 7, size });
        let state = &mut Telegram::default();

        record(
            state,
            0,
            Event::Telegram(TelegramEvent::Paired { user_id: 7, sender, owner: true, by }),
        );
        assert_eq!(due(state, 1, true), None);
        record(state, 2, activity.clone());
        assert_eq!(due(state, 2, true), Some((7, 2)));
        assert_eq!((due(state, 2, false), due(state, 3, false)), (None, Some((7, 2))));

        record(state, 3, activity);
        record(state, 3, sent(2));
        assert_eq!((due(state, 23, true), due(state, 24, true)), (None, Some((7, 3))));
        record(state, 24, sent(4));
        assert_eq!(due(state, 100, true), None);
    }
}
