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
    let listing = contact.plain("get-tabs", json!({}), false).await;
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
    let missing = || {
        Box::new(Report::because(
            Outcome::Refused,
            ErrorCode::BrowserTabNotFound,
            "this device has no such tab; `get-tabs` lists them",
        ))
    };
    tabs.find(is_called).cloned().ok_or_else(missing)
}

/// An app can write storage only for the page that it shows.
async fn load_session(contact: &Contact, session: &str) -> Report {
    let session: Value = session.parse().unwrap_or_default();
    let (Some(origin), Some(cookies), Some(items)) = (
        session["origin"].as_str(),
        session["cookies"].as_array(),
        session["items"].as_object(),
    ) else {
        return unsupported("that is no saved sign-in that this version can read; save it again");
    };
    if !items.is_empty() {
        let shown = contact
            .plain("get-current-url", json!({}), false)
            .await
            .bare_value()
            .unwrap_or_default();
        if url::Url::parse(shown["url"].as_str().unwrap_or_default())
            .map_or(true, |url| url.origin().ascii_serialization() != origin)
        {
            return unsupported(&format!(
                "this sign-in has local storage, which an app takes only on its site; navigate to \
                 {origin} first"
            ));
        }
    }
    let cookie = |cookie: &Value| {
        let mut cookie = cookie.clone();
        cookie["expires"] = cookie["expires"]
            .as_f64()
            .filter(|at| *at >= 0.0)
            .map(|at| iso((at * 1000.0) as u64))
            .into();
        cookie
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        ("set-cookie", cookie)
    };
    let item =
        |(key, value): (&String, &Value)| ("set-storage", json!({"key": key, "value": value}));
    let steps: Vec<_> = cookies
        .iter()
        .filter(|it| it.is_object())
        .map(cookie)
        .chain(items.iter().map(item))
        .collect();
    for (index, (path, body)) in steps.into_iter().enumerate() {
        let report = contact.plain(path, body, true).await;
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
