//! What must be done for Kelpie's own apps, which ignore whatever they do not know.

use drover_ops::operations::{Call, browser::ACTIVE_TAB};
use drover_proto::{
    ErrorCode,
    time::iso,
    v1::{Outcome, Report},
};
use serde_json::{Value, json};

use super::Contact;

/// A phone would ignore these, and do something else than was asked.
const DROVERS_OWN: &[&str] = &["add", "askFirst", "document", "nth", "partial", "video"];

pub fn unsupported(why: &str) -> Report {
    Report::because(Outcome::Refused, ErrorCode::Unsupported, why)
}

pub async fn call(contact: &Contact, call: &Call) -> Report {
    let name = call.operation.name;
    if let Some(own) = DROVERS_OWN
        .iter()
        .find(|own| call.params.contains_key(**own))
    {
        return unsupported(&format!("Kelpie's apps have no `{own}`; leave it out"));
    }
    let mut call = call.clone();
    let inner = call
        .params
        .get("request")
        .and_then(|request| request.get("tabId"));
    if let Some(wanted) = call.params.get("tabId").or(inner).and_then(Value::as_str) {
        let tab = match find_tab(contact, wanted).await {
            Ok(tab) => tab,
            Err(report) => return *report,
        };
        let is_phone = ["ios", "android"].contains(&contact.device.platform.as_str());
        if is_phone
            && tab["active"] != true
            && !["switch-tab", "close-tab", "control"].contains(&name)
        {
            return unsupported("a phone acts only on its active tab; `switch-tab` first");
        }
        call.params.insert("tabId".to_owned(), tab["id"].clone());
    }
    match name {
        "load-session" => {
            load_session(contact, call.params["session"].as_str().unwrap_or_default()).await
        }
        _ => contact.call(&call).await,
    }
}

async fn find_tab(contact: &Contact, wanted: &str) -> Result<Value, Box<Report>> {
    let listing = contact.call_method("get-tabs", json!({}), false).await;
    let Some(value) = listing.bare_value().filter(|_| listing.error.is_none()) else {
        return Err(Box::new(listing));
    };
    // A Mac with several windows lists the tabs of each.
    let windows = value["windows"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&value]);
    let mut tabs = windows.flat_map(|window| window["tabs"].as_array().into_iter().flatten());
    let is_called = |tab: &&Value| match wanted.eq_ignore_ascii_case(ACTIVE_TAB) {
        true => tab["active"] == true,
        false => ["id", "name"].iter().any(|key| {
            tab[key]
                .as_str()
                .is_some_and(|own| own.eq_ignore_ascii_case(wanted))
        }),
    };
    match tabs.find(is_called) {
        Some(tab) => Ok(tab.clone()),
        None => Err(Box::new(Report::because(
            Outcome::Refused,
            ErrorCode::BrowserTabNotFound,
            "this device has no such tab; `get-tabs` lists them",
        ))),
    }
}

/// An app can write storage only for the page that it shows.
async fn load_session(contact: &Contact, session: &str) -> Report {
    const UNREADABLE: &str = "that is no saved sign-in that this version can read; save it again";
    let Ok(session) = session.parse::<Value>() else {
        return unsupported(UNREADABLE);
    };
    let (Some(origin), Some(cookies), Some(items)) = (
        session["origin"].as_str(),
        session["cookies"].as_array(),
        session["items"].as_object(),
    ) else {
        return unsupported(UNREADABLE);
    };
    if !items.is_empty() && shown_origin(contact).await.as_deref() != Some(origin) {
        return unsupported(&format!(
            "this sign-in has local storage, which an app takes only on its site; navigate to \
             {origin} first"
        ));
    }
    let mut steps = Vec::new();
    for cookie in cookies.iter().filter_map(Value::as_object) {
        steps.push(("set-cookie", cookie_for_app(cookie.clone())));
    }
    for (key, value) in items {
        steps.push(("set-storage", json!({"key": key, "value": value})));
    }
    for (index, (path, body)) in steps.into_iter().enumerate() {
        let report = contact.call_method(path, body, true).await;
        match report.outcome() {
            Outcome::Succeeded => {}
            Outcome::Refused | Outcome::Undelivered if index > 0 => {
                return Report {
                    outcome: Outcome::Failed.into(),
                    ..report
                };
            }
            _ => return report,
        }
    }
    let value =
        json!({"success": true, "origin": origin, "cookies": cookies.len(), "items": items.len()});
    Report {
        value: value.to_string(),
        ..Report::of(Outcome::Succeeded)
    }
}

/// The origin of the page that the app shows, if it says.
async fn shown_origin(contact: &Contact) -> Option<String> {
    let shown = contact
        .call_method("get-current-url", json!({}), false)
        .await
        .bare_value()?;
    let url = url::Url::parse(shown["url"].as_str()?).ok()?;
    Some(url.origin().ascii_serialization())
}

/// An app takes the expiry as a date, and no field that is null.
fn cookie_for_app(mut cookie: serde_json::Map<String, Value>) -> Value {
    if let Some(expires) = cookie.get_mut("expires") {
        *expires = match expires.as_f64() {
            Some(seconds) if seconds >= 0.0 => iso((seconds * 1000.0) as u64).into(),
            _ => Value::Null,
        };
    }
    cookie.retain(|_, value| !value.is_null());
    cookie.into()
}
