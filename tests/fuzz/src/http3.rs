//! The reader of HTTP/3 frames, which sees a client's bytes before any credential does.

use bytes::Bytes;
use drover_transport::frames::{
    FrameError, FrameReader, MAX_FRAME_BYTES, MAX_UNIDIRECTIONAL_BYTES,
};

/// A frame's type and length take at most eight bytes each.
const MAX_FRAME_HEADER_BYTES: usize = 16;

/// The first byte's lowest bit makes the stream unidirectional, and its other bits choose the size
/// of a packet.
pub fn check(input: &[u8]) -> bool {
    let Some((&choice, stream)) = input.split_first() else {
        return false;
    };
    let is_request = choice & 1 == 0;
    let (passed, verdict) = read(stream, is_request, usize::from(choice >> 1) + 1);
    assert_eq!(
        (passed.clone(), verdict),
        read(stream, is_request, usize::MAX),
        "packets must make no difference"
    );
    assert!(passed.len() <= stream.len());
    if is_request {
        assert_request_is_safe(&passed, verdict.is_ok());
    } else {
        // The stream's type comes on top of its frames.
        assert!(passed.len() <= MAX_UNIDIRECTIONAL_BYTES + 1);
    }
    if verdict.is_ok() {
        assert_eq!(
            read(&passed, is_request, usize::MAX),
            (passed.clone(), Ok(())),
            "what has passed must pass again"
        );
    }
    verdict.is_ok()
}

/// All that the reader passes on, and how the stream ends.
fn read(stream: &[u8], is_request: bool, packet_bytes: usize) -> (Vec<u8>, Result<(), FrameError>) {
    let mut reader = if is_request {
        FrameReader::bidirectional()
    } else {
        FrameReader::unidirectional()
    };
    let mut passed = Vec::new();
    for packet in stream.chunks(packet_bytes) {
        let mut packet = Bytes::copy_from_slice(packet);
        while !packet.is_empty() {
            match reader.read(&mut packet) {
                Ok(Some(piece)) => passed.extend_from_slice(&piece),
                Ok(None) => assert!(packet.is_empty()),
                Err(error) => return (passed, Err(error)),
            }
            assert!(reader.buffered() <= MAX_FRAME_HEADER_BYTES + MAX_FRAME_BYTES);
        }
    }
    (passed, reader.finish())
}

/// The HTTP/3 library may be given only DATA, which it does not keep, and small HEADERS that are
/// complete.
fn assert_request_is_safe(mut passed: &[u8], has_ended_well: bool) {
    while !passed.is_empty() {
        let (frame_type, length) = (take_integer(&mut passed), take_integer(&mut passed));
        let is_complete = length <= passed.len() as u64;
        match frame_type {
            0 => assert!(length > 0 && (is_complete || !has_ended_well)),
            1 => assert!(is_complete && length <= MAX_FRAME_BYTES as u64),
            other => panic!("a frame of type {other} was passed on"),
        }
        passed = if is_complete {
            &passed[length as usize..]
        } else {
            &[]
        };
    }
}

fn take_integer(bytes: &mut &[u8]) -> u64 {
    let size = [1, 2, 4, 8][usize::from(bytes[0] >> 6)];
    let mut whole = [0; 8];
    whole[8 - size..].copy_from_slice(&bytes[..size]);
    whole[8 - size] &= 0x3f;
    *bytes = &bytes[size..];
    u64::from_be_bytes(whole)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// In any of the sizes that can hold it.
    fn integer(random: &mut Rng, value: u64) -> Vec<u8> {
        let shortest = [1 << 6, 1 << 14, 1 << 30]
            .iter()
            .filter(|bound| value >= **bound)
            .count();
        let form = random.usize(shortest..4);
        let mut bytes = value.to_be_bytes()[8 - (1 << form)..].to_vec();
        bytes[0] |= (form as u8) << 6;
        bytes
    }

    fn frame(random: &mut Rng, frame_type: u64, length: u64) -> Vec<u8> {
        let payload = vec![random.u8(..); length.min(40_000) as usize];
        [
            integer(random, frame_type),
            integer(random, length),
            payload,
        ]
        .concat()
    }

    #[test]
    fn a_sound_request_passes_whole_without_its_unknown_frames() {
        let mut random = Rng::with_seed(1);
        for _ in 0..500 {
            let (mut stream, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(..6) {
                let frame_type = [0, 0, 1, 0x21, 0x41, 0xf0700][random.usize(..6)];
                let length = if random.u8(..50) == 0 {
                    MAX_FRAME_BYTES as u64
                } else {
                    random.u64(1..300)
                };
                let frame = frame(&mut random, frame_type, length);
                if frame_type <= 1 {
                    expected.extend_from_slice(&frame);
                }
                stream.extend(frame);
            }
            assert_eq!(
                read(&stream, true, random.usize(1..200)),
                (expected, Ok(()))
            );
        }
    }

    #[test]
    fn generated_and_damaged_streams_pass_the_check() {
        let mut random = Rng::with_seed(2);
        let mut taken = 0;
        for _ in 0..3000 {
            let mut input = vec![random.u8(..)];
            if input[0] & 1 == 1 {
                let stream_type = [0, 0, 0, 1, 2, 3, 0x54][random.usize(..7)];
                input.extend(integer(&mut random, stream_type));
            }
            for _ in 0..random.usize(..4) {
                let frame_type = [0, 1, 1, 3, 4, 5, 7, 9, 0x0d, 0x21, 0x41][random.usize(..11)];
                let length = match random.u8(..40) {
                    0 => MAX_FRAME_BYTES as u64 + random.u64(..2),
                    1 => 1 << random.u32(16..62),
                    _ => random.u64(..40),
                };
                input.extend(frame(&mut random, frame_type, length));
            }
            if random.u8(..4) == 0 {
                let at = random.usize(..input.len());
                input[at] = random.u8(..);
            }
            taken += usize::from(check(&input));
        }
        assert!(
            (500..2500).contains(&taken),
            "{taken} streams were taken, so one outcome is hardly tested"
        );
    }
}
