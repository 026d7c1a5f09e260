//! Turns the judgement of a raw call into what is recorded. There is no claim to check.

use super::Inspection;
use super::targets::NamedPath;
use crate::approval::{Change, Class, EffectClass, NoBatch};
use crate::policy::{Context, Judgement, Verdict};
use crate::protocol::{ApprovalRequest, RpcError};

/// The host gives no safe sign of whose command it is, so it gets a card all the same.
pub(super) const UNANNOUNCED: &str = "The agent did not ask for this as a tool call, so it is probably one that you typed after `!`.";

impl Inspection<'_> {
    /// `stated` is the request that `judgement` of the call comes to.
    pub(super) fn take_judgement(
        &mut self,
        judgement: Judgement,
        stated: &ApprovalRequest,
        context: &Context,
        only_reads: bool,
    ) -> Result<(), RpcError> {
        let changed = judgement.targets.iter().map(|target| (&target.path, target.change));
        let read = judgement.credentials_read.iter().map(|path| (path, Change::Read));
        let named =
            changed.chain(read).map(|(path, change)| NamedPath::found(path.clone(), change));
        self.add_targets(named.collect(), &stated.protect, &context.cwd)?;
        self.request.found.never = judgement.verdict == Verdict::Never;
        if let Some(why) = &judgement.forbidden {
            self.bar(NoBatch::Forbidden, why.clone());
        }
        self.adopt_batch_classes(&judgement, Vec::new());
        // The host runs a command that passes by itself, also if its question gets a card.
        let is_hosts_question = judgement.verdict == Verdict::Pass
            && (stated.no_batch.is_some() || stated.host.is_some());
        if stated.no_batch.is_none() && only_reads {
            let root = self.policy.project(&context.project).trees.into_iter().next();
            let class = root
                .map(|root| Class { name: EffectClass::below("confined", &root), resolved: None });
            self.request.found.batch_classes = Vec::from_iter(class);
        }
        if judgement.is_command && !is_hosts_question {
            self.adopt_command(judgement);
        }
        Ok(())
    }
}
