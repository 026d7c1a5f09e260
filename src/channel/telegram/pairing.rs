//! Making and ending approvers: the `telegram_*` methods, and the links that they hand out.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::Api;
use super::html::{Style, Text};
use super::session::{Session, people};
use super::token::{Token, TokenFile};
use super::update::Message;
use super::{commands, lock, secret};
use crate::approval::telegram::{BotCommand, Person, Telegram, TelegramEvent, UserId};
use crate::approval::{Command, Event, Millis, Moment, Sender, Timestamp};
use crate::daemon::{Broker, Caller, Engine};
use crate::protocol::{ErrorKind, RpcError, params};
use crate::text::escape;

const VALID_DEFAULT: Millis = Millis::minutes(10);
const VALID_MAX: Millis = Millis::days(1);
/// One more link than this makes the oldest void.
const INVITATIONS_MAX: usize = 16;
const PREFIX: &str = "telegram:";

crate::protocol::methods! {
    Approvers "telegram_pair": PairParams => Invitation;
    Approvers "telegram_unpair": UnpairParams => Person;
    Approvers "telegram_people": PeopleParams => Vec<Person>;
}

/// The parameters of `telegram_people`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PeopleParams {}

/// The parameters of `telegram_pair`. It has no `Debug`, since it can hold the token.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PairParams {
    /// A token to check, and to keep in place of any other.
    pub token: Option<String>,
    /// Who the person will be, if not `telegram:@` and their username.
    pub sender: Option<String>,
    /// How long the link works.
    pub valid_ms: Option<Millis>,
}

/// The result of `telegram_pair`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Invitation {
    /// What pairs the first who opens it.
    pub link: String,
    /// How long it works.
    pub valid_ms: Millis,
    /// Until when.
    pub expires_at: Timestamp,
    /// Whether they would become the owner.
    pub owner: bool,
}

/// The parameters of `telegram_unpair`, whose result is the person.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UnpairParams {
    /// A sender, a username or a user id. It can be left out where only one person is paired.
    pub who: Option<String>,
}

struct Open {
    /// Comparing digests takes the same time however much of a guess is right.
    code: blake3::Hash,
    sender: Option<Sender>,
    by: Sender,
    deadline: Moment,
}

/// The links that nobody has used. They are secrets, so they are not recorded, and end with the daemon.
#[derive(Default)]
pub struct Invitations(VecDeque<Open>);

/// Carries out an approver's method whose name begins with `telegram_`.
pub async fn call(
    broker: &Broker,
    caller: &Arc<Caller>,
    method: &str,
    value: Value,
) -> Result<Value, RpcError> {
    let result = match method {
        "telegram_pair" => serde_json::to_value(invite(broker, caller, params(value)?).await?),
        "telegram_unpair" => serde_json::to_value(unpair(broker, caller, params(value)?).await?),
        "telegram_people" => serde_json::to_value(people(broker).await?),
        _ => return Err(RpcError::new(ErrorKind::NoMethod, format!("unknown method {method:?}"))),
    };
    result.map_err(RpcError::internal)
}

async fn invite(
    broker: &Broker,
    caller: &Arc<Caller>,
    params: PairParams,
) -> Result<Invitation, RpcError> {
    let valid_ms = params.valid_ms.unwrap_or(VALID_DEFAULT);
    if valid_ms == Millis(0) || valid_ms > VALID_MAX {
        return Err(RpcError::invalid(format!(
            "a link works for at most {VALID_MAX}, and not for no time"
        )));
    }
    let sender = params.sender.as_deref().map(named).transpose()?;
    let peer = caller.clone();
    broker.call(move |engine| peer.check_not_an_agent(engine.state())).await?;
    let username = check_token(broker, params.token).await?;
    let look = |engine: &mut Engine| Ok((engine.now(), engine.state().telegram.owner().is_none()));
    let (now, owner) = broker.call(look).await?;

    let (code, deadline) = (secret(), now + valid_ms);
    let open = &mut lock(&broker.telegram().invitations).0;
    open.truncate(INVITATIONS_MAX - 1);
    open.push_front(Open {
        code: blake3::hash(code.as_bytes()),
        sender,
        by: caller.person(),
        deadline,
    });
    let link = format!("https://t.me/{}?start={code}", escape(&username));
    Ok(Invitation { link, valid_ms, expires_at: deadline.wall, owner })
}

/// A sender that a person can be paired as. No other kind can be, so none can pass for a terminal.
fn named(name: &str) -> Result<Sender, RpcError> {
    let name = name.trim();
    let rest = if name.starts_with('@') { Some(name) } else { name.strip_prefix(PREFIX) };
    let is_name = |rest: &&str| {
        (1..=64).contains(&rest.len()) && rest.bytes().all(|it| it.is_ascii_graphic())
    };
    rest.filter(is_name).map(|rest| Sender::new(format!("{PREFIX}{rest}"))).ok_or_else(|| {
        RpcError::invalid(format!("{name:?} is no Telegram sender: write one like telegram:@ada"))
    })
}

/// The bot's username. A new token is kept only once Telegram has taken it.
async fn check_token(broker: &Broker, given: Option<String>) -> Result<String, RpcError> {
    let token = match &given {
        Some(text) => Token::parse(text).ok_or_else(|| {
            RpcError::invalid(
                "that is no token: paste the one word that @BotFather gave, such as 123456:AA...",
            )
        })?,
        None => (TokenFile::of(broker.home()).current().await)
            .map_err(|why| RpcError::new(ErrorKind::Telegram, why))?
            .ok_or_else(|| {
                RpcError::new(ErrorKind::NoToken, "there is no bot token yet: give one as `token`")
            })?,
    };
    let asking =
        async { Api::new(token.clone(), &broker.rules().config.telegram.api_url)?.bot().await };
    let bot = asking.await.map_err(|failure| match given {
        Some(_) if failure == super::api::Failure::BadToken => RpcError::new(
            ErrorKind::Telegram,
            "Telegram refuses that token, so it was not saved: copy it again from @BotFather",
        ),
        _ => RpcError::new(ErrorKind::Telegram, failure),
    })?;
    if given.is_some() {
        broker
            .blocking(move |broker| token.store(broker.home()).map_err(RpcError::internal))
            .await?;
    }
    broker.telegram().look_again();
    Ok(bot.username)
}

/// Pairs whoever sent `message`, if `code` is that of an open link. Says whether it was.
pub async fn redeem(
    session: &Arc<Session>,
    message: &Message,
    code: &str,
) -> Result<bool, RpcError> {
    let code = blake3::hash(code.as_bytes());
    let found = {
        let open = &mut lock(&session.broker.telegram().invitations).0;
        open.iter().position(|open| open.code == code).and_then(|index| open.remove(index))
    };
    let Some(Open { sender, by, deadline, .. }) = found else { return Ok(false) };
    let (user_id, username) = (message.from.id, message.from.username.clone());
    let taken = commands::taking(session, message, BotCommand::Start);
    let pair = move |engine: &mut Engine| {
        let state = &engine.state().telegram;
        let sender = free_name(state, user_id, sender, username.as_deref());
        let Some(sender) = sender.filter(|_| !engine.now().reached(deadline)) else {
            return Ok(None);
        };
        let other = state.owner().map(|owner| owner.user_id).filter(|owner| *owner != user_id);
        engine.record(taken);
        engine.record(Event::Telegram(TelegramEvent::Paired {
            user_id,
            sender,
            owner: other.is_none(),
            by,
        }));
        Ok(engine.state().telegram.person(user_id).map(|person| (person.clone(), other)))
    };
    let Some((person, owner)) = session.broker.call(pair).await? else { return Ok(false) };
    session.health.set_people(&people(&session.broker).await?);
    let own = session.clone();
    session.spawn(async move {
        own.chat(user_id).reply(&commands::help(&person)).await;
        if let Some(owner) = owner {
            let mut news = Text::of(Style::Code, &escape(person.sender.as_str()));
            own.chat(owner).reply(news.push(Style::Plain, " is now paired too.")).await;
        }
    });
    session.reroute();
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

async fn unpair(
    broker: &Broker,
    caller: &Arc<Caller>,
    params: UnpairParams,
) -> Result<Person, RpcError> {
    let (caller, by) = (caller.clone(), caller.person());
    let job = move |engine: &mut Engine| {
        caller.check_not_an_agent(engine.state())?;
        let person = find(engine.state().telegram.people(), params.who.as_deref())?.clone();
        let (user_id, sender) = (person.user_id, person.sender.clone());
        // A phone is unpaired when it is lost, and what it has opened must not go on granting.
        let opened = engine.state().batches.iter().filter(|batch| batch.terms.granter == sender);
        for prefix in opened.map(|batch| batch.terms.batch_id.to_string()).collect::<Vec<_>>() {
            engine.run(&Command::Revoke { prefix, sender: None, by: by.clone() })?;
        }
        engine.record(Event::Telegram(TelegramEvent::Unpaired { user_id, sender, by }));
        Ok(person)
    };
    let person = broker.call(job).await?;
    broker.telegram().routing_changed.notify_one();
    Ok(person)
}

fn find<'a>(people: &'a [Person], who: Option<&str>) -> Result<&'a Person, RpcError> {
    let is_meant = |person: &&Person| {
        who.map(str::trim).is_none_or(|who| {
            let spellings = [who.to_owned(), format!("{PREFIX}{who}"), format!("{PREFIX}@{who}")];
            who.parse() == Ok(person.user_id)
                || spellings.iter().any(|it| person.is(&Sender::new(it)))
        })
    };
    let names = || people.iter().map(|it| it.sender.as_str()).collect::<Vec<_>>().join(", ");
    let message = match people.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [person] => return Ok(person),
        _ if people.is_empty() => "nobody is paired".to_owned(),
        [] => format!("nobody of that name is paired: name one of {}", names()),
        _ => format!("several people are paired: name one of {}", names()),
    };
    Err(RpcError::new(ErrorKind::NotPaired, message))
}
