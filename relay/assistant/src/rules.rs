//! What each level of access and each mode allows.

use drover_mcp::catalogue::CHANGE_ON;
use drover_proto::{
    ErrorCode,
    v1::{
        ChatSettings, Conversation, ModelLimits, PermissionClass, Problem,
        chat_settings::{Access, Mode},
    },
};

use crate::tool_names::{GENERATE_SECRET, PROPOSE_PLAN};

/// Jobs and the audit log name the assistant `PERSON/assistant`.
pub const MODEL_NAME: &str = "assistant";

/// Returns the limits that the relay holds the model's jobs to.
pub(crate) fn model_limits(conversation: &Conversation) -> ModelLimits {
    let settings = conversation.settings.unwrap_or(ChatSettings::FIRST);
    let (unasked, denied): (&[PermissionClass], &[PermissionClass]) =
        match (settings.access(), settings.mode()) {
            (Access::Full, Mode::Auto) => (
                &[
                    PermissionClass::Look,
                    PermissionClass::Change,
                    PermissionClass::Secrets,
                ],
                &[],
            ),
            (Access::Full, Mode::Plan) => (&[PermissionClass::Look], &[]),
            (Access::Full, _) => (&[], &[]),
            (Access::ReadOnly, Mode::Plan | Mode::Auto) => (
                &[PermissionClass::Look],
                &[PermissionClass::Change, PermissionClass::Protected],
            ),
            (Access::ReadOnly, _) => (&[], &[PermissionClass::Change, PermissionClass::Protected]),
            _ => (&[], &PermissionClass::ALL),
        };
    let numbers = |classes: &[PermissionClass]| classes.iter().map(|class| *class as i32).collect();
    ModelLimits {
        name: MODEL_NAME.to_owned(),
        session: conversation.id.clone(),
        selectors: vec![conversation.selector.clone()],
        browses: unasked.contains(&PermissionClass::Look),
        unasked: numbers(unasked),
        denied: numbers(denied),
        ..ModelLimits::default()
    }
}

/// Refuses a tool that is not offered at all under these settings.
pub(crate) fn check(settings: ChatSettings, tool: &str) -> Result<(), Problem> {
    let why = match (settings.access(), tool) {
        (Access::None | Access::Unspecified, _) => "the conversation has no access, so only advise",
        (Access::ReadOnly, CHANGE_ON | GENERATE_SECRET | PROPOSE_PLAN) => {
            "the conversation is read-only; the operator can give it full access"
        }
        (_, PROPOSE_PLAN) if settings.mode() != Mode::Plan => {
            "a plan is proposed only in plan mode; make the calls one by one"
        }
        _ => return Ok(()),
    };
    Err(Problem::new(ErrorCode::NotAllowed, why))
}

/// Says whether an approved plan's steps run without a question.
pub(crate) fn follows_plan(settings: ChatSettings) -> bool {
    check(settings, PROPOSE_PLAN).is_ok()
}
