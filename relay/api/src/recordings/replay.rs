//! Gives a recording out. What has become a secret since it was made is masked on the way.

use aws_lc_rs::digest::{Context, SHA256};
use data_encoding::HEXLOWER;
use drover_core::Core;
use drover_proto::{
    ids::JobId,
    text::inert_json,
    v1::{Problem, RecordingEnd, ReplayPiece, replay_piece::Piece},
};
use drover_store::{Recording, unreadable};
use futures_util::stream;
use serde_json::json;
use tonic::{Status, codegen::BoxStream};

use super::masks::{Masks, Part};
use crate::services::Api;

const MASKED: &str = "a secret that was set later is masked in this copy, so its hash is not the \
                      one in the audit log";

/// A line of a recording, with its line end.
struct Line {
    stored: Vec<u8>,
    /// The header and a resize have no output.
    output: Option<Output>,
}

struct Output {
    seconds: f64,
    recorded: String,
    shown: String,
}

impl Line {
    fn read(stored: &[u8]) -> Self {
        let event = serde_json::from_slice::<(f64, String, String)>(stored)
            .ok()
            .filter(|(_, kind, _)| kind == "o");
        let output = event.map(|(seconds, _, text)| Output {
            seconds,
            recorded: text.clone(),
            shown: text,
        });
        Self {
            stored: stored.to_vec(),
            output,
        }
    }

    fn write(self) -> Vec<u8> {
        match self.output.filter(|output| output.shown != output.recorded) {
            Some(Output { seconds, shown, .. }) => format!(
                "{}\n",
                inert_json(&json!([seconds, "o", shown]).to_string())
            )
            .into_bytes(),
            None => self.stored,
        }
    }
}

impl Part for Line {
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.output.iter_mut().map(|output| &mut output.shown)
    }

    fn event_count(&self) -> usize {
        1
    }
}

struct Replay {
    api: Api,
    job: JobId,
    end: RecordingEnd,
    /// How many of the stored bytes have been read.
    offset: u64,
    is_read: bool,
    masks: Masks<Line>,
    stored_hash: Context,
    shown_hash: Context,
}

impl Replay {
    async fn next_lines(&mut self) -> Result<Vec<u8>, Problem> {
        let stored = self
            .api
            .store
            .recorded_lines(&self.job, self.offset)
            .await
            .map_err(unreadable)?;
        let masker = self.api.state.read(Core::masker)?;
        let mut shown = Vec::new();
        self.is_read = stored.is_none();
        let stored = stored.unwrap_or_default();
        for line in stored.split_inclusive(|byte| *byte == b'\n') {
            self.masks.push(&masker, Line::read(line));
            self.take_covered(&mut shown);
        }
        if self.is_read {
            self.masks.finish(&masker);
            self.take_covered(&mut shown);
        }
        self.offset += stored.len() as u64;
        self.stored_hash.update(&stored);
        self.shown_hash.update(&shown);
        Ok(shown)
    }

    fn take_covered(&mut self, shown: &mut Vec<u8>) {
        while let Some(line) = self.masks.pop() {
            shown.extend(line.write());
        }
    }

    /// The reader checks what it got against this hash. So a masked copy gets its own, if what is
    /// stored is sound.
    fn finish(self) -> RecordingEnd {
        let [stored, shown] =
            [self.stored_hash, self.shown_hash].map(|hash| HEXLOWER.encode(hash.finish().as_ref()));
        if stored == shown || stored != self.end.sha256 {
            return self.end;
        }
        let shortfall = self.end.shortfall;
        let shortfall = if shortfall.is_empty() {
            MASKED.to_owned()
        } else {
            format!("{shortfall}; {MASKED}")
        };
        RecordingEnd {
            sha256: shown,
            shortfall,
        }
    }
}

impl Api {
    pub(crate) async fn read_recording(
        &self,
        job: &JobId,
    ) -> Result<BoxStream<ReplayPiece>, Problem> {
        // Read first, so that a hash is never ahead of the lines.
        let Recording {
            sha256, shortfall, ..
        } = self.find_recording(job).await?;
        let replay = Replay {
            api: self.clone(),
            job: job.to_owned(),
            end: RecordingEnd { sha256, shortfall },
            offset: 0,
            is_read: false,
            masks: Masks::new(false),
            stored_hash: Context::new(&SHA256),
            shown_hash: Context::new(&SHA256),
        };
        Ok(Box::pin(stream::try_unfold(Some(replay), async |replay| {
            let (piece, rest) = match replay {
                None => return Ok::<_, Status>(None),
                Some(replay) if replay.is_read => (Piece::End(replay.finish()), None),
                Some(mut replay) => (
                    Piece::Lines(replay.next_lines().await?.into()),
                    Some(replay),
                ),
            };
            Ok(Some((ReplayPiece { piece: Some(piece) }, rest)))
        })))
    }
}
