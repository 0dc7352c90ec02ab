//! Covers the vault's secrets in a command's live output, on its way to a reader.

use drover_core::Core;
use drover_ops::mask::{AsteriskStream, Masker};
use drover_proto::v1::{Data, PipeDown, pipe_down::Frame};
use drover_store::SharedState;
use futures_util::{StreamExt, stream};
use tonic::{Status, codegen::BoxStream};

/// Stdout or stderr. What is held back when a pipe breaks is not lost, since its reader asks for
/// that again.
#[derive(Default)]
struct Output {
    /// There is none until the first bytes have come.
    cover: Option<AsteriskStream>,
    /// The offsets up to which bytes have come from the node, and have gone to the reader.
    received: u64,
    passed: u64,
}

impl Output {
    fn push(&mut self, masker: &Masker, data: &Data) -> Vec<Data> {
        let mut pieces = Vec::new();
        if data.offset != self.received
            && let Some(mut cover) = self.cover.take()
        {
            pieces.extend(self.pass(cover.cut(masker)));
        }
        if self.cover.is_none() {
            self.passed = data.offset;
        }
        self.received = data.offset.saturating_add(data.bytes.len() as u64);
        let covered = self
            .cover
            .get_or_insert_with(|| AsteriskStream::new(data.offset > 0))
            .push(masker, &data.bytes);
        pieces.extend(self.pass(covered));
        pieces
    }

    fn finish(&mut self, masker: &Masker) -> Option<Data> {
        let rest = self.cover.take()?.finish(masker);
        self.pass(rest)
    }

    fn pass(&mut self, bytes: Vec<u8>) -> Option<Data> {
        let offset = self.passed;
        self.passed = offset.saturating_add(bytes.len() as u64);
        (!bytes.is_empty()).then(|| Data {
            offset,
            bytes: bytes.into(),
        })
    }
}

pub(crate) fn cover(state: SharedState, from_node: BoxStream<PipeDown>) -> BoxStream<PipeDown> {
    let mut stdout = Output::default();
    let mut stderr = Output::default();
    let mut cover_frame = move |frame: PipeDown| -> Result<Vec<Frame>, Status> {
        let masker = state.read(Core::masker)?;
        Ok(match frame.frame {
            Some(Frame::Stdout(data)) => stdout
                .push(&masker, &data)
                .into_iter()
                .map(Frame::Stdout)
                .collect(),
            Some(Frame::Stderr(data)) => stderr
                .push(&masker, &data)
                .into_iter()
                .map(Frame::Stderr)
                .collect(),
            Some(end @ Frame::End(_)) => {
                let rest = [
                    stdout.finish(&masker).map(Frame::Stdout),
                    stderr.finish(&masker).map(Frame::Stderr),
                ];
                rest.into_iter().flatten().chain([end]).collect()
            }
            other => other.into_iter().collect(),
        })
    };
    Box::pin(from_node.flat_map(move |frame| {
        stream::iter(match frame.and_then(&mut cover_frame) {
            Ok(frames) => frames
                .into_iter()
                .map(|frame| Ok(PipeDown { frame: Some(frame) }))
                .collect(),
            Err(status) => vec![Err(status)],
        })
    }))
}
