//! The scripts that are playing or have lately played, and their artifacts.

use std::{
    collections::VecDeque,
    io::SeekFrom,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use data_encoding::{BASE64, HEXLOWER};
use drover_host::private_file;
use drover_ops::operations::Call;
use drover_proto::{ErrorCode, ids, time::millis, v1::Report};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncSeekExt},
    sync::watch,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::Plan;
use crate::{
    error::{Error, Result},
    limits::MAX_RUNS,
    methods,
    methods::Method,
    mutex::lock,
};

const DEFAULT_PIECE_BYTES: u64 = 262_144;

pub struct Runs {
    dir: PathBuf,
    /// Oldest first.
    runs: Mutex<VecDeque<Arc<Run>>>,
}

pub struct Run {
    pub id: String,
    pub dir: PathBuf,
    pub abort: CancellationToken,
    pub begun: Instant,
    total: usize,
    status: watch::Sender<Status>,
}

#[derive(Default)]
struct Status {
    step: (usize, String),
    artifacts: Vec<Value>,
    ending: Option<Report>,
}

impl Runs {
    pub fn new(dir: PathBuf) -> Self {
        drop(std::fs::remove_dir_all(&dir));
        Self {
            dir,
            runs: Mutex::default(),
        }
    }

    pub(super) fn begin(&self, plan: &Plan, cancel: &CancellationToken) -> Result<Arc<Run>> {
        let id = ids::uuid();
        let (dir, abort, total) = (self.dir.join(&id), cancel.child_token(), plan.steps.len());
        private_file::create_dir(&dir).map_err(unwritable)?;
        let run = Arc::new(Run {
            id,
            dir,
            abort,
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
            drop(std::fs::remove_dir_all(&old.dir));
        }
        Ok(run)
    }

    /// Serves the methods that concern a run rather than a tab.
    pub async fn answer(&self, call: &Call) -> Report {
        let method = Method { call, node: "" };
        let run = {
            let runs = lock(&self.runs);
            let latest = || runs.iter().rfind(|run| run.is_playing()).or(runs.back());
            method
                .text("runId")
                .map_or_else(latest, |id| runs.iter().find(|run| run.id == id))
                .cloned()
        };
        let answer = match (call.operation.name, run) {
            ("abort-script", Some(run)) if run.is_playing() => Ok(run.stop().await),
            ("abort-script", _) => Err(Error::failed(
                ErrorCode::BrowserNoScriptRunning,
                "no script is playing; see `get-script-status`",
            )),
            ("get-script-status", Some(run)) => Ok(run.describe()),
            ("get-script-status", None) if method.text("runId").is_none() => {
                Ok(json!({"playing": false, "state": "idle", "supportedVersions": [1]}))
            }
            (_, Some(run)) => run.piece(method).await,
            (_, None) => Err(Error::failed(
                ErrorCode::BrowserArtifactNotFound,
                format!("no such run; the device keeps only its last {MAX_RUNS}"),
            )),
        };
        methods::report(answer.map_or_else(Into::into, Into::into))
    }
}

impl Run {
    fn is_playing(&self) -> bool {
        self.status.borrow().ending.is_none()
    }

    pub fn reach(&self, index: usize, name: &str) {
        self.status
            .send_modify(|status| status.step = (index, name.to_owned()));
    }

    pub fn end(&self, report: Report) -> Report {
        self.status.send_modify(|status| {
            status.ending = Some(Report {
                attachment: None,
                ..report.clone()
            })
        });
        report
    }

    pub fn artifacts(&self) -> Vec<Value> {
        self.status.borrow().artifacts.clone()
    }

    /// Returns its path.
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
        let artifact = json!({"id": id, "mimeType": media_type, "byteLength": bytes.len(), "sha256": digest, "partial": partial});
        self.status
            .send_modify(|status| status.artifacts.push(artifact));
        Ok(path)
    }

    /// The script's own reply, less what would make aborting it look like a failure.
    async fn stop(&self) -> Value {
        self.abort.cancel();
        let mut status = self.status.subscribe();
        let ended = status.wait_for(|status| status.ending.is_some()).await;
        let mut value = ended
            .ok()
            .and_then(|status| status.ending.as_ref()?.bare_value())
            .unwrap_or_default();
        value
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|key, _| key != "error" && key != "success"));
        value
    }

    fn describe(&self) -> Value {
        let Status {
            step: (index, name),
            artifacts,
            ending,
        } = &*self.status.borrow();
        let error = ending.as_ref().and_then(|report| report.error.as_ref());
        let state = match error {
            _ if ending.is_none() => "running",
            None => "completed",
            Some(error) if error.code() == ErrorCode::BrowserScriptAborted => "aborted",
            Some(_) => "failed",
        };
        json!({
            "playing": ending.is_none(), "state": state, "supportedVersions": [1], "runId": self.id,
            "currentAction": index, "actionIndex": index, "currentActionName": name, "totalActions": self.total,
            "elapsedMs": ending.is_none().then(|| millis(self.begun.elapsed())), "abortRequested": self.abort.is_cancelled(),
            "runSuccess": ending.is_some().then_some(error.is_none()), "artifacts": artifacts,
            "runError": error.map(|error| json!({"code": error.code, "message": error.message})),
        })
    }

    async fn piece(&self, method: Method<'_>) -> Result<Value> {
        let (id, offset) = (
            method.words("artifactId"),
            method.count("offset").unwrap_or(0),
        );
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
            file.take(method.count("length").unwrap_or(DEFAULT_PIECE_BYTES))
                .read_to_end(&mut bytes)
                .await
        };
        let next = offset
            + reading
                .await
                .map_err(|error| Error::failed(ErrorCode::BrowserArtifactNotFound, error))?
                as u64;
        (value["runId"], value["artifactId"]) = (self.id.as_str().into(), id.into());
        (value["offset"], value["nextOffset"]) = (offset.into(), next.into());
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
