//! Lets a recorded terminal draw, and do nothing else: no clipboard, no title, and no question
//! whose answer would be typed.

use drover_proto::text::is_active;
use vte::{Params, Parser, Perform};

/// The final bytes of the sequences for moving the cursor, erasing, scrolling and colours.
const DRAWING: &str = "@ABCDEFGHJKLMPSTXZ`abdefmrsu";
/// The private modes for wrapping, the cursor's visibility and the alternate screen.
const PRIVATE_MODES: [u16; 5] = [7, 25, 47, 1047, 1049];
const INSERT_MODE: u16 = 4;

#[derive(Default)]
pub struct TerminalFilter(Parser);

impl TerminalFilter {
    pub fn filter(&mut self, output: &str) -> String {
        let mut allowed = AllowedOutput(String::new());
        self.0.advance(&mut allowed, output.as_bytes());
        allowed.0
    }
}

struct AllowedOutput(String);

impl Perform for AllowedOutput {
    fn print(&mut self, c: char) {
        if !is_active(c) {
            self.0.push(c);
        }
    }

    fn execute(&mut self, byte: u8) {
        if b"\x08\t\n\r".contains(&byte) {
            self.0.push(char::from(byte));
        }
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
        let params: Vec<String> = params.iter().map(written).collect();
        self.0 += &format!("\x1b[{prefix}{}{action}", params.join(";"));
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _ignore: bool, byte: u8) {
        let prefix = match (intermediates, byte) {
            (b"", b'7' | b'8' | b'D' | b'E' | b'M') => "\x1b",
            (b"(", b'0' | b'B') => "\x1b(",
            _ => return,
        };
        self.0 += prefix;
        self.0.push(char::from(byte));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drawing_passes_and_all_else_is_dropped_however_it_is_cut() {
        let drawn = "\x1b[1;38:5:9mé\r\n\x1b[?1049h\x1b[2J\x1b(0";
        let hostile = "\x1b]52;c;aWQK\x07\x1b[6n\x1b[21t\x1bP$qm\x1b\\\x1b[?1000h\x1b[?25;1004h\x1b[>4;2m\x05\u{9b}\u{202e}\x1bZ";
        let mut filter = TerminalFilter::default();
        let shown: String = [hostile, drawn]
            .concat()
            .chars()
            .map(|c| filter.filter(&c.to_string()))
            .collect();
        assert_eq!(shown, drawn);
    }
}
