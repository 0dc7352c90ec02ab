//! What a shell's terminal shows, so that it can be painted for one who has not seen it.

use std::{
    num::NonZeroU16,
    panic::{AssertUnwindSafe, catch_unwind},
};

use bytes::Bytes;
use drover_proto::{limits::PIECE_BYTES, v1::Window};
use vt100::Parser;

/// The screen is kept in memory, a cell at a time.
const MAX_COLUMNS: u32 = 1000;
const MAX_ROWS: u32 = 500;
/// Abandons a sequence that was cut off, and leaves the alternate screen and any scrolling region.
const PLAIN: &str = "\x18\x1b[?1049l\x1b[r";
const MAIN: &str = "\x1b[?1049l";
const ALTERNATE: &str = "\x1b[?1049h";

pub(super) struct Screen {
    parser: Parser,
    window: Window,
}

pub(super) fn within_bounds(window: Window) -> Window {
    Window {
        columns: window.columns.clamp(2, MAX_COLUMNS),
        rows: window.rows.clamp(2, MAX_ROWS),
    }
}

/// Gives the rows, and then the columns.
fn size(window: Window) -> [NonZeroU16; 2] {
    [window.rows, window.columns]
        .map(|count| NonZeroU16::new(count as u16).unwrap_or(NonZeroU16::MIN))
}

impl Screen {
    pub(super) fn new(window: Window) -> Self {
        let [rows, columns] = size(window);
        Self {
            parser: Parser::new(rows, columns, 0),
            window,
        }
    }

    /// A fault in the emulator costs a picture, and never the shell.
    fn guarded<T: Default>(&mut self, work: impl FnOnce(&mut Parser) -> T) -> T {
        catch_unwind(AssertUnwindSafe(|| work(&mut self.parser))).unwrap_or_else(|_| {
            *self = Self::new(self.window);
            T::default()
        })
    }

    pub(super) fn show(&mut self, output: &[u8]) {
        self.guarded(|parser| parser.process(output));
    }

    /// Returns false if it has that size already.
    pub(super) fn resize(&mut self, window: Window) -> bool {
        let before = std::mem::replace(&mut self.window, window);
        let [rows, columns] = size(window);
        self.guarded(|parser| parser.set_size(rows, columns));
        before != window
    }

    pub(super) fn paint(&mut self) -> impl Iterator<Item = Bytes> + use<> {
        let mut beneath = Self::new(self.window).parser;
        let picture = self.guarded(|parser| {
            let screen = parser.screen();
            if !screen.alternate_screen() {
                return [PLAIN, &screen.state_formatted()].concat();
            }
            // What lies under an editor must be there when that ends.
            *beneath.screen_mut() = screen.clone();
            beneath.process(MAIN.as_bytes());
            [
                PLAIN,
                &beneath.screen().contents_formatted(),
                ALTERNATE,
                &screen.state_formatted(),
            ]
            .concat()
        });
        let mut rest = Bytes::from(picture);
        std::iter::from_fn(move || {
            Some(rest.split_to(rest.len().min(PIECE_BYTES))).filter(|piece| !piece.is_empty())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_painted_terminal_goes_on_as_the_first_one_does() {
        let [mut first, mut second] = [(); 2].map(|()| {
            Screen::new(Window {
                columns: 20,
                rows: 5,
            })
        });
        first.show("$ \x1b[31mvi é\x1b[m\r\n\x1b[?1049h\x1b[?1h\x1b[3;3Hediting".as_bytes());
        second.show(b"what was there before\x1b[3");
        for piece in first.paint() {
            second.show(&piece);
        }
        for more in ["!", "\x1b[?1049l$ "] {
            first.show(more.as_bytes());
            second.show(more.as_bytes());
            assert_eq!(
                first.parser.screen().state_formatted(),
                second.parser.screen().state_formatted()
            );
        }
        assert_eq!(second.parser.screen().contents(), "$ vi é\n$ ");
    }
}
