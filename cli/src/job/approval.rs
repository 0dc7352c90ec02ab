//! Shows a change's preview, and gets it approved or turned down.

use std::io::{IsTerminal, stdin};

use drover_proto::{
    code,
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
    /// Without an approval the change is left to wait for one, and that is an error.
    pub(super) async fn obtain(
        self,
        client: &Client,
        board: &Sender<Board>,
        Manner { format, wait, .. }: &Manner,
    ) -> anyhow::Result<()> {
        let (mut changes, format) = (board.subscribe(), *format);
        drop(
            changes
                .wait_for(|board| board.closed || board.stage().is_some_and(|stage| stage != Stage::Previewing))
                .await,
        );
        if board.borrow().stage() != Some(Stage::Pending) {
            return Ok(());
        }
        let (id, protected) =
            (board.borrow().id().to_owned(), board.borrow().rollout.as_ref().is_some_and(|rollout| rollout.protected));
        let (lacks_flag, asks) = (protected && !self.allow_protected, !self.yes && stdin().is_terminal());
        show::progress::hide();
        if format == Format::People || asks {
            show::changes::preview(&board.borrow(), format)?;
            board.send_modify(|board| board.previewed = true);
        }
        if lacks_flag || !self.yes && !asks {
            if format == Format::JsonLines {
                show::results::waiting_lines(&board.borrow());
            }
            let why = match lacks_flag {
                true => format!(
                    "the change is protected, so nothing was changed; add --allow-protected, or run `drover approve {id} --allow-protected`"
                ),
                false => {
                    format!("nothing was changed, with no terminal to ask on; add --yes, or run `drover approve {id}`")
                }
            };
            return Err(Problem::new(code::APPROVAL_REQUIRED, why).into());
        }
        let agreed = self.yes || {
            show::note("Apply this change? [y/N]");
            tokio::select! {
                answer = show::hear_yes() => answer?,
                // It has lapsed, or somebody else has decided.
                _ = changes.wait_for(|board| board.closed || board.stage() != Some(Stage::Pending)) => return Ok(()),
            }
        };
        let job = board.borrow().job.clone().filter(|job| agreed && super::board::open_review(job).is_some());
        let verdict = match (agreed, &job) {
            (false, _) => Verdict::Deny,
            (true, None) => Verdict::Approve,
            (true, Some(_)) => Verdict::Request,
        };
        decide(client, Decision { allow_protected: self.allow_protected, ..decision(&id, verdict) }).await?;
        if let Some(job) = job {
            show::review::announce(&job);
            if !wait {
                return Ok(());
            }
        }
        drop(changes.wait_for(|board| board.closed || agreed && board.stage() != Some(Stage::Pending)).await);
        Ok(())
    }
}

pub fn decision(id: &str, verdict: Verdict) -> Decision {
    Decision { job: id.to_owned(), verdict: verdict.into(), ..Decision::default() }
}

/// Keeps trying for a while, since deciding twice is deciding once.
pub async fn decide(client: &Client, decision: Decision) -> Result<(), Problem> {
    let (id, mut failed_at) = (&decision.job, None);
    client.connection().await?;
    loop {
        match client.call(async |rpc| rpc.decide(decision.clone()).await).await {
            Err(problem) if problem.code != code::UNREACHABLE => {
                // The first try may have been heard, and the change be over by now.
                return if failed_at.is_some() && ["ended", "denied", "halted"].contains(&problem.code.as_str()) {
                    Ok(())
                } else {
                    Err(problem)
                };
            }
            Err(problem) if failed_at.get_or_insert_with(Instant::now).elapsed() > SUBMIT_PATIENCE => {
                return Err(Problem::new(
                    code::UNREACHABLE,
                    format!("{problem}. The relay may or may not have the decision; `drover job {id}` will tell"),
                ));
            }
            Err(_) => sleep(RETRY).await,
            Ok(_) => return Ok(()),
        }
    }
}
