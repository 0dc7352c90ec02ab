//! Sees a job through: submits or finds it, follows it, and reports.
//!
//! [`run`] is the usual way in. A `Watcher` records the job's updates on a [`Board`], which is
//! shared through a watch channel. Live output, the approval prompt and the progress bar each wait
//! on that channel, and [`show::results`] prints the board at the end.

mod approval;
pub mod copies;
mod exit_code;
mod follow;
mod live;
pub mod options;
mod pipe;
mod source;
mod stdin;
pub mod stream;
mod tail;
mod unfinished;
mod watch;

pub use approval::{Approval, decide, decision, pending_round};
use drover_host::exit;
use drover_proto::v1::{Problem, SubmitRequest};
use drover_render::Board;
pub use exit_code::RAW_FAILURE;
pub use options::Options;
pub use source::Source;
use tokio::{sync::watch::Sender, time::timeout};
use tokio_util::sync::CancellationToken;

use self::{
    follow::Follow,
    watch::{CANCEL_TIMEOUT, Watcher},
};
use crate::{
    client::Client,
    show::{self, Format, OutputOptions, attachments::AttachmentSaver, results::RenderContext},
};

/// Follows a job and shows it. Returns the exit code.
pub async fn run(client: &Client, source: Source, output: OutputOptions) -> anyhow::Result<u8> {
    follow_and_report(client, source, output, None).await
}

/// As [`run`], for a change whose preview this command is to get approved.
pub async fn run_with_approval(
    client: &Client,
    request: SubmitRequest,
    output: OutputOptions,
    approval: Approval,
) -> anyhow::Result<u8> {
    follow_and_report(client, Source::New(request), output, Some(approval)).await
}

/// Gets a job's results without showing anything. Without `wait` they are those that it has so far.
pub async fn collect(client: &Client, source: &Source, wait: bool) -> Result<Board, Problem> {
    let (board, ended) = collect_or_cancel(client, source, wait, &CancellationToken::new()).await;
    ended.map(|()| board)
}

/// As [`collect`], but cancels the job at `interrupted`, and gives the results that it has even if
/// the job could not be followed to its end.
pub async fn collect_or_cancel(
    client: &Client,
    source: &Source,
    wait: bool,
    interrupted: &CancellationToken,
) -> (Board, Result<(), Problem>) {
    let board = Sender::<Board>::default();
    let watcher = Watcher::quiet(client, &board, wait);
    let cancelling = async {
        interrupted.cancelled().await;
        watch::until(&board, |board| board.job.is_some()).await;
        watch::cancel(client, source.id()).await?;
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = watcher.run(source) => ended,
        failed = cancelling => failed,
    };
    (board.send_replace(Board::default()), ended)
}

/// Gets a job as it is now.
pub async fn snapshot(client: &Client, id: &str) -> Result<Board, Problem> {
    collect(client, &Source::existing(id), false).await
}

/// Shows results that have been collected, and returns the exit code.
pub fn present(board: &Board, output: &OutputOptions) -> anyhow::Result<u8> {
    let attachments = AttachmentSaver::new(output.out.clone());
    if output.format == Format::JsonLines {
        for result in board.results() {
            show::results::line(board, result, &attachments, output.via);
        }
    }
    let context = RenderContext {
        detached: !output.wait,
        ..RenderContext::default()
    };
    show::results::finish(board, output, &attachments, context)?;
    match attachments.into_failure() {
        // The JSON document has the error in it already.
        Some(_) if output.format == Format::Json => Ok(1),
        Some(error) => Err(error),
        None => Ok(u8::from(
            output.wait && !exit_code::went_well(board, output),
        )),
    }
}

async fn follow_and_report(
    client: &Client,
    source: Source,
    mut output: OutputOptions,
    approval: Option<Approval>,
) -> anyhow::Result<u8> {
    output.via = output.via.or(client.via);
    // Until this has worked nothing can have been sent, so its failure is plain.
    client.connection().await?;
    let board = Sender::new(Board::sharing_rows());
    let attachments = AttachmentSaver::new(output.out.clone());
    let follow = Follow {
        client,
        source: &source,
        output: &output,
        approval,
        board: &board,
        attachments: &attachments,
    };
    let ended = follow.run().await;
    if ended.is_err() && output.raw && board.borrow().count(|outcome| !outcome.is_settled()) > 0 {
        // If the relay cannot be told, the node ends a raw command that has lost its reader.
        let _ = timeout(CANCEL_TIMEOUT, watch::cancel(client, source.id())).await;
    }
    client.close().await;
    let mut board = board.send_replace(Board::default());
    let failure = ended
        .err()
        .map(|error| unfinished::record_interruption(&mut board, error));

    if output.format == Format::JsonLines && output.wait {
        print_held_back_lines(&board, &attachments, output.via);
    }
    let failure = match failure {
        Some(error) if board.job.is_none() || output.raw => return Err(error),
        failure => failure,
    };
    let is_unapproved = approval.is_some()
        && board.rollout.as_ref().is_none_or(|rollout| {
            rollout.approver.is_empty() && (failure.is_some() || board.closed)
        });
    let detached = source.is_new() && !output.wait && !is_unapproved;
    let context = RenderContext {
        detached,
        names_outcome: !matches!(&source, Source::New(request) if !request.any),
        sought_approval: approval.is_some(),
        failure: failure.as_ref(),
    };
    show::results::finish(&board, &output, &attachments, context)?;
    match failure.or(attachments.into_failure()) {
        Some(error) => report_failure(&board, error, output.format),
        None if detached => Ok(0),
        None => Ok(exit_code::of_job(&board, &source, &output)),
    }
}

fn print_held_back_lines(board: &Board, attachments: &AttachmentSaver, via: Option<&str>) {
    for result in board.results() {
        if unfinished::is_held_back(board, result) {
            show::results::line(board, result, attachments, via);
        }
    }
}

/// In JSON, a failure after the job was accepted is a part of the job's own output.
fn report_failure(board: &Board, error: anyhow::Error, format: Format) -> anyhow::Result<u8> {
    let problem = exit::problem_of(&error);
    match format {
        Format::Text => return Err(error),
        Format::Json => {}
        Format::JsonLines => show::results::error_line(board, &problem)?,
    }
    Ok(exit::exit_code(&problem))
}
