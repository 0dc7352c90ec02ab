//! tonic's protobuf codec with small buffers. Its own cost a relay 16 KiB for each idle link.

use std::marker::PhantomData;

use prost::Message;
use tonic::codec::{BufferSettings, Codec};
use tonic_prost::{ProstDecoder, ProstEncoder};

/// A buffer grows when a message needs more.
const FIRST_BYTES: usize = 512;
/// How much of a stream is gathered into one write, as by default.
const GATHERED_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Frugal<Out, In>(PhantomData<(Out, In)>);

impl<Out: Message + 'static, In: Message + Default + 'static> Codec for Frugal<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = ProstEncoder<Out>;
    type Decoder = ProstDecoder<In>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(FIRST_BYTES, GATHERED_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(FIRST_BYTES, GATHERED_BYTES))
    }
}
