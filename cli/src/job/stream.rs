//! Keeps a tether joined to a running job, and sees a shell or a forward through.

use std::{convert::Infallible, io, pin::pin, time::Duration};

use drover_proto::{
    ErrorCode, header, ids,
    limits::{MAX_FRAME_BYTES, STREAM_WINDOW_BYTES},
    v1::{Empty, NodeResult, Outcome, Problem, flow::Part, streams_client::StreamsClient},
};
use drover_streams::Tether;
use futures_util::future::select_all;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch::Sender,
    time::{Instant, sleep, timeout},
};

use super::{
    Board, Manner, PARTING_CANCEL, Source,
    board::outcome,
    follow,
    watch::{self, RETRY, Watcher},
};
use crate::{
    client::Client,
    show::{Format, images::Images},
};

/// How long a hang-up waits to be confirmed, and then again for a cancel. Both are short, since the
/// link may be dead.
const HANG_UP_WAIT: Duration = Duration::from_millis(1500);
/// How often to ask about a job whose node the relay has given up on.
const LOST_POLL: Duration = Duration::from_secs(2);

/// One node's stream, from this end.
pub struct Attachment {
    pub job: String,
    pub node: String,
    node_id: String,
    pub tether: Tether,
    /// Whether the node has been heard on the present stream.
    pub linked: Sender<bool>,
}

impl Attachment {
    pub(super) fn new(job: &str, result: &NodeResult) -> Self {
        let node = result.node.clone();
        let node_id = result.node_id.clone();
        Self {
            job: job.to_owned(),
            node,
            node_id,
            tether: Tether::new(STREAM_WINDOW_BYTES),
            linked: Sender::new(false),
        }
    }

    /// Opens the stream again after every break. A refusal closes the tether.
    pub(super) async fn carry(&self, client: &Client) -> Infallible {
        let session = u64::from_ne_bytes(ids::random());
        let mut broken_at = Instant::now();
        loop {
            let Err(problem) = self.carry_once(client, session).await;
            if self.linked.send_replace(false) {
                broken_at = Instant::now();
            }
            if !is_passing(&problem) && problem.code() != ErrorCode::Ended {
                self.tether.close(problem);
                return std::future::pending().await;
            }
            sleep((broken_at.elapsed() / 10).clamp(RETRY / 3, 5 * RETRY)).await;
        }
    }

    async fn carry_once(&self, client: &Client, session: u64) -> Result<Infallible, Problem> {
        let carrier = self.tether.carrier();
        let opening = client.ask(async |channel| {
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
            carrier.hear(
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

fn is_passing(problem: &Problem) -> bool {
    matches!(
        problem.code(),
        ErrorCode::Unreachable | ErrorCode::UntrustedRelay
    )
}

/// How this end leaves a stream.
#[derive(Clone, Copy, PartialEq)]
pub enum Parting {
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

pub struct Attendant<'a> {
    pub client: &'a Client,
    pub format: Format,
    pub signals: Signals,
    /// What a signal means once the stream is open.
    pub on_signal: Parting,
}

impl Attendant<'_> {
    /// Waits for the job's one node to start it, and does `work` until either that or the job ends.
    pub async fn attend(
        &mut self,
        source: &Source,
        work: impl AsyncFnOnce(&Attachment) -> anyhow::Result<Parting>,
    ) -> anyhow::Result<(Board, Parting)> {
        self.client.connection().await?;
        let board = Sender::<Board>::default();
        let parting = match self.until_running(source, &board).await? {
            Some(attachment) => self.serve(&attachment, &board, work).await?,
            None => Parting::Over,
        };
        Ok((board.send_replace(Board::default()), parting))
    }

    async fn until_running(
        &mut self,
        source: &Source,
        board: &Sender<Board>,
    ) -> anyhow::Result<Option<Attachment>> {
        let format = if self.format.is_json() {
            Format::Json
        } else {
            Format::People
        };
        let manner = Manner::watching(format);
        let images = Images::new(None);
        let mut changes = board.subscribe();
        let is_running =
            |result: &&NodeResult| outcome(result) == Outcome::Running || is_lost(result);
        tokio::select! {
            biased;
            () = self.signals.next() => return Err(withdraw(self.client, source).await.into()),
            _ = changes.wait_for(|board| board.single().filter(is_running).is_some()) => {}
            ended = follow(self.client, source, &manner, board, &images) => ended?,
        }
        let board = board.borrow();
        Ok(board
            .single()
            .filter(is_running)
            .map(|result| Attachment::new(board.id(), result)))
    }

    async fn serve(
        &mut self,
        attachment: &Attachment,
        board: &Sender<Board>,
        work: impl AsyncFnOnce(&Attachment) -> anyhow::Result<Parting>,
    ) -> anyhow::Result<Parting> {
        let mut carrying = pin!(attachment.carry(self.client));
        let mut watching = pin!(until_settled(self.client, &attachment.job, board));
        let worked = tokio::select! {
            biased;
            never = &mut carrying => match never {},
            worked = work(attachment) => worked,
            () = self.signals.next() => Ok(self.on_signal),
            ended = &mut watching => return Ok(ended.map(|()| Parting::Over)?),
        };
        let is_nodes_end = |error: &anyhow::Error| {
            error.downcast_ref().is_some_and(|problem: &Problem| {
                [ErrorCode::Cancelled, ErrorCode::ReaderLost].contains(&problem.code())
            })
        };
        let parting = match &worked {
            Ok(Parting::Detach) => return worked,
            Ok(parting) => *parting,
            Err(error) if is_nodes_end(error) => Parting::Over,
            Err(_) if self.on_signal == Parting::Detach => return worked,
            Err(_) => Parting::HangUp,
        };
        if parting != Parting::Over {
            attachment.tether.push(Part::End(Empty {}));
        }
        let impatient = async {
            sleep(HANG_UP_WAIT).await;
            drop(timeout(HANG_UP_WAIT, watch::cancel(self.client, &attachment.job)).await);
        };
        tokio::select! {
            never = carrying => match never {},
            ended = watching => ended?,
            never = discard(&attachment.tether) => match never {},
            () = impatient, if parting == Parting::HangUp => {}
            () = self.signals.next() => {}
        }
        worked.or_else(|error| {
            if parting == Parting::Over {
                Ok(parting)
            } else {
                Err(error)
            }
        })
    }
}

/// The node waits to hear that its last parts were taken.
async fn discard(tether: &Tether) -> Infallible {
    while tether.take().await.is_ok() {}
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
    let watcher = Watcher {
        client,
        board,
        wait: true,
        on_result: &|_, _| {},
    };
    let source = Source::Existing {
        id: job.to_owned(),
        cancelled: false,
    };
    loop {
        match watcher.run(&source).await {
            Ok(()) if !board.borrow().single().is_some_and(is_lost) => return Ok(()),
            Err(problem) if !is_passing(&problem) => return Err(problem),
            _ => sleep(LOST_POLL).await,
        }
    }
}

async fn withdraw(client: &Client, source: &Source) -> Problem {
    let id = source.id();
    let why = match source {
        Source::Existing { .. } => "interrupted".to_owned(),
        Source::New(_) => match timeout(PARTING_CANCEL, watch::cancel(client, id)).await {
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
pub fn conclude(board: &Board, manner: &Manner) -> anyhow::Result<u8> {
    // A forward's stdout may be a connection, to which its counts must not be added.
    let mut board = board.clone();
    if let Some(mut result) = board.single().cloned().filter(|_| !manner.format.is_json()) {
        result
            .report
            .iter_mut()
            .for_each(|report| report.value.clear());
        board.record(result);
    }
    let code = super::present(&board, manner)?;
    Ok(if manner.raw {
        super::raw_exit_code(&board)
    } else {
        code
    })
}
