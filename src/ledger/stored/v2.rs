//! Version 2, which is only read. Its bytes are frozen by `fixtures/format-2`.

use std::sync::Arc;

use super::layout::*;
use super::shared::*;

readable! {
    enum Event {
        0 Upkeep(event: UpkeepEvent),
        1 DaemonStarted(boot: Boot),
        2 SettingsChanged(settings: Box<Settings>),
        3 Pending(request: Arc<Request>),
        4 Granted {
            request_id: Uuid, choice: Choice, answer: Answer, window: Option<Uint>,
            copy_saved: Bool,
        },
        5 Denied { request_id: Uuid, by: Denier },
        6 Timeout { request_id: Uuid },
        7 BatchAutoGranted { request_id: Uuid, batch_ids: Vec<Uuid>, copy_saved: Bool },
        8 Withdrawn { request_id: Uuid, cause: Withdrawal },
        9 BatchOpened(batch: Box<Batch>),
        10 BatchRevoked { batch_id: Uuid, cause: Revocation, by: Option<Text> },
        11 BatchExpired { batch_id: Uuid },
        12 TutorCaught { request_id: Uuid, sender: Text, effect_class: Class },
        13 TutorMuted { request_id: Uuid, sender: Text, effect_class: Class, length: Uint },
        14 TutorUnmuted { sender: Text, effect_class: Class, by: Option<Text> },
        15 AutonomyChanged { level: Level, sender: Option<Text>, by: Text },
        16 Action(event: ActionEvent),
        17 Telegram(event: TelegramEvent),
    }

    enum ActionEvent {
        0 Finished { request_id: Uuid, outcome: Outcome },
        1 Started { request_id: Uuid, processes: Processes },
        2 ExecutorReversed { request_id: Uuid },
        3 UndoBegan(attempt: Attempt),
        4 Undo { attempt: Attempt, status: UndoStatus, restored: Vec<Uuid> },
        5 Redo { attempt: Attempt, status: UndoStatus },
        6 CopiesExpired { request_ids: Vec<Uuid> },
        7 LeftBehind { request_id: Uuid, boot_id: Uuid, processes: Vec<ProcessId> },
        8 Redeemed { request_id: Uuid },
        9 FilesRestored { attempt: Attempt, status: UndoStatus },
    }

    enum Denier { 0 Person(answer: Answer), 1 Rule(rule: DenialRule) }

    struct Request {
        request_id: Uuid, trace_id: Uuid, sender: Text, channel: Channel, tool_name: Text,
        effect_class: Class, extra_classes: Vec<Class>, reversibility: Reversibility, risk: Risk,
        timeout: Uint, fingerprint: Uuid, found: Findings,
    }

    struct Findings {
        never: Bool, no_batch: Option<NoBatch>, copy: CopyPlan, files_only: Bool,
        executor_reverses: Bool, recheck: Bool, guest: Bool, host: Option<ProcessId>,
        reach: Option<Reach>, batch_classes: Vec<Class>, held_by: Option<Uuid>,
        leaves_confinement: Bool, opens_batch: Option<Uint>, opens_kind: Absent,
        allowable: Absent, project: Absent,
    }

    struct Answer {
        approver: Text, channel: Channel, process: Option<ProcessId>, pause: Uint, served: Uint,
        tutor: Option<Track>, confirmed: Bool,
    }

    struct Batch {
        batch_id: Uuid, source_request_id: Uuid, sender: Text, effect_class: Class, risk: Risk,
        granter: Text, window: Uint, kind: Absent, project: Absent,
    }

    struct Settings {
        pause: Uint, tutor_pause: Uint, batch_window: Uint, batch_longest: Uint, tutor_after: Uint,
        tutor_mute: Uint, timeout_cli: Uint, timeout_telegram: Uint, timeout_voice: Uint,
        forbidden_paths: Vec<Text>, never: Vec<Text>, allowance: Absent,
    }

    enum Choice { 0 Approve, 1 Batch, 2 Routine, 3 Deny, 4 Unconfined }
    enum Reach { 0 ReadOnly, 1 Project, 2 Unconfined }
    enum NoBatch {
        0 Forbidden, 1 Irreversible, 2 TooWide, 3 NoPath, 4 OutsideScope, 5 NotBorneOut,
        6 AlwaysAsk,
    }
    enum DenialRule { 0 NeverList, 1 ReadOnly, 2 TraceUndone, 3 DeniedBefore }
    enum Withdrawal {
        0 Requester, 1 ClientGone, 2 Changed, 3 CopyFailed, 4 Undo, 5 Unattended, 6 RulesChanged,
        7 Repair,
    }
    enum Revocation { 0 Revoked, 1 Autonomy, 2 Replaced, 3 Repair }
    enum Outcome { 0 Ok, 1 Failed, 2 Stopped, 3 NotRun }
}
