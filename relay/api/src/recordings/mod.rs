//! Records shells. The relay fetches each recording over a stream of its own, so that it is whole
//! whoever is attached, and the node keeps each part until the relay says that it is stored.

mod cast;
mod masks;
mod replay;

use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use cast::Cast;
use data_encoding::HEXLOWER;
use drover_core::{
    Core,
    commands::{Audit, CancelByRelay},
};
use drover_ops::operations::{Call, streams::Shell};
use drover_proto::{
    ErrorCode,
    ids::{JobId, NodeId},
    limits::MAX_RECORDING_BYTES,
    v1::{Flow, Problem, flow::Part},
};
use drover_store::{Recording, SharedState, unreadable};
use futures_util::{StreamExt, stream};
use masks::Masks;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};
use tonic::codegen::BoxStream;
use tracing::{Instrument, info_span};

use crate::services::Api;

/// A busy shell costs one transaction in this time, or for this much.
const STORE_EVERY: Duration = Duration::from_secs(1);
const STORE_BYTES: usize = 512 << 10;
const RETRY: Duration = Duration::from_millis(500);
/// When a recording is full, the node is asked to end the shell, and what is still on its way is
/// recorded too. An older agent does not understand the request, so at this size its shell is
/// cancelled.
const CANCEL_AT_BYTES: u64 = MAX_RECORDING_BYTES as u64 * 3 / 2;
/// Only a node that ignores both gets this far.
const CUT_AT_BYTES: u64 = MAX_RECORDING_BYTES as u64 * 2;

/// What the recorder tells the node.
#[derive(Default)]
struct RecorderAnswer {
    /// How many of the node's parts are stored.
    taken: u64,
    is_full: bool,
}

impl RecorderAnswer {
    /// The request to end is the recorder's only part, so it always has the number 0, and a repeat
    /// is ignored.
    fn to_frame(&self) -> Flow {
        let part = self.is_full.then(|| {
            let limit = MAX_RECORDING_BYTES >> 20;
            let why = format!(
                "the shell was ended because its recording has reached {limit} MiB; open a new one"
            );
            Part::Failure(Problem::new(ErrorCode::RecordingFull, why))
        });
        Flow {
            recorder: true,
            taken: self.taken,
            part,
            ..Flow::default()
        }
    }
}

impl Api {
    /// Returns once a relay that restarts would carry on with the recording.
    pub(crate) async fn start_recording(&self, job: &JobId, node: &NodeId) -> Result<(), Problem> {
        self.store
            .begin_recording(job, node)
            .await
            .map_err(unreadable)?;
        self.spawn_recorder(job.clone(), node.clone());
        Ok(())
    }

    pub(crate) async fn resume_recordings(self) {
        let live = loop {
            match self.store.live_recordings().await.map_err(unreadable) {
                Ok(live) => break live,
                Err(_) => sleep(RETRY).await,
            }
        };
        for (job, node) in live {
            self.spawn_recorder(job, node);
        }
    }

    /// The task belongs to no request, and ends with its shell.
    fn spawn_recorder(&self, job: JobId, node: NodeId) {
        let Some(claim) = self.active.recording.claim(&job) else {
            return;
        };
        let api = self.clone();
        let span = info_span!("recorder", %job);
        let recording = async move {
            let _claim = claim;
            while api.record(&job, &node).await.is_err() {
                sleep(RETRY).await;
            }
        };
        tokio::spawn(recording.instrument(span));
    }

    /// Succeeds once there is nothing more to do.
    async fn record(&self, job: &JobId, node: &NodeId) -> Result<(), Problem> {
        if let Some(call) = self.running_stream(job, node)? {
            self.fetch_recording(job, node, &call).await?;
            return Err(Problem::new(ErrorCode::Unreachable, "the stream ended"));
        }
        self.seal(
            job,
            "the node never sent its end, so the last of the shell may be missing",
        )
        .await?;
        self.store.retire_recording(job).await.map_err(unreadable)
    }

    async fn fetch_recording(
        &self,
        job: &JobId,
        node: &NodeId,
        call: &Call,
    ) -> Result<(), Problem> {
        let (answer, mut frames) = self.open_recorder_flow(job, node).await?;
        let Recording {
            taken,
            bytes,
            sha256,
            shortfall,
        } = self.find_recording(job).await?;
        let mut cast = Cast {
            lines: Vec::new(),
            start: bytes as u64,
            limit: CUT_AT_BYTES,
            shortfall,
            term: call.parse::<Shell>()?.term,
            now_unix_s: self.state.now_ms() / 1000,
        };
        let mut taken = taken as u64;
        let mut is_sealed = !sha256.is_empty();
        let mut masks = Masks::new(taken > 0);
        let mut has_cancelled = false;
        loop {
            answer.send_replace(RecorderAnswer {
                taken,
                is_full: cast.start >= MAX_RECORDING_BYTES as u64,
            });
            if cast.start >= CANCEL_AT_BYTES && !has_cancelled {
                self.state
                    .commit_always(CancelByRelay {
                        job,
                        why: "its recording is full",
                    })
                    .await?;
                has_cancelled = true;
            }
            let reason = gather(
                &self.state,
                &mut frames,
                &mut masks,
                &mut cast,
                &mut taken,
                is_sealed,
            )
            .await?;
            if !is_sealed && taken > answer.borrow().taken {
                self.store_lines(job, &mut cast, taken).await?;
            }
            match reason {
                StoreReason::Due => {}
                StoreReason::Broken if is_sealed => return Ok(()),
                StoreReason::Broken => return self.store_held_parts(job, masks, cast).await,
                // It is not counted in the store, so a node that says it again is answered again.
                StoreReason::End => {
                    self.seal(job, "").await?;
                    taken += 1;
                    is_sealed = true;
                }
            }
        }
    }

    /// Returns the way to answer the node, and what the node sends.
    async fn open_recorder_flow(
        &self,
        job: &JobId,
        node: &NodeId,
    ) -> Result<(watch::Sender<RecorderAnswer>, BoxStream<Flow>), Problem> {
        let (answer, mut pending) = watch::channel(RecorderAnswer::default());
        pending.mark_changed();
        let answers = stream::unfold(pending, async |mut pending| {
            pending.changed().await.ok()?;
            let frame = pending.borrow_and_update().to_frame();
            Some((Ok(frame), pending))
        });
        let frames = self
            .active
            .flows
            .open(&self.state, node, job, answers)
            .await?;
        Ok((answer, frames))
    }

    /// A node that has lost power never sends them again. If it does, they take the place of this
    /// copy.
    async fn store_held_parts(
        &self,
        job: &JobId,
        mut masks: Masks,
        mut cast: Cast,
    ) -> Result<(), Problem> {
        masks.cut(&*self.state.read(Core::masker)?);
        while let Some(part) = masks.pop() {
            for event in part.events {
                cast.add(event);
            }
        }
        if cast.lines.is_empty() {
            return Ok(());
        }
        self.store
            .put_recording_tail(job, cast.start, &cast.lines)
            .await
            .map_err(unreadable)
    }

    async fn store_lines(&self, job: &JobId, cast: &mut Cast, taken: u64) -> Result<(), Problem> {
        let lines = std::mem::take(&mut cast.lines);
        self.store
            .extend_recording(job, cast.start, &lines, taken, &cast.shortfall)
            .await
            .map_err(unreadable)?;
        cast.start += lines.len() as u64;
        self.state.note_written(lines.len() as u64);
        Ok(())
    }

    /// Puts the recording's hash in the audit log, unless it is there already.
    async fn seal(&self, job: &JobId, shortfall: &str) -> Result<(), Problem> {
        let (recording, record) =
            tokio::try_join!(self.store.recording(job), self.store.job(job)).map_err(unreadable)?;
        let Some((recording, (record, _))) = recording
            .filter(|recording| recording.sha256.is_empty())
            .zip(record)
        else {
            return Ok(());
        };
        let mut sum = Context::new(&SHA256);
        let mut bytes = 0;
        while let Some(lines) = self
            .store
            .recorded_lines(job, bytes)
            .await
            .map_err(unreadable)?
        {
            sum.update(&lines);
            bytes += lines.len() as u64;
        }
        let sha256 = HEXLOWER.encode(sum.finish().as_ref());
        let shortfall = if recording.shortfall.is_empty() {
            shortfall
        } else {
            &recording.shortfall
        };
        let detail = format!(
            "sha256 {sha256}, {bytes} bytes{}{shortfall}",
            if shortfall.is_empty() { "" } else { "; " }
        );
        self.state
            .commit_always(Audit {
                actor: &record.operator,
                action: "recording",
                subject: job,
                detail,
            })
            .await?;
        self.store
            .seal_recording(job, &sha256, shortfall)
            .await
            .map_err(unreadable)
    }

    async fn find_recording(&self, job: &JobId) -> Result<Recording, Problem> {
        let missing = || {
            Problem::new(
                ErrorCode::NoMatch,
                format!("{job} has no recording; only a shell that has started has one"),
            )
        };
        self.store
            .recording(job)
            .await
            .map_err(unreadable)?
            .ok_or_else(missing)
    }
}

/// Why it is time to store what has been gathered.
enum StoreReason {
    Due,
    End,
    Broken,
}

async fn gather(
    state: &SharedState,
    frames: &mut BoxStream<Flow>,
    masks: &mut Masks,
    cast: &mut Cast,
    taken: &mut u64,
    is_sealed: bool,
) -> Result<StoreReason, Problem> {
    let mut due = None;
    while cast.lines.len() < STORE_BYTES {
        let frame = match due {
            Some(due) if due <= Instant::now() => break,
            Some(due) => timeout_at(due, frames.next()).await,
            None => Ok(frames.next().await),
        };
        let expected = *taken + masks.held_parts();
        let has_ended = match frame {
            Err(_) => break,
            Ok(Some(Ok(Flow { number, part, .. }))) if part.is_none() || number < expected => {
                continue;
            }
            Ok(Some(Ok(Flow {
                number,
                part: Some(Part::End(_)),
                ..
            }))) if number == expected => {
                masks.finish(&*state.read(Core::masker)?);
                true
            }
            Ok(Some(Ok(Flow {
                number,
                part: Some(Part::Events(part)),
                confirm,
                ..
            }))) if number == expected && !is_sealed => {
                masks.push(&*state.read(Core::masker)?, part);
                // The node's window is filling, and a full recording has no lines to show for it.
                due = Some(if confirm {
                    Instant::now()
                } else {
                    due.unwrap_or_else(|| Instant::now() + STORE_EVERY)
                });
                false
            }
            Ok(_) => return Ok(StoreReason::Broken),
        };
        while let Some(part) = masks.pop() {
            for event in part.events {
                cast.add(event);
            }
            *taken += 1;
        }
        if has_ended {
            return Ok(StoreReason::End);
        }
    }
    Ok(StoreReason::Due)
}
