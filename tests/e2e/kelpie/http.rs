//! HTTP by hand, so that a test decides every byte.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use serde_json::Value;

pub const JSON: &str = "content-type: application/json\r\n";

pub type Reply = (u16, String, String);

pub struct Message {
    /// The request line or the status line.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: Value,
}

impl Message {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = (&mut reader)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let line = lines.next()?;
        let headers = lines
            .filter_map(|line| {
                line.split_once(": ")
                    .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            })
            .collect();
        let mut message = Self {
            line,
            headers,
            body: Value::Null,
        };
        let mut body = vec![
            0;
            message
                .header("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        reader.read_exact(&mut body).ok()?;
        message.body = serde_json::from_slice(&body).unwrap_or_default();
        Some(message)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| value.as_str())
    }

    /// The path of a request, or the status of a reply.
    pub fn second_word(&self) -> &str {
        self.line.split(' ').nth(1).unwrap()
    }

    /// Such as `404 NOT_FOUND`.
    pub fn verdict(&self) -> String {
        format!(
            "{} {}",
            self.second_word(),
            self.body["error"]["code"].as_str().unwrap_or_default()
        )
        .trim()
        .to_owned()
    }
}

pub fn exchange(address: SocketAddr, request: &str) -> Message {
    let mut stream = TcpStream::connect(address).unwrap();
    drop(stream.write_all(request.as_bytes()));
    Message::read(&stream).unwrap()
}

/// `headers` each end with CRLF.
pub fn request(address: SocketAddr, line: &str, headers: &str, body: &str) -> Message {
    let framing = format!(
        "Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}",
        body.len()
    );
    exchange(
        address,
        &format!("{line} HTTP/1.1\r\n{framing}\r\n{headers}\r\n{body}"),
    )
}

/// Serves JSON until the test binary ends. With no answer, the connection is dropped.
pub fn serve(
    listener: TcpListener,
    answer: impl Fn(Message) -> Option<(u16, Value)> + Send + Sync + 'static,
) {
    serve_text(listener, move |request| {
        answer(request).map(|(status, body)| (status, JSON.to_owned(), body.to_string()))
    });
}

/// As [`serve`]. An answer has a status, headers that each end with CRLF, and a body.
pub fn serve_text(
    listener: TcpListener,
    answer: impl Fn(Message) -> Option<Reply> + Send + Sync + 'static,
) {
    let answer = Arc::new(answer);
    thread::spawn(move || {
        for (mut stream, answer) in listener.incoming().flatten().zip(std::iter::repeat(answer)) {
            thread::spawn(move || {
                let Some((status, headers, body)) =
                    Message::read(&stream).and_then(|it| answer(it))
                else {
                    return;
                };
                let framing = format!("content-length: {}\r\nconnection: close", body.len());
                drop(write!(
                    stream,
                    "HTTP/1.1 {status} X\r\n{headers}{framing}\r\n\r\n{body}"
                ));
            });
        }
    });
}
