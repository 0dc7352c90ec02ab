//! The scripts that are playing or have lately played, and their artifacts.

use std::{
    collections::VecDeque,
    io::SeekFrom,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use data_encoding::{BASE64, HEXLOWER};
use drover_host::{mutex::lock, private_file};
use drover_ops::operations::browser::GetScriptArtifact;
use drover_proto::{ErrorCode, ids, time::millis, v1::Report};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncSeekExt},
    sync::watch,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{
    cleanup,
    error::{Error, Result},
    limits::MAX_RUNS,
};

pub struct Runs {
    dir: PathBuf,
    /// The oldest comes first.
    runs: Mutex<VecDeque<Arc<Run>>>,
}

pub struct Run {
    pub id: String,
    pub dir: PathBuf,
    /// This is cancelled with the script's job, and by `abort-script`.
    pub abort: CancellationToken,
    pub begun: Instant,
    total: usize,
    status: watch::Sender<Status>,
}

#[derive(Default)]
struct Status {
    step: (usize, String),
    artifacts: Vec<Value>,
    report: Option<Report>,
}

impl Runs {
    pub fn new(dir: PathBuf) -> Self {
        cleanup::log_failure(&dir, std::fs::remove_dir_all(&dir));
        Self {
            dir,
            runs: Mutex::default(),
        }
    }

    pub(super) fn begin(&self, total: usize, cancel: &CancellationToken) -> Result<Arc<Run>> {
        let id = ids::uuid();
        let dir = self.dir.join(&id);
        private_file::create_dir(&dir).map_err(unwritable)?;
        let run = Arc::new(Run {
            id,
            dir,
            abort: cancel.child_token(),
            begun: Instant::now(),
            total,
            status: watch::Sender::default(),
        });
        let mut runs = lock(&self.runs);
        runs.push_back(run.clone());
        while runs.len() > MAX_RUNS
            && let Some(old) = runs
                .iter()
                .position(|run| !run.is_playing())
                .and_then(|index| runs.remove(index))
        {
            cleanup::log_failure(&old.dir, std::fs::remove_dir_all(&old.dir));
        }
        Ok(run)
    }

    pub async fn abort(&self, id: Option<&str>) -> Result<Value> {
        match self.find(id) {
            Some(run) if run.is_playing() => Ok(run.stop().await),
            _ => Err(Error::failed(
                ErrorCode::BrowserNoScriptRunning,
                "no script is playing; see `get-script-status`",
            )),
        }
    }

    pub fn status(&self, id: Option<&str>) -> Result<Value> {
        match self.find(id) {
            Some(run) => Ok(run.describe()),
            None if id.is_none() => {
                Ok(json!({"playing": false, "state": "idle", "supportedVersions": [1]}))
            }
            None => Err(no_such_run()),
        }
    }

    pub async fn artifact(&self, request: &GetScriptArtifact) -> Result<Value> {
        let run = self.find(Some(&request.run_id)).ok_or_else(no_such_run)?;
        run.read_artifact(&request.artifact_id, request.offset, request.length)
            .await
    }

    /// Without an id, it finds the latest run that is playing, or else the latest of all.
    fn find(&self, id: Option<&str>) -> Option<Arc<Run>> {
        let runs = lock(&self.runs);
        let run = match id {
            Some(id) => runs.iter().find(|run| run.id == id),
            None => runs.iter().rfind(|run| run.is_playing()).or(runs.back()),
        };
        run.cloned()
    }
}

impl Run {
    fn is_playing(&self) -> bool {
        self.status.borrow().report.is_none()
    }

    pub fn reach(&self, index: usize, name: &str) {
        self.status
            .send_modify(|status| status.step = (index, name.to_owned()));
    }

    pub fn end(&self, report: Report) -> Report {
        self.status.send_modify(|status| {
            status.report = Some(Report {
                attachment: None,
                ..report.clone()
            })
        });
        report
    }

    pub fn artifacts(&self) -> Vec<Value> {
        self.status.borrow().artifacts.clone()
    }

    /// Keeps an artifact, and returns its path.
    pub async fn add(
        &self,
        id: &str,
        media_type: &str,
        bytes: &[u8],
        partial: bool,
    ) -> Result<PathBuf> {
        let path = self.dir.join(id);
        if !path.exists() {
            tokio::fs::write(&path, bytes).await.map_err(unwritable)?;
        }
        let digest = HEXLOWER.encode(&ids::sha256(bytes));
        let artifact = json!({
            "id": id, "mimeType": media_type, "byteLength": bytes.len(), "sha256": digest,
            "partial": partial,
        });
        self.status
            .send_modify(|status| status.artifacts.push(artifact));
        Ok(path)
    }

    /// Returns the script's own reply, less what would make aborting it look like a failure.
    async fn stop(&self) -> Value {
        self.abort.cancel();
        let mut status = self.status.subscribe();
        let ended = status.wait_for(|status| status.report.is_some()).await;
        let mut value = ended
            .ok()
            .and_then(|status| status.report.as_ref()?.bare_value())
            .unwrap_or_default();
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|key, _| key != "error" && key != "success");
        }
        value
    }

    fn describe(&self) -> Value {
        let Status {
            step: (index, name),
            artifacts,
            report,
        } = &*self.status.borrow();
        let error = report.as_ref().and_then(|report| report.error.as_ref());
        let state = match error {
            _ if report.is_none() => "running",
            None => "completed",
            Some(error) if error.code() == ErrorCode::BrowserScriptAborted => "aborted",
            Some(_) => "failed",
        };
        json!({
            "playing": report.is_none(), "state": state, "supportedVersions": [1], "runId": self.id,
            "currentAction": index, "actionIndex": index, "currentActionName": name, "totalActions": self.total,
            "elapsedMs": report.is_none().then(|| millis(self.begun.elapsed())), "abortRequested": self.abort.is_cancelled(),
            "runSuccess": report.is_some().then_some(error.is_none()), "artifacts": artifacts,
            "runError": error.map(|error| json!({"code": error.code, "message": error.message})),
        })
    }

    async fn read_artifact(&self, id: &str, offset: u64, length: u64) -> Result<Value> {
        let Some(mut value) = self
            .artifacts()
            .into_iter()
            .find(|artifact| artifact["id"] == id)
        else {
            return Err(match self.is_playing() {
                true => Error::failed(
                    ErrorCode::BrowserArtifactNotReady,
                    "the script is still playing; ask again when it has ended",
                ),
                false => Error::failed(
                    ErrorCode::BrowserArtifactNotFound,
                    "the run has no such artifact; see `get-script-status`",
                ),
            });
        };
        let mut bytes = Vec::new();
        let reading = async {
            let mut file = tokio::fs::File::open(self.dir.join(id)).await?;
            file.seek(SeekFrom::Start(offset)).await?;
            file.take(length).read_to_end(&mut bytes).await
        };
        let count = reading
            .await
            .map_err(|error| Error::failed(ErrorCode::BrowserArtifactNotFound, error))?;
        let next = offset + count as u64;
        value["runId"] = self.id.as_str().into();
        value["artifactId"] = id.into();
        value["offset"] = offset.into();
        value["nextOffset"] = next.into();
        value["eof"] = (Some(next) >= value["byteLength"].as_u64()).into();
        value["data"] = BASE64.encode(&bytes).into();
        Ok(value)
    }
}

fn unwritable(error: std::io::Error) -> Error {
    Error::failed(
        ErrorCode::BrowserStorageWriteFailed,
        format!("cannot keep the script's artifacts ({error}); check the device's disk"),
    )
}

fn no_such_run() -> Error {
    Error::failed(
        ErrorCode::BrowserArtifactNotFound,
        format!("no such run; the device keeps only its last {MAX_RUNS}"),
    )
}
