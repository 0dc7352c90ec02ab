//! Rounds of preview and approval. A change that waits for offline nodes goes ahead on the others,
//! and those that come late form a further round, so that no approval covers a preview which its
//! approver could not have seen.

use drover_proto::{
    limits::APPROVAL_LIFETIME,
    time::millis,
    v1::{Consent, Outcome, Report, rollout::Stage},
};

use super::{SharedContext, change::ActiveRollout, member::NodeStage};
use crate::dispatch::Dispatcher;

impl ActiveRollout {
    /// Whether every preview that can be had now is there.
    pub(super) fn has_all_previews(&self, dispatcher: &Dispatcher) -> bool {
        let missing = self.at(NodeStage::Previewing);
        let is_offline =
            |position: &u32| dispatcher.is_offline(&self.members[*position as usize].attempt.node);
        let may_go_ahead =
            self.spec.wait_online_ms > 0 && !self.at(NodeStage::Previewed).is_empty();
        missing.is_empty() || may_go_ahead && missing.iter().all(is_offline)
    }

    /// Takes in a preview that found something to change.
    pub(super) fn add_preview(
        &mut self,
        position: u32,
        preview: Report,
        shared: &mut SharedContext,
    ) {
        let progress = &mut self.members[position as usize].progress;
        if self.state.stage() == Stage::Previewing {
            progress.round = self.state.round;
            self.set(position, NodeStage::Previewed, preview, shared);
        } else {
            progress.round = self.state.round + 1;
            progress.late_preview = Some(preview);
            let waiting = Report {
                phase: "came late, and waits for the next round".to_owned(),
                ..Report::of(Outcome::Waiting)
            };
            self.set(position, NodeStage::Previewing, waiting, shared);
        }
    }

    /// Call it when the present round has no node left to change.
    pub(super) fn open_next_round(&mut self, shared: &mut SharedContext) {
        self.state.lapses_unix_ms = 0;
        let has_come = |position: &u32| {
            self.members[*position as usize]
                .progress
                .late_preview
                .is_some()
        };
        let late: Vec<u32> = self
            .at(NodeStage::Previewing)
            .iter()
            .copied()
            .filter(has_come)
            .collect();
        if late.is_empty() {
            return;
        }
        self.state.round += 1;
        self.state.set_stage(Stage::Previewing);
        for position in late {
            if let Some(preview) = self.members[position as usize].progress.late_preview.take() {
                self.add_preview(position, preview, shared);
            }
        }
    }

    pub(super) fn close_preview(&mut self, now_ms: u64) {
        let Consent {
            approve,
            allow_protected,
            ..
        } = self.consent();
        self.form_batches();
        let in_round = self
            .members
            .iter()
            .filter(|member| member.progress.round == self.state.round);
        self.state.protected = in_round
            .filter_map(|it| it.progress.preview_summary.as_ref())
            .any(|seen| seen.protected);
        self.state.lapses_unix_ms = now_ms + millis(APPROVAL_LIFETIME);
        let approved = approve && (allow_protected || !self.state.protected);
        if !approved {
            self.state.approver.clear();
        }
        self.state.set_stage(if approved {
            Stage::Rolling
        } else {
            Stage::Pending
        });
    }

    /// Each round has its own canary and batches. Only the nodes that have something to change take
    /// up a place.
    pub(super) fn form_batches(&mut self) {
        let pace = self.state.pace.unwrap_or_default();
        let rounds = self
            .members
            .iter()
            .map(|member| member.progress.round as usize + 1)
            .max()
            .unwrap_or(0);
        let mut sizes = vec![0; rounds];
        let mut ranks = Vec::new();
        for member in &self.members {
            let size = &mut sizes[member.progress.round as usize];
            ranks.push((member.progress.round, *size));
            *size += u32::from(member.progress.preview_summary.is_some());
        }
        let batch = |(round, rank): (u32, u32)| (round, pace.batch_of(rank, sizes[round as usize]));
        self.batches = ranks.into_iter().map(batch).collect();
    }
}
