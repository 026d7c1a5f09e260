//! One connection: lines in, lines out, and bounds on the memory that it can hold.
//!
//! Calls reach the writer in the order in which they were sent, and are answered as they finish.
//! A peer that does not read its answers is not read from either, and holds up nobody else.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, UCred};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit, mpsc};

use super::{Caller, DaemonHandle, Role};
use crate::protocol::{Asked, ErrorKind, MESSAGE_BYTES_MAX, RpcCall, RpcError, response, weight};

/// Any connection may buffer this much of a line. For more it needs one of a few places.
const SMALL_BYTES_MAX: usize = 16 << 10;
const LARGE_LINES_MAX: usize = 32;
/// How long a line may keep such a place while it arrives.
const LARGE_LINE_TIME_MAX: Duration = Duration::from_secs(10);
/// The weight of all messages that are parsed and not yet recorded.
const IN_HAND_BYTES_MAX: usize = 4 << 20;
/// What even the shortest message counts as.
const MESSAGE_BYTES_MIN: usize = 4 << 10;
/// Answers that are ready and not yet written, on one connection.
const OUTBOX_LINES_MAX: usize = 64;
/// Calls other than `request` and `call` that one connection can have under way.
const CALLS_MAX: usize = 16;
/// More requests than the rules let wait, so these places only count them.
const WAITS_MAX: usize = 1 << 24;
/// How often to look whether a peer that has shut its sending side is still there.
const HALF_CLOSED_PROBE: Duration = Duration::from_millis(500);

/// The memory that one side's connections share for incoming messages.
pub(super) struct Intake {
    large_lines: Semaphore,
    in_hand: Arc<Semaphore>,
}

impl Intake {
    pub(super) fn new() -> Self {
        Self {
            large_lines: Semaphore::new(LARGE_LINES_MAX),
            in_hand: Arc::new(Semaphore::new(IN_HAND_BYTES_MAX)),
        }
    }
}

pub(super) async fn serve(
    stream: UnixStream,
    role: Role,
    peer: UCred,
    intake: &Intake,
    daemon: DaemonHandle,
) {
    let (reader, writer) = stream.into_split();
    let (outbox, lines) = mpsc::channel(OUTBOX_LINES_MAX);
    let caller = Arc::new(Caller::new(
        role,
        peer.uid(),
        peer.pid().and_then(|pid| pid.try_into().ok()),
        outbox,
    ));
    let connection = Connection {
        daemon,
        caller,
        calls: Arc::new(Semaphore::new(CALLS_MAX)),
        waits: Arc::new(Semaphore::new(WAITS_MAX)),
    };
    let mut reader = BufReader::new(reader);
    let writing = tokio::spawn(write(writer, lines));
    // What a peer sent before it left still counts: a hook may report its end and not wait.
    let _ = connection.read(&mut reader, intake).await;
    connection.linger(reader.get_ref().as_ref()).await;
    connection.caller.watcher.get().inspect(|watcher| watcher.leave());
    writing.abort();
    put_back_abandoned(&connection.daemon);
}

/// The connection that has ended may be that of a supervisor which was killed before the card for
/// its command's guarded files.
fn put_back_abandoned(daemon: &DaemonHandle) {
    let config = daemon.config();
    if crate::confine::has_unreviewed(&config.policy) {
        tokio::task::spawn_blocking(move || {
            for path in crate::confine::put_back_abandoned(&config.policy) {
                tracing::warn!(?path, "put back a guarded file, since its command was killed");
            }
        });
    }
}

async fn write(mut writer: OwnedWriteHalf, mut lines: mpsc::Receiver<String>) {
    while let Some(line) = lines.recv().await {
        if writer.write_all(line.as_bytes()).await.is_err() {
            return;
        }
    }
}

struct Connection {
    daemon: DaemonHandle,
    caller: Arc<Caller>,
    calls: Arc<Semaphore>,
    /// Each request that waits for its verdict holds a place.
    waits: Arc<Semaphore>,
}

impl Connection {
    async fn read(
        &self,
        reader: &mut BufReader<OwnedReadHalf>,
        intake: &Intake,
    ) -> std::io::Result<()> {
        loop {
            drop(self.caller.outbox.reserve().await);
            match read_line(reader, intake).await? {
                Line::End => return Ok(()),
                Line::Refused(error) => {
                    reply::<Value>(&self.caller, Some(Value::Null), Err(error)).await;
                    skip_line(reader).await?;
                }
                Line::Whole(line, _) if line.trim_ascii().is_empty() => {}
                Line::Whole(line, place) => {
                    let weight = weight(&line).clamp(MESSAGE_BYTES_MIN, IN_HAND_BYTES_MAX) as u32;
                    let share = intake
                        .in_hand
                        .clone()
                        .acquire_many_owned(weight)
                        .await
                        .map_err(std::io::Error::other)?;
                    let call = RpcCall::parse(&line);
                    drop((line, place));
                    if let Err((id, error)) = self.dispatch(call, share).await {
                        reply::<Value>(&self.caller, id, Err(error)).await;
                    }
                }
            }
        }
    }

    async fn dispatch(
        &self,
        call: Result<RpcCall, (Value, RpcError)>,
        share: OwnedSemaphorePermit,
    ) -> Result<(), (Option<Value>, RpcError)> {
        let RpcCall { id, method, params } = call.map_err(|(id, error)| (Some(id), error))?;
        let is_agent = self.caller.role != Role::Approver;
        if let Some(asked) = is_agent.then(|| Asked::read(&method, &params)).flatten() {
            drop(params);
            let place = self.waits.clone().acquire_owned().await.ok();
            let asked =
                async { self.daemon.ask(&self.caller, id.clone(), asked?, share, place).await };
            asked.await.map_err(|error| (id, error))?;
        } else {
            let (daemon, caller) = (self.daemon.clone(), self.caller.clone());
            daemon.settled_rules().await;
            // An ordinary call gives its share back, so that slow ones cannot use up the intake.
            let share = (share.num_permits() > MESSAGE_BYTES_MIN).then_some(share);
            let place = self.calls.clone().acquire_owned().await;
            tokio::spawn(async move {
                let result = daemon.dispatch(&caller, &method, params).await;
                drop(share);
                reply(&caller, id, result).await;
                drop(place);
            });
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Goes on answering a peer that has only shut its sending side, as `nc` and `socat` do.
    async fn linger(&self, stream: &UnixStream) {
        use rustix::net::{SendFlags, send};
        let is_there = || send(stream, &[], SendFlags::DONTWAIT).is_ok();
        let answered = async {
            let _waits = self.waits.acquire_many(WAITS_MAX as u32).await;
            let _calls = self.calls.acquire_many(CALLS_MAX as u32).await;
            // The writer takes this mark only when it has written everything before it.
            let _ = self.caller.outbox.send(String::new()).await;
            let _ = self.caller.outbox.reserve_many(OUTBOX_LINES_MAX).await;
        };
        let left = async {
            while is_there() {
                tokio::time::sleep(HALF_CLOSED_PROBE).await;
            }
        };
        tokio::select! {
            () = left => {}
            () = answered => {}
        }
    }
}

async fn reply<T: Serialize>(caller: &Caller, id: Option<Value>, result: Result<T, RpcError>) {
    if let Some(line) = id.map(move |id| response(&id, &result)) {
        let _ = caller.outbox.send(line).await;
    }
}

enum Line<'a> {
    Whole(Vec<u8>, Option<SemaphorePermit<'a>>),
    /// The rest of the line has yet to be skipped.
    Refused(RpcError),
    End,
}

async fn read_line<'a>(
    reader: &mut BufReader<OwnedReadHalf>,
    intake: &'a Intake,
) -> std::io::Result<Line<'a>> {
    let mut line = Vec::new();
    reader.take(SMALL_BYTES_MAX as u64).read_until(b'\n', &mut line).await?;
    if line.is_empty() {
        return Ok(Line::End);
    } else if line.len() < SMALL_BYTES_MAX || line.ends_with(b"\n") {
        return Ok(Line::Whole(line, None));
    }
    let place = intake.large_lines.acquire().await.map_err(std::io::Error::other)?;
    let mut rest = reader.take((MESSAGE_BYTES_MAX + 1 - SMALL_BYTES_MAX) as u64);
    let Ok(read) =
        tokio::time::timeout(LARGE_LINE_TIME_MAX, rest.read_until(b'\n', &mut line)).await
    else {
        return Ok(Line::Refused(RpcError::new(
            ErrorKind::Limit,
            "a long message must arrive within 10 s: send it at once",
        )));
    };
    read?;
    if line.len() > MESSAGE_BYTES_MAX && !line.ends_with(b"\n") {
        let message = "the message is too large, past the limit of 1 MiB: send less, such as a digest in place of content";
        return Ok(Line::Refused(RpcError::new(ErrorKind::Limit, message)));
    }
    Ok(Line::Whole(line, Some(place)))
}

async fn skip_line(reader: &mut BufReader<OwnedReadHalf>) -> std::io::Result<()> {
    loop {
        let buffer = reader.fill_buf().await?;
        let end = memchr::memchr(b'\n', buffer);
        let length = end.map_or(buffer.len(), |end| end + 1);
        reader.consume(length);
        if end.is_some() || length == 0 {
            return Ok(());
        }
    }
}
