//! Lets a recorded terminal draw, and do nothing else: no clipboard, no title, and no question
//! whose answer would be typed.

use std::fmt::Write;

use drover_proto::text::is_active;
use vte::{Params, Parser, Perform};

/// Moving the cursor, erasing, scrolling and colours.
const DRAWING: &str = "@ABCDEFGHJKLMPSTXZ`abdefmrsu";
/// Wrapping, the cursor's visibility and the alternate screen.
const PRIVATE_MODES: [u16; 5] = [7, 25, 47, 1047, 1049];
const INSERT_MODE: u16 = 4;

#[derive(Default)]
pub struct Harmless(Parser);

impl Harmless {
    pub fn filter(&mut self, output: &str) -> String {
        let mut kept = Kept(String::new());
        self.0.advance(&mut kept, output.as_bytes());
        kept.0
    }
}

struct Kept(String);

impl Perform for Kept {
    fn print(&mut self, c: char) {
        self.0.extend(Some(c).filter(|c| !is_active(*c)));
    }

    fn execute(&mut self, byte: u8) {
        self.0
            .extend(b"\x08\t\n\r".contains(&byte).then_some(char::from(byte)));
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: char) {
        let all_among = |modes: &[u16]| params.iter().flatten().all(|mode| modes.contains(mode));
        let prefix = match (intermediates, action) {
            _ if ignore => return,
            (b"", _) if DRAWING.contains(action) => "",
            (b"", 'h' | 'l') if all_among(&[INSERT_MODE]) => "",
            (b"?", 'h' | 'l') if all_among(&PRIVATE_MODES) => "?",
            _ => return,
        };
        let written = |param: &[u16]| {
            param
                .iter()
                .map(u16::to_string)
                .collect::<Vec<_>>()
                .join(":")
        };
        let _ = write!(
            self.0,
            "\x1b[{prefix}{}{action}",
            params.iter().map(written).collect::<Vec<_>>().join(";")
        );
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _ignore: bool, byte: u8) {
        let _ = match (intermediates, byte) {
            (b"", b'7' | b'8' | b'D' | b'E' | b'M') => write!(self.0, "\x1b{}", char::from(byte)),
            (b"(", b'0' | b'B') => write!(self.0, "\x1b({}", char::from(byte)),
            _ => Ok(()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drawing_passes_and_all_else_is_dropped_however_it_is_cut() {
        let drawn = "\x1b[1;38:5:9mé\r\n\x1b[?1049h\x1b[2J\x1b(0";
        let hostile = "\x1b]52;c;aWQK\x07\x1b[6n\x1b[21t\x1bP$qm\x1b\\\x1b[?1000h\x1b[?25;1004h\x1b[>4;2m\x05\u{9b}\u{202e}\x1bZ";
        let mut harmless = Harmless::default();
        let shown: String = [hostile, drawn]
            .concat()
            .chars()
            .map(|c| harmless.filter(&c.to_string()))
            .collect();
        assert_eq!(shown, drawn);
    }
}
