//! A fake of Kelpie's app on its account link. It drops its link over everything that the real one
//! would.

use std::{
    collections::BTreeMap,
    net::TcpStream,
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::{Duration, Instant, SystemTime},
};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::harness::Fleet;

const UNBOUND: &[&str] = &[
    "tabs",
    "open",
    "present",
    "capabilities",
    "documentation",
    "tabs.list",
    "tabs.new",
];
/// Each method or operation, and the parameters that it must and may have.
const INPUTS: &[(&str, &[&str], &[&str])] = &[
    ("tabs", &[], &[]),
    ("present", &[], &[]),
    ("navigate", &["url"], &[]),
    ("click", &["selector"], &[]),
    ("type", &["selector", "text"], &[]),
    ("snapshot", &[], &["includeScreenshot"]),
    ("tabs.list", &[], &[]),
    ("tab.snapshot", &[], &["maxElements", "maxChars"]),
    ("tab.screenshot", &[], &["fullPage", "format", "quality"]),
    ("tab.click", &["ref"], &[]),
];

#[derive(Clone, Default)]
pub struct App(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    pub paused: bool,
    /// A `click` does not end while this is set.
    pub stalling: bool,
    /// Nothing is sent while this is set, as on a link that has silently died.
    pub mute: bool,
    pub hang_up: bool,
    pub linked: bool,
    pub version: u32,
    pub ran: Vec<String>,
    pub violations: Vec<String>,
    /// Sent as it is, with the link's generation.
    pub outbox: Vec<Value>,
    /// By job and attempt: the command, its last event, and whether that was acknowledged.
    pub ledger: BTreeMap<(String, String), (Value, Option<Value>, bool)>,
}

type Socket = WebSocket<rustls::StreamOwned<rustls::ClientConnection, TcpStream>>;

fn dial(fleet: &Fleet) -> Socket {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(fleet.path("home/relay/ca.pem")).unwrap())
        .unwrap();
    let tls = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_root_certificates(roots)
    .with_no_client_auth();
    let tls = rustls::ClientConnection::new(Arc::new(tls), fleet.address.ip().into()).unwrap();
    let stream = rustls::StreamOwned::new(tls, TcpStream::connect(fleet.address).unwrap());
    tungstenite::client(
        format!("wss://{}/api/kelpie/connect", fleet.address),
        stream,
    )
    .map_err(|error| error.to_string())
    .unwrap()
    .0
}

fn is_uuid(value: &Value) -> bool {
    value.as_str().is_some_and(|text| {
        text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
    })
}

impl App {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn count(&self, operation: &str) -> usize {
        assert_eq!(self.state().violations, [""; 0]);
        self.state()
            .ran
            .iter()
            .filter(|ran| *ran == operation)
            .count()
    }

    /// Returns its device's id, unless the relay turns it away.
    pub fn connect(&self, fleet: &Fleet, ticket: &str) -> Option<Value> {
        let mut socket = dial(fleet);
        let hello = json!({
            "type": "hello", "protocol": 1, "ticket": ticket, "installationId": "F81D4FAE-7DEC-41D0-A765-00A0C91E6BF6", "label": "Ada's desk",
            "platform": "windows", "capabilities": ["browser.control", "browser.control.v1", "new.thing"], "lifecycle": "ready", "newField": 1,
        });
        socket.send(hello.to_string().into()).unwrap();
        let welcome: Value = socket.read().ok()?.into_text().ok()?.parse().ok()?;
        assert!(
            welcome["type"] == "welcome"
                && welcome["protocol"] == 1
                && is_uuid(&welcome["deviceId"])
                && is_uuid(&welcome["generation"])
        );
        socket
            .get_ref()
            .sock
            .set_read_timeout(Some(Duration::from_millis(10)))
            .unwrap();
        let mut state = self.state();
        (state.linked, state.hang_up, state.mute) = (true, false, false);
        state.outbox = state
            .ledger
            .values()
            .filter(|(_, _, acked)| !acked)
            .filter_map(|(_, last, _)| last.clone())
            .collect();
        let (app, generation) = (self.clone(), welcome["generation"].clone());
        thread::spawn(move || {
            let violation = app.converse(&mut socket, &generation).err();
            let mut state = app.state();
            state.violations.extend(violation);
            state.end_running("cancelled", Value::Null);
            state.linked = false;
        });
        Some(welcome["deviceId"].clone())
    }

    fn converse(&self, socket: &mut Socket, generation: &Value) -> Result<(), String> {
        let mut beat = Instant::now();
        loop {
            let heard = socket.read();
            let mut state = self.state();
            match heard {
                _ if state.hang_up => return Ok(()),
                Ok(Message::Text(text)) => state
                    .hear(&text.parse().map_err(|_| "bad JSON")?, generation)
                    .map_err(|why| format!("{why}: {text}"))?,
                Ok(Message::Binary(_)) => return Err("binary".into()),
                Err(tungstenite::Error::Io(error))
                    if error.kind() == std::io::ErrorKind::WouldBlock => {}
                Ok(_) => {}
                Err(_) => return Ok(()),
            }
            state.work();
            if beat.elapsed() > Duration::from_millis(200) {
                let lifecycle = if state.paused { "paused" } else { "ready" };
                state
                    .outbox
                    .push(json!({"type": "heartbeat", "lifecycle": lifecycle}));
                beat = Instant::now();
            }
            let mute = state.mute;
            for mut frame in state.outbox.drain(..).filter(|_| !mute) {
                frame["generation"] = generation.clone();
                drop(socket.send(frame.to_string().into()));
            }
        }
    }
}

fn event((job, attempt): &(String, String), seq: u8, state: &str, output: Value) -> Value {
    json!({"type": "event", "jobId": job, "attemptId": attempt, "seq": seq, "state": state, "output": output})
}

fn name_and_params(command: &Value) -> (&str, &Value) {
    match command["operation"].as_str().unwrap_or_default() {
        "control" => (
            command["input"]["request"]["method"]
                .as_str()
                .unwrap_or_default(),
            &command["input"]["request"]["params"],
        ),
        operation => (operation, &command["input"]),
    }
}

fn check_command(frame: &Value) -> Result<(), &'static str> {
    let deadline = frame["deadline"]
        .as_str()
        .filter(|text| text.len() == 24)
        .and_then(|text| humantime::parse_rfc3339(text).ok());
    let ahead = deadline
        .ok_or("malformed deadline")?
        .duration_since(SystemTime::now())
        .map_err(|_| "a deadline in the past")?;
    let (name, params) = name_and_params(frame);
    let (_, needed, more) = INPUTS
        .iter()
        .find(|(known, ..)| *known == name)
        .ok_or("unknown operation")?;
    let keys: Vec<&str> = params
        .as_object()
        .ok_or("params must be an object")?
        .keys()
        .map(String::as_str)
        .collect();
    let (pins, request) = (
        [frame.get("tabId"), frame.get("tabVersion")],
        &frame["input"]["request"],
    );
    let pinned = match UNBOUND.contains(&name) {
        true => pins == [Some(&Value::Null); 2] && request.get("tabId").is_none(),
        false => {
            pins.iter().all(|pin| {
                pin.and_then(Value::as_str)
                    .is_some_and(|pin| !pin.is_empty())
            }) && (request.is_null() || request["tabId"] == frame["tabId"])
        }
    };
    let checks = [
        (frame["seq"].as_u64() > Some(0), "seq"),
        (ahead < Duration::from_secs(900), "a deadline too far ahead"),
        (name != "present", "an operation that it did not announce"),
        (
            request.is_null() || request["version"] == 1,
            "control's version",
        ),
        (
            needed.iter().all(|key| keys.contains(key))
                && keys
                    .iter()
                    .all(|key| needed.contains(key) || more.contains(key)),
            "malformed input",
        ),
        (pinned, "wrong tab fields"),
    ];
    checks
        .into_iter()
        .find(|(holds, _)| !holds)
        .map_or(Ok(()), |(_, why)| Err(why))
}

impl State {
    fn hear(&mut self, frame: &Value, generation: &Value) -> Result<(), &'static str> {
        if frame.get("generation").ok_or("no generation")? != generation {
            return Ok(());
        }
        let ids = [&frame["jobId"], &frame["attemptId"]]
            .map(|id| is_uuid(id).then(|| id.as_str().unwrap().to_owned()));
        let [Some(job), Some(attempt)] = ids else {
            return Err("malformed UUID");
        };
        let (key, mut content) = ((job, attempt), frame.clone());
        content["generation"].take();
        match (
            frame["type"].as_str().unwrap_or_default(),
            self.ledger.get_mut(&key),
        ) {
            ("command", Some((first, _, false))) if *first != content && !first.is_null() => {
                return Err("changed content");
            }
            ("command", Some((_, last, acked))) => {
                self.outbox.extend(last.clone().filter(|_| !*acked))
            }
            ("command", None) => {
                check_command(frame)?;
                if self.ledger.values().any(|(_, last, _)| last.is_none()) {
                    return Err("a second command while one runs");
                }
                self.outbox.push(event(&key, 1, "accepted", Value::Null));
                self.ran.push(name_and_params(frame).0.to_owned());
                self.ledger.insert(key, (content, None, false));
            }
            ("ack", Some((_, Some(last), acked))) if frame["seq"] == 2 => {
                (*acked, last["output"]) = (true, Value::Null)
            }
            ("ack", _) => {}
            ("cancel", _) if frame.as_object().unwrap().len() != 5 || frame["seq"] != 2 => {
                return Err("malformed cancel");
            }
            ("cancel", _) => {
                let (_, last, acked) = self.ledger.entry(key.clone()).or_default();
                *acked = false;
                self.outbox.push(
                    last.get_or_insert_with(|| event(&key, 2, "cancelled", Value::Null))
                        .clone(),
                );
            }
            _ => return Err("unknown type"),
        }
        Ok(())
    }

    fn work(&mut self) {
        let Some((command, ..)) = self
            .ledger
            .values()
            .find(|(_, last, _)| last.is_none())
            .cloned()
        else {
            return;
        };
        let (name, params) = name_and_params(&command);
        self.version += u32::from(name == "navigate");
        let tab = json!({"tabId": "t1", "tabVersion": format!("v{}", self.version), "url": params["url"], "title": "Shop", "active": true});
        let control = |value: Value| json!({"response": {"version": 1, "ok": true, "value": value}, "tab": tab});
        let output = match name {
            "click" if self.stalling => return,
            "tabs" => json!({"tabs": [{"tabId": "t0", "tabVersion": "x", "active": false}, tab]}),
            "navigate" => json!({"tab": tab}),
            "snapshot" => {
                json!({"page": {"title": "Shop", "text": "Hi", "elements": [{"selector": "#in", "tag": "button", "role": "", "label": "Login"}]}})
            }
            "tab.screenshot" => {
                control(json!({"type": "image", "mimeType": "image/png", "data": "UE5H"}))
            }
            "tab.snapshot" => control(json!({"text": "[e1] button"})),
            "tab.click" => {
                json!({"response": {"version": 1, "ok": false, "error": {"code": "STALE_DOCUMENT", "message": "No", "mayHaveCompleted": false}}})
            }
            _ => json!({"success": true}),
        };
        self.end_running("completed", output);
    }

    fn end_running(&mut self, state: &str, output: Value) {
        for (key, (_, last, _)) in self
            .ledger
            .iter_mut()
            .filter(|(_, (_, last, _))| last.is_none())
        {
            self.outbox
                .push(last.insert(event(key, 2, state, output.clone())).clone());
        }
    }

    pub fn is_settled(&self) -> bool {
        self.ledger.values().all(|(.., acked)| *acked)
    }
}
