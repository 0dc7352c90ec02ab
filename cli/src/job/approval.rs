//! Shows a change's preview, and gets it approved or turned down.

use std::io::{IsTerminal, stdin};

use drover_proto::{
    ErrorCode,
    v1::{Decision, Problem, decision::Verdict, rollout::Stage},
};
use drover_render::{Board, board::open_review};
use tokio::sync::watch::Sender;

use super::watch::{RETRY_POLICY, until};
use crate::{
    client::Client,
    show::{self, Format, OutputOptions},
};

/// What the command line has already said about approving.
#[derive(Clone, Copy)]
pub struct Approval {
    /// The person is not to be asked.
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
        output: &OutputOptions,
    ) -> anyhow::Result<()> {
        let is_previewed = |board: &Board| {
            board
                .stage()
                .is_some_and(|stage| stage != Stage::Previewing)
        };
        until(board, |board| board.closed || is_previewed(board)).await;
        loop {
            let pending = pending_round(&board.borrow());
            if let Some(round) = pending {
                self.obtain_for(round, client, board, output).await?;
            }
            if !output.wait || board.borrow().closed {
                return Ok(());
            }
            until(board, |board| {
                board.closed || pending_round(board) > pending
            })
            .await;
        }
    }

    async fn obtain_for(
        self,
        round: u32,
        client: &Client,
        board: &Sender<Board>,
        output: &OutputOptions,
    ) -> anyhow::Result<()> {
        let format = output.format;
        let asks = !self.yes && stdin().is_terminal();
        show::progress::hide();
        if format == Format::Text || asks {
            show::changes::preview(&board.borrow(), format.is_json() || !output.wait)?;
            board.send_modify(|board| board.previewed = true);
        }
        let obstacle = self.obstacle(&board.borrow(), round, asks);
        if let Some(problem) = obstacle {
            if format == Format::JsonLines {
                show::results::waiting_lines(&board.borrow());
            }
            return Err(problem.into());
        }
        let is_decided = |board: &Board| board.closed || pending_round(board) != Some(round);
        if !self.yes {
            show::note("Apply this change? [y/N]");
            let agreed = tokio::select! {
                answer = show::read_yes() => answer?,
                // It has lapsed, or somebody else has decided.
                () = until(board, is_decided) => return Ok(()),
            };
            if !agreed {
                self.send(Verdict::Deny, round, client, board).await?;
                until(board, |board| board.closed).await;
                return Ok(());
            }
        }
        let under_review = board
            .borrow()
            .job
            .clone()
            .filter(|job| open_review(job).is_some());
        if let Some(job) = under_review {
            self.send(Verdict::Request, round, client, board).await?;
            show::review::announce(&job);
            if !output.wait {
                return Ok(());
            }
        } else {
            self.send(Verdict::Approve, round, client, board).await?;
        }
        until(board, is_decided).await;
        Ok(())
    }

    /// Says why this command cannot get the round approved, if it cannot.
    fn obstacle(self, board: &Board, round: u32, asks: bool) -> Option<Problem> {
        let id = board.id();
        let nothing = if round == 0 {
            "nothing was changed"
        } else {
            "the late nodes were not changed"
        };
        let is_protected = board
            .rollout
            .as_ref()
            .is_some_and(|rollout| rollout.protected);
        let why = if is_protected && !self.allow_protected {
            format!(
                "the change is protected, so {nothing}; add --allow-protected, or run `drover \
                 approve {id} --allow-protected`"
            )
        } else if !self.yes && !asks {
            format!(
                "{nothing}, with no terminal to ask on; add --yes, or run `drover approve {id}`"
            )
        } else {
            return None;
        };
        Some(Problem::new(ErrorCode::ApprovalRequired, why))
    }

    async fn send(
        self,
        verdict: Verdict,
        round: u32,
        client: &Client,
        board: &Sender<Board>,
    ) -> Result<(), Problem> {
        let decision = Decision {
            allow_protected: self.allow_protected,
            round,
            ..decision(board.borrow().id(), verdict)
        };
        decide(client, decision).await
    }
}

/// Gives the round whose preview awaits approval, if one does.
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

pub async fn decide(client: &Client, decision: Decision) -> Result<(), Problem> {
    // Until this has worked nothing can have been sent, so its failure is plain.
    client.connection().await?;
    drover_client::job::decide(client, decision, &RETRY_POLICY).await
}
