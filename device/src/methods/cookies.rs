//! Cookies.

use drover_engine::Cookie;
use drover_proto::{ErrorCode, time::iso};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Method, parse_time};
use crate::{
    browser::StoreClaim,
    error::{Error, Result, excerpt},
    job::{Change, Job},
    tab::Store,
};

/// As Kelpie does.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Given {
    name: String,
    value: String,
    domain: Option<String>,
    path: Option<String>,
    expires: Option<String>,
    http_only: Option<bool>,
    secure: Option<bool>,
    same_site: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Whose {
    partition: Option<String>,
    tab_id: Option<String>,
}

/// A store, and the address of the page that stands for it.
struct Place {
    store: Store,
    page: Option<Url>,
    _claim: Option<StoreClaim>,
}

const LONG_AGO: f64 = 1.0;

pub fn is_within(domain: &str, outer: &str) -> bool {
    let [domain, outer] =
        [domain, outer].map(|name| name.trim_start_matches('.').to_ascii_lowercase());
    domain == outer || domain.ends_with(&format!(".{outer}"))
}

pub fn reaches(cookie: &Cookie, host: &str) -> bool {
    cookie.domain == host || cookie.domain.starts_with('.') && is_within(host, &cookie.domain)
}

fn is_sent_to(cookie: &Cookie, url: &Url) -> bool {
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

fn describe(cookie: &Cookie) -> Value {
    json!({
        "name": cookie.name, "value": cookie.value, "domain": cookie.domain, "path": cookie.path,
        "expires": (cookie.expires >= 0.0).then(|| iso((cookie.expires * 1000.0) as u64)),
        "httpOnly": cookie.http_only, "secure": cookie.secure,
        "sameSite": cookie.same_site.as_deref().unwrap_or("Unspecified"),
    })
}

impl Given {
    fn check(self, page: Option<&Url>) -> std::result::Result<Cookie, String> {
        let host = page.and_then(Url::host_str).map(str::to_owned);
        let same_site = match self
            .same_site
            .unwrap_or_default()
            .to_ascii_lowercase()
            .as_str()
        {
            "" | "unspecified" => None,
            word => {
                let known = ["Strict", "Lax", "None"]
                    .into_iter()
                    .find(|known| known.eq_ignore_ascii_case(word));
                Some(
                    known
                        .ok_or("`sameSite` must be Strict, Lax or None")?
                        .to_owned(),
                )
            }
        };
        let expires = self.expires.as_deref().map(parse_time).transpose()?;
        Ok(Cookie {
            name: self.name,
            value: self.value,
            domain: self
                .domain
                .or(host)
                .ok_or("the tab shows no site; give the cookie a `domain`")?,
            path: self.path.unwrap_or_else(|| "/".to_owned()),
            expires: expires.map_or(-1.0, |ms| (ms as f64 / 1000.0).max(LONG_AGO)),
            http_only: self.http_only.unwrap_or(false),
            secure: self.secure.unwrap_or(false),
            same_site,
            partition_key: None,
        })
    }
}

/// Says of each whether the store now has it. One bad cookie would spoil a batch, so each goes
/// alone.
pub async fn write(job: &Job, store: &Store, cookies: &[Cookie]) -> Result<Vec<bool>> {
    let writing = async {
        let calls: Vec<_> = cookies
            .iter()
            .map(|cookie| store.browser.set_cookie(store.id.as_ref(), cookie))
            .collect();
        futures_util::future::join_all(calls).await;
        store.cookies().await
    };
    let stored = job.change(Change::Store, writing).await?;
    Ok(cookies
        .iter()
        .map(|cookie| stored.iter().any(|kept| is_same(kept, cookie)) != has_expired(cookie))
        .collect())
}

async fn partition(job: &Job, id: Option<&str>) -> Result<Place> {
    let claim = match id.map(|id| (id, job.browser.find_partition(id))) {
        None => job.default_store().await?,
        Some((id, Some(persistent))) => job.browser.partition(id, persistent).await?,
        Some((id, None)) => {
            let message = format!(
                "there is no partition {:?}; `new-tab --partition` makes one",
                excerpt(id)
            );
            return Err(Error::declined(ErrorCode::BrowserInvalidPartition, message));
        }
    };
    Ok(Place {
        store: claim.store.clone(),
        page: None,
        _claim: Some(claim),
    })
}

async fn place(job: &Job, method: Method<'_>) -> Result<Place> {
    match (method.text("partition"), job.names_tab()) {
        (Some(_), true) => Err(Error::invalid("give `partition` or `tabId`, not both")),
        (Some(id), false) => partition(job, Some(id)).await,
        (None, _) => {
            let tab = job.shared_tab().await?;
            let page = Url::parse(&tab.state().url).ok().filter(Url::has_host);
            Ok(Place {
                store: tab.store.clone(),
                page,
                _claim: None,
            })
        }
    }
}

pub fn address(text: &str) -> Result<Url> {
    let message = || {
        format!(
            "{:?} is no address of a site; write it like https://example.com/",
            excerpt(text)
        )
    };
    Url::parse(text)
        .ok()
        .filter(Url::has_host)
        .ok_or_else(|| Error::declined(ErrorCode::BrowserInvalidUrl, message()))
}

pub async fn get(job: &Job, method: Method<'_>) -> Result<Value> {
    let (place, all, domain) = (
        place(job, method).await?,
        method.flag("all") == Some(true),
        method.text("domain"),
    );
    let of_page = !all && domain.is_none() && method.text("partition").is_none();
    let url = method.text("url").map(address).transpose()?;
    let mut cookies = place.store.cookies().await?;
    cookies.retain(|cookie| {
        url.as_ref()
            .or(place.page.as_ref().filter(|_| of_page))
            .map_or(!of_page, |url| is_sent_to(cookie, url))
            && domain.is_none_or(|domain| is_within(&cookie.domain, domain))
            && method.text("name").is_none_or(|name| cookie.name == name)
    });
    let mut value =
        json!({"cookies": cookies.iter().map(describe).collect::<Value>(), "count": cookies.len()});
    if all {
        value["complete"] = true.into();
    }
    Ok(value)
}

pub async fn set_one(job: &Job, method: Method<'_>) -> Result<Value> {
    let place = place(job, method).await?;
    let cookie = method
        .call
        .parse::<Given>()
        .map_err(Error::invalid)?
        .check(place.page.as_ref())
        .map_err(Error::invalid)?;
    if write(job, &place.store, &[cookie]).await? != [true] {
        let message = "the browser would not store the cookie; check its name, domain and size, \
                       and that SameSite None has `secure`";
        return Err(Error::failed(ErrorCode::BrowserCookieError, message));
    }
    Ok(json!({}))
}

pub async fn set_many(job: &Job, method: Method<'_>) -> Result<Value> {
    let (place, given) = (
        place(job, method).await?,
        method.parse::<Vec<Value>>("cookies")?,
    );
    let check = |given: &Value| {
        Given::deserialize(given)
            .ok()?
            .check(place.page.as_ref())
            .ok()
    };
    let checked: Vec<Option<Cookie>> = given.iter().map(check).collect();
    let mut stored = write(
        job,
        &place.store,
        &checked.iter().flatten().cloned().collect::<Vec<_>>(),
    )
    .await?
    .into_iter();
    let failure = |(index, cookie): (usize, &Option<Cookie>)| {
        let error = match cookie {
            None => "INVALID_COOKIE",
            Some(_) => stored
                .next()
                .filter(|stored| !stored)
                .map(|_| "NOT_STORED")?,
        };
        Some(
            json!({"index": index, "name": given[index]["name"], "domain": given[index]["domain"], "error": error}),
        )
    };
    let failed: Vec<Value> = checked.iter().enumerate().filter_map(failure).collect();
    Ok(json!({"set": given.len() - failed.len(), "failed": failed}))
}

pub async fn delete(job: &Job, method: Method<'_>) -> Result<Value> {
    let (name, domain, url) = (
        method.text("name"),
        method.text("domain"),
        method.text("url").map(address).transpose()?,
    );
    let all = method.name() == "clear-cookies" || method.flag("deleteAll") == Some(true);
    let place = place(job, method).await?;
    let mut doomed = place.store.cookies().await?;
    doomed.retain(|cookie| {
        let named = name.is_none_or(|name| cookie.name == name)
            && domain.is_none_or(|domain| {
                is_within(&cookie.domain, domain) && is_within(domain, &cookie.domain)
            });
        (all || named && name.or(domain).is_some())
            && url.as_ref().is_none_or(|url| is_sent_to(cookie, url))
    });
    doomed
        .iter_mut()
        .for_each(|cookie| cookie.expires = LONG_AGO);
    let gone = write(job, &place.store, &doomed).await?;
    Ok(json!({"deleted": gone.into_iter().filter(|gone| *gone).count()}))
}

pub async fn copy(job: &Job, method: Method<'_>) -> Result<Value> {
    let end = async |name| match method.parse::<Whose>(name)? {
        Whose {
            tab_id: Some(tab),
            partition: None,
        } => Ok(Place {
            store: job.tab_called(&tab).await?.store.clone(),
            page: None,
            _claim: None,
        }),
        Whose {
            tab_id: None,
            partition: id,
        } => partition(job, id.as_deref()).await,
        Whose { .. } => Err(Error::invalid(format!(
            "give `{name}` a `partition` or a `tabId`, not both"
        ))),
    };
    let (from, to) = (end("from").await?, end("to").await?);
    if from.store.is(&to.store) {
        return Err(Error::invalid(
            "`from` and `to` are the same store; name two partitions",
        ));
    }
    let mut cookies = from.store.cookies().await?;
    cookies.retain(|cookie| {
        method
            .text("domain")
            .is_none_or(|domain| is_within(&cookie.domain, domain))
    });
    let stored = write(job, &to.store, &cookies).await?;
    let lost = cookies.iter().zip(stored).filter(|(_, stored)| !stored);
    let failed: Vec<Value> = lost
        .map(|(it, _)| json!({"name": it.name, "domain": it.domain, "error": "NOT_STORED"}))
        .collect();
    Ok(json!({"copied": cookies.len() - failed.len(), "failed": failed}))
}
