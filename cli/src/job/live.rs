//! Shows one node's output as it comes, and picks up where it was after any break.

use std::{io, time::Duration};

use drover_proto::{
    limits::{KEPT_OUTPUT_BYTES, RAW_READER_GRACE},
    v1::{Data, Offsets, Outcome, PipeDown, PipeUp, Report, pipe_down::Frame},
};
use drover_render::transcript::Transcript;
use tokio::{
    io::AsyncWriteExt,
    sync::{mpsc, watch},
    time::{Instant, sleep, timeout},
};
use tonic::Streaming;

use super::{
    Board,
    board::outcome,
    pipe::{self, Pipe},
    stdin::Feeder,
    watch::RETRY,
};
use crate::client::Client;

/// A command that ends sooner needs no pipe: its result carries its output.
const QUICK: Duration = Duration::from_millis(30);

pub(super) struct Live<'a> {
    client: &'a Client,
    board: watch::Receiver<Board>,
    /// Stdout and stderr.
    streams: [Transcript; 2],
    raw: bool,
}

/// Why a pipe is no longer being read.
#[derive(PartialEq)]
enum Left {
    /// The rest, if there is any, is in the result.
    Done,
    Broken,
    /// It ended without a word, so the command's supervisor has gone.
    Empty,
}

impl<'a> Live<'a> {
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
                drop(timeout(QUICK, self.board.wait_for(is_whole)).await);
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
        let mut feeder = self.raw.then(Feeder::new);
        let mut last_hope = None;
        while !is_whole(&self.board.borrow()) {
            let was_over = self.board.borrow().closed;
            let mut board = self.board.clone();
            let opened = tokio::select! {
                opened = self.open() => opened,
                _ = board.wait_for(is_whole) => break,
            };
            let left = match opened {
                Some(pipe) => self.read(pipe, &mut feeder).await?,
                None => Left::Broken,
            };
            let out_of_time = was_over
                && *last_hope.get_or_insert(Instant::now() + RAW_READER_GRACE) < Instant::now();
            if left == Left::Done || was_over && left == Left::Empty || out_of_time {
                break;
            }
            tokio::select! {
                () = sleep(RETRY) => {}
                _ = board.wait_for(is_whole) => {}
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

    async fn read(&mut self, (up, down): Pipe, feeder: &mut Option<Feeder>) -> io::Result<Left> {
        let (taken, taken_so_far) = watch::channel(0);
        let feeding = async { Some(feeder.as_mut()?.feed(&up, taken_so_far).await) };
        tokio::select! {
            left = self.show_frames(&up, down, taken) => left,
            Some(error) = feeding => Err(error),
        }
    }

    async fn show_frames(
        &mut self,
        up: &mpsc::UnboundedSender<PipeUp>,
        mut down: Streaming<PipeDown>,
        taken: watch::Sender<u64>,
    ) -> io::Result<Left> {
        let mut silence = Left::Empty;
        loop {
            let frame = tokio::select! {
                biased;
                frame = down.message() => frame,
                _ = self.board.wait_for(is_whole) => return Ok(Left::Done),
            };
            match frame {
                Ok(Some(PipeDown { frame })) => match frame {
                    Some(Frame::Stdout(data)) => self.show(0, &data, up).await?,
                    Some(Frame::Stderr(data)) => self.show(1, &data, up).await?,
                    Some(Frame::StdinTaken(offset)) => drop(taken.send_replace(offset)),
                    Some(Frame::End(end)) => {
                        // Once the last acknowledgement is through, the node can free what it kept
                        // for us.
                        if end.stdout.saturating_add(end.stderr) > KEPT_OUTPUT_BYTES as u64 {
                            drop(timeout(RETRY, down.message()).await);
                        }
                        return Ok(Left::Done);
                    }
                    None => {}
                },
                Ok(None) => return Ok(silence),
                Err(_) => return Ok(Left::Broken),
            }
            silence = Left::Broken;
        }
    }

    async fn show(
        &mut self,
        which: usize,
        data: &Data,
        up: &mpsc::UnboundedSender<PipeUp>,
    ) -> io::Result<()> {
        write(which, &self.streams[which].add(data.offset, &data.bytes)?).await?;
        pipe::acknowledge(up, self.have());
        Ok(())
    }

    async fn show_rest(mut self, report: Report) -> io::Result<()> {
        for (which, captured) in [report.stdout, report.stderr].into_iter().enumerate() {
            write(
                which,
                &self.streams[which].finish(&captured.unwrap_or_default())?,
            )
            .await?;
        }
        Ok(())
    }
}

/// Whether the result has come, and holds all of the output; or none will come.
fn is_whole(board: &Board) -> bool {
    board.closed
        && !board
            .single()
            .and_then(|result| result.report.as_ref())
            .is_some_and(Report::is_truncated)
}

/// On another thread, so that a reader who pauses does not cost the connection its keep-alive.
async fn write(which: usize, bytes: &[u8]) -> io::Result<()> {
    async fn all(mut stream: impl AsyncWriteExt + Unpin, bytes: &[u8]) -> io::Result<()> {
        stream.write_all(bytes).await?;
        stream.flush().await
    }
    match which {
        _ if bytes.is_empty() => Ok(()),
        0 => all(tokio::io::stdout(), bytes).await,
        _ => all(tokio::io::stderr(), bytes).await,
    }
}
