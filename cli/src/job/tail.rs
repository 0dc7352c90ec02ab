//! Shows the log entries of several nodes as they are written, merged by time.

use std::{
    io::{self, Write},
    time::Duration,
};

use drover_host::output::print_json;
use drover_proto::v1::{NodeResult, Offsets, Outcome, pipe_down::Frame};
use drover_render::{Board, board::outcome};
use futures_util::future::join_all;
use serde_json::Value;
use tokio::{
    sync::{mpsc, watch},
    time::sleep,
};

use super::{
    pipe::{self, Pipe},
    watch::RETRY_DELAY,
};
use crate::{
    client::Client,
    show::{self, Format},
};

/// Entries that arrive within this long of each other are put in order.
const MERGE_WINDOW: Duration = Duration::from_millis(250);
const MAX_WAITING_ENTRIES: usize = 32_768;
const MAX_LINE_BYTES: usize = 256 << 10;

pub(super) async fn run(
    client: &Client,
    mut board: watch::Receiver<Board>,
    format: Format,
) -> io::Result<()> {
    let known = board
        .wait_for(|board| {
            board.closed || board.job.is_some() && board.results().len() == board.nodes()
        })
        .await;
    let nodes: Vec<NodeResult> = known
        .map(|board| board.results().into_iter().cloned().collect())
        .unwrap_or_default();
    let (sender, mut entries) = mpsc::channel(MAX_WAITING_ENTRIES);
    let reading = join_all(
        nodes
            .iter()
            .map(|node| read(client, board.clone(), node, sender.clone())),
    );
    drop(sender);
    let printing = async {
        while let Some(first) = entries.recv().await {
            sleep(MERGE_WINDOW).await;
            let mut batch = vec![first];
            while let Ok(entry) = entries.try_recv() {
                batch.push(entry);
            }
            batch.sort_by(|a, b| a["time"].as_str().cmp(&b["time"].as_str()));
            for entry in &batch {
                if format.is_json() {
                    print_json(entry)?;
                } else {
                    let line = drover_render::looks::log_line(entry, nodes.len() > 1);
                    io::stdout().write_all(line.as_bytes())?;
                }
            }
        }
        io::Result::Ok(())
    };
    tokio::try_join!(async { Ok(reading.await) }, printing)?;
    Ok(())
}

/// Picks up where it was after any break, until the node has an outcome.
async fn read(
    client: &Client,
    mut board: watch::Receiver<Board>,
    node: &NodeResult,
    entries: mpsc::Sender<Value>,
) {
    let job = board.borrow().id().to_owned();
    let mut changes = board.clone();
    let state = |board: &Board| {
        board
            .result_of(&node.node_id)
            .map_or(Outcome::Waiting, outcome)
    };
    let reading = async {
        let mut reader = EntryReader {
            node: &node.node,
            entries,
            have: Offsets::default(),
            line: Vec::new(),
        };
        while changes
            .wait_for(|board| state(board) == Outcome::Running)
            .await
            .is_ok()
        {
            if let Some(pipe) = pipe::open(client, &job, &node.node_id, reader.have).await {
                reader.read(pipe).await;
            }
            sleep(RETRY_DELAY).await;
        }
    };
    tokio::select! {
        () = reading => {}
        _ = board.wait_for(|board| board.closed || state(board).is_settled()) => {}
    }
    if let Some(result) = board
        .borrow()
        .result_of(&node.node_id)
        .filter(|result| outcome(result) != Outcome::Cancelled)
    {
        show::note(&format!("{}: {}", node.node, show::verdict(result)));
    }
}

/// Cuts one node's output into entries, which are a line of JSON each.
struct EntryReader<'a> {
    node: &'a str,
    entries: mpsc::Sender<Value>,
    have: Offsets,
    /// The start of a line whose end has not come yet.
    line: Vec<u8>,
}

impl EntryReader<'_> {
    /// Reads until the pipe ends or breaks.
    async fn read(&mut self, mut pipe: Pipe) {
        while let Ok(Some(message)) = pipe.down.message().await {
            let Some(Frame::Stdout(data)) = message.frame else {
                continue;
            };
            if data.offset > self.have.stdout || self.line.len() > MAX_LINE_BYTES {
                show::note(&format!(
                    "{} logs faster than it can be shown; some entries are left out.",
                    self.node
                ));
                self.line.clear();
            }
            self.have.stdout = data.offset.saturating_add(data.bytes.len() as u64);
            for piece in data.bytes.split_inclusive(|byte| *byte == b'\n') {
                self.line.extend(piece);
                if piece.ends_with(b"\n") {
                    self.finish_line().await;
                }
            }
            pipe::acknowledge(&pipe.up, self.have);
        }
    }

    /// The first line after a gap is only the end of an entry, so what is no entry is skipped.
    async fn finish_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if let Ok(mut entry @ Value::Object(_)) = serde_json::from_slice(&line) {
            entry["node"] = self.node.into();
            // The printer has gone only if stdout has failed, and that ends the command.
            let _ = self.entries.send(entry).await;
        }
    }
}
