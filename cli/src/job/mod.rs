//! Sees a job through: submits or finds it, follows it, and reports.

mod approval;
pub mod copies;
mod live;
pub mod options;
mod pipe;
mod stdin;
pub mod stream;
mod tail;
mod unfinished;
mod watch;

use std::{path::PathBuf, time::Duration};

use anyhow::{anyhow, ensure};
pub use approval::{Approval, decide, decision, pending_round};
use drover_host::process;
use drover_ops::operations::command::{Command, RUN};
use drover_proto::{
    ErrorCode,
    v1::{NodeResult, Outcome, Problem, SubmitRequest},
};
pub use drover_render::{Board, board};
pub use options::Options;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch::Sender,
    time::timeout,
};

use crate::{
    RAW_FAILURE,
    client::Client,
    show::{self, Format, images::Images},
};

/// How long a CLI that is giving up tries to cancel its raw command. Failing that, the node does.
const PARTING_CANCEL: Duration = Duration::from_secs(5);

pub enum Source {
    New(SubmitRequest),
    Existing { id: String, cancelled: bool },
}

pub struct Manner {
    pub format: Format,
    pub wait: bool,
    pub allow_partial: bool,
    pub raw: bool,
    /// Where screenshots go, if they are to be saved.
    pub out: Option<PathBuf>,
    /// For a change that this command is to see approved.
    pub approval: Option<Approval>,
    /// The nodes send log entries until the job is cancelled.
    pub tail: bool,
    /// For a job that could have gone another way: `relay` or `lan`.
    pub via: Option<&'static str>,
}

impl Manner {
    /// Follows a job to its end, and no more.
    pub fn watching(format: Format) -> Self {
        Self {
            format,
            wait: true,
            allow_partial: false,
            raw: false,
            out: None,
            approval: None,
            tail: false,
            via: None,
        }
    }
}

impl Source {
    fn id(&self) -> &str {
        match self {
            Self::New(SubmitRequest { job: id, .. }) | Self::Existing { id, .. } => id,
        }
    }
}

/// Gets a job's results without showing anything.
pub async fn collect(client: &Client, source: &Source, wait: bool) -> Result<Board, Problem> {
    let board = Sender::<Board>::default();
    watch::Watcher {
        client,
        board: &board,
        wait,
        on_result: &|_, _| {},
    }
    .run(source)
    .await?;
    Ok(board.send_replace(Board::default()))
}

/// Shows results that have been collected, and returns the exit code.
pub fn present(board: &Board, manner: &Manner) -> anyhow::Result<u8> {
    let images = Images::new(manner.out.clone());
    if manner.format == Format::JsonLines {
        board
            .results()
            .into_iter()
            .for_each(|result| show::results::line(board, result, &images, manner.via));
    }
    let occasion = show::results::Occasion {
        detached: !manner.wait,
        chosen: false,
        trouble: None,
    };
    show::results::finish(board, manner, &images, occasion)?;
    match images.into_failure() {
        Some(error) if manner.format != Format::Json => Err(error),
        failure => Ok(u8::from(
            failure.is_some() || manner.wait && !went_well(board, manner),
        )),
    }
}

fn went_well(board: &Board, manner: &Manner) -> bool {
    let succeeded = board.count(Outcome::is_success);
    succeeded == board.nodes() || manner.allow_partial && succeeded > 0
}

/// Returns the exit code.
pub async fn attend(client: &Client, source: Source, manner: Manner) -> anyhow::Result<u8> {
    let manner = Manner {
        via: manner.via.or(client.via),
        ..manner
    };
    // Until this has worked nothing can have been sent, so its failure is plain.
    client.connection().await?;
    let board = Sender::new(Board::sharing_rows());
    let images = Images::new(manner.out.clone());
    let ended = follow(client, &source, &manner, &board, &images).await;
    if ended.is_err() && manner.raw && board.borrow().count(|outcome| !outcome.is_settled()) > 0 {
        drop(timeout(PARTING_CANCEL, watch::cancel(client, source.id())).await);
    }
    client.close().await;
    let mut board = board.send_replace(Board::default());
    let ended = ended.map_err(|error| unfinished::lose_sight(&mut board, error));

    if manner.format == Format::JsonLines && manner.wait {
        for result in board
            .results()
            .into_iter()
            .filter(|result| unfinished::is_held_back(&board, result))
        {
            show::results::line(&board, result, &images, manner.via);
        }
    }
    let trouble = match ended {
        Err(error) if board.job.is_none() || manner.raw => return Err(error),
        ended => ended.err(),
    };
    let unapproved = manner.approval.is_some()
        && board.rollout.as_ref().is_none_or(|rollout| {
            rollout.approver.is_empty() && (trouble.is_some() || board.closed)
        });
    let detached = matches!(source, Source::New(_)) && !manner.wait && !unapproved;
    let chosen = matches!(&source, Source::New(request) if request.any);
    show::results::finish(
        &board,
        &manner,
        &images,
        show::results::Occasion {
            detached,
            chosen,
            trouble: trouble.as_ref(),
        },
    )?;
    Ok(match trouble.or(images.into_failure()) {
        Some(error) if manner.format == Format::Json => {
            process::exit_code(&process::problem_of(&error))
        }
        Some(error) if manner.format == Format::JsonLines => {
            let problem = process::problem_of(&error);
            show::results::error_line(&board, &problem)?;
            process::exit_code(&problem)
        }
        Some(error) => return Err(error),
        None if detached => 0,
        None => exit_code(&board, &source, &manner),
    })
}

async fn follow(
    client: &Client,
    source: &Source,
    manner: &Manner,
    board: &Sender<Board>,
    images: &Images,
) -> anyhow::Result<()> {
    let on_result = |board: &Board, result: &NodeResult| {
        show::changes::announce_phase(board, result, manner.wait);
        let is_final =
            board::outcome(result).is_settled() && !unfinished::is_held_back(board, result);
        if manner.format == Format::JsonLines && !manner.tail && (is_final || !manner.wait) {
            show::results::line(board, result, images, manner.via);
        }
    };
    let watcher = watch::Watcher {
        client,
        board,
        wait: manner.wait || manner.approval.is_some(),
        on_result: &on_result,
    };
    let watching = async {
        watch_or_cancel(&watcher, source, manner.raw).await?;
        board.send_modify(|board| board.closed = true);
        Ok(())
    };
    let showing = async {
        if let Some(approval) = manner.approval {
            approval.obtain(client, board, manner).await?;
        } else if manner.tail {
            tail::run(client, board.subscribe(), manner.format).await?;
        } else if manner.format == Format::People
            && (manner.wait || matches!(source, Source::Existing { .. }))
        {
            live::Live::new(client, board.subscribe(), manner.raw)
                .run(|board| manner.wait && has_pipe(board, source))
                .await?;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        ended = async {
            if manner.wait || manner.approval.is_none() {
                return tokio::try_join!(watching, showing).map(drop);
            }
            // A change is left to itself once it has been approved.
            tokio::select! {
                ended = watching => ended,
                ended = showing => ended,
            }
        } => ended,
        // The job is over, but the last of its output is slow to come or to be taken.
        Ok(()) = async {
            drop(board.subscribe().wait_for(|board| board.closed).await);
            tokio::signal::ctrl_c().await
        } => Err(anyhow!(Problem::new(ErrorCode::Interrupted, "interrupted before all of the output was shown"))),
        never = show::progress::run(board.subscribe(), manner.format), if !manner.tail => match never {},
    }
}

/// Only commands have live output, and a raw one's belongs to whoever started it.
fn has_pipe(board: &Board, source: &Source) -> bool {
    let Some(job) = &board.job else { return false };
    match (source, &job.body) {
        (Source::Existing { .. }, Some(body)) => {
            body.operation == RUN.name
                && serde_json::from_str(&body.params).is_ok_and(|command: Command| !command.raw)
        }
        _ => board.operation() == RUN.name,
    }
}

/// The first Ctrl-C cancels a job that this command started, and a second stops waiting for that.
async fn watch_or_cancel(
    watcher: &watch::Watcher<'_>,
    source: &Source,
    raw: bool,
) -> anyhow::Result<()> {
    let id = source.id();
    let mut interrupt = signal(SignalKind::interrupt())?;
    // A raw command is no use without its reader; any other outlives a CLI that is killed.
    let mut terminate = raw.then(|| signal(SignalKind::terminate())).transpose()?;
    tokio::select! {
        ended = watcher.run(source) => return Ok(ended?),
        _ = interrupt.recv() => {}
        Some(()) = async { terminate.as_mut()?.recv().await } => {}
    }
    let unfinished = || {
        Problem::new(
            ErrorCode::Interrupted,
            format!(
                "the job may still be running; `drover job {id} --wait` follows it, and --cancel \
                 ends it"
            ),
        )
    };
    ensure!(matches!(source, Source::New(_)), unfinished());
    show::note(&format!(
        "Cancelling {id}. Ctrl-C again stops waiting for that."
    ));
    let cancelling = async {
        watch::cancel(watcher.client, id)
            .await
            .map_err(|problem| match problem.code() {
                ErrorCode::NoMatch => Problem::new(
                    ErrorCode::Interrupted,
                    "interrupted before the job was accepted; nothing was started",
                ),
                _ => problem,
            })?;
        watcher
            .run(&Source::Existing {
                id: id.to_owned(),
                cancelled: true,
            })
            .await
    };
    tokio::select! {
        ended = cancelling => Ok(ended?),
        _ = interrupt.recv() => Err(unfinished().into()),
    }
}

fn exit_code(board: &Board, source: &Source, manner: &Manner) -> u8 {
    if manner.raw {
        return raw_exit_code(board);
    }
    let is_good = match source {
        Source::Existing {
            cancelled: true, ..
        } => board.count(|outcome| outcome == Outcome::Uncertain) == 0,
        _ if manner.tail => board.count(|outcome| outcome == Outcome::Cancelled) == board.nodes(),
        _ => went_well(board, manner),
    };
    u8::from(!is_good)
}

fn raw_exit_code(board: &Board) -> u8 {
    let report = board.single().and_then(|result| result.report.as_ref());
    let own_end =
        report.filter(|report| matches!(report.outcome(), Outcome::Succeeded | Outcome::Failed));
    let code = own_end.and_then(|report| {
        report
            .exit_code
            .or(report.signal.map(|signal| signal.saturating_add(128)))
    });
    code.and_then(|code| code.try_into().ok())
        .unwrap_or(RAW_FAILURE)
}
