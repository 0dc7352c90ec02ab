//! WebSockets and their messages.

use drover_engine::SocketEvent;
use drover_proto::time::{iso, unix_ms};
use serde::Serialize;
use serde_json::json;

use super::ring::{Line, Ring};

/// These are values of the DOM's `WebSocket.readyState`.
const OPEN: u8 = 1;
pub const CLOSED: u8 = 3;

#[derive(Serialize, Default)]
#[serde(rename_all = "camelCase")]
pub struct Socket {
    #[serde(skip)]
    id: String,
    pub url: String,
    pub ready_state: u8,
    protocol: String,
    messages_sent: u64,
    messages_received: u64,
    pub created_at: String,
}

pub fn record(
    sockets: &mut Ring<Socket>,
    messages: &mut Ring<Line>,
    id: String,
    event: SocketEvent,
) {
    if let SocketEvent::Created { url } = event {
        let bytes = size_of::<Socket>() + url.len();
        let socket = Socket {
            id,
            url,
            created_at: iso(unix_ms()),
            ..Socket::default()
        };
        sockets.push(socket, bytes);
        return;
    }
    let Some((index, socket)) = sockets.find(0, |socket| socket.id == id) else {
        return;
    };
    let mut log_message = |direction: &str, data: String| {
        messages.add(json!({"connectionIndex": index, "direction": direction, "data": data}));
    };
    match event {
        SocketEvent::Created { .. } => {}
        SocketEvent::Opened { protocol } => {
            socket.protocol = protocol;
            socket.ready_state = OPEN;
        }
        SocketEvent::Sent { data } => {
            socket.messages_sent += 1;
            log_message("sent", data);
        }
        SocketEvent::Received { data } => {
            socket.messages_received += 1;
            log_message("received", data);
        }
        SocketEvent::Closed => socket.ready_state = CLOSED,
    }
}
