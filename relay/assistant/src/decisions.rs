//! What a person decides in a conversation: its settings, its provider, and each action that asks.

use std::sync::Arc;

use drover_proto::{
    ErrorCode,
    v1::{
        ChatAction, ChatSettings, Decision, ModelProvider, Problem, RespondRequest,
        chat_action::State, chat_settings::Mode, decision, respond_request::Verdict,
    },
};

use crate::{
    conversation::LiveConversation,
    host::{Actor, Host},
    rules,
};

/// One person's decisions in one conversation.
pub(crate) struct Decisions<'a> {
    host: &'a Arc<dyn Host>,
    actor: &'a Actor,
    live: &'a LiveConversation,
}

impl<'a> Decisions<'a> {
    pub(crate) fn new(
        host: &'a Arc<dyn Host>,
        actor: &'a Actor,
        live: &'a LiveConversation,
    ) -> Self {
        Self { host, actor, live }
    }

    /// This is the only way in which a conversation's history goes to another provider.
    pub(crate) fn move_to(&self, provider: &ModelProvider) -> Result<(), Problem> {
        let head = self.live.head();
        if head.provider == provider.name && head.provider_url == provider.url {
            return Ok(());
        }
        self.live.move_to(provider)?;
        let detail = format!(
            "moved from {} to {} at {}",
            head.provider, provider.name, provider.url
        );
        self.live
            .notify_person(format!("The conversation was {detail}."));
        self.audit("conversation", detail);
        Ok(())
    }

    /// Changes the settings, and denies a waiting action that they no longer allow.
    pub(crate) async fn adjust(&self, change: ChatSettings) {
        let settings = self.change_settings(change);
        self.audit("conversation", settings.describe());
        let Some((entry, action)) = self.live.open_action() else {
            return;
        };
        if action.state() != State::Asking || rules::check(settings, &action.tool).is_ok() {
            return;
        }
        let denial = RespondRequest {
            entry,
            verdict: Verdict::Deny.into(),
            ..RespondRequest::default()
        };
        // It may have been decided meanwhile. If it still waits, an approval here is refused
        // anyway.
        if let Err(problem) = self.decide_open_action(&denial).await {
            tracing::debug!(
                conversation = %self.live.id,
                code = %problem.code,
                "the waiting action was not denied",
            );
        }
    }

    /// Acts on the verdict, and saves the conversation.
    pub(crate) async fn respond(&self, request: &RespondRequest) -> Result<(), Problem> {
        let decided = match request.verdict() {
            Verdict::Withdraw => {
                self.require_plan_at(request.entry)?;
                self.withdraw_plan();
                Ok(())
            }
            Verdict::Approve if request.mode() != Mode::Unspecified => {
                self.approve_and_switch_mode(request).await
            }
            _ => self.decide_open_action(request).await,
        };
        let saved = self.live.save().await;
        decided.and(saved)
    }

    pub(crate) fn withdraw_plan(&self) {
        if let Some(headline) = self.live.withdraw_plan() {
            self.audit("withdraw", headline);
        }
    }

    fn require_plan_at(&self, entry: u32) -> Result<(), Problem> {
        match self.live.head().plan {
            Some(plan) if plan.entry == entry => Ok(()),
            _ => Err(Problem::new(
                ErrorCode::Ended,
                "that plan has no step left that could run unasked",
            )),
        }
    }

    /// The mode is switched first, so that the next action already finds it. It is switched back if
    /// the approval fails.
    async fn approve_and_switch_mode(&self, request: &RespondRequest) -> Result<(), Problem> {
        let before = self.live.settings();
        self.change_settings(ChatSettings {
            mode: request.mode,
            ..ChatSettings::default()
        });
        if let Err(problem) = self.decide_open_action(request).await {
            self.live.adjust(ChatSettings {
                mode: before.mode,
                ..ChatSettings::default()
            });
            return Err(problem);
        }
        self.audit("conversation", self.live.settings().describe());
        Ok(())
    }

    /// A plan ends when the conversation leaves plan mode or full access, so that coming back
    /// revives nothing.
    fn change_settings(&self, change: ChatSettings) -> ChatSettings {
        let before = self.live.settings();
        if !rules::follows_plan(before) || !rules::follows_plan(before.with(change)) {
            self.withdraw_plan();
        }
        self.live.adjust(change)
    }

    async fn decide_open_action(&self, request: &RespondRequest) -> Result<(), Problem> {
        let action = match self.live.open_action() {
            Some((entry, action)) if entry == request.entry => action,
            _ => return Err(already_over()),
        };
        if request.verdict() == Verdict::Stop {
            self.withdraw_plan();
        }
        let is_approved = match request.verdict() {
            Verdict::Unspecified | Verdict::Withdraw => {
                return Err(Problem::invalid("say whether to approve, deny or stop it"));
            }
            Verdict::Stop if !action.job.is_empty() => {
                return self.host.operator_api(self.actor).cancel(&action.job).await;
            }
            _ if action.state() != State::Asking => return Err(already_over()),
            Verdict::Approve => {
                rules::check(self.live.settings(), &action.tool)?;
                true
            }
            Verdict::Deny | Verdict::Stop => false,
        };
        if action.job.is_empty() {
            self.answer_question(request, action, is_approved)
        } else {
            self.decide_job(request, action.job, is_approved).await
        }
    }

    /// The relay holds the job, and writes the audit entry for the decision.
    async fn decide_job(
        &self,
        request: &RespondRequest,
        job: String,
        is_approved: bool,
    ) -> Result<(), Problem> {
        let verdict = if is_approved {
            decision::Verdict::Request
        } else {
            decision::Verdict::Deny
        };
        let decision = Decision {
            job,
            verdict: verdict.into(),
            allow_protected: request.allow_protected,
            ..Decision::default()
        };
        self.host
            .operator_api(self.actor)
            .rpc()
            .decide(decision)
            .await?;
        Ok(())
    }

    /// Decides an action that is no job, such as a plan or a note, for which the turn itself waits.
    fn answer_question(
        &self,
        request: &RespondRequest,
        action: ChatAction,
        is_approved: bool,
    ) -> Result<(), Problem> {
        if is_approved && action.protected && !request.allow_protected {
            return Err(Problem::new(
                ErrorCode::ApprovalRequired,
                "the plan has protected steps; add --allow-protected",
            ));
        }
        if !self.live.answer_question(request.entry, is_approved) {
            return Err(already_over());
        }
        let mut detail = action.headline;
        for step in &action.steps {
            detail += &format!("; {}", step.headline);
        }
        self.audit(
            if is_approved { "approve" } else { "deny" },
            format!("{detail:.8000}"),
        );
        Ok(())
    }

    fn audit(&self, action: &'static str, detail: String) {
        self.host
            .audit(&self.actor.name, action, &self.live.id, detail);
    }
}

fn already_over() -> Problem {
    Problem::new(
        ErrorCode::Ended,
        "that action is over, or has been decided already",
    )
}
