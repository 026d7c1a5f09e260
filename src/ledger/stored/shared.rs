//! The layouts that every version has in common. Their bytes are frozen: to change one, move it
//! into each earlier version as it is, and give the latest version its own.

use super::layout::*;

writable! {
    struct Boot { boot_id: Uuid, uptime: Uint }
    struct Class { name: Text, resolved: Option<Text> }
    struct Track { streak: Uint, approvals: Uint, span: Uint }
    struct ProcessId { pid: Uint, started: Uint }
    struct Processes { boot_id: Uuid, executor: ProcessId, root: ProcessId }
    struct Attempt { trace_id: Uuid, sender: Text, by: Text }
    struct Identity { origin: Text, key: Text }

    enum UpkeepEvent {
        0 LedgerCreated(identity: Identity),
        1 CopyCompleted { copy: Replica, records: Uint, torn_bytes: Uint },
        2 Repaired { from: Option<Replica>, lost: Uint, identity: Option<Identity> },
        3 Restored(identity: Identity),
        4 Redacted { records: Vec<(Uint, Uint)> },
    }

    enum TelegramEvent {
        0 Paired { user_id: Int, sender: Text, owner: Bool, by: Text },
        1 Unpaired { user_id: Int, sender: Text, by: Text },
        2 CardSent { request_id: Uuid, user_id: Int, bot_id: Int, message_ids: Vec<Int> },
        3 CardClosed { request_id: Uuid, user_id: Int },
        4 CommandTaken {
            user_id: Int, bot_id: Int, message_id: Int, sent_at: Int, command: BotCommand,
        },
        5 CheckpointSent { user_id: Int, size: Uint },
    }

    enum Channel { 0 Cli, 1 Telegram, 2 Voice }
    enum Reversibility { 0 Reversible, 1 ReversibleWithCost, 2 Irreversible }
    enum Risk { 0 Medium, 1 High }
    enum Level { 0 Supervised, 1 ReadOnly }
    enum CopyPlan { 0 Nothing, 1 Planned, 2 Impossible }
    enum UndoStatus { 0 Undone, 1 Partial, 2 Irreversible, 3 AlreadyCompleted }
    enum Replica { 0 Sled, 1 Mirror }
    enum BotCommand { 0 Start, 1 Help, 2 Pending, 3 Approvals, 4 Undo, 5 ReadOnly, 6 Checkpoint }
}
