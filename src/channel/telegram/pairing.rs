//! Pairing: the links that `telegram_pair` hands out, and what happens when one is opened.

use std::collections::VecDeque;
use std::sync::Arc;

use super::api::{Api, Failure};
use super::bot::Bot;
use super::html::{Style, Text};
use super::network::Network;
use super::token::{Token, TokenFile};
use super::update::Message;
use super::{Service, commands, secret};
use crate::approval::telegram::{BotCommand, PREFIX, Telegram, TelegramEvent, UserId};
use crate::approval::{Millis, Moment, Sender};
use crate::platform::lock;
use crate::protocol::{ErrorKind, Invitation, Later, PairParams, Pairing, RpcError};
use crate::text::escape;

const VALID_DEFAULT: Millis = Millis::minutes(10);
const VALID_MAX: Millis = Millis::days(1);
/// One more link than this makes the oldest void.
const INVITATIONS_MAX: usize = 16;

struct Open {
    /// Comparing digests takes the same time however much of a guess is right.
    code: blake3::Hash,
    sender: Option<Sender>,
    by: Sender,
    deadline: Moment,
}

/// The links that nobody has used. They are secrets, so they are not recorded, and end with the daemon.
#[derive(Default)]
pub(super) struct Invitations(VecDeque<Open>);

impl Pairing for Service {
    fn invite(self: Arc<Self>, by: Sender, params: PairParams) -> Later<Invitation> {
        Box::pin(async move { invite(&self, by, params).await })
    }
}

async fn invite(service: &Service, by: Sender, params: PairParams) -> Result<Invitation, RpcError> {
    let valid_ms = params.valid_ms.unwrap_or(VALID_DEFAULT);
    if valid_ms == Millis(0) || valid_ms > VALID_MAX {
        return Err(RpcError::invalid(format!(
            "a link works for at most {VALID_MAX}, and not for no time"
        )));
    }
    let sender = params.sender.as_deref().map(named).transpose()?;
    let username = check_token(service, params.token).await?;
    let (code, deadline) = (secret(), service.approver.queue().await?.now + valid_ms);
    let owner = service.projection.borrow().owner().is_none();
    let open = &mut lock(&service.invitations).0;
    open.truncate(INVITATIONS_MAX - 1);
    open.push_front(Open { code: blake3::hash(code.as_bytes()), sender, by, deadline });
    let link = format!("https://t.me/{}?start={code}", escape(&username));
    Ok(Invitation { link, valid_ms, expires_at: deadline.wall, owner })
}

/// A sender that a person can be paired as. No other kind can be, so none can pass for a terminal.
fn named(name: &str) -> Result<Sender, RpcError> {
    let name = name.trim();
    let rest = if name.starts_with('@') { Some(name) } else { name.strip_prefix(PREFIX) };
    let is_name = |rest: &&str| {
        (1..=64).contains(&rest.len()) && rest.bytes().all(|byte| byte.is_ascii_graphic())
    };
    rest.filter(is_name).map(|rest| Sender::new(format!("{PREFIX}{rest}"))).ok_or_else(|| {
        RpcError::invalid(format!("{name:?} is no Telegram sender: write one like telegram:@ada"))
    })
}

/// The bot's username. A new token is kept only once Telegram has taken it.
async fn check_token(service: &Service, given: Option<String>) -> Result<String, RpcError> {
    let token = match &given {
        Some(text) => Token::parse(text).ok_or_else(|| {
            RpcError::invalid(
                "that is no token: paste the one word that @BotFather gave, such as 123456:AA...",
            )
        })?,
        None => (TokenFile::of(&service.home).current().await)
            .map_err(|why| RpcError::new(ErrorKind::Telegram, why))?
            .ok_or_else(|| {
                RpcError::new(ErrorKind::NoToken, "there is no bot token yet: give one as `token`")
            })?,
    };
    let network = Network::of(&service.config.borrow());
    let (_, bot) = Api::connect(token.clone(), network).await.map_err(|failure| match given {
        Some(_) if failure == Failure::BadToken => RpcError::new(
            ErrorKind::Telegram,
            "Telegram refuses that token, so it was not saved: copy it again from @BotFather",
        ),
        _ => RpcError::new(ErrorKind::Telegram, failure),
    })?;
    if given.is_some() {
        let home = service.home.clone();
        let stored = tokio::task::spawn_blocking(move || token.store(&home)).await;
        stored.map_err(RpcError::internal)?.map_err(RpcError::internal)?;
    }
    service.token_changed.notify_one();
    Ok(bot.username)
}

/// Pairs whoever sent `message`, if `code` is that of an open link. Says whether it was.
pub(super) async fn redeem(
    bot: &Arc<Bot>,
    message: &Message,
    code: &str,
) -> Result<bool, RpcError> {
    let code = blake3::hash(code.as_bytes());
    let found = {
        let open = &mut lock(&bot.service.invitations).0;
        open.iter().position(|open| open.code == code).and_then(|index| open.remove(index))
    };
    let Some(Open { sender, by, deadline, .. }) = found else { return Ok(false) };
    let (user_id, username) = (message.from.id, message.from.username.as_deref());
    let is_open = !bot.service.approver.queue().await?.now.reached(deadline);
    let sender = free_name(&bot.service.projection.borrow(), user_id, sender, username);
    let Some(sender) = sender.filter(|_| is_open) else { return Ok(false) };
    let owner = bot.service.projection.borrow().owner().map(|owner| owner.user_id);
    let owner = owner.filter(|owner| *owner != user_id);
    let paired = TelegramEvent::Paired { user_id, sender, owner: owner.is_none(), by };
    bot.service
        .records
        .record(vec![commands::taking(bot, message, BotCommand::Start), paired])
        .await?;
    let Some(person) = bot.person(user_id) else { return Ok(false) };
    bot.health.set_people(bot.service.projection.borrow().people());
    let own = bot.clone();
    bot.spawn(async move {
        own.chat(user_id).reply(&commands::help(&person)).await;
        if let Some(owner) = owner {
            let mut news = Text::of(Style::Code, &escape(person.sender.as_str()));
            own.chat(owner).reply(news.push(Style::Plain, " is now paired too.")).await;
        }
    });
    Ok(true)
}

/// The first of a user's possible names that is nobody else's. A username is optional, and may
/// have belonged to somebody who is still paired under it.
fn free_name(
    state: &Telegram,
    user_id: UserId,
    given: Option<Sender>,
    username: Option<&str>,
) -> Option<Sender> {
    let by_username = username.and_then(|username| named(&format!("@{username}")).ok());
    let by_number = Sender::new(format!("{PREFIX}{user_id}"));
    let is_free = |name: &Sender| {
        !state.people().iter().any(|other| other.user_id != user_id && other.is(name))
    };
    given.or(by_username).into_iter().chain([by_number]).find(is_free)
}
