//! Writes what a node says of a shell's terminal as asciicast v2.

use drover_proto::{
    text::inert_json,
    v1::{TerminalEvent, terminal_event::Event},
};
use serde_json::{Value, json};

pub(super) struct Cast {
    /// The lines that have been written since they were last taken.
    pub lines: Vec<u8>,
    /// How many bytes came before those.
    pub start: u64,
    pub limit: u64,
    /// Why nothing more is written, once that is so.
    pub shortfall: String,
    pub term: Option<String>,
    pub now_unix_s: u64,
}

impl Cast {
    pub(super) fn add(&mut self, TerminalEvent { at_us, event }: TerminalEvent) {
        let seconds = at_us as f64 / 1e6;
        let written = self.start + self.lines.len() as u64;
        let line = match event {
            _ if !self.shortfall.is_empty() => return,
            Some(Event::Window(window)) if written == 0 => {
                let env: Value = self
                    .term
                    .iter()
                    .map(|term| ("TERM", term.as_str()))
                    .collect();
                json!({
                    "version": 2,
                    "width": window.columns,
                    "height": window.rows,
                    "timestamp": self.now_unix_s,
                    "env": env,
                })
            }
            _ if written == 0 => return,
            _ if written >= self.limit => {
                self.shortfall = format!(
                    "the recording is full at {} MiB, and the rest was not kept",
                    self.limit >> 20
                );
                json!([seconds, "m", self.shortfall])
            }
            Some(Event::Window(window)) => {
                json!([seconds, "r", format!("{}x{}", window.columns, window.rows)])
            }
            Some(Event::Output(text)) => json!([seconds, "o", text]),
            None => return,
        };
        self.lines
            .extend(inert_json(&line.to_string()).bytes().chain([b'\n']));
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::Window;

    use super::*;

    #[test]
    fn a_recording_has_a_header_and_says_where_it_was_cut() {
        let mut cast = Cast {
            lines: Vec::new(),
            start: 0,
            limit: 1 << 20,
            shortfall: String::new(),
            term: None,
            now_unix_s: 7,
        };
        let window = |columns| Event::Window(Window { columns, rows: 24 });
        let output = |text: &str| Event::Output(text.to_owned());
        let events = [
            window(80),
            output("\x1b[1m\u{9b}"),
            window(90),
            output(&"x".repeat(1 << 20)),
            output("a"),
            output("b"),
        ];
        (0..).zip(events).for_each(|(half, event)| {
            cast.add(TerminalEvent {
                at_us: half * 500_000,
                event: Some(event),
            })
        });
        let lines: Vec<&str> = str::from_utf8(&cast.lines)
            .unwrap()
            .lines()
            .filter(|line| line.len() < 200)
            .collect();
        assert_eq!(
            lines,
            [
                r#"{"version":2,"width":80,"height":24,"timestamp":7,"env":{}}"#,
                r#"[0.5,"o","\u001b[1m\u009b"]"#,
                r#"[1.0,"r","90x24"]"#,
                r#"[2.0,"m","the recording is full at 1 MiB, and the rest was not kept"]"#,
            ]
        );
    }
}
