//! `/undo`, and the question that it asks before it reverses much.

use std::sync::Arc;

use super::bot::Bot;
use super::buttons::{Action, Handle, Keyboard};
use super::html::{Style, Text};
use crate::approval::UndoStatus;
use crate::approval::telegram::{MessageId, Person};
use crate::platform::lock;
use crate::protocol::{ErrorKind, Report, ReportLine, RpcError, UndoParams};

/// How many rows of each list are in a question.
const ASKED_ROWS_MAX: usize = 220;

/// Undoes the trace that `argument` names, or with `last 3` several, or with `step` one action, or
/// else the person's latest trace. Gives the account of it.
pub(super) async fn begin(
    bot: &Bot,
    person: &Person,
    argument: Option<String>,
) -> Result<(Text, Keyboard), RpcError> {
    let mut params = UndoParams { ask: true, ..UndoParams::default() };
    let lowered = argument.as_deref().map(str::to_lowercase);
    match lowered.as_deref().and_then(|text| text.strip_prefix("last")) {
        None if lowered.as_deref() == Some("step") => params.step = true,
        Some("") => {}
        Some(count) => {
            let count = count
                .trim()
                .parse()
                .map_err(|_| RpcError::invalid("Write a number of turns, as in “last 3”."))?;
            params.last = Some(count);
        }
        None => params.trace_id = argument,
    }
    if params.trace_id.is_some() && !person.owner {
        // Of a trace that is not theirs, they learn nothing.
        let trial = bot.call(person, UndoParams { dry_run: true, ..params.clone() }).await.ok();
        let own =
            trial.filter(|trial| trial.sender.as_ref().is_some_and(|sender| person.is(sender)));
        let (trace_id, sender) =
            own.and_then(|own| Some((own.trace_id?, own.sender))).ok_or_else(|| {
                RpcError::new(ErrorKind::UnknownTrace, "No single turn of yours has that id.")
            })?;
        (params.sender, params.trace_id) = (sender, Some(trace_id.to_string()));
    }
    attempt(bot, person, params).await
}

async fn attempt(
    bot: &Bot,
    person: &Person,
    params: UndoParams,
) -> Result<(Text, Keyboard), RpcError> {
    let result = bot.call(person, params.clone()).await?;
    let title = match result.status {
        _ if result.question.is_some() => "Undo: nothing is reversed yet",
        UndoStatus::Undone => "Undone",
        UndoStatus::Partial => "Undo is partial",
        UndoStatus::Irreversible => "Irreversible",
        UndoStatus::AlreadyCompleted => "Nothing left to undo",
    };
    let mut text = Text::of(Style::Bold, title);
    let report = &result.report;
    let repeats_title = report.verdict.as_deref() == Some(title);
    let first_line = if repeats_title { report.headline.clone() } else { report.first_line() };
    text.line().prose(Style::Plain, &first_line);
    let rows_max =
        if result.question.is_some() { ASKED_ROWS_MAX } else { Report::MESSAGE_ROWS_MAX };
    for line in report.lines(rows_max) {
        match line {
            ReportLine::Row(row) => text.whole_line(Style::Pre, &row),
            ReportLine::Prose(prose) => text.line().prose(Style::Plain, &prose),
        };
    }
    let Some((question, yes)) = result.question.as_ref().zip(params.confirming(&result)) else {
        return Ok((text, Keyboard::default()));
    };
    if report.is_cut_at(rows_max) {
        text.line()
            .push(Style::Plain, "There are more, which ")
            .push(Style::Code, "myclaw diff --stat");
        text.push(Style::Plain, " lists.");
    }
    text.line().line().prose(Style::Bold, &question.text);
    let handle = Handle::random();
    let button = |label: &str, is_wanted| {
        (label.to_owned(), Action::Undo { handle: handle.clone(), is_wanted })
    };
    let keyboard = Keyboard(vec![vec![button("Yes, undo", true), button("No", false)]]);
    lock(&bot.questions).insert(person.user_id, (person.clone(), handle, yes));
    Ok((text, keyboard))
}

/// Takes the answer to a question, once, and gives what to tell the person at once.
pub(super) fn answer(
    bot: &Arc<Bot>,
    person: Person,
    message_id: MessageId,
    handle: &Handle,
    is_wanted: bool,
) -> &'static str {
    let mut questions = lock(&bot.questions);
    // What a person may undo ends with the pairing under which they were asked.
    let is_theirs = |(asked, open, _): &(Person, Handle, _)| *asked == person && open == handle;
    let is_open = questions.get(&person.user_id).is_some_and(is_theirs);
    let yes = is_open.then(|| questions.remove(&person.user_id)).flatten().filter(|_| is_wanted);
    let (own, chat) = (bot.clone(), bot.chat(person.user_id));
    bot.spawn(async move {
        let undoing = async {
            let Some((.., params)) = yes else { return };
            let account = attempt(&own, &person, params).await;
            let (text, keyboard) = account
                .unwrap_or_else(|error| (Text::paragraph(&error.message), Keyboard::default()));
            chat.reply_with(&text, keyboard).await;
        };
        tokio::join!(undoing, chat.set_buttons(message_id, Keyboard::default()));
    });
    match (is_open, is_wanted) {
        (false, _) => "That question is no longer open. Send /undo again if you want to.",
        (true, true) => "Undoing.",
        (true, false) => "Nothing is reversed.",
    }
}
