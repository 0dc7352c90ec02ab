//! What a tab is made to pretend, and what it does by itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use wildmatch::WildMatch;

use super::Tab;
use crate::{
    cdp::{Event, Session},
    fault,
};

#[derive(Clone, Default)]
pub struct Settings {
    pub viewport: Option<Viewport>,
    pub position: Option<Position>,
    pub dialogs: Option<Answer>,
    pub rules: Arc<[Rule]>,
}

#[derive(Clone)]
pub enum Setting {
    Viewport(Option<Viewport>),
    Position(Option<Position>),
    Dialogs(Option<Answer>),
    Rules(Arc<[Rule]>),
}

#[derive(Clone, Copy)]
pub struct Viewport {
    /// Before any turn.
    pub size: (u32, u32),
    pub preset: Option<&'static str>,
    /// Set once it has been turned: whether to landscape.
    pub landscape: Option<bool>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Position {
    pub latitude: f64,
    pub longitude: f64,
    pub accuracy: f64,
}

#[derive(Clone)]
pub struct Answer {
    pub accept: bool,
    pub text: Option<String>,
}

/// What becomes of the requests whose address fits a pattern.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    pub pattern: String,
    action: Action,
    #[serde(default)]
    mock_response: Mock,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Action {
    Block,
    Mock,
    Allow,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
struct Mock {
    status: Option<u16>,
    headers: Map<String, Value>,
    body: Value,
}

impl Viewport {
    pub fn shown(self) -> (u32, u32) {
        let (short, long) = (self.size.0.min(self.size.1), self.size.0.max(self.size.1));
        self.landscape.map_or(self.size, |landscape| {
            if landscape {
                (long, short)
            } else {
                (short, long)
            }
        })
    }
}

impl Rule {
    /// Answers one address with a page.
    pub fn serving(address: &str, html: String) -> Self {
        let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
        let headers =
            json!({"content-type": "text/html; charset=utf-8", "content-security-policy": policy});
        let headers = headers.as_object().cloned().unwrap_or_default();
        let mock_response = Mock {
            status: None,
            headers,
            body: html.into(),
        };
        Self {
            pattern: address.to_owned(),
            action: Action::Mock,
            mock_response,
        }
    }

    /// Chromium would leave a request hanging on an answer that it cannot send.
    pub fn check(&self) -> Result<(), &'static str> {
        let Mock {
            status, headers, ..
        } = &self.mock_response;
        if status.is_some_and(|status| !(200..600).contains(&status)) {
            return Err("a mock's status must be from 200 to 599");
        }
        let fits = |(name, value): (&String, &Value)| {
            name.parse::<http::HeaderName>().is_ok()
                && text_of(value).parse::<http::HeaderValue>().is_ok()
        };
        headers
            .iter()
            .all(fits)
            .then_some(())
            .ok_or("a mock has a header that HTTP does not allow")
    }

    pub fn fits(&self, address: &str) -> bool {
        WildMatch::new(&self.pattern).matches(address)
    }

    /// Settles a held request and says how, unless it is to go on.
    pub fn settle(&self, browser: &Session, request: &str) -> Option<&'static str> {
        match self.action {
            Action::Allow => None,
            Action::Block => {
                browser.send(
                    "Fetch.failRequest",
                    json!({"requestId": request, "errorReason": "AccessDenied"}),
                );
                Some("blocked")
            }
            Action::Mock => {
                let Mock {
                    status,
                    headers,
                    body,
                } = &self.mock_response;
                let headers = headers
                    .iter()
                    .map(|(name, value)| json!({"name": name, "value": text_of(value)}));
                let answer = json!({
                    "requestId": request, "responseCode": status.unwrap_or(200), "responsePhrase": "Mocked",
                    "responseHeaders": headers.collect::<Vec<_>>(),
                    "body": data_encoding::BASE64.encode(text_of(body).as_bytes()),
                });
                browser.send("Fetch.fulfillRequest", answer);
                Some("mocked")
            }
        }
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl Settings {
    pub fn take(&mut self, setting: Setting) {
        match setting {
            Setting::Viewport(viewport) => self.viewport = viewport,
            Setting::Position(position) => self.position = position,
            Setting::Dialogs(answer) => self.dialogs = answer,
            Setting::Rules(rules) => self.rules = rules,
        }
    }

    pub(super) fn apply_to_frame(&self, session: &Session) {
        // What comes from the cache or a service worker is never held for the rules.
        session.send(
            "Network.setBypassServiceWorker",
            json!({"bypass": !self.rules.is_empty()}),
        );
        session.send(
            "Network.setCacheDisabled",
            json!({"cacheDisabled": !self.rules.is_empty()}),
        );
        // With no position a page is told that there is none, so the machine's own never shows.
        session.send(
            "Emulation.setGeolocationOverride",
            self.position.map_or(json!({}), |position| json!(position)),
        );
    }
}

impl Tab {
    /// For a new tab.
    pub fn adopt(&self, settings: &Settings) {
        self.notes().settings = settings.clone();
        if settings.viewport.is_some() {
            self.set(Setting::Viewport(settings.viewport));
        }
        if !settings.rules.is_empty() {
            self.set(Setting::Rules(settings.rules.clone()));
        }
        self.set(Setting::Position(settings.position));
    }

    /// Takes back whatever has been set since the tab had these settings.
    pub fn restore(&self, settings: &Settings) {
        self.set(Setting::Viewport(settings.viewport));
        self.set(Setting::Position(settings.position));
        self.set(Setting::Dialogs(settings.dialogs.clone()));
        self.set(Setting::Rules(settings.rules.clone()));
    }

    pub async fn is_fullscreen(&self) -> fault::Result<bool> {
        Ok(
            self.tell_browser("Browser.getWindowForTarget").await?["bounds"]["windowState"]
                == "fullscreen",
        )
    }

    pub async fn set_fullscreen(&self, wanted: bool) -> fault::Result<()> {
        if self.is_fullscreen().await? == wanted {
            return Ok(());
        }
        let window = self.tell_browser("Browser.getWindowForTarget").await?["windowId"].take();
        let bounds = json!({"windowState": if wanted { "fullscreen" } else { "normal" }});
        Ok(self
            .store
            .engine
            .run(
                "Browser.setWindowBounds",
                json!({"windowId": window, "bounds": bounds}),
            )
            .await?)
    }

    pub fn set(&self, setting: Setting) {
        let mut sessions = self.frame_sessions();
        sessions.push(self.session.clone());
        match &setting {
            Setting::Viewport(None) => self.send("Emulation.clearDeviceMetricsOverride", json!({})),
            Setting::Viewport(Some(viewport)) => {
                let (width, height) = viewport.shown();
                let (kind, angle) = if width > height {
                    ("landscapePrimary", 90)
                } else {
                    ("portraitPrimary", 0)
                };
                let metrics = json!({
                    "width": width, "height": height, "deviceScaleFactor": 0, "mobile": false,
                    "screenOrientation": {"type": kind, "angle": angle},
                });
                self.send("Emulation.setDeviceMetricsOverride", metrics);
            }
            Setting::Position(Some(_)) => {
                self.store.send(
                    "Browser.setPermission",
                    json!({"permission": {"name": "geolocation"}, "setting": "granted"}),
                );
            }
            Setting::Rules(rules) => {
                self.session.hold_requests(!rules.is_empty());
                sessions.iter().for_each(Session::notice_holding);
            }
            Setting::Position(None) | Setting::Dialogs(_) => {}
        }
        let settings = &mut self.notes().settings;
        settings.take(setting);
        sessions
            .iter()
            .for_each(|session| settings.apply_to_frame(session));
    }

    /// False if the dialog is to stay open.
    pub(super) fn answer_by_itself(&self, opening: &Event) -> bool {
        let Some(Answer { accept, text }) = self.notes().settings.dialogs.clone() else {
            return false;
        };
        let text = text.unwrap_or_else(|| text_of(&opening.raw()["defaultPrompt"]));
        // A job that navigates is not to be held by "Leave this page?".
        let accept = accept || opening.raw()["type"] == "beforeunload";
        self.send(
            "Page.handleJavaScriptDialog",
            json!({"accept": accept, "promptText": text}),
        );
        true
    }
}
