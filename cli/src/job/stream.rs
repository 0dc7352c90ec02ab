//! Keeps a resumable stream joined to a running job, and sees a shell or a forward through.

use std::{convert::Infallible, io, pin::pin, time::Duration};

use drover_proto::{
    ErrorCode, header, ids,
    limits::{MAX_FRAME_BYTES, STREAM_WINDOW_BYTES},
    v1::{Empty, NodeResult, Outcome, Problem, flow::Part, streams_client::StreamsClient},
};
use drover_render::{Board, board::outcome};
use drover_streams::ResumableStream;
use futures_util::future::select_all;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch::Sender,
    time::{Instant, sleep, timeout},
};

use super::{
    exit_code, follow,
    source::Source,
    watch::{self, CANCEL_TIMEOUT, RETRY_DELAY, RETRY_POLICY, Watcher},
};
use crate::{
    client::Client,
    show::{Format, OutputOptions},
};

/// How long a hang-up waits to be confirmed, and then again for a cancel. Both are short, since the
/// link may be dead.
const HANG_UP_WAIT: Duration = Duration::from_millis(1500);
/// How often to ask about a job whose node the relay has given up on.
const LOST_POLL: Duration = Duration::from_secs(2);

/// One node's stream, from this end.
pub struct NodeStream {
    pub job: String,
    pub node: String,
    node_id: String,
    pub resumable: ResumableStream,
    /// Whether the node has been heard on the present stream.
    linked: Sender<bool>,
}

impl NodeStream {
    pub(super) fn new(job: &str, result: &NodeResult) -> Self {
        let node = result.node.clone();
        let node_id = result.node_id.clone();
        Self {
            job: job.to_owned(),
            node,
            node_id,
            resumable: ResumableStream::new(STREAM_WINDOW_BYTES),
            linked: Sender::new(false),
        }
    }

    /// Opens the stream again after every break. A refusal closes it for good.
    pub(super) async fn carry(&self, client: &Client) -> Infallible {
        let session = u64::from_ne_bytes(ids::random());
        let mut broken_at = Instant::now();
        loop {
            let Err(problem) = self.carry_once(client, session).await;
            if self.linked.send_replace(false) {
                broken_at = Instant::now();
            }
            if !is_transient(&problem) && problem.code() != ErrorCode::Ended {
                self.resumable.close(problem);
                return std::future::pending().await;
            }
            sleep((broken_at.elapsed() / 10).clamp(RETRY_DELAY / 3, 5 * RETRY_DELAY)).await;
        }
    }

    /// Calls `on_change` with true when a break has lasted this long, and with false at its end.
    pub async fn report_breaks(&self, after: Duration, on_change: impl Fn(bool)) -> Infallible {
        // Waiting on this cannot fail, since its sender is borrowed for as long as this runs.
        let mut linked = self.linked.subscribe();
        loop {
            if timeout(after, linked.wait_for(|linked| *linked))
                .await
                .is_err()
            {
                on_change(true);
                let _ = linked.wait_for(|linked| *linked).await;
                on_change(false);
            }
            let _ = linked.wait_for(|linked| !*linked).await;
        }
    }

    async fn carry_once(&self, client: &Client, session: u64) -> Result<Infallible, Problem> {
        let carrier = self.resumable.carrier();
        let opening = client.call_service(async |channel| {
            let mut request = tonic::Request::new(carrier.frames(session));
            header::set(&mut request, header::JOB, &self.job);
            header::set(&mut request, header::NODE, &self.node_id);
            StreamsClient::new(channel)
                .max_decoding_message_size(MAX_FRAME_BYTES)
                .open(request)
                .await
        });
        let mut frames = opening.await?;
        loop {
            carrier.receive(
                frames
                    .message()
                    .await?
                    .ok_or_else(|| Problem::new(ErrorCode::Unreachable, "the stream ended"))?,
            )?;
            self.linked
                .send_if_modified(|linked| !std::mem::replace(linked, true));
        }
    }
}

fn is_transient(problem: &Problem) -> bool {
    RETRY_POLICY.transient.contains(&problem.code())
}

/// How this end leaves a stream.
#[derive(Clone, Copy, PartialEq)]
pub enum StreamEnd {
    /// The node has ended it.
    Over,
    /// This end has said all that it had to, and waits for the node to finish.
    Finish,
    /// This end wants it ended now.
    HangUp,
    /// This end leaves it running.
    Detach,
}

/// The signals that ask this process to end.
pub struct Signals(Vec<Signal>);

impl Signals {
    /// A hang-up that is ignored, as under `nohup`, stays so.
    pub fn new() -> io::Result<Self> {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let ignored = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        let hangup = ignored
            .is_none_or(|mask| mask & 1 == 0)
            .then(SignalKind::hangup);
        let kinds = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::quit(),
        ]
        .into_iter()
        .chain(hangup);
        kinds.map(signal).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// A shell or a forward: a job on one node, with a stream to this process.
pub struct StreamSession<'a> {
    pub client: &'a Client,
    pub format: Format,
    pub signals: Signals,
    /// What a signal means once the stream is open.
    pub on_signal: StreamEnd,
}

impl StreamSession<'_> {
    /// Waits for the job's one node to start it, and does `work` until either that or the job ends.
    pub async fn run(
        &mut self,
        source: &Source,
        work: impl AsyncFnOnce(&NodeStream) -> anyhow::Result<StreamEnd>,
    ) -> anyhow::Result<(Board, StreamEnd)> {
        self.client.connection().await?;
        let board = Sender::<Board>::default();
        let stream_end = match self.until_running(source, &board).await? {
            Some(stream) => self.serve(&stream, &board, work).await?,
            None => StreamEnd::Over,
        };
        Ok((board.send_replace(Board::default()), stream_end))
    }

    async fn until_running(
        &mut self,
        source: &Source,
        board: &Sender<Board>,
    ) -> anyhow::Result<Option<NodeStream>> {
        let mut changes = board.subscribe();
        let is_running =
            |result: &&NodeResult| outcome(result) == Outcome::Running || is_lost(result);
        tokio::select! {
            biased;
            () = self.signals.next() => return Err(cancel_before_start(self.client, source).await.into()),
            _ = changes.wait_for(|board| board.single().filter(is_running).is_some()) => {}
            ended = follow::without_results(self.client, source, self.format, board) => ended?,
        }
        let board = board.borrow();
        Ok(board
            .single()
            .filter(is_running)
            .map(|result| NodeStream::new(board.id(), result)))
    }

    async fn serve(
        &mut self,
        stream: &NodeStream,
        board: &Sender<Board>,
        work: impl AsyncFnOnce(&NodeStream) -> anyhow::Result<StreamEnd>,
    ) -> anyhow::Result<StreamEnd> {
        let mut carrying = pin!(stream.carry(self.client));
        let mut watching = pin!(until_settled(self.client, &stream.job, board));
        let worked = tokio::select! {
            biased;
            never = &mut carrying => match never {},
            worked = work(stream) => worked,
            () = self.signals.next() => Ok(self.on_signal),
            ended = &mut watching => return Ok(ended.map(|()| StreamEnd::Over)?),
        };
        let is_nodes_end = |error: &anyhow::Error| {
            error.downcast_ref().is_some_and(|problem: &Problem| {
                [ErrorCode::Cancelled, ErrorCode::ReaderLost].contains(&problem.code())
            })
        };
        let stream_end = match &worked {
            Ok(StreamEnd::Detach) => return worked,
            Ok(stream_end) => *stream_end,
            Err(error) if is_nodes_end(error) => StreamEnd::Over,
            Err(_) if self.on_signal == StreamEnd::Detach => return worked,
            Err(_) => StreamEnd::HangUp,
        };
        if stream_end != StreamEnd::Over {
            stream.resumable.push(Part::End(Empty {}));
        }
        let cancel_if_slow = async {
            sleep(HANG_UP_WAIT).await;
            // If the relay cannot be told either, the node ends a job that has lost its reader.
            let _ = timeout(HANG_UP_WAIT, watch::cancel(self.client, &stream.job)).await;
        };
        tokio::select! {
            never = carrying => match never {},
            ended = watching => ended?,
            never = discard(&stream.resumable) => match never {},
            () = cancel_if_slow, if stream_end == StreamEnd::HangUp => {}
            () = self.signals.next() => {}
        }
        match worked {
            Err(error) if stream_end != StreamEnd::Over => Err(error),
            _ => Ok(stream_end),
        }
    }
}

/// The node waits to hear that its last parts were taken.
async fn discard(resumable: &ResumableStream) -> Infallible {
    while resumable.take().await.is_ok() {}
    std::future::pending().await
}

/// The relay has given the node up for now, yet the work may well go on there.
fn is_lost(result: &NodeResult) -> bool {
    result
        .report
        .as_ref()
        .and_then(|report| report.error.as_ref())
        .is_some_and(|error| error.code() == ErrorCode::NodeLost)
}

pub fn has_ended(result: &NodeResult) -> bool {
    outcome(result).is_settled() && !is_lost(result)
}

/// Waits for as long as it takes, since whoever is attached can always leave.
async fn until_settled(client: &Client, job: &str, board: &Sender<Board>) -> Result<(), Problem> {
    let watcher = Watcher::quiet(client, board, true);
    let source = Source::existing(job);
    loop {
        match watcher.run(&source).await {
            Ok(()) if !board.borrow().single().is_some_and(is_lost) => return Ok(()),
            Err(problem) if !is_transient(&problem) => return Err(problem),
            _ => sleep(LOST_POLL).await,
        }
    }
}

async fn cancel_before_start(client: &Client, source: &Source) -> Problem {
    let id = source.id();
    let why = match source {
        Source::Existing { .. } => "interrupted".to_owned(),
        Source::New(_) => match timeout(CANCEL_TIMEOUT, watch::cancel(client, id)).await {
            Ok(Ok(())) => format!("interrupted, and {id} is cancelled"),
            Ok(Err(problem)) if problem.code() == ErrorCode::NoMatch => {
                "interrupted before the job was accepted".to_owned()
            }
            _ => format!(
                "interrupted; `drover job {id} --cancel` ends the job, which does nothing by \
                 itself"
            ),
        },
    };
    Problem::new(ErrorCode::Interrupted, why)
}

/// Says how the job ended, unless that was plain, and returns the exit code.
pub fn conclude(board: &Board, output: &OutputOptions) -> anyhow::Result<u8> {
    // A forward's stdout may be a connection, to which its counts must not be added.
    let mut board = board.clone();
    if let Some(mut result) = board.single().cloned().filter(|_| !output.format.is_json()) {
        if let Some(report) = &mut result.report {
            report.value.clear();
        }
        board.record(result);
    }
    let code = super::present(&board, output)?;
    Ok(if output.raw {
        exit_code::of_raw_command(&board)
    } else {
        code
    })
}
