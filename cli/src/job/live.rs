//! Shows one node's output as it comes, and picks up where it was after any break.

use std::{io, time::Duration};

use drover_proto::{
    limits::{KEPT_OUTPUT_BYTES, RAW_READER_GRACE},
    v1::{Data, Offsets, Outcome, PipeDown, PipeUp, Report, pipe_down::Frame},
};
use drover_render::{Board, board::outcome, transcript::Transcript};
use tokio::{
    io::AsyncWriteExt,
    sync::{mpsc, watch},
    time::{Instant, sleep, timeout},
};
use tonic::Streaming;

use super::{
    pipe::{self, Pipe},
    stdin::StdinForwarder,
    watch::RETRY_DELAY,
};
use crate::client::Client;

/// A command that ends sooner needs no pipe: its result carries its output.
const PIPE_DELAY: Duration = Duration::from_millis(30);

pub(super) struct LiveOutput<'a> {
    client: &'a Client,
    board: watch::Receiver<Board>,
    /// What has been shown of stdout and of stderr, in that order.
    streams: [Transcript; 2],
    raw: bool,
}

/// Why a pipe is no longer being read.
#[derive(PartialEq)]
enum PipeEnd {
    /// The rest, if there is any, is in the result.
    Done,
    Broken,
    /// It ended without a word, so the command's supervisor has gone.
    Empty,
}

impl<'a> LiveOutput<'a> {
    pub(super) fn new(client: &'a Client, board: watch::Receiver<Board>, raw: bool) -> Self {
        Self {
            client,
            board,
            streams: [Transcript::new(raw), Transcript::new(raw)],
            raw,
        }
    }

    /// Returns once the job's one node has an outcome and its output has been shown.
    /// Does nothing for a job with several nodes.
    pub(super) async fn run(mut self, use_pipe: impl Fn(&Board) -> bool) -> io::Result<()> {
        let started = |board: &Board| {
            board.closed
                || board
                    .single()
                    .is_some_and(|result| outcome(result) != Outcome::Waiting)
        };
        if self
            .board
            .wait_for(started)
            .await
            .is_ok_and(|board| board.single().is_some() && use_pipe(&board))
        {
            if !self.raw {
                // Whichever comes first, `follow` looks at the board again.
                let _ = timeout(PIPE_DELAY, self.board.wait_for(is_complete)).await;
            }
            self.follow().await?;
        }
        let report = self
            .board
            .wait_for(|board| board.closed)
            .await
            .ok()
            .and_then(|board| board.single()?.report.clone());
        self.show_rest(report.unwrap_or_default()).await
    }

    async fn follow(&mut self) -> io::Result<()> {
        let mut stdin = self.raw.then(StdinForwarder::new);
        let mut deadline = None;
        while !is_complete(&self.board.borrow()) {
            let was_over = self.board.borrow().closed;
            let mut board = self.board.clone();
            let opened = tokio::select! {
                opened = self.open() => opened,
                _ = board.wait_for(is_complete) => break,
            };
            let end = match opened {
                Some(pipe) => self.read(pipe, &mut stdin).await?,
                None => PipeEnd::Broken,
            };
            let out_of_time = was_over
                && *deadline.get_or_insert(Instant::now() + RAW_READER_GRACE) < Instant::now();
            if end == PipeEnd::Done || was_over && end == PipeEnd::Empty || out_of_time {
                break;
            }
            tokio::select! {
                () = sleep(RETRY_DELAY) => {}
                _ = board.wait_for(is_complete) => {}
            }
        }
        Ok(())
    }

    async fn open(&self) -> Option<Pipe> {
        let job = self.board.borrow().id().to_owned();
        let node = self.board.borrow().single()?.node_id.clone();
        pipe::open(self.client, &job, &node, self.have()).await
    }

    fn have(&self) -> Offsets {
        Offsets {
            stdout: self.streams[0].offset(),
            stderr: self.streams[1].offset(),
        }
    }

    async fn read(
        &mut self,
        Pipe { up, down }: Pipe,
        stdin: &mut Option<StdinForwarder>,
    ) -> io::Result<PipeEnd> {
        let (taken, taken_so_far) = watch::channel(0);
        let feeding = async { Some(stdin.as_mut()?.feed(&up, taken_so_far).await) };
        tokio::select! {
            end = self.show_frames(&up, down, taken) => end,
            Some(error) = feeding => Err(error),
        }
    }

    async fn show_frames(
        &mut self,
        up: &mpsc::UnboundedSender<PipeUp>,
        mut down: Streaming<PipeDown>,
        taken: watch::Sender<u64>,
    ) -> io::Result<PipeEnd> {
        let mut end_if_closed = PipeEnd::Empty;
        loop {
            let frame = tokio::select! {
                biased;
                frame = down.message() => frame,
                _ = self.board.wait_for(is_complete) => return Ok(PipeEnd::Done),
            };
            match frame {
                Ok(Some(PipeDown { frame })) => match frame {
                    Some(Frame::Stdout(data)) => self.show(0, &data, up).await?,
                    Some(Frame::Stderr(data)) => self.show(1, &data, up).await?,
                    Some(Frame::StdinTaken(offset)) => {
                        taken.send_replace(offset);
                    }
                    Some(Frame::End(end)) => {
                        // Once the last acknowledgement is through, the node can free what it kept
                        // for us. The output is whole whether or not the relay then closes the
                        // pipe.
                        if end.stdout.saturating_add(end.stderr) > KEPT_OUTPUT_BYTES as u64 {
                            let _ = timeout(RETRY_DELAY, down.message()).await;
                        }
                        return Ok(PipeEnd::Done);
                    }
                    None => {}
                },
                Ok(None) => return Ok(end_if_closed),
                Err(_) => return Ok(PipeEnd::Broken),
            }
            end_if_closed = PipeEnd::Broken;
        }
    }

    async fn show(
        &mut self,
        stream_index: usize,
        data: &Data,
        up: &mpsc::UnboundedSender<PipeUp>,
    ) -> io::Result<()> {
        write(
            stream_index,
            &self.streams[stream_index].add(data.offset, &data.bytes)?,
        )
        .await?;
        pipe::acknowledge(up, self.have());
        Ok(())
    }

    async fn show_rest(mut self, report: Report) -> io::Result<()> {
        for (stream_index, captured) in [report.stdout, report.stderr].into_iter().enumerate() {
            write(
                stream_index,
                &self.streams[stream_index].finish(&captured.unwrap_or_default())?,
            )
            .await?;
        }
        Ok(())
    }
}

/// Whether the result has come, and holds all of the output; or none will come.
fn is_complete(board: &Board) -> bool {
    board.closed
        && !board
            .single()
            .and_then(|result| result.report.as_ref())
            .is_some_and(Report::is_truncated)
}

/// Writes on another thread, so that a reader who pauses does not cost the connection its
/// keep-alive.
async fn write(stream_index: usize, bytes: &[u8]) -> io::Result<()> {
    async fn all(mut stream: impl AsyncWriteExt + Unpin, bytes: &[u8]) -> io::Result<()> {
        stream.write_all(bytes).await?;
        stream.flush().await
    }
    match stream_index {
        _ if bytes.is_empty() => Ok(()),
        0 => all(tokio::io::stdout(), bytes).await,
        _ => all(tokio::io::stderr(), bytes).await,
    }
}
