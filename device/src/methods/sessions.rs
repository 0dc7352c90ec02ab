//! A site's sign-in, as something that can be carried to other devices.

use drover_engine::Cookie;
use drover_proto::{ErrorCode, limits::MAX_SESSION_BYTES};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Method,
    cookies::{self, address, is_within},
};
use crate::{
    error::{Error, Result},
    job::{Change, Job},
};

const VERSION: u32 = 1;

/// A stored format: the vault keeps it.
#[derive(Serialize, Deserialize)]
struct Session {
    version: u32,
    origin: String,
    cookies: Vec<Cookie>,
    items: Map<String, Value>,
}

impl Session {
    fn summary(&self) -> Value {
        json!({"origin": self.origin, "cookies": self.cookies.len(), "items": self.items.len()})
    }
}

pub async fn save(job: &Job, method: Method<'_>) -> Result<Value> {
    let tab = job.tab().await?;
    let site = address(method.text("url").unwrap_or(&tab.state().url))?;
    let (origin, host) = (
        site.origin().ascii_serialization(),
        site.host_str().unwrap_or_default(),
    );
    let mut cookies = tab.store.cookies().await?;
    cookies.retain(|cookie| {
        method.flag("all") == Some(true)
            || cookies::reaches(cookie, host)
            || is_within(&cookie.domain, host)
    });
    let (_hidden, page) = job.browser.open_empty_page(&tab.store, &site).await?;
    let items = page.call::<Value>("readStorage", &[json!({})]).await?["entries"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    if cookies.is_empty() && items.is_empty() {
        return Err(Error::failed(
            ErrorCode::BrowserNoSession,
            format!("the browser keeps nothing for {origin}; sign in there first"),
        ));
    }
    let session = Session {
        version: VERSION,
        origin,
        cookies,
        items,
    };
    let text = json!(session).to_string();
    if text.len() > MAX_SESSION_BYTES {
        let message = format!(
            "the site keeps more than {} KiB; clear what it does not need to sign in",
            MAX_SESSION_BYTES >> 10
        );
        return Err(Error::failed(ErrorCode::BrowserResultTooLarge, message));
    }
    let mut value = session.summary();
    value["session"] = text.into();
    Ok(value)
}

pub async fn load(job: &Job, method: Method<'_>) -> Result<Value> {
    let session = serde_json::from_str(method.words("session"))
        .ok()
        .filter(|session: &Session| session.version <= VERSION);
    let session = session.ok_or_else(|| {
        Error::invalid("that is no saved sign-in that this version can read; save it again")
    })?;
    let tab = job.tab().await?;
    if !session.items.is_empty() {
        let (_hidden, page) = job
            .browser
            .open_empty_page(&tab.store, &address(&session.origin)?)
            .await?;
        job.change(
            Change::Store,
            page.call::<Value>("fillStorage", &[json!("local"), json!(session.items)]),
        )
        .await?;
    }
    let refused = cookies::write(job, &tab.store, &session.cookies)
        .await?
        .into_iter()
        .filter(|stored| !stored)
        .count();
    if refused > 0 {
        let message = format!(
            "the browser would not store {refused} of the {} cookies; sign in by hand",
            session.cookies.len()
        );
        return Err(Error::failed(ErrorCode::BrowserCookieError, message));
    }
    let mut value = session.summary();
    value["expired"] = session
        .cookies
        .iter()
        .filter(|cookie| cookies::has_expired(cookie))
        .count()
        .into();
    Ok(value)
}
