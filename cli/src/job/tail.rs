//! Shows the log entries of several nodes as they are written, merged by time.

use std::{
    io::{self, Write},
    time::Duration,
};

use drover_host::process::print_json;
use drover_proto::v1::{NodeResult, Offsets, Outcome, pipe_down::Frame};
use futures_util::future::join_all;
use serde_json::Value;
use tokio::{
    sync::{mpsc, watch},
    time::sleep,
};

use super::{Board, board::outcome, pipe, watch::RETRY};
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
            let mut batch: Vec<Value> = [first]
                .into_iter()
                .chain(std::iter::from_fn(|| entries.try_recv().ok()))
                .collect();
            batch.sort_by(|a, b| a["time"].as_str().cmp(&b["time"].as_str()));
            for entry in &batch {
                if format.is_json() {
                    print_json(entry)
                } else {
                    io::stdout().write_all(
                        drover_render::looks::log_line(entry, nodes.len() > 1).as_bytes(),
                    )
                }?;
            }
        }
        Ok(())
    };
    tokio::try_join!(async { Ok(reading.await) }, printing).map(drop)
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
        let mut have = Offsets::default();
        let mut line = Vec::new();
        while changes
            .wait_for(|board| state(board) == Outcome::Running)
            .await
            .is_ok()
        {
            if let Some((up, mut down)) = pipe::open(client, &job, &node.node_id, have).await {
                while let Ok(Some(frame)) = down.message().await {
                    let Some(Frame::Stdout(data)) = frame.frame else {
                        continue;
                    };
                    if data.offset > have.stdout || line.len() > MAX_LINE_BYTES {
                        show::note(&format!(
                            "{} logs faster than it can be shown; some entries are left out.",
                            node.node
                        ));
                        line.clear();
                    }
                    have.stdout = data.offset.saturating_add(data.bytes.len() as u64);
                    for piece in data.bytes.split_inclusive(|byte| *byte == b'\n') {
                        line.extend(piece);
                        if piece.ends_with(b"\n")
                            && let Ok(mut entry @ Value::Object(_)) =
                                serde_json::from_slice(&std::mem::take(&mut line))
                        {
                            entry["node"] = node.node.clone().into();
                            drop(entries.send(entry).await);
                        }
                    }
                    pipe::acknowledge(&up, have);
                }
            }
            sleep(RETRY).await;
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
