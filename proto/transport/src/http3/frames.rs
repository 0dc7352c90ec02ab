//! Reads the frames of one HTTP/3 stream (RFC 9114, section 7) before the h3 crate sees them.
//!
//! h3 keeps every frame except DATA in memory until it is complete, whatever length it declares. It
//! also takes another chunk from the network each time that it is polled, so many small frames pile
//! up in it. This reader refuses a frame by its declared length, and passes on one frame, or one
//! piece of a DATA frame, at a time.

use bytes::{Buf, Bytes};

/// The longest frame other than DATA. It is twice the limit on decoded headers, because QPACK can
/// expand a value.
pub const MAX_FRAME_BYTES: usize = 32 << 10;
/// All that is kept from a control stream, and all that any other unidirectional stream may carry.
/// Drover allows no QPACK table and no push, so a real peer sends a few dozen bytes.
pub const MAX_UNIDIRECTIONAL_BYTES: usize = 32 << 10;

const CONTROL_STREAM: u64 = 0x00;

const DATA: u64 = 0x00;
const HEADERS: u64 = 0x01;
const CANCEL_PUSH: u64 = 0x03;
const SETTINGS: u64 = 0x04;
const GOAWAY: u64 = 0x07;
const MAX_PUSH_ID: u64 = 0x0d;
/// Every type up to this one is defined by HTTP/3, or is one of HTTP/2's that HTTP/3 forbids.
const LAST_RESERVED_TYPE: u64 = 0x09;

/// Why a stream was refused. Each of these ends the whole connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("an HTTP/3 frame declares {declared} bytes, and the limit is {} KiB", MAX_FRAME_BYTES >> 10)]
    FrameTooLarge { declared: u64 },
    #[error("an HTTP/3 control or QPACK stream carries too much, and the limit is {} KiB", MAX_UNIDIRECTIONAL_BYTES >> 10)]
    StreamTooLarge,
    #[error("an HTTP/3 frame of type {frame_type} is not allowed on its stream")]
    Unexpected { frame_type: u64 },
    #[error("an HTTP/3 stream ended in the middle of a frame")]
    Truncated,
}

/// The state of one stream in one direction. It does no I/O.
pub struct FrameReader {
    is_request: bool,
    state: State,
    /// The start of a frame that is not complete yet. It is a copy, so that it keeps no network
    /// buffer alive.
    partial: Vec<u8>,
    /// What has counted towards [`MAX_UNIDIRECTIONAL_BYTES`].
    counted: usize,
}

#[derive(Clone, Copy)]
enum State {
    StreamType,
    FrameHeader,
    /// The payload of a DATA frame, which is passed on as it comes.
    Passing {
        left: u64,
    },
    /// The payload of a frame that is passed on once it is complete.
    Collecting {
        left: u64,
    },
    /// The payload of a frame of an unknown type, which the RFC says to ignore.
    Skipping {
        left: u64,
    },
    /// A unidirectional stream other than the control stream.
    Discarding,
}

impl FrameReader {
    /// Makes a reader for a request or a response.
    pub fn bidirectional() -> Self {
        Self {
            is_request: true,
            state: State::FrameHeader,
            partial: Vec::new(),
            counted: 0,
        }
    }

    /// Makes a reader for a stream that starts with its type. Only a control stream yields
    /// anything, and its type comes first.
    pub fn unidirectional() -> Self {
        Self {
            is_request: false,
            state: State::StreamType,
            partial: Vec::new(),
            counted: 0,
        }
    }

    /// Takes bytes from `input` until there is something to pass on. `None` means that `input` is
    /// used up.
    pub fn read(&mut self, input: &mut Bytes) -> Result<Option<Bytes>, FrameError> {
        while !input.is_empty() {
            let output = match self.state {
                State::StreamType => self.read_stream_type(input.get_u8()),
                State::FrameHeader => self.read_frame_header(input.get_u8())?,
                State::Passing { left } => {
                    Some(self.take_payload(input, left, |left| State::Passing { left }))
                }
                State::Collecting { left } => {
                    let piece = self.take_payload(input, left, |left| State::Collecting { left });
                    self.partial.extend_from_slice(&piece);
                    matches!(self.state, State::FrameHeader).then(|| self.take_partial())
                }
                State::Skipping { left } => {
                    self.take_payload(input, left, |left| State::Skipping { left });
                    None
                }
                State::Discarding => {
                    self.count(input.len())?;
                    input.clear();
                    None
                }
            };
            if output.is_some() {
                return Ok(output);
            }
        }
        Ok(None)
    }

    /// Checks that the stream may end here.
    pub fn finish(&self) -> Result<(), FrameError> {
        match self.state {
            State::StreamType | State::Discarding => Ok(()),
            State::FrameHeader if self.partial.is_empty() => Ok(()),
            _ => Err(FrameError::Truncated),
        }
    }

    /// How many bytes of the stream it holds.
    pub fn buffered(&self) -> usize {
        self.partial.len()
    }

    fn read_stream_type(&mut self, byte: u8) -> Option<Bytes> {
        self.partial.push(byte);
        let (stream_type, _) = split_varint(&self.partial)?;
        self.partial.clear();
        if stream_type == CONTROL_STREAM {
            self.state = State::FrameHeader;
            Some(Bytes::from_static(&[CONTROL_STREAM as u8]))
        } else {
            self.state = State::Discarding;
            None
        }
    }

    fn read_frame_header(&mut self, byte: u8) -> Result<Option<Bytes>, FrameError> {
        self.partial.push(byte);
        let Some((frame_type, rest)) = split_varint(&self.partial) else {
            return Ok(None);
        };
        let Some((length, _)) = split_varint(rest) else {
            return Ok(None);
        };

        if frame_type == DATA && self.is_request {
            // h3 would take an empty DATA frame for the end of the body.
            if length == 0 {
                self.partial.clear();
                return Ok(None);
            }
            self.state = State::Passing { left: length };
            return Ok(Some(self.take_partial()));
        }
        if length > MAX_FRAME_BYTES as u64 {
            return Err(FrameError::FrameTooLarge { declared: length });
        }
        if frame_type > LAST_RESERVED_TYPE && frame_type != MAX_PUSH_ID {
            self.partial.clear();
            if length > 0 {
                self.state = State::Skipping { left: length };
            }
            return Ok(None);
        }

        let allowed: &[u64] = if self.is_request {
            &[HEADERS]
        } else {
            &[SETTINGS, GOAWAY, CANCEL_PUSH, MAX_PUSH_ID]
        };
        if !allowed.contains(&frame_type) {
            return Err(FrameError::Unexpected { frame_type });
        }
        // h3 can read the payload of a malformed control frame as the start of a much longer frame.
        // A limit on the whole stream holds whatever it makes of the bytes.
        if !self.is_request {
            self.count(self.partial.len() + length as usize)?;
        }
        if length == 0 {
            return Ok(Some(self.take_partial()));
        }
        self.state = State::Collecting { left: length };
        Ok(None)
    }

    /// Takes what `input` has of the current payload, and moves to the next frame if that is all of
    /// it.
    fn take_payload(
        &mut self,
        input: &mut Bytes,
        left: u64,
        unfinished: fn(u64) -> State,
    ) -> Bytes {
        let taken = left.min(input.len() as u64);
        self.state = if taken == left {
            State::FrameHeader
        } else {
            unfinished(left - taken)
        };
        input.split_to(taken as usize)
    }

    fn take_partial(&mut self) -> Bytes {
        std::mem::take(&mut self.partial).into()
    }

    fn count(&mut self, bytes: usize) -> Result<(), FrameError> {
        self.counted += bytes;
        if self.counted > MAX_UNIDIRECTIONAL_BYTES {
            Err(FrameError::StreamTooLarge)
        } else {
            Ok(())
        }
    }
}

/// Splits a QUIC integer (RFC 9000, section 16) from what follows it. `None` if it is not complete.
fn split_varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    let (digits, rest) = rest.split_at_checked((1 << (first >> 6)) - 1)?;
    let value = digits.iter().fold(u64::from(first & 0x3f), |value, &byte| {
        (value << 8) | u64::from(byte)
    });
    Some((value, rest))
}
