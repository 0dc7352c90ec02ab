//! Settles the answers that a stop or a crash of the relay cut off. None is taken up again by
//! itself.

use std::sync::Arc;

use drover_mcp::answer::{Answer as Told, PAGE_BYTES, is_pending};
use drover_proto::{
    ErrorCode,
    v1::{ChatNotice, Problem, chat_action::State, chat_entry::Kind},
};

use crate::{Actor, Assistant, action::state_of, conversation::Live, masks::Masks};

impl Assistant {
    pub async fn recover(&self) -> Result<(), Problem> {
        self.record_missing_providers().await?;
        for id in self.0.store.interrupted().await? {
            let Some((live, actor)) = self
                .load(&id)
                .await?
                .and_then(|live| Some((live.clone(), live.answering()?)))
            else {
                continue;
            };
            live.settle_answers();
            if let Some((number, action)) = live.open_action() {
                let (state, told) = match action.job.as_str() {
                    "" => (
                        State::Stopped,
                        "The relay restarted before this was done.".to_owned(),
                    ),
                    job => (
                        State::Uncertain,
                        format!(
                            "Outcome uncertain: the relay restarted during the job {job} (last \
                             phase: {}). Look before you try again.",
                            action.phase
                        ),
                    ),
                };
                live.edit_action(number, |action| {
                    (action.state, action.result) = (state.into(), told)
                });
                if state == State::Uncertain {
                    tokio::spawn(self.clone().learn_outcome(
                        live.clone(),
                        actor,
                        number,
                        action.job,
                    ));
                }
            }
            let text =
                "The relay restarted during this answer. Say \"go on\" to continue.".to_owned();
            live.add(Kind::Notice(ChatNotice {
                error: Some(Problem::new(ErrorCode::Interrupted, &text)),
                text,
                shared: true,
            }));
            live.end();
            live.save().await?;
        }
        Ok(())
    }

    /// A job outlives the relay, so its true outcome comes in the end. One that still waited for
    /// approval is withdrawn.
    async fn learn_outcome(
        self,
        live: Arc<Live>,
        actor: Actor,
        number: u32,
        id: String,
    ) -> Result<(), Problem> {
        let fleet = self.fleet(&actor, None);
        let mut job = fleet.follow(&id);
        let (state, told) = match job.until(is_pending).await {
            Err(problem) if problem.code() == ErrorCode::NoMatch => {
                (State::Stopped, Told::plain("It never started.".to_owned()))
            }
            followed => {
                if followed.map(|()| !job.board.closed)? {
                    fleet.cancel(&id).await?;
                    job.until(|_| false).await?;
                }
                (state_of(&job.board), Told::of_job(&job.board, None))
            }
        };
        let masks = Masks::new(&live.id, self.0.host.secrets()?);
        let told = Told {
            text: masks.apply(&told.text),
            ..told
        }
        .paged(PAGE_BYTES);
        live.edit_action(number, |action| {
            action.set_state(state);
            (action.phase, action.result) = (
                job.board.tally(),
                format!("{}\n{}", masks.apply_within(&told.head), told.text),
            );
        });
        live.save().await
    }
}
