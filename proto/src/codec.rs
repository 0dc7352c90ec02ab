//! tonic's protobuf codec with small buffers. Its own cost a relay 16 KiB for each idle link.
//!
//! It also counts the fields of a large message first, since two bytes of a list become dozens once
//! decoded.

use std::marker::PhantomData;

use prost::{
    Message,
    bytes::Buf,
    encoding::{DecodeContext, decode_key, skip_field},
};
use tonic::{
    Status,
    codec::{BufferSettings, Codec, DecodeBuf, Decoder},
};
use tonic_prost::{ProstDecoder, ProstEncoder};

/// A buffer grows when a message needs more.
const FIRST_BYTES: usize = 512;
/// How much of a stream is gathered into one write, as by default.
const GATHERED_BYTES: usize = 32 << 10;
/// Each item of a list or a map counts as a field. The longest real list has one item for each node
/// of a fleet.
const MAX_FIELDS: usize = 300_000;

#[derive(Default)]
pub struct SmallBufferCodec<Out, In>(PhantomData<(Out, In)>);

impl<Out: Message + 'static, In: Message + Default + 'static> Codec for SmallBufferCodec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = ProstEncoder<Out>;
    type Decoder = CountingDecoder<In>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(FIRST_BYTES, GATHERED_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        CountingDecoder(ProstDecoder::new(BufferSettings::new(
            FIRST_BYTES,
            GATHERED_BYTES,
        )))
    }
}

pub struct CountingDecoder<In>(ProstDecoder<In>);

impl<In: Message + Default> Decoder for CountingDecoder<In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        if has_too_many_fields(buffer.chunk()) {
            return Err(Status::out_of_range(format!(
                "a message may list at most {MAX_FIELDS} items; send fewer"
            )));
        }
        self.0.decode(buffer)
    }

    fn buffer_settings(&self) -> BufferSettings {
        self.0.buffer_settings()
    }
}

/// A message that is malformed is left for the real decoder to refuse.
fn has_too_many_fields(mut message: &[u8]) -> bool {
    if message.len() <= MAX_FIELDS {
        return false;
    }
    for _ in 0..MAX_FIELDS {
        let Ok((tag, wire_type)) = decode_key(&mut message) else {
            return false;
        };
        if skip_field(wire_type, tag, &mut message, DecodeContext::default()).is_err() {
            return false;
        }
    }
    !message.is_empty()
}
