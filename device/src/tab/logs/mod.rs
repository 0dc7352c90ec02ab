//! What a tab's pages have logged, asked for and sent. There is no I/O here.

mod network;
mod ring;
mod sockets;

use drover_engine::{LogEvent, ScriptError, SourceLocation};
pub use network::Exchange;
pub use ring::{Line, Ring};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Logs {
    pub console: Ring<Line>,
    pub errors: Ring<Line>,
    pub requests: Ring<Exchange>,
    /// This is the number of the request that the inspector has picked.
    pub picked: Option<u64>,
    pub intercepted: Ring<Line>,
    pub sockets: Ring<sockets::Socket>,
    pub socket_messages: Ring<Line>,
}

impl Logs {
    pub(super) fn record(&mut self, event: LogEvent) {
        match event {
            LogEvent::Console(message) => {
                let entry = json!({"level": message.level, "text": message.text});
                self.console.add(with_location(entry, message.location));
            }
            LogEvent::ScriptError(error) => self.record_error(error),
            LogEvent::Request { id, event } => network::record(&mut self.requests, id, event),
            LogEvent::Socket { id, event } => {
                sockets::record(&mut self.sockets, &mut self.socket_messages, id, event)
            }
        }
    }

    /// Returns how many there were.
    pub fn clear_requests(&mut self) -> usize {
        self.picked = None;
        self.requests.clear()
    }

    /// An error shows in the console too.
    fn record_error(&mut self, error: ScriptError) {
        let kind = if error.is_rejection {
            "unhandled-rejection"
        } else {
            "uncaught-exception"
        };
        let entry = with_location(json!({"type": kind, "text": error.text}), error.location);
        let mut message = entry.clone();
        message["level"] = "error".into();
        self.console.add(message);
        self.errors.add(entry);
    }

    /// A browser does not report the end of a socket that goes with its page.
    pub(super) fn leave_page(&mut self) {
        for socket in self.sockets.iter_mut() {
            socket.ready_state = sockets::CLOSED;
        }
    }
}

fn with_location(mut entry: Value, location: SourceLocation) -> Value {
    entry["source"] = location.url.into();
    entry["line"] = location.line.into();
    entry["column"] = location.column.into();
    entry["stackTrace"] = location.stack.into();
    entry
}
