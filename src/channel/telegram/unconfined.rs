//! The choice `unconfined`. Its button only asks for the card's word, which has to be typed.

use std::sync::Arc;

use super::bot::Bot;
use super::html::{Style, Text};
use super::press::{self, Grant};
use crate::approval::telegram::Person;
use crate::platform::lock;

/// Asks `person` for the word, in place of any that they were asked for before.
pub(super) fn ask(bot: &Arc<Bot>, person: &Person, grant: Grant, word: String) {
    let mut text = Text::of(Style::Bold, "Run it unconfined?");
    text.line().push(Style::Plain, "The command of ").push(Style::Code, &grant.request_id.short());
    let risk = " could then do all that you can, and undo could restore only the project. Type ";
    // Telegram copies code at a tap, and bold text only by hand.
    text.push(Style::Plain, risk).prose(Style::Bold, &word).push(Style::Plain, " to approve that.");
    lock(&bot.awaited_words).insert(person.user_id, (word, grant));
    let chat = bot.chat(person.user_id);
    bot.spawn(async move { chat.reply(&text).await });
}

/// Takes a message as the word, if one is awaited, and says whether that was all there is to do
/// with it. There is one try, so that nothing which is typed later for another reason can approve.
pub(super) fn take_word(
    bot: &Arc<Bot>,
    person: &Person,
    typed: &str,
    is_reply_to_card: bool,
) -> bool {
    let Some((word, grant)) = lock(&bot.awaited_words).remove(&person.user_id) else {
        return false;
    };
    let is_right = typed.to_lowercase() == word;
    if is_reply_to_card && !is_right {
        return false;
    }
    let (own, person) = (bot.clone(), person.clone());
    bot.spawn(async move {
        let why = match is_right {
            true => press::grant(&own, &person, &grant).await.err().map(|error| error.message),
            false => Some("That is not the word, so nothing is decided.".to_owned()),
        };
        if let Some(why) = why {
            own.chat(person.user_id).reply(&Text::paragraph(&why)).await;
        }
    });
    true
}
