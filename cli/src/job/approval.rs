//! Shows a change's preview, and gets it approved or turned down.

use std::io::{IsTerminal, stdin};

use drover_proto::{
    ErrorCode,
    v1::{Decision, Problem, decision::Verdict, rollout::Stage},
};
use tokio::{
    sync::watch::Sender,
    time::{Instant, sleep},
};

use super::{
    Board, Manner,
    watch::{RETRY, SUBMIT_PATIENCE},
};
use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(Clone, Copy)]
pub struct Approval {
    pub yes: bool,
    pub allow_protected: bool,
}

impl Approval {
    /// Sees each round of the change approved. Without an approval it is left to wait for one, and
    /// that is an error.
    pub(super) async fn obtain(
        self,
        client: &Client,
        board: &Sender<Board>,
        manner: &Manner,
    ) -> anyhow::Result<()> {
        let mut changes = board.subscribe();
        let is_previewed = |board: &Board| {
            board
                .stage()
                .is_some_and(|stage| stage != Stage::Previewing)
        };
        drop(
            changes
                .wait_for(|board| board.closed || is_previewed(board))
                .await,
        );
        loop {
            let pending = pending_round(&board.borrow());
            if let Some(round) = pending {
                self.obtain_for(round, client, board, manner).await?;
            }
            if !manner.wait || board.borrow().closed {
                return Ok(());
            }
            drop(
                changes
                    .wait_for(|board| board.closed || pending_round(board) > pending)
                    .await,
            );
        }
    }

    async fn obtain_for(
        self,
        round: u32,
        client: &Client,
        board: &Sender<Board>,
        Manner { format, wait, .. }: &Manner,
    ) -> anyhow::Result<()> {
        let mut changes = board.subscribe();
        let format = *format;
        let nothing = if round == 0 {
            "nothing was changed"
        } else {
            "the late nodes were not changed"
        };
        let id = board.borrow().id().to_owned();
        let protected = board
            .borrow()
            .rollout
            .as_ref()
            .is_some_and(|rollout| rollout.protected);
        let lacks_flag = protected && !self.allow_protected;
        let asks = !self.yes && stdin().is_terminal();
        show::progress::hide();
        if format == Format::People || asks {
            show::changes::preview(&board.borrow(), format.is_json() || !wait)?;
            board.send_modify(|board| board.previewed = true);
        }
        if lacks_flag || !self.yes && !asks {
            if format == Format::JsonLines {
                show::results::waiting_lines(&board.borrow());
            }
            let why = match lacks_flag {
                true => format!(
                    "the change is protected, so {nothing}; add --allow-protected, or run `drover \
                     approve {id} --allow-protected`"
                ),
                false => {
                    format!(
                        "{nothing}, with no terminal to ask on; add --yes, or run `drover approve \
                         {id}`"
                    )
                }
            };
            return Err(Problem::new(ErrorCode::ApprovalRequired, why).into());
        }
        let agreed = self.yes
            || {
                show::note("Apply this change? [y/N]");
                tokio::select! {
                    answer = show::hear_yes() => answer?,
                    // It has lapsed, or somebody else has decided.
                    _ = changes.wait_for(|board| board.closed || pending_round(board) != Some(round)) => return Ok(()),
                }
            };
        let job = board
            .borrow()
            .job
            .clone()
            .filter(|job| agreed && super::board::open_review(job).is_some());
        let verdict = match (agreed, &job) {
            (false, _) => Verdict::Deny,
            (true, None) => Verdict::Approve,
            (true, Some(_)) => Verdict::Request,
        };
        decide(
            client,
            Decision {
                allow_protected: self.allow_protected,
                round,
                ..decision(&id, verdict)
            },
        )
        .await?;
        if let Some(job) = job {
            show::review::announce(&job);
            if !wait {
                return Ok(());
            }
        }
        drop(
            changes
                .wait_for(|board| board.closed || agreed && pending_round(board) != Some(round))
                .await,
        );
        Ok(())
    }
}

/// The round whose preview awaits approval, if one does.
pub fn pending_round(board: &Board) -> Option<u32> {
    board
        .rollout
        .as_ref()
        .filter(|rollout| rollout.stage() == Stage::Pending)
        .map(|rollout| rollout.round)
}

pub fn decision(id: &str, verdict: Verdict) -> Decision {
    Decision {
        job: id.to_owned(),
        verdict: verdict.into(),
        ..Decision::default()
    }
}

/// Keeps trying for a while, since deciding twice is deciding once.
pub async fn decide(client: &Client, decision: Decision) -> Result<(), Problem> {
    let id = &decision.job;
    let mut failed_at = None;
    client.connection().await?;
    loop {
        match client
            .call(async |rpc| rpc.decide(decision.clone()).await)
            .await
        {
            Err(problem) if problem.code() != ErrorCode::Unreachable => {
                // The first try may have been heard, and the change be over by now.
                return if failed_at.is_some()
                    && [
                        ErrorCode::Ended,
                        ErrorCode::Denied,
                        ErrorCode::Halted,
                        ErrorCode::OtherRound,
                    ]
                    .contains(&problem.code())
                {
                    Ok(())
                } else {
                    Err(problem)
                };
            }
            Err(problem)
                if failed_at.get_or_insert_with(Instant::now).elapsed() > SUBMIT_PATIENCE =>
            {
                return Err(Problem::new(
                    ErrorCode::Unreachable,
                    format!(
                        "{problem}. The relay may or may not have the decision; `drover job {id}` \
                         will tell"
                    ),
                ));
            }
            Err(_) => sleep(RETRY).await,
            Ok(_) => return Ok(()),
        }
    }
}
