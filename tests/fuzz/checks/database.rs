//! The readers of the database guard, with a person who denies everything.

use myclaw::testing::{Conversation, Guarded};

/// Ends each message in an input for PostgreSQL, so that the fuzzer need not get lengths right.
pub const END: u8 = 0xfe;
const FLUSH: &[u8] = b"H\0\0\0\x04";

pub fn check_postgres(input: &[u8]) {
    let frame = |part: &[u8]| match part.split_first() {
        Some((kind, body)) => [&[*kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat(),
        None => FLUSH.to_vec(),
    };
    let framed = Vec::from_iter(input.split(|byte| *byte == END).flat_map(frame));
    for bytes in [input, &framed] {
        let guarded = check(bytes, b"R\0\0\0\x08\0\0\0\0", |it| it.with_postgres());
        // The guard adds a `Flush` where it waits for the server.
        if guarded.asked.is_empty() && count(&guarded.requests, FLUSH) == 0 {
            assert!(bytes.starts_with(&guarded.requests));
        }
    }
}

pub fn check_redis(input: &[u8]) {
    let guarded = check(input, b"+OK\r\n", |it| it.with_redis());
    let is_rewritten = count(&guarded.requests.to_ascii_lowercase(), b"exists") > 0
        || count(&guarded.requests, &[b'0'; 40]) > 0;
    assert!(!guarded.asked.is_empty() || is_rewritten || input.starts_with(&guarded.requests));
    let of_another_server = Conversation { requests: input, replies: b"HTTP", piece_bytes: 5 };
    assert_eq!(of_another_server.with_redis().requests, input);
}

fn check(input: &[u8], greeting: &[u8], guard: fn(Conversation) -> Guarded) -> Guarded {
    let with =
        |requests, piece_bytes| guard(Conversation { requests, replies: greeting, piece_bytes });
    let (whole, in_pieces) = (with(input, usize::MAX), with(input, 1 + input.len() % 7));
    // Nothing that was denied has reached the server.
    for guarded in [&whole, &in_pieces] {
        let again =
            Conversation { requests: &guarded.requests, replies: greeting, piece_bytes: 64 };
        assert_eq!(guard(again).asked, [""; 0]);
    }
    assert!(whole.asked.is_empty() || !in_pieces.asked.is_empty());
    // Whatever a server says, the client gets just that.
    let echoed = guard(Conversation { requests: input, replies: input, piece_bytes: 9 });
    assert!(input.starts_with(&echoed.replies));
    whole
}

fn count(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).filter(|window| *window == part).count()
}
