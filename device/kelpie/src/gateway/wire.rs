//! The link's frames, and the ids in them.

use drover_proto::{ids::Id, v1::AttemptId};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

pub const MAX_FRAME_BYTES: usize = 1 << 20;

/// Any frame from an app. Its sets of fields and values grow without notice.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Incoming {
    #[serde(rename = "type")]
    pub kind: String,
    pub generation: String,
    pub protocol: u64,
    pub ticket: String,
    pub installation_id: String,
    pub label: String,
    pub platform: String,
    pub capabilities: Vec<String>,
    pub lifecycle: String,
    pub job_id: String,
    pub attempt_id: String,
    pub state: String,
    pub output: Value,
    pub error: Option<String>,
}

/// An attempt's id fills a UUID exactly, so an event that comes after a restart of the relay still
/// names it.
pub fn uuid_of(attempt: &AttemptId) -> String {
    let job = attempt.job.split_once('_').unwrap_or_default().1;
    Uuid::from_slice(&[job.as_bytes(), &attempt.step.to_be_bytes()].concat())
        .unwrap_or_default()
        .to_string()
}

pub fn attempt_of(uuid: &str) -> Option<AttemptId> {
    let bytes = Uuid::try_parse(uuid).ok()?.into_bytes();
    let (job, step) = bytes.split_last_chunk::<4>()?;
    Some(AttemptId {
        job: format!("j_{}", str::from_utf8(job).ok()?),
        step: u32::from_be_bytes(*step),
    })
    .filter(|it| Id::Job.fits(&it.job))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_comes_back_from_its_uuid_in_either_case_and_a_strangers_names_none() {
        let attempt = AttemptId {
            job: Id::Job.generate(),
            step: 70_000,
        };
        assert_eq!(attempt_of(&uuid_of(&attempt).to_uppercase()), Some(attempt));
        assert_eq!(attempt_of("f81d4fae-7dec-11d0-a765-00a0c91e6bf6"), None);
    }
}
