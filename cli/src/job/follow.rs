//! What happens at the terminal while a job runs: its output, its approval, progress and Ctrl-C.

use anyhow::ensure;
use drover_ops::operations::command::{Command, RUN};
use drover_proto::{
    ErrorCode,
    v1::{NodeResult, Problem},
};
use drover_render::{Board, board::outcome};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch::Sender,
};

use super::{
    approval::Approval,
    live::LiveOutput,
    source::Source,
    tail, unfinished,
    watch::{self, Watcher},
};
use crate::{
    client::Client,
    show::{self, Format, OutputOptions, attachments::AttachmentSaver},
};

/// One job, while it is followed at the terminal.
pub(super) struct Follow<'a> {
    pub client: &'a Client,
    pub source: &'a Source,
    pub output: &'a OutputOptions,
    /// This is set for a change that this command is to get approved.
    pub approval: Option<Approval>,
    pub board: &'a Sender<Board>,
    pub attachments: &'a AttachmentSaver,
}

/// Follows a job that has a stream of its own. It prints no result, since the caller has the last
/// word on those.
pub(super) async fn without_results(
    client: &Client,
    source: &Source,
    format: Format,
    board: &Sender<Board>,
) -> anyhow::Result<()> {
    let format = if format.is_json() {
        Format::Json
    } else {
        Format::Text
    };
    let follow = Follow {
        client,
        source,
        output: &OutputOptions::watching(format),
        approval: None,
        board,
        attachments: &AttachmentSaver::new(None),
    };
    follow.run().await
}

impl Follow<'_> {
    pub(super) async fn run(&self) -> anyhow::Result<()> {
        let progress = show::progress::run(self.board.subscribe(), self.output.format);
        tokio::select! {
            ended = self.watch_and_show() => ended,
            Ok(()) = self.ctrl_c_after_end() => {
                let why = "interrupted before all of the output was shown";
                Err(Problem::new(ErrorCode::Interrupted, why).into())
            }
            never = progress, if !self.output.tail => match never {},
        }
    }

    /// The job may be over while the last of its output is slow to come or to be taken.
    async fn ctrl_c_after_end(&self) -> std::io::Result<()> {
        watch::until(self.board, |board| board.closed).await;
        tokio::signal::ctrl_c().await
    }

    async fn watch_and_show(&self) -> anyhow::Result<()> {
        if self.output.wait || self.approval.is_none() {
            tokio::try_join!(self.watch(), self.show())?;
            return Ok(());
        }
        // A detached change is left to itself once it has been approved.
        tokio::select! {
            ended = self.watch() => ended,
            ended = self.show() => ended,
        }
    }

    async fn watch(&self) -> anyhow::Result<()> {
        let watcher = Watcher {
            client: self.client,
            board: self.board,
            wait: self.output.wait || self.approval.is_some(),
            on_result: &|board, result| self.on_result(board, result),
        };
        watch_or_cancel(&watcher, self.source, self.output.raw).await?;
        self.board.send_modify(|board| board.closed = true);
        Ok(())
    }

    fn on_result(&self, board: &Board, result: &NodeResult) {
        let output = self.output;
        show::changes::announce_phase(board, result, output.wait);
        let is_final = outcome(result).is_settled() && !unfinished::is_held_back(board, result);
        if output.format == Format::JsonLines && !output.tail && (is_final || !output.wait) {
            show::results::line(board, result, self.attachments, output.via);
        }
    }

    async fn show(&self) -> anyhow::Result<()> {
        let output = self.output;
        if let Some(approval) = self.approval {
            approval.obtain(self.client, self.board, output).await?;
        } else if output.tail {
            tail::run(self.client, self.board.subscribe(), output.format).await?;
        } else if output.format == Format::Text && (output.wait || !self.source.is_new()) {
            LiveOutput::new(self.client, self.board.subscribe(), output.raw)
                .run(|board| output.wait && has_pipe(board, self.source))
                .await?;
        }
        Ok(())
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
async fn watch_or_cancel(watcher: &Watcher<'_>, source: &Source, raw: bool) -> anyhow::Result<()> {
    let id = source.id();
    let mut interrupt = signal(SignalKind::interrupt())?;
    // A raw command is no use without its reader; any other outlives a CLI that is killed.
    let mut terminate = raw.then(|| signal(SignalKind::terminate())).transpose()?;
    tokio::select! {
        ended = watcher.run(source) => return Ok(ended?),
        _ = interrupt.recv() => {}
        Some(()) = async { terminate.as_mut()?.recv().await } => {}
    }
    ensure!(source.is_new(), may_be_running(id));
    show::note(&format!(
        "Cancelling {id}. Ctrl-C again stops waiting for that."
    ));
    tokio::select! {
        ended = cancel_and_watch(watcher, id) => Ok(ended?),
        _ = interrupt.recv() => Err(may_be_running(id).into()),
    }
}

async fn cancel_and_watch(watcher: &Watcher<'_>, id: &str) -> Result<(), Problem> {
    match watch::cancel(watcher.client, id).await {
        Ok(()) => watcher.run(&Source::existing(id)).await,
        Err(problem) if problem.code() == ErrorCode::NoMatch => Err(Problem::new(
            ErrorCode::Interrupted,
            "interrupted before the job was accepted; nothing was started",
        )),
        Err(problem) => Err(problem),
    }
}

fn may_be_running(id: &str) -> Problem {
    Problem::new(
        ErrorCode::Interrupted,
        format!(
            "the job may still be running; `drover job {id} --wait` follows it, and --cancel ends it"
        ),
    )
}
