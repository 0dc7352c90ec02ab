//! Knows a part of a password, such as a recording has on either side of a typing mistake.

use std::collections::HashSet;

pub(super) const PIECE_BYTES: usize = 8;

/// A shorter piece of a secret, left over where output was cut, gives little away and would often
/// occur by chance.
pub(super) const MIN_PIECE_BYTES: usize = 4;
/// A longer value is pasted, not typed.
const MAX_TYPED_BYTES: usize = 128;

#[derive(Clone, Default)]
pub(super) struct Pieces(HashSet<[u8; PIECE_BYTES]>);

impl Pieces {
    /// Most of a URL or of a value with several words is no secret, and occurs elsewhere too.
    pub(super) fn add(&mut self, value: &str) {
        if value.len() <= MAX_TYPED_BYTES
            && !value.contains("://")
            && !value.trim().contains(char::is_whitespace)
        {
            let windows = value
                .as_bytes()
                .windows(PIECE_BYTES)
                .filter(|piece| is_unlike_a_word(piece));
            self.0
                .extend(windows.filter_map(|piece| piece.first_chunk()));
        }
    }

    pub(super) fn contains(&self, piece: &[u8; PIECE_BYTES]) -> bool {
        self.0.contains(piece)
    }
}

fn is_unlike_a_word(piece: &[u8]) -> bool {
    let has_inner_capital =
        piece[1..].iter().any(u8::is_ascii_uppercase) && piece.iter().any(u8::is_ascii_lowercase);
    has_inner_capital
        || piece.iter().any(u8::is_ascii_digit) && piece.iter().any(u8::is_ascii_alphabetic)
}
