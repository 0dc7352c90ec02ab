//! Sees a copy through: one thread and one stream for each node, from its start to its outcome.

use std::{collections::BTreeSet, sync::Arc};

use drover_host::exit;
use drover_proto::{
    ErrorCode,
    v1::{NodeResult, Outcome, Problem, Receipt, Report},
};
use drover_render::{Board, board::outcome};
use drover_streams::{
    copy::{self, BlockingStream, Progress},
    cut_short,
};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{runtime::Handle, sync::watch::Sender, task::spawn_blocking};

use super::{exit_code::went_well, follow, source::Source, stream::NodeStream};
use crate::{
    client::Client,
    show::{self, Format, OutputOptions, attachments::AttachmentSaver, results::RenderContext},
};

/// Runs this machine's end of the copy with the node of that name. It blocks.
pub type LocalEnd =
    Arc<dyn Fn(&BlockingStream<'_>, &str) -> Result<Receipt, Problem> + Send + Sync>;

pub struct Copies<'a> {
    pub client: &'a Client,
    pub local_end: LocalEnd,
    /// The files come here, so this end knows best what became of them.
    pub receives: bool,
}

impl Copies<'_> {
    /// Returns the exit code.
    pub async fn run(&self, source: Source, output: OutputOptions) -> anyhow::Result<u8> {
        let output = OutputOptions {
            via: self.client.via,
            ..output
        };
        let attachments = AttachmentSaver::new(None);
        let on_result = |board: &Board, result: &NodeResult| {
            if output.format == Format::JsonLines {
                show::results::line(board, result, &attachments, None);
            }
        };
        let (board, failure) = self.collect(&source, output.format, on_result).await?;
        show::results::finish(
            &board,
            &output,
            &attachments,
            RenderContext {
                failure: failure.as_ref(),
                ..RenderContext::default()
            },
        )?;
        match failure {
            Some(error) if output.format == Format::Json => {
                Ok(exit::exit_code(&exit::problem_of(&error)))
            }
            Some(error) => Err(error),
            None => Ok(u8::from(!went_well(&board, &output))),
        }
    }

    /// Shows only progress. It gives what is known of the job, and why that may not be all.
    pub async fn collect(
        &self,
        source: &Source,
        format: Format,
        on_result: impl Fn(&Board, &NodeResult),
    ) -> anyhow::Result<(Board, Option<anyhow::Error>)> {
        self.client.connection().await?;
        let board = Sender::<Board>::default();
        let progress = Arc::<Progress>::default();
        let following = async {
            // A line of `--jsonl` must wait for this end's verdict.
            let ended = follow::without_results(self.client, source, format, &board).await;
            board.send_modify(|board| board.closed = true);
            ended
        };
        let serving = self.serve_all(&board, &progress, |result| {
            on_result(&board.borrow(), result)
        });
        let (ended, results) = tokio::select! {
            both = async { tokio::join!(following, serving) } => both,
            never = show::progress::bytes(board.subscribe(), &progress, format) => match never {},
        };
        let mut board = board.send_replace(Board::default());
        for result in results {
            board.record(result);
        }
        match ended {
            Err(error) if board.job.is_none() => Err(error),
            ended => Ok((board, ended.err())),
        }
    }

    async fn serve_all(
        &self,
        board: &Sender<Board>,
        progress: &Arc<Progress>,
        on_result: impl Fn(&NodeResult),
    ) -> Vec<NodeResult> {
        let mut changes = board.subscribe();
        let mut seen = BTreeSet::new();
        let mut results = Vec::new();
        let mut serving = FuturesUnordered::new();
        loop {
            let closed = changes.borrow_and_update().closed;
            for result in board
                .borrow()
                .unsorted()
                .filter(|result| closed || outcome(result) != Outcome::Waiting)
            {
                if !seen.contains(&result.node_id) {
                    seen.insert(result.node_id.clone());
                    serving.push(self.serve(board, result.clone(), progress.clone()));
                }
            }
            tokio::select! {
                Some(result) = serving.next() => {
                    on_result(&result);
                    results.push(result);
                }
                _ = changes.changed(), if !closed => {}
                else => return results,
            }
        }
    }

    async fn serve(
        &self,
        board: &Sender<Board>,
        first: NodeResult,
        progress: Arc<Progress>,
    ) -> NodeResult {
        if outcome(&first) != Outcome::Running {
            return self.reconcile(first, None);
        }
        let stream = NodeStream::new(board.borrow().id(), &first);
        let local_end = self.local_end.clone();
        let resumable = stream.resumable.clone();
        let node = first.node.clone();
        let runtime = Handle::current();
        let thread = spawn_blocking(move || {
            local_end(
                &BlockingStream {
                    stream: &resumable,
                    runtime: &runtime,
                    progress: &progress,
                },
                &node,
            )
        });
        let is_over = |board: &Board| {
            board.closed
                || board
                    .result_of(&first.node_id)
                    .is_some_and(|now| outcome(now).is_settled())
        };
        let mut changes = board.subscribe();
        tokio::select! {
            never = stream.carry(self.client) => match never {},
            _ = changes.wait_for(is_over) => {}
        }
        stream.resumable.close(not_received());
        // A thread that has panicked gives no receipt, so the files count as not received.
        let own = thread.await.ok();
        let last = board.borrow().result_of(&first.node_id).cloned();
        self.reconcile(last.unwrap_or(first), own)
    }

    /// A node's word is not enough for a file to have arrived, nor for it not to have.
    fn reconcile(&self, result: NodeResult, own: Option<Result<Receipt, Problem>>) -> NodeResult {
        let report = match own {
            _ if !self.receives => return result,
            Some(Ok(receipt)) => copy::report(&receipt),
            _ if !outcome(&result).is_success() => return result,
            Some(Err(problem)) => cut_short(problem),
            None => cut_short(not_received()),
        };
        let duration_ms = result
            .report
            .as_ref()
            .map_or(0, |report| report.duration_ms);
        NodeResult {
            report: Some(Report {
                duration_ms,
                ..report
            }),
            ..result
        }
    }
}

fn not_received() -> Problem {
    Problem::new(
        ErrorCode::NotReceived,
        "the node ended the copy before all of it had arrived; run it again to resume",
    )
}
