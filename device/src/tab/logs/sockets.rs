//! WebSockets and their messages.

use drover_proto::time::{iso, unix_ms};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Logs, text};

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

pub fn record(logs: &mut Logs, method: &str, params: &Value) {
    let id = text(&params["requestId"]);
    if method == "Network.webSocketCreated" {
        let socket = Socket {
            id,
            url: text(&params["url"]),
            created_at: iso(unix_ms()),
            ..Socket::default()
        };
        let bytes = size_of::<Socket>() + socket.url.len();
        return logs.sockets.push(socket, bytes);
    }
    let Some((index, socket)) = logs.sockets.find(0, |socket| socket.id == id) else {
        return;
    };
    let (count, direction) = match method {
        "Network.webSocketFrameSent" => (&mut socket.messages_sent, "sent"),
        "Network.webSocketFrameReceived" => (&mut socket.messages_received, "received"),
        "Network.webSocketClosed" => return socket.ready_state = CLOSED,
        "Network.webSocketHandshakeResponseReceived" => {
            let mut headers = params["response"]["headers"]
                .as_object()
                .into_iter()
                .flatten();
            let protocol =
                headers.find(|(name, _)| name.eq_ignore_ascii_case("sec-websocket-protocol"));
            socket.protocol = protocol.map(|(_, value)| text(value)).unwrap_or_default();
            return socket.ready_state = OPEN;
        }
        _ => return,
    };
    *count += 1;
    let data = text(&params["response"]["payloadData"]);
    logs.socket_messages
        .add(json!({"connectionIndex": index, "direction": direction, "data": data}));
}
