//! A site's sign-in, as something that can be carried to other devices.

use drover_engine::Cookie;
use drover_ops::operations::{Call, browser};
use drover_proto::{ErrorCode, limits::MAX_SESSION_BYTES};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    cookie_jar::{has_expired, is_within, reaches, site_address, write},
    executor::JobMethod,
};
use crate::{
    error::{Error, Result},
    job::{Change, Job, Reply},
};

const VERSION: u32 = 1;

/// This is a stored format, which the vault keeps.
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

impl JobMethod for browser::SaveSession {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.tab().await?;
        let site = site_address(self.url.as_ref().unwrap_or(&tab.state().url))?;
        let origin = site.origin().ascii_serialization();
        let host = site.host_str().unwrap_or_default();
        let mut cookies = tab.store.cookies().await?;
        cookies
            .retain(|cookie| self.all || reaches(cookie, host) || is_within(&cookie.domain, host));
        let (_hidden, page) = job.browser.open_empty_page(&tab.store, &site).await?;
        let items = page.local_storage().await?;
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
        Ok(value.into())
    }
}

impl JobMethod for browser::LoadSession {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let session = match serde_json::from_str::<Session>(&self.session) {
            Ok(session) if session.version <= VERSION => session,
            _ => {
                return Err(Error::invalid(
                    "that is no saved sign-in that this version can read; save it again",
                ));
            }
        };
        let tab = job.tab().await?;
        if !session.items.is_empty() {
            let site = site_address(&session.origin)?;
            let (_hidden, page) = job.browser.open_empty_page(&tab.store, &site).await?;
            job.change(Change::Store, page.fill_local_storage(&session.items))
                .await?;
        }
        let stored = write(job, &tab.store, &session.cookies).await?;
        let refused = stored.into_iter().filter(|stored| !stored).count();
        if refused > 0 {
            let message = format!(
                "the browser would not store {refused} of the {} cookies; sign in by hand",
                session.cookies.len()
            );
            return Err(Error::failed(ErrorCode::BrowserCookieError, message));
        }
        let mut value = session.summary();
        let expired = session.cookies.iter().filter(|cookie| has_expired(cookie));
        value["expired"] = expired.count().into();
        Ok(value.into())
    }
}
