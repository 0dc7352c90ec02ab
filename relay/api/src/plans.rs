//! The service that reads plans, and writes past jobs up.

use std::{
    borrow::Cow,
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use drover_proto::{
    limits::{MAX_FILE_BYTES, MAX_REPLY_BYTES},
    v1::{
        Body, Pace, Plan, PlanText, Problem, WatchRequest, WriteUp, WriteUpRequest,
        job_event::Event, plans_server::Plans,
    },
};
use drover_render::{
    Board, export,
    past::{MAX_JOBS, Past},
    plan, report,
    report::CurrentState,
};
use futures_util::TryStreamExt;
use prost::Message;
use tonic::Request;

use crate::{
    auth::Authenticated,
    services::{Api, Reply},
};

/// How many bytes of bodies and results one write-up may hold in memory.
const MAX_READ_BYTES: usize = 2 * MAX_REPLY_BYTES;

#[tonic::async_trait]
impl Plans for Api {
    async fn read_plan(&self, request: Request<PlanText>) -> Reply<Plan> {
        Authenticated::with_role(&request)?;
        let text = request.into_inner();
        Ok(tokio::task::spawn_blocking(move || read(&text))
            .await
            .map_err(Problem::invalid)??
            .into())
    }

    async fn export(&self, request: Request<WriteUpRequest>) -> Reply<WriteUp> {
        let mut reader = JobReader {
            api: self,
            operator: Authenticated::with_role(&request)?,
            room: MAX_READ_BYTES,
        };
        let all = reader.past(&request.get_ref().jobs).await?;
        let mut warnings = Vec::new();
        let text = plan::to_yaml(&export::compose(&all, &mut warnings)?);
        Ok(WriteUp {
            text,
            warnings,
            selector: report::selector(&all),
        }
        .into())
    }

    async fn report(&self, request: Request<WriteUpRequest>) -> Reply<WriteUp> {
        let mut reader = JobReader {
            api: self,
            operator: Authenticated::with_role(&request)?,
            room: MAX_READ_BYTES,
        };
        let WriteUpRequest {
            jobs,
            drift_job,
            ports_job,
        } = request.get_ref();
        let all = reader.past(jobs).await?;
        let mut now = None;
        if !drift_job.is_empty() || !ports_job.is_empty() {
            now = Some(CurrentState {
                drift: Some(reader.board(drift_job).await?),
                ports: Some(reader.board(ports_job).await?),
            });
        }
        let text = report::write(&all, None, now.as_ref());
        Ok(WriteUp {
            text,
            warnings: Vec::new(),
            selector: report::selector(&all),
        }
        .into())
    }
}

/// Only the files that came with it are read, and never the relay's own.
fn read(PlanText { name, text, files }: &PlanText) -> Result<Plan, Problem> {
    // The path that each attachment has been taken for.
    let taken = RefCell::new(BTreeMap::new());
    let attached = |path: &str| {
        let whole = plain_path(path);
        let found = files.iter().find(|(given, _)| plain_path(given) == whole);
        let found = found.or_else(|| files.get_key_value(path.rsplit('/').next()?));
        let (given, bytes) =
            found.ok_or_else(|| format!("{path:.200} did not come with the plan; attach it"))?;
        if let Some(other) = taken
            .borrow_mut()
            .insert(given, whole.clone())
            .filter(|other| *other != whole)
        {
            return Err(format!(
                "{:.200} and {path:.200} are two files, and only one {given:.200} came with the \
                 plan; attach each under its full path",
                other.to_string_lossy()
            ));
        }
        if bytes.len() > MAX_FILE_BYTES {
            return Err(format!(
                "{path:.200} is larger than {} MiB",
                MAX_FILE_BYTES >> 20
            ));
        }
        Ok(Cow::Borrowed(&bytes[..]))
    };
    let plan::Plan {
        nodes,
        mut change,
        canary,
        batch,
        max_failures,
    } = plan::Plan::read(name, text, &attached)?;
    change.title = change
        .title
        .or_else(|| Some(name.clone()).filter(|name| !name.is_empty()));
    let pace = Pace {
        canary: canary.unwrap_or(Pace::CAREFUL.canary),
        max_failures: max_failures.or(Pace::CAREFUL.max_failures),
        ..batch.unwrap_or(Pace::CAREFUL)
    };
    let body = Body::decode(&*change.to_call()?.encode()?).map_err(Problem::invalid)?;
    Ok(Plan {
        selector: nodes.unwrap_or_default(),
        body: Some(body),
        pace: Some(pace),
    })
}

/// Takes out dots and doubled slashes, so that two spellings of one path are equal.
fn plain_path(path: &str) -> PathBuf {
    Path::new(path.trim_start_matches("./"))
        .components()
        .collect()
}

/// Reads jobs as the operator would be shown them.
struct JobReader<'a> {
    api: &'a Api,
    operator: Authenticated,
    room: usize,
}

impl JobReader<'_> {
    /// Returns the jobs oldest first.
    async fn past(&mut self, ids: &[String]) -> Result<Vec<Past>, Problem> {
        if !(1..=MAX_JOBS).contains(&ids.len()) {
            return Err(Problem::invalid(format!("name 1 to {MAX_JOBS} jobs")));
        }
        let mut all = Vec::new();
        for id in ids.iter().collect::<std::collections::BTreeSet<_>>() {
            all.push(Past::of(self.board(id).await?)?);
        }
        all.sort_by_key(Past::began_unix_ms);
        Ok(all)
    }

    async fn board(&mut self, id: &str) -> Result<Board, Problem> {
        let request = WatchRequest {
            job: id.to_owned(),
            after: 0,
            snapshot: true,
        };
        let mut events = self.api.watch_job(&self.operator, request).await?;
        let mut board = Board::default();
        while let Some(event) = events.try_next().await? {
            let too_much = || {
                Problem::invalid(
                    "these jobs hold too much to write up here; choose fewer, or use the CLI",
                )
            };
            self.room = self
                .room
                .checked_sub(event.encoded_len())
                .ok_or_else(too_much)?;
            match event.event {
                Some(Event::Job(job)) => board.job = Some(job),
                Some(Event::Results(batch)) => {
                    for result in batch.results {
                        board.record(result);
                    }
                }
                Some(Event::Rollout(rollout)) => board.rollout = Some(rollout),
                Some(Event::End(_)) | None => {}
            }
        }
        Ok(board)
    }
}
