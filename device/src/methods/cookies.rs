//! Cookies.

use drover_engine::Cookie;
use drover_ops::operations::{Call, Params, browser};
use drover_proto::{ErrorCode, time::iso};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{
    cookie_jar::{is_sent_to, is_within, site_address, write},
    executor::JobMethod,
    time::parse_time,
};
use crate::{
    browser::StoreClaim,
    dialect::parse_param,
    error::{Error, Result, excerpt},
    job::{Job, Reply},
    tab::Store,
};

/// A cookie that is given this time of expiry, in Unix seconds, is deleted.
const LONG_AGO: f64 = 1.0;

/// A cookie as Kelpie's clients give it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GivenCookie {
    name: String,
    value: String,
    domain: Option<String>,
    path: Option<String>,
    expires: Option<String>,
    http_only: Option<bool>,
    secure: Option<bool>,
    same_site: Option<String>,
}

/// One end of `copy-cookies`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct StoreName {
    partition: Option<String>,
    tab_id: Option<String>,
}

struct CookieStore {
    store: Store,
    /// If a tab stands for the store, this is the site that it shows.
    page: Option<Url>,
    _claim: Option<StoreClaim>,
}

impl GivenCookie {
    fn check(self, page: Option<&Url>) -> Result<Cookie> {
        let same_site = match self
            .same_site
            .unwrap_or_default()
            .to_ascii_lowercase()
            .as_str()
        {
            "" | "unspecified" => None,
            "strict" => Some("Strict"),
            "lax" => Some("Lax"),
            "none" => Some("None"),
            _ => return Err(Error::invalid("`sameSite` must be Strict, Lax or None")),
        };
        let expires = match &self.expires {
            Some(time) => (parse_time(time)? as f64 / 1000.0).max(LONG_AGO),
            None => -1.0,
        };
        let host = page.and_then(Url::host_str).map(str::to_owned);
        let Some(domain) = self.domain.or(host) else {
            return Err(Error::invalid(
                "the tab shows no site; give the cookie a `domain`",
            ));
        };
        Ok(Cookie {
            name: self.name,
            value: self.value,
            domain,
            path: self.path.unwrap_or_else(|| "/".to_owned()),
            expires,
            http_only: self.http_only.unwrap_or(false),
            secure: self.secure.unwrap_or(false),
            same_site: same_site.map(str::to_owned),
            partition_key: None,
        })
    }
}

impl CookieStore {
    /// Returns the store of the partition, or else that of the job's tab.
    async fn of_job(job: &Job, partition: Option<&str>) -> Result<Self> {
        if partition.is_some() {
            if job.names_tab() {
                return Err(Error::invalid("give `partition` or `tabId`, not both"));
            }
            return Self::of_partition(job, partition).await;
        }
        let tab = job.shared_tab().await?;
        Ok(Self {
            store: tab.store.clone(),
            page: Url::parse(&tab.state().url).ok().filter(Url::has_host),
            _claim: None,
        })
    }

    async fn of_partition(job: &Job, id: Option<&str>) -> Result<Self> {
        let claim = match id {
            None => job.default_store().await?,
            Some(id) => {
                let Some(persistent) = job.browser.find_partition(id) else {
                    let message = format!(
                        "there is no partition {:?}; `new-tab --partition` makes one",
                        excerpt(id)
                    );
                    return Err(Error::declined(ErrorCode::BrowserInvalidPartition, message));
                };
                job.browser.partition(id, persistent).await?
            }
        };
        Ok(Self {
            store: claim.store.clone(),
            page: None,
            _claim: Some(claim),
        })
    }

    async fn named(job: &Job, param: &str, given: &Params) -> Result<Self> {
        let name: StoreName = parse_param(param, given)?;
        match (name.tab_id, name.partition) {
            (Some(tab), None) => Ok(Self {
                store: job.tab_called(&tab).await?.store.clone(),
                page: None,
                _claim: None,
            }),
            (None, partition) => Self::of_partition(job, partition.as_deref()).await,
            (Some(_), Some(_)) => Err(Error::invalid(format!(
                "give `{param}` a `partition` or a `tabId`, not both"
            ))),
        }
    }
}

fn describe(cookie: &Cookie) -> Value {
    json!({
        "name": cookie.name, "value": cookie.value, "domain": cookie.domain, "path": cookie.path,
        "expires": (cookie.expires >= 0.0).then(|| iso((cookie.expires * 1000.0) as u64)),
        "httpOnly": cookie.http_only, "secure": cookie.secure,
        "sameSite": cookie.same_site.as_deref().unwrap_or("Unspecified"),
    })
}

impl JobMethod for browser::GetCookies {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let source = CookieStore::of_job(job, self.partition.as_deref()).await?;
        let url = self.url.as_deref().map(site_address).transpose()?;
        let is_for_page = !self.all && self.domain.is_none() && self.partition.is_none();
        let mut cookies = source.store.cookies().await?;
        cookies.retain(|cookie| {
            let is_in_scope = match (&url, &source.page) {
                (Some(url), _) => is_sent_to(cookie, url),
                (None, Some(page)) if is_for_page => is_sent_to(cookie, page),
                (None, _) => !is_for_page,
            };
            is_in_scope
                && self
                    .domain
                    .as_ref()
                    .is_none_or(|domain| is_within(&cookie.domain, domain))
                && self.name.as_ref().is_none_or(|name| cookie.name == *name)
        });
        let described: Value = cookies.iter().map(describe).collect();
        let mut value = json!({"cookies": described, "count": cookies.len()});
        if self.all {
            value["complete"] = true.into();
        }
        Ok(value.into())
    }
}

impl JobMethod for browser::SetCookie {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let target = CookieStore::of_job(job, self.partition.as_deref()).await?;
        // Its parameters are those of one item of `set-cookies`.
        let given: GivenCookie = call.parse().map_err(Error::invalid)?;
        let cookie = given.check(target.page.as_ref())?;
        if write(job, &target.store, &[cookie]).await? != [true] {
            let message = "the browser would not store the cookie; check its name, domain and \
                           size, and that SameSite None has `secure`";
            return Err(Error::failed(ErrorCode::BrowserCookieError, message));
        }
        Ok(json!({}).into())
    }
}

impl JobMethod for browser::SetCookies {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let target = CookieStore::of_job(job, self.partition.as_deref()).await?;
        // A cookie that is not valid is reported by its index, and keeps no other from being set.
        let check = |given| {
            GivenCookie::deserialize(given)
                .ok()?
                .check(target.page.as_ref())
                .ok()
        };
        let checked: Vec<Option<Cookie>> = self.cookies.iter().map(check).collect();
        let valid: Vec<Cookie> = checked.iter().flatten().cloned().collect();
        let mut stored = write(job, &target.store, &valid).await?.into_iter();
        let mut failed = Vec::new();
        for (index, given) in self.cookies.iter().enumerate() {
            let error = match checked[index] {
                None => "INVALID_COOKIE",
                Some(_) if stored.next() == Some(false) => "NOT_STORED",
                Some(_) => continue,
            };
            failed.push(json!({
                "index": index, "name": given.get("name"), "domain": given.get("domain"),
                "error": error,
            }));
        }
        Ok(json!({"set": self.cookies.len() - failed.len(), "failed": failed}).into())
    }
}

impl JobMethod for browser::DeleteCookies {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let url = self.url.as_deref().map(site_address).transpose()?;
        let is_named = |cookie: &Cookie| {
            let is_its_domain = |domain: &String| {
                is_within(&cookie.domain, domain) && is_within(domain, &cookie.domain)
            };
            (self.name.is_some() || self.domain.is_some())
                && self.name.as_ref().is_none_or(|name| cookie.name == *name)
                && self.domain.as_ref().is_none_or(is_its_domain)
        };
        delete(job, self.partition.as_deref(), |cookie| {
            (self.delete_all || is_named(cookie))
                && url.as_ref().is_none_or(|url| is_sent_to(cookie, url))
        })
        .await
    }
}

impl JobMethod for browser::ClearCookies {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        delete(job, self.partition.as_deref(), |_| true).await
    }
}

async fn delete(
    job: &Job,
    partition: Option<&str>,
    fits: impl Fn(&Cookie) -> bool,
) -> Result<Reply> {
    let target = CookieStore::of_job(job, partition).await?;
    let mut cookies = target.store.cookies().await?;
    cookies.retain(fits);
    for cookie in &mut cookies {
        cookie.expires = LONG_AGO;
    }
    let gone = write(job, &target.store, &cookies).await?;
    Ok(json!({"deleted": gone.into_iter().filter(|gone| *gone).count()}).into())
}

impl JobMethod for browser::CopyCookies {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let from = CookieStore::named(job, "from", &self.from).await?;
        let to = CookieStore::named(job, "to", &self.to).await?;
        if from.store.is(&to.store) {
            return Err(Error::invalid(
                "`from` and `to` are the same store; name two partitions",
            ));
        }
        let mut cookies = from.store.cookies().await?;
        if let Some(domain) = &self.domain {
            cookies.retain(|cookie| is_within(&cookie.domain, domain));
        }
        let stored = write(job, &to.store, &cookies).await?;
        let mut failed = Vec::new();
        for (cookie, is_stored) in cookies.iter().zip(stored) {
            if !is_stored {
                failed.push(
                    json!({"name": cookie.name, "domain": cookie.domain, "error": "NOT_STORED"}),
                );
            }
        }
        Ok(json!({"copied": cookies.len() - failed.len(), "failed": failed}).into())
    }
}
