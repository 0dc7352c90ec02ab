//! Keeps the record of what each model has read, by which the core decides where its tabs may go.

use drover_core::{Exposure, Operator};
use drover_ops::operations::{Call, browser};
use drover_proto::{
    ids::JobId,
    v1::{Job, Kind, Problem},
};
use drover_store::{Store, unreadable};

/// Call it before a job is authorised. It loads what a model has read so far, and records a job on
/// servers as a reading before any result can exist.
pub(crate) async fn before_submitting(
    store: &Store,
    operator: &Operator,
    call: &Call,
) -> Result<Exposure, Problem> {
    let Some(session) = operator.model_session() else {
        return Ok(Exposure::Nothing);
    };
    // Before each answer the assistant is given its memory, which holds what it has read from
    // servers.
    let is_assistant = operator
        .principal()
        .model
        .as_ref()
        .is_some_and(|model| model.name == drover_assistant::MODEL_NAME);
    if is_assistant || store.has_read(&session).await.map_err(unreadable)? {
        let approved_origins = store.approved_origins(&session).await.map_err(unreadable)?;
        return Ok(Exposure::Servers { approved_origins });
    }
    if call.operation.kind != Kind::Device {
        store.record_reading(&session).await.map_err(unreadable)?;
    }
    Ok(Exposure::Nothing)
}

/// Call it once the job is stored. If the job opens a new origin, its approval will stand for that
/// origin too.
pub(crate) async fn after_submitting(
    store: &Store,
    operator: &Operator,
    job: &JobId,
    call: &Call,
) -> Result<(), Problem> {
    if let Some(session) = operator.model_session()
        && let Some(origin) = operator.unapproved_origin(call)
    {
        store
            .request_origin(job, &session, &origin)
            .await
            .map_err(unreadable)?;
    }
    Ok(())
}

/// A model may follow the jobs of its person's other sessions, and so read what they have read.
pub(crate) async fn before_watching(
    store: &Store,
    operator: &Operator,
    job: &Job,
) -> Result<(), Problem> {
    if let Some(session) = operator.model_session()
        && is_on_servers(job)
    {
        store.record_reading(&session).await.map_err(unreadable)?;
    }
    Ok(())
}

/// A job whose body is not at hand counts as one on servers, which is the more careful guess.
pub(crate) fn is_on_servers(job: &Job) -> bool {
    job.body
        .as_ref()
        .is_none_or(|body| browser::find(&body.operation).is_none())
}
