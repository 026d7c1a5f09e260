//! What people write to the bot. The owner's commands reach every sender, and others' their own.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::bot::Bot;
use super::buttons::{Action, Keyboard};
use super::html::{Style, Text, brief};
use super::update::Message;
use super::{card, checkpoint, now, pairing, press, unconfined, undo};
use crate::approval::telegram::{BotCommand, MessageId, Person, TelegramEvent};
use crate::approval::{BatchGrant, BatchId, Level, Millis, Refusal, count_batches};
use crate::protocol::{AutonomyParams, BatchesParams, ErrorKind, RevokeParams, RpcError};
use crate::text::{count, escape};

/// Telegram keeps messages for a day, and by then "undo the latest" means something else.
const COMMAND_AGE_MAX: Millis = Millis::minutes(2);
const PENDING_LISTED_MAX: usize = 10;
const REVOKE_BUTTONS_MAX: usize = 50;

const HELP: &str = "\
/pending lists the requests that wait.
/approvals lists the active batches, and revokes them.
/undo takes back your latest work. Add “last 3” for three turns, or “step” for the latest action alone. Add an id, or send it as a reply to a card, to name other work.
/readonly refuses every request until you lift that in a terminal.
/checkpoint puts the ledger's signed checkpoint in this chat.
/help shows this.

A reply to a card denies it, with your words as the reason. Only a button approves.";

/// The command in `text` and what follows it, unless it is for another bot.
fn parse<'a>(text: &'a str, bot: &str) -> Option<(BotCommand, &'a str)> {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let (name, addressee) = word.split_once('@').unwrap_or((word, bot));
    let command = name.strip_prefix('/')?.parse().ok()?;
    addressee.eq_ignore_ascii_case(bot).then_some((command, rest.trim()))
}

/// Acts on a message from `person`, or from a stranger, who can only redeem a link.
pub(super) async fn take(
    bot: &Arc<Bot>,
    person: Option<Person>,
    message: Message,
) -> Result<(), RpcError> {
    let command = parse(message.words(), &bot.username);
    let is_stale = now().since(message.sent_at()) > COMMAND_AGE_MAX;
    if let Some((BotCommand::Start, code)) = command
        && !is_stale
        && pairing::redeem(bot, &message, code).await?
    {
        return Ok(());
    }
    let Some(person) = person else { return Ok(()) };
    let (own, chat) = (bot.clone(), bot.chat(person.user_id));
    let quoted = message.reply_to_message.as_ref();
    let quoted_card = quoted.and_then(|quoted| card::id_in(quoted.text.as_deref()?));
    let is_fresh_text = command.is_none() && !is_stale;
    if is_fresh_text && unconfined::take_word(bot, &person, message.words(), quoted_card.is_some())
    {
        return Ok(());
    }
    match (command, quoted) {
        (Some((command, argument)), _) => {
            let argument =
                Some(argument).filter(|text| !text.is_empty()).or(quoted_card).map(str::to_owned);
            let (message_id, sent_at) = (message.message_id, message.sent_at());
            if bot.service.projection.borrow().has_taken(
                person.user_id,
                bot.id,
                message_id,
                sent_at,
            ) {
                return Ok(());
            } else if is_stale {
                bot.spawn(async move { chat.reply(&too_old(command)).await });
                return Ok(());
            }
            bot.service.records.record(vec![taking(bot, &message, command)]).await?;
            bot.spawn(async move {
                if let Err(error) = carry_out(&own, &person, command, argument).await {
                    chat.reply(&Text::paragraph(&error.message)).await;
                }
            });
        }
        (None, Some(quoted)) => {
            let (quoted, reason) = (quoted.message_id, message.words().to_owned());
            bot.spawn(async move { press::reply(&own, &person, quoted, reason).await });
        }
        (None, None) if is_stale => {}
        (None, None) => {
            let hint = "That is no command, and only a button approves. /help lists the commands.";
            bot.spawn(async move { chat.reply(&Text::of(Style::Plain, hint)).await });
        }
    }
    Ok(())
}

/// The event after which `message` is never acted on again.
pub(super) fn taking(bot: &Bot, message: &Message, command: BotCommand) -> TelegramEvent {
    TelegramEvent::CommandTaken {
        user_id: message.from.id,
        bot_id: bot.id,
        message_id: message.message_id,
        sent_at: message.sent_at(),
        command,
    }
}

fn too_old(command: BotCommand) -> Text {
    let why = format!(
        " came more than {COMMAND_AGE_MAX} after you sent it, so nothing was done. Send it again if \
         you still want it."
    );
    let mut text = Text::of(Style::Code, &format!("/{command}"));
    text.push(Style::Plain, &why);
    text
}

async fn carry_out(
    bot: &Arc<Bot>,
    person: &Person,
    command: BotCommand,
    argument: Option<String>,
) -> Result<(), RpcError> {
    let plain = |text| (text, Keyboard::default());
    let (text, keyboard) = match command {
        BotCommand::Start | BotCommand::Help => plain(help(person)),
        BotCommand::Pending => pending(bot, person).await?,
        BotCommand::Approvals => approvals(&batches(bot, person).await?),
        BotCommand::Undo => undo::begin(bot, person, argument).await?,
        BotCommand::ReadOnly => plain(read_only(bot, person).await?),
        BotCommand::Checkpoint => {
            plain(checkpoint::message(&checkpoint::latest(&bot.service.home).await?))
        }
    };
    bot.chat(person.user_id).reply_with(&text, keyboard).await;
    Ok(())
}

pub(super) fn help(person: &Person) -> Text {
    let reach = match person.owner {
        true => {
            ". As the owner, you also get other senders' requests when no terminal answers them."
        }
        false => ", and get that sender's requests.",
    };
    let mut text = Text::of(Style::Plain, "You are paired as ");
    text.push(Style::Code, &escape(person.sender.as_str())).push(Style::Plain, reach);
    text.line().line().push(Style::Plain, HELP);
    text
}

async fn pending(bot: &Bot, person: &Person) -> Result<(Text, Keyboard), RpcError> {
    let mut requests = bot.service.approver.queue().await?.requests;
    requests.retain(|request| request.needs_person && person.answers_for(&request.sender));
    let title = match requests.len() {
        0 => "No request is pending.".to_owned(),
        all @ ..=PENDING_LISTED_MAX => format!("{} pending", count(all, "request")),
        all => format!("{all} requests pending, of which these are {PENDING_LISTED_MAX}"),
    };
    // Each sender's oldest comes before anybody's second, so that a flood hides nobody's.
    let mut seen = BTreeSet::new();
    let (oldest, rest): (Vec<_>, Vec<_>) =
        requests.iter().partition(|request| seen.insert(&request.sender));
    let (mut text, mut keyboard) = (Text::of(Style::Bold, &title), Keyboard::default());
    for request in oldest.into_iter().chain(rest).take(PENDING_LISTED_MAX) {
        let headline = bot.service.approver.preview(request.request_id).await?.headline;
        let id = request.request_id.short();
        text.line().line().push(Style::Code, &id).push(Style::Plain, " from ");
        text.push(Style::Code, &escape(request.sender.as_str()));
        text.push(Style::Plain, &format!(", {} left", request.time_left)).line();
        text.push(Style::Code, &brief(&headline, 200));
        keyboard.0.push(vec![(format!("Show {id}"), Action::Show(request.request_id))]);
    }
    Ok((text, keyboard))
}

async fn batches(bot: &Bot, person: &Person) -> Result<Vec<BatchGrant>, RpcError> {
    let mut batches = bot.call(person, BatchesParams { sender: None }).await?;
    batches.retain(|batch| person.answers_for(&batch.sender));
    Ok(batches)
}

fn approvals(batches: &[BatchGrant]) -> (Text, Keyboard) {
    let mut text = match batches.len() {
        0 => Text::of(Style::Bold, "No batch is active."),
        _ => Text::of(Style::Bold, &count_batches(batches.iter().map(|batch| batch.kind))),
    };
    for batch in batches {
        text.line().line().push(Style::Code, &batch.batch_id.short()).push(Style::Plain, " for ");
        text.push(Style::Code, &escape(batch.sender.as_str()));
        text.whole_line(Style::Code, &escape(batch.effect_class.as_str()));
        if let Some(project) = &batch.project {
            text.line().push(Style::Plain, "an allowance in ").push(Style::Code, &escape(project));
        }
        let (left, used) = (batch.expires_at.since(now()), batch.approval_counter);
        text.line().push(Style::Plain, &format!("{left} left, {used} granted unseen"));
    }
    let button = |batch: &BatchGrant| {
        vec![(format!("Revoke {}", batch.batch_id.short()), Action::Revoke(batch.batch_id))]
    };
    (text, Keyboard(batches.iter().take(REVOKE_BUTTONS_MAX).map(button).collect()))
}

/// Ends a batch, and brings the list that its button was under up to date.
pub(super) async fn revoke(
    bot: &Arc<Bot>,
    person: Person,
    message_id: MessageId,
    batch_id: BatchId,
) -> Result<String, RpcError> {
    let result = if batches(bot, &person).await?.iter().any(|batch| batch.batch_id == batch_id) {
        bot.call(&person, RevokeParams { sender: None, batch_id: batch_id.to_string() }).await
    } else {
        Err(Refusal::UnknownBatch(batch_id.short()).into())
    };
    let (list, keyboard) = approvals(&batches(bot, &person).await?);
    let chat = bot.chat(person.user_id);
    bot.spawn(async move { chat.revise(message_id, &list, keyboard).await });
    match result {
        Ok(batch) => {
            let used = count(batch.approval_counter, "request");
            Ok(format!(
                "Revoked {} {}. It granted {used} unseen.",
                batch.kind.noun(),
                batch_id.short()
            ))
        }
        Err(error) if error.kind() == ErrorKind::UnknownBatch => {
            Ok("That batch is no longer active.".into())
        }
        Err(error) => Err(error),
    }
}

async fn read_only(bot: &Bot, person: &Person) -> Result<Text, RpcError> {
    let (whose, option) = match person.owner {
        true => ("every", String::new()),
        false => ("your sender's every", format!(" --sender {}", person.sender)),
    };
    let mut senders = BTreeSet::from([(!person.owner).then(|| person.sender.clone())]);
    if !person.owner {
        // The rules tell senders apart by letter case, and Telegram does not.
        let asking =
            bot.service.approver.queue().await?.requests.into_iter().map(|request| request.sender);
        let trusted = batches(bot, person).await?.into_iter().map(|batch| batch.sender);
        senders.extend(asking.chain(trusted).filter(|sender| person.is(sender)).map(Some));
    }
    for sender in senders {
        bot.call(person, AutonomyParams { level: Some(Level::ReadOnly), sender }).await?;
    }
    let mut text = Text::of(Style::Bold, "Autonomy is read-only.");
    let effect =
        format!(" Now {whose} request is refused, and the batches have ended. To lift it, run ");
    text.push(Style::Plain, &effect);
    text.push(Style::Code, &format!("myclaw autonomy supervised{option}"));
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_read_however_it_is_typed_unless_it_is_for_another_bot() {
        for (text, expected) in [
            ("/undo", Some((BotCommand::Undo, ""))),
            ("/Undo@Gate_Bot \n 7f3a", Some((BotCommand::Undo, "7f3a"))),
            ("/undo@other_bot", None),
            ("/undone", None),
            ("undo", None),
            ("/etc is off limits", None),
        ] {
            assert_eq!(parse(text, "gate_bot"), expected, "{text}");
        }
    }
}
