//! What people write to the bot. The owner's commands reach every sender, and others' their own.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::buttons::{Action, Keyboard};
use super::html::{Style, Text, brief};
use super::session::Session;
use super::update::Message;
use super::{anchor, card, pairing, press, undo};
use crate::approval::telegram::{BotCommand, MessageId, Person, TelegramEvent};
use crate::approval::{BatchGrant, BatchId, Command, Event, Level, Millis, Refusal, Timestamp};
use crate::daemon::{Broker, Engine};
use crate::protocol::{ErrorKind, RpcError};
use crate::text::{count, escape};

/// Telegram keeps messages for a day, and by then "undo the latest" means something else.
const COMMAND_AGE_MAX: Millis = Millis::minutes(2);
const PENDING_LISTED_MAX: usize = 10;
const REVOKE_BUTTONS_MAX: usize = 50;

const HELP: &str = "\
/pending lists the requests that wait.
/approvals lists the active batches, and revokes them.
/undo takes back your latest work. Add an id, or send it as a reply to a card, to name other work.
/readonly refuses every request until you lift that in a terminal.
/checkpoint puts the ledger's signed checkpoint in this chat.
/help shows this.

A reply to a card denies it, with your words as the reason. Only a button approves.";

/// Whether a message changed who is paired.
#[derive(Debug, PartialEq, Eq)]
pub enum Taken {
    Paired,
    Otherwise,
}

/// The command in `text` and what follows it, unless it is for another bot.
fn parse<'a>(text: &'a str, bot: &str) -> Option<(BotCommand, &'a str)> {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let (name, addressee) = word.split_once('@').unwrap_or((word, bot));
    let command = name.strip_prefix('/')?.parse().ok()?;
    addressee.eq_ignore_ascii_case(bot).then_some((command, rest.trim()))
}

/// Acts on a message from `person`, or from a stranger, who can only redeem a link.
pub async fn take(
    session: &Arc<Session>,
    person: Option<Person>,
    message: Message,
) -> Result<Taken, RpcError> {
    let command = parse(message.words(), &session.bot.username);
    let is_stale = Timestamp::from(chrono::Utc::now()).since(message.sent_at()) > COMMAND_AGE_MAX;
    if let Some((BotCommand::Start, code)) = command
        && !is_stale
        && pairing::redeem(session, &message, code).await?
    {
        return Ok(Taken::Paired);
    }
    let Some(person) = person else { return Ok(Taken::Otherwise) };
    let (own, chat) = (session.clone(), session.chat(person.user_id));
    match (command, &message.reply_to_message) {
        (Some((command, argument)), quoted) => {
            let quoted = quoted.as_ref().and_then(|quoted| card::id_in(quoted.text.as_deref()?));
            let argument = Some(argument).filter(|it| !it.is_empty()).or(quoted).map(str::to_owned);
            let (bot_id, taken) = (session.bot.id, (message.message_id, message.sent_at()));
            let (user_id, event) = (person.user_id, taking(session, &message, command));
            let claim = move |engine: &mut Engine| {
                let is_new = !engine.state().telegram.has_taken(user_id, bot_id, taken.0, taken.1);
                if is_new && !is_stale {
                    engine.record(event);
                }
                Ok(is_new)
            };
            match session.broker.call(claim).await? {
                false => {}
                true if is_stale => {
                    session.spawn(async move { chat.reply(&too_old(command)).await })
                }
                true => session.spawn(async move {
                    if let Err(error) = carry_out(&own, &person, command, argument).await {
                        chat.reply(&Text::paragraph(&error.message)).await;
                    }
                }),
            }
        }
        (None, Some(quoted)) => {
            let (quoted, reason) = (quoted.message_id, message.words().to_owned());
            session.spawn(async move { press::reply(&own, &person, quoted, reason).await });
        }
        (None, None) if is_stale => {}
        (None, None) => {
            let hint = "That is no command, and only a button approves. /help lists the commands.";
            session.spawn(async move { chat.reply(&Text::of(Style::Plain, hint)).await });
        }
    }
    Ok(Taken::Otherwise)
}

/// The event after which `message` is never acted on again.
pub fn taking(session: &Session, message: &Message, command: BotCommand) -> Event {
    Event::Telegram(TelegramEvent::CommandTaken {
        user_id: message.from.id,
        bot_id: session.bot.id,
        message_id: message.message_id,
        sent_at: message.sent_at(),
        command,
    })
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
    session: &Arc<Session>,
    person: &Person,
    command: BotCommand,
    argument: Option<String>,
) -> Result<(), RpcError> {
    let (broker, plain) = (&session.broker, |text| (text, Keyboard::default()));
    let (text, keyboard) = match command {
        BotCommand::Start | BotCommand::Help => plain(help(person)),
        BotCommand::Pending => pending(broker, person.clone()).await?,
        BotCommand::Approvals => approvals(&batches(broker, person).await?),
        BotCommand::Undo => undo::begin(session, person, argument).await?,
        BotCommand::ReadOnly => plain(read_only(broker, person.clone()).await?),
        BotCommand::Checkpoint => plain(anchor::message(&anchor::latest(broker).await?)),
    };
    session.chat(person.user_id).reply_with(&text, keyboard).await;
    Ok(())
}

pub fn help(person: &Person) -> Text {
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

async fn pending(broker: &Broker, person: Person) -> Result<(Text, Keyboard), RpcError> {
    let find = move |engine: &mut Engine| {
        let cards = engine.cards().filter(|pending| person.answers_for(&pending.request.sender));
        Ok((cards.cloned().collect::<Vec<_>>(), engine.now()))
    };
    let (mut cards, now) = broker.call(find).await?;
    let title = match cards.len() {
        0 => "No request is pending.".to_owned(),
        all @ ..=PENDING_LISTED_MAX => format!("{} pending", count(all, "request")),
        all => format!("{all} requests pending, of which these are {PENDING_LISTED_MAX}"),
    };
    // Each sender's oldest comes before anybody's second, so that a flood hides nobody's.
    let mut seen = BTreeSet::new();
    let (mut listed, rest): (Vec<_>, Vec<_>) =
        cards.drain(..).partition(|pending| seen.insert(pending.request.sender.clone()));
    listed.extend(rest);
    let describe = move |broker: &Broker| {
        let (mut text, mut keyboard) = (Text::of(Style::Bold, &title), Keyboard::default());
        for pending in listed.iter().take(PENDING_LISTED_MAX) {
            let (request, left) = (&pending.request, now.until(pending.deadline()));
            let id = request.request_id.short();
            text.line().line().push(Style::Code, &id).push(Style::Plain, " from ");
            text.push(Style::Code, &escape(request.sender.as_str()));
            text.push(Style::Plain, &format!(", {left} left")).line();
            text.push(Style::Code, &brief(&broker.details(pending.seq)?.headline(request), 200));
            keyboard.0.push(vec![(format!("Show {id}"), Action::Show(request.request_id))]);
        }
        Ok((text, keyboard))
    };
    broker.blocking(describe).await
}

async fn batches(broker: &Broker, person: &Person) -> Result<Vec<BatchGrant>, RpcError> {
    let mut batches = broker.active_batches(None).await?;
    batches.retain(|batch| person.answers_for(&batch.sender));
    Ok(batches)
}

fn approvals(batches: &[BatchGrant]) -> (Text, Keyboard) {
    let mut text = match batches.len() {
        0 => Text::of(Style::Bold, "No batch is active."),
        all => Text::of(Style::Bold, &count(all, "active batch")),
    };
    let now = Timestamp::from(chrono::Utc::now());
    for batch in batches {
        text.line().line().push(Style::Code, &batch.batch_id.short()).push(Style::Plain, " for ");
        text.push(Style::Code, &escape(batch.sender.as_str()));
        text.whole_line(Style::Code, &escape(batch.effect_class.as_str()));
        let (left, used) = (batch.expires_at.since(now), batch.approval_counter);
        text.line().push(Style::Plain, &format!("{left} left, {used} granted unseen"));
    }
    let button = |batch: &BatchGrant| {
        vec![(format!("Revoke {}", batch.batch_id.short()), Action::Revoke(batch.batch_id))]
    };
    (text, Keyboard(batches.iter().take(REVOKE_BUTTONS_MAX).map(button).collect()))
}

/// Ends a batch, and brings the list that its button was under up to date.
pub async fn revoke(
    session: &Arc<Session>,
    person: Person,
    message_id: MessageId,
    batch_id: BatchId,
) -> Result<String, RpcError> {
    let broker = &session.broker;
    let known = batches(broker, &person).await?.into_iter().find(|it| it.batch_id == batch_id);
    let result = match known {
        Some(_) => broker.revoke_batch(batch_id.to_string(), None, person.sender.clone()).await,
        None => Err(Refusal::UnknownBatch(batch_id.short()).into()),
    };
    let (list, keyboard) = approvals(&batches(broker, &person).await?);
    let chat = session.chat(person.user_id);
    session.spawn(async move { chat.revise(message_id, &list, keyboard).await });
    match result {
        Ok(batch) => {
            let used = count(batch.approval_counter, "request");
            Ok(format!("Revoked batch {}. It granted {used} unseen.", batch_id.short()))
        }
        Err(error) if error.kind() == ErrorKind::UnknownBatch => {
            Ok("That batch is no longer active.".into())
        }
        Err(error) => Err(error),
    }
}

async fn read_only(broker: &Broker, person: Person) -> Result<Text, RpcError> {
    let (whose, option) = match person.owner {
        true => ("every", String::new()),
        false => ("your sender's every", format!(" --sender {}", person.sender)),
    };
    let job = move |engine: &mut Engine| {
        let state = engine.state();
        let asking = state.pending.values().map(|pending| &pending.request.sender);
        let trusted = state.batches.iter().map(|batch| &batch.terms.sender);
        let spellings = asking.chain(trusted).chain([&person.sender]).filter(|it| person.is(it));
        let senders: BTreeSet<_> =
            spellings.map(|it| (!person.owner).then(|| it.clone())).collect();
        for sender in senders {
            let by = person.sender.clone();
            engine.run(&Command::SetAutonomy { level: Level::ReadOnly, sender, by })?;
        }
        Ok(())
    };
    broker.call(job).await?;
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
