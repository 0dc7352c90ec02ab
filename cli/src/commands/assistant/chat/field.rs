//! The line that is being typed.

use crossterm::event::{KeyCode, KeyModifiers};
use drover_proto::text::is_active;

#[derive(Default)]
pub struct Field {
    /// The text before the cursor.
    before: String,
    after: String,
    /// The line that was last sent or cleared, which the Up key brings back.
    last: String,
}

impl Field {
    pub fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }

    /// Gives what is before the cursor and what is after it, each on one line.
    pub fn shown(&self) -> [String; 2] {
        [&self.before, &self.after].map(|text| text.replace('\n', "⏎").replace('\t', " "))
    }

    pub fn insert(&mut self, text: &str) {
        self.before.extend(
            text.replace("\r\n", "\n")
                .replace('\r', "\n")
                .chars()
                .filter(|c| "\n\t".contains(*c) || !is_active(*c)),
        );
    }

    pub fn take(&mut self) -> String {
        self.last = std::mem::take(&mut self.before) + &std::mem::take(&mut self.after);
        self.last.clone()
    }

    pub fn press(&mut self, code: KeyCode, modifiers: KeyModifiers) {
        let Self {
            before,
            after,
            last,
        } = self;
        match (code, modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char(c), false) => before.push(c),
            (KeyCode::Enter, _) if !before.is_empty() => before.push('\n'),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => {
                before.pop();
            }
            (KeyCode::Delete, _) if !after.is_empty() => {
                after.remove(0);
            }
            (KeyCode::Left, _) => {
                if let Some(c) = before.pop() {
                    after.insert(0, c);
                }
            }
            (KeyCode::Right, _) if !after.is_empty() => before.push(after.remove(0)),
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => {
                after.insert_str(0, &std::mem::take(before))
            }
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => {
                before.push_str(&std::mem::take(after))
            }
            (KeyCode::Char('w'), true) => {
                before.truncate(before.trim_end().rfind(' ').map_or(0, |at| at + 1))
            }
            (KeyCode::Char('u'), true) => before.clear(),
            (KeyCode::Char('k'), true) => after.clear(),
            (KeyCode::Char('c'), true) => {
                self.take();
            }
            (KeyCode::Up, _) if before.is_empty() && after.is_empty() => before.clone_from(last),
            _ => {}
        }
    }
}
