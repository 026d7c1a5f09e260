//! Presses on buttons, and replies to cards.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;

use super::api::Api;
use super::bot::Bot;
use super::buttons::{Action, Handle};
use super::delivery::{Offer, OpenCard};
use super::html::{Style, Text, brief};
use super::update::Press;
use super::{commands, delivery, unconfined, undo};
use crate::approval::telegram::{MessageId, Person};
use crate::approval::{Approval, Choice, Millis, Refusal, RequestId, Sender};
use crate::platform::lock;
use crate::protocol::{DecideParams, ErrorKind, RpcError, ShowParams};
use crate::text::escape;

const TOAST_UNITS_MAX: usize = 200;
const VOID: &str =
    "Not yet: this button is out of date. Read the card again, and wait for a new one.";

/// An approving button that was pressed.
pub(super) struct Grant {
    pub request_id: RequestId,
    message_id: MessageId,
    choice: Choice,
    handle: Handle,
}

/// Acts on a press. `origin` is the paired person who made it and the message that it was on.
pub(super) fn take(bot: &Arc<Bot>, origin: Option<(Person, MessageId)>, press: Press) {
    let own = bot.clone();
    let Some(((person, message_id), action)) =
        origin.zip(press.data.as_deref().and_then(Action::parse))
    else {
        // This only stops the app's spinner, and says nothing.
        if let Ok(place) = bot.stranger_toasts.clone().try_acquire_owned() {
            bot.spawn(async move {
                acknowledge(&own.api, &press.id, "").await;
                drop(place);
            });
        }
        return;
    };
    bot.spawn(async move {
        let text =
            act(&own, person, message_id, action).await.unwrap_or_else(|error| error.message);
        if let Ok(_place) = own.toasts.try_acquire() {
            acknowledge(&own.api, &press.id, &text).await;
        }
    });
}

async fn acknowledge(api: &Api, press_id: &str, text: &str) {
    let mut body = json!({ "callback_query_id": press_id });
    if !text.is_empty() {
        body["text"] = brief(text, TOAST_UNITS_MAX).into();
    }
    // It is of use only for a few seconds, and the card tells the same.
    let _ = api.call("answerCallbackQuery", &body).await;
}

/// Gives what to tell the person.
async fn act(
    bot: &Arc<Bot>,
    person: Person,
    message_id: MessageId,
    action: Action,
) -> Result<String, RpcError> {
    let outcome = |approval: Approval| escape(&approval.describe()).into_owned();
    match action {
        Action::Deny(request_id) => deny(bot, &person, request_id, None).await.map(outcome),
        Action::Grant { request_id, choice, handle } => {
            let pressed = Grant { request_id, message_id, choice, handle };
            match offer(bot, &person, &pressed).await?.1.unconfined_word {
                Some(word) if choice == Choice::Unconfined => {
                    unconfined::ask(bot, &person, pressed, word);
                    Ok("Type the word that follows.".to_owned())
                }
                _ => grant(bot, &person, &pressed).await.map(outcome),
            }
        }
        Action::Wait(request_id) => {
            waiting(bot, &person, request_id).await?;
            let card = bot.card(person.user_id, request_id);
            let unlocks_at = card.and_then(|card| lock(&card.offer).as_ref()?.unlocks_at);
            Ok(match unlocks_at.map_or(0, |at| (at - Instant::now()).as_millis().div_ceil(1000)) {
                0 => "Not yet: read the card. Its buttons are on their way.".to_owned(),
                left => format!("Not yet: read the card. {} to go.", Millis::seconds(left as u64)),
            })
        }
        Action::Show(request_id) => {
            let sender = waiting(bot, &person, request_id).await?;
            let Some(card) = bot.card(person.user_id, request_id) else {
                delivery::begin(bot, &person, request_id, &sender);
                bot.routing_changed.notify_one();
                return Ok("Its card follows.".to_owned());
            };
            card.show_again();
            Ok("Its card is above, or follows if you deleted it.".to_owned())
        }
        Action::Revoke(batch_id) => commands::revoke(bot, person, message_id, batch_id).await,
        Action::Undo { handle, is_wanted } => {
            Ok(undo::answer(bot, person, message_id, &handle, is_wanted).to_owned())
        }
    }
}

/// The sender of a request that `person` can answer now, or why they cannot. Of a request that is
/// not theirs to answer, they learn nothing.
async fn waiting(bot: &Bot, person: &Person, request_id: RequestId) -> Result<Sender, RpcError> {
    let outcome = bot.service.approver.outcome(request_id).await?;
    match outcome.approval {
        _ if !person.answers_for(&outcome.sender) => Err(Refusal::Unknown(request_id).into()),
        Some(approval) => Err(Refusal::after(approval).into()),
        None => Ok(outcome.sender),
    }
}

/// The card that a button is on and the terms that it stands for, if those still hold.
async fn offer(
    bot: &Bot,
    person: &Person,
    pressed: &Grant,
) -> Result<(Arc<OpenCard>, Offer), RpcError> {
    let found = bot.card(person.user_id, pressed.request_id).and_then(|card| {
        let offer = lock(&card.offer)
            .clone()
            .filter(|offer| offer.handle.as_ref() == Some(&pressed.handle))?;
        let is_on_card = lock(&card.messages).last() == Some(&pressed.message_id);
        (is_on_card && card.person.as_ref() == Some(person)).then_some((card, offer))
    });
    if found.is_none() {
        waiting(bot, person, pressed.request_id).await?;
    }
    found.ok_or_else(|| RpcError::new(ErrorKind::Ticket, VOID))
}

/// Approves. The card's word was on the button or, for `unconfined`, has been typed.
pub(super) async fn grant(
    bot: &Bot,
    person: &Person,
    pressed: &Grant,
) -> Result<Approval, RpcError> {
    let (card, offer) = offer(bot, person, pressed).await?;
    let Grant { choice, handle, .. } = pressed;
    let confirm =
        if *choice == Choice::Unconfined { offer.unconfined_word } else { offer.confirm_word };
    let params = DecideParams { confirm, ..DecideParams::new(offer.ticket, *choice) };
    bot.call(person, params).await.map_err(|error| {
        let text = match error.kind() {
            ErrorKind::CardChanged => "Not yet: this has become a tutor card. Read it again.",
            ErrorKind::Ticket => VOID,
            _ => return error,
        };
        if lock(&card.offer).as_ref().is_some_and(|now| now.handle.as_ref() == Some(handle)) {
            card.show_again();
        }
        RpcError::new(ErrorKind::Ticket, text)
    })
}

/// A denial needs no pause and no handle, so it counts from a card of any age.
async fn deny(
    bot: &Bot,
    person: &Person,
    request_id: RequestId,
    reason: Option<String>,
) -> Result<Approval, RpcError> {
    let params =
        |ticket| DecideParams { reason: reason.clone(), ..DecideParams::new(ticket, Choice::Deny) };
    let card = bot.card(person.user_id, request_id);
    if let Some(offer) = card.and_then(|card| lock(&card.offer).clone()) {
        match bot.call(person, params(offer.ticket)).await {
            Err(error) if error.kind() == ErrorKind::Ticket => {}
            result => return result,
        }
    }
    waiting(bot, person, request_id).await?;
    let shown = bot.call(person, ShowParams { request_id }).await?;
    bot.call(person, params(shown.ticket)).await
}

/// Denies the request whose card has the message `quoted`. The card's last edit confirms it.
pub(super) async fn reply(bot: &Bot, person: &Person, quoted: MessageId, reason: String) {
    let chat = bot.chat(person.user_id);
    let find = || {
        let cards = lock(&bot.cards);
        let mut own = cards.iter().filter(|((user_id, _), _)| *user_id == person.user_id);
        own.find(|(_, card)| lock(&card.messages).contains(&quoted)).map(|((_, id), _)| *id)
    };
    if find().is_none() {
        // The reply can arrive before the answer to the call that sent the card.
        chat.pace.call_ended().await;
    }
    let text = match find() {
        Some(request_id) => match deny(bot, person, request_id, Some(reason)).await {
            Ok(_) => return,
            Err(error) => Text::paragraph(&error.message),
        },
        None => Text::of(
            Style::Plain,
            "That is not a card that still waits, so nothing was denied. /pending shows what waits, \
             and /undo takes an action back.",
        ),
    };
    chat.reply(&text).await;
}
