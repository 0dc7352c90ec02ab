//! The rules of cookies, and writing them to a store.

use drover_engine::Cookie;
use drover_proto::ErrorCode;
use futures_util::future::join_all;
use url::Url;

use crate::{
    error::{Error, Result, excerpt},
    job::{Change, Job},
    tab::Store,
};

pub fn is_within(domain: &str, outer: &str) -> bool {
    let [domain, outer] =
        [domain, outer].map(|name| name.trim_start_matches('.').to_ascii_lowercase());
    domain == outer || domain.ends_with(&format!(".{outer}"))
}

pub fn reaches(cookie: &Cookie, host: &str) -> bool {
    cookie.domain == host || cookie.domain.starts_with('.') && is_within(host, &cookie.domain)
}

pub fn is_sent_to(cookie: &Cookie, url: &Url) -> bool {
    let under = url.path().strip_prefix(cookie.path.trim_end_matches('/'));
    reaches(cookie, url.host_str().unwrap_or_default())
        && under.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn is_same(a: &Cookie, b: &Cookie) -> bool {
    let domain = |cookie: &Cookie| cookie.domain.trim_start_matches('.').to_ascii_lowercase();
    a.name == b.name && a.path == b.path && a.value == b.value && domain(a) == domain(b)
}

pub fn has_expired(cookie: &Cookie) -> bool {
    (0.0..drover_proto::time::unix_ms() as f64 / 1000.0).contains(&cookie.expires)
}

/// Says of each cookie whether the store now has it as it was given. One bad cookie would spoil a
/// batch, so each goes alone.
pub async fn write(job: &Job, store: &Store, cookies: &[Cookie]) -> Result<Vec<bool>> {
    let writing = async {
        let set = |cookie| store.browser.set_cookie(store.id.as_ref(), cookie);
        // A browser drops some cookies without an error, so only reading them back tells.
        join_all(cookies.iter().map(set)).await;
        store.cookies().await
    };
    let stored = job.change(Change::Store, writing).await?;
    let took_effect =
        |cookie| stored.iter().any(|kept| is_same(kept, cookie)) != has_expired(cookie);
    Ok(cookies.iter().map(took_effect).collect())
}

pub fn site_address(text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if url.has_host() => Ok(url),
        _ => Err(Error::declined(
            ErrorCode::BrowserInvalidUrl,
            format!(
                "{:?} is no address of a site; write it like https://example.com/",
                excerpt(text)
            ),
        )),
    }
}
