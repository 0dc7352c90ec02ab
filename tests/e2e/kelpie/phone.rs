//! A fake of Kelpie's phone app on the LAN, with plain pairing.

use std::{
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex, MutexGuard},
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};

use super::http::{self, Message};
use crate::harness::until;

pub const TOKEN: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

#[derive(Clone)]
pub struct Phone {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub asleep: bool,
    /// The text of its page's one button.
    pub button: &'static str,
    /// What the person answers: `approved` or `denied`. Until then the prompt waits.
    pub verdict: Option<&'static str>,
    pub prompts: usize,
    pub paired: bool,
    /// A `click` is not answered while this is set.
    pub stalling: bool,
    /// The methods that it has run, but for those that only ask what it is.
    pub calls: Vec<(String, Value)>,
    /// Tokens that came with a request, and breaches of the protocol.
    pub tokens_seen: usize,
    pub violations: Vec<String>,
}

fn error(status: u16, code: &str) -> Option<(u16, Value)> {
    Some((
        status,
        json!({"success": false, "error": {"code": code, "message": code}}),
    ))
}

impl Phone {
    pub fn start(name: &'static str, platform: &'static str) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), name, platform)
    }

    pub fn on(listener: TcpListener, name: &'static str, platform: &'static str) -> Self {
        let phone = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::default(),
        };
        let serving = phone.clone();
        http::serve(listener, move |request| {
            serving.answer(&request, name, platform)
        });
        phone
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn count(&self, method: &str) -> usize {
        assert_eq!(self.state().violations, [""; 0]);
        self.state()
            .calls
            .iter()
            .filter(|(name, _)| name == method)
            .count()
    }

    pub fn approve_when_asked(&self) {
        until("the phone shows a prompt", || self.state().prompts > 0);
        self.state().verdict = Some("approved");
    }

    fn answer(&self, request: &Message, name: &str, platform: &str) -> Option<(u16, Value)> {
        let (mut state, path) = (
            self.state(),
            request
                .second_word()
                .strip_prefix("/v1/")
                .unwrap_or_default(),
        );
        let is_post = request.line.starts_with("POST ");
        let breaches = [
            (
                request.header("transfer-encoding").is_some(),
                400,
                "BAD_REQUEST",
            ),
            (
                request
                    .headers
                    .iter()
                    .filter(|(name, _)| name == "content-length")
                    .count()
                    > 1,
                400,
                "BAD_REQUEST",
            ),
            (
                is_post && request.header("content-length").is_none(),
                411,
                "LENGTH_REQUIRED",
            ),
            (
                is_post && request.header("content-type") != Some("application/json"),
                415,
                "UNSUPPORTED_MEDIA_TYPE",
            ),
            (request.header("origin").is_some(), 403, "FORBIDDEN"),
            (
                is_post && path == "pair" && !request.body["clientId"].is_string(),
                400,
                "MISSING_PARAM",
            ),
        ];
        if let Some((_, status, code)) = breaches.into_iter().find(|(breached, ..)| *breached) {
            state.violations.push(format!("{code}: {}", request.line));
            return error(status, code);
        }
        state.tokens_seen += usize::from(request.header("authorization").is_some());
        let reply = match path {
            _ if state.asleep => return None,
            "get-device-info" => {
                json!({"name": name, "platform": platform, "version": "0.1.11", "requiresPairing": true})
            }
            "pair" if is_post => {
                state.prompts += 1;
                return Some((
                    202,
                    json!({"status": "pending", "requestId": "r-_1", "expiresAt": 0, "sourceAddress": ""}),
                ));
            }
            "pair/status?requestId=r-_1" => {
                let status = state.verdict.take().unwrap_or("pending");
                state.paired |= status == "approved";
                json!({"status": status, "scope": "persistent", "token": (status == "approved").then_some(TOKEN)})
            }
            _ if !state.paired
                || request.header("authorization") != Some(&format!("Bearer {TOKEN}")) =>
            {
                return error(401, "UNAUTHORIZED");
            }
            "get-capabilities" => json!({"success": true, "supported": ["click"]}),
            _ => {
                state.calls.push((path.to_owned(), request.body.clone()));
                drop(state);
                return self.run(path, &request.body);
            }
        };
        Some((200, reply))
    }

    fn run(&self, method: &str, params: &Value) -> Option<(u16, Value)> {
        while method == "click" && self.state().stalling {
            sleep(Duration::from_millis(20));
        }
        let state = self.state();
        Some((
            200,
            match method {
                _ if state.asleep => return None,
                "click" if params["selector"] == "#no" => return error(404, "ELEMENT_NOT_FOUND"),
                "click" | "set-cookie" | "show-keyboard" => json!({"success": true}),
                "fill" => {
                    json!({"success": true, "selector": params["selector"], "value": params["value"]})
                }
                "find-button" if params["text"] == state.button => {
                    json!({"found": true, "element": {"tag": "button", "text": state.button, "selector": "#go"}})
                }
                "find-button" => json!({"found": false}),
                "get-tabs" => {
                    json!({"success": true, "tabs": [{"id": "back", "active": false}, {"id": "front", "active": true}]})
                }
                "screenshot" => {
                    let mut png = std::io::Cursor::new(Vec::new());
                    image::RgbImage::from_pixel(40, 80, [0, 200, 0].into())
                        .write_to(&mut png, image::ImageFormat::Png)
                        .unwrap();
                    json!({"success": true, "format": "png", "image": data_encoding::BASE64.encode(png.get_ref())})
                }
                _ => return error(404, "NOT_FOUND"),
            },
        ))
    }
}
