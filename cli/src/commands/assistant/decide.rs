//! `approve` and `deny` for what a conversation asks.

use std::io::{self, IsTerminal};

use anyhow::{bail, ensure};
use drover_proto::{
    ErrorCode,
    v1::{ChatAction, LivePlan, Problem, RespondRequest, respond_request::Verdict},
};
use serde_json::json;

use super::conversation::{EntryRef, Session};
use crate::{
    client::Client,
    job::Approval,
    show::{self, Format},
};

/// With no `approval` it denies the conversation's question, or else withdraws its live plan.
pub async fn decide(
    client: &Client,
    target: EntryRef,
    approval: Option<Approval>,
    format: Format,
) -> anyhow::Result<()> {
    client.connection().await?;
    let id = &target.conversation;
    let session = Session { client, id };
    let is_meant = |entry: u32| target.entry.is_none_or(|named| named == entry);
    session
        .with_transcript(async |transcript| {
            let (question, plan) = {
                let transcript = transcript.borrow();
                let question = transcript
                    .question()
                    .map(|(entry, action)| (entry, action.clone()));
                (
                    question,
                    transcript.head.as_ref().and_then(|head| head.plan.clone()),
                )
            };
            match (question, plan) {
                (Some((entry, action)), _) if is_meant(entry) => {
                    answer(session, entry, &action, approval, format).await
                }
                (_, Some(plan)) if approval.is_none() && is_meant(plan.entry) => {
                    withdraw(session, &plan, format).await
                }
                _ => {
                    let why = format!("that awaits no approval; `drover chat {id}` shows why");
                    bail!(Problem::new(ErrorCode::Ended, why))
                }
            }
        })
        .await
}

async fn answer(
    session: Session<'_>,
    entry: u32,
    action: &ChatAction,
    approval: Option<Approval>,
    format: Format,
) -> anyhow::Result<()> {
    let id = session.id;
    if let Some(approval) = approval {
        confirm(id, action, approval, format).await?;
    }
    let (verdict, done) = match approval {
        Some(_) => (Verdict::Approve, "Approved"),
        None => (Verdict::Deny, "Denied"),
    };
    let response = RespondRequest {
        entry,
        verdict: verdict.into(),
        allow_protected: approval.is_some_and(|approval| approval.allow_protected),
        ..RespondRequest::default()
    };
    session.respond(response).await?;
    let document = json!({"conversation": id, "entry": entry, "approved": approval.is_some()});
    Ok(format.print(
        &document,
        &format!("{done}; `drover ask {id}` follows the answer."),
    )?)
}

/// Shows what is about to be approved, and asks once more at a terminal.
async fn confirm(
    id: &str,
    action: &ChatAction,
    approval: Approval,
    format: Format,
) -> anyhow::Result<()> {
    let asks = !approval.yes && io::stdin().is_terminal();
    if asks || format == Format::Text {
        for piece in show::chat::card(action) {
            piece.print(format)?;
        }
    }
    if asks {
        show::note("Approve it? [y/N]");
        let why = format!("nothing was decided; `drover deny {id}` turns it down");
        ensure!(
            show::read_yes().await?,
            Problem::new(ErrorCode::Declined, why)
        );
    }
    Ok(())
}

async fn withdraw(session: Session<'_>, plan: &LivePlan, format: Format) -> anyhow::Result<()> {
    session.withdraw(plan).await?;
    let document = json!({
        "conversation": session.id,
        "entry": plan.entry,
        "approved": false,
        "withdrawn": true,
    });
    let line = "The plan is withdrawn; its remaining steps need a new approval.";
    Ok(format.print(&document, line)?)
}
