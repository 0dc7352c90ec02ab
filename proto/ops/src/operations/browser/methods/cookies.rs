//! Cookies and saved sign-ins.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetCookies {
    /// Those sent to this address; the page's unless given
    pub url: Option<String>,
    /// Only with this name
    pub name: Option<String>,
    /// Of every site
    #[serde(default)]
    pub all: bool,
    /// Of this domain and those under it
    pub domain: Option<String>,
    /// In this partition's store, instead of the tab's
    pub partition: Option<String>,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetCookies {
    const NAME: &str = "get-cookies";
    const HELP: &str = "Read cookies; history keeps none of their values";
    const ANSWERS: &str =
        "cookies[{name, value, domain, path, expires, httpOnly, secure, sameSite}], count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[Hidden::CookiesInResult];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetCookie {
    /// Its name
    pub name: String,
    /// Its value, which may hold {{secret:NAME}}
    pub value: String,
    /// The page's host unless given; a leading dot includes subdomains
    pub domain: Option<String>,
    /// / unless given
    pub path: Option<String>,
    /// Such as 2030-01-31T12:00:00Z; otherwise it ends with the browser
    pub expires: Option<String>,
    /// Hide it from scripts
    #[serde(default)]
    pub http_only: bool,
    /// Send it only over HTTPS
    #[serde(default)]
    pub secure: bool,
    /// Strict, Lax or None
    pub same_site: Option<String>,
    /// In this partition's store, instead of the tab's
    pub partition: Option<String>,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for SetCookie {
    const NAME: &str = "set-cookie";
    const HELP: &str = "Set a cookie; history does not keep its value";
    const ANSWERS: &str = "";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[Hidden::EnteredSecrets, Hidden::Param("value")];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetCookies {
    /// As get-cookies gives them
    #[schemars(length(max = 500))]
    pub cookies: Vec<Params>,
    /// In this partition's store, instead of the tab's
    pub partition: Option<String>,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for SetCookies {
    const NAME: &str = "set-cookies";
    const HELP: &str = "Set many cookies";
    const ANSWERS: &str = "set, failed[{index, name, domain, error}]";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[Hidden::EnteredSecrets, Hidden::CookieValues];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeleteCookies {
    /// With this name
    pub name: Option<String>,
    /// Of exactly this domain
    pub domain: Option<String>,
    /// Only among those sent to this address
    pub url: Option<String>,
    /// Whatever their name and domain
    #[serde(default)]
    pub delete_all: bool,
    /// In this partition's store, instead of the tab's
    pub partition: Option<String>,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for DeleteCookies {
    const NAME: &str = "delete-cookies";
    const HELP: &str = "Delete the cookies that match";
    const ANSWERS: &str = "deleted";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ClearCookies {
    /// In this partition's store, instead of the tab's
    pub partition: Option<String>,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for ClearCookies {
    const NAME: &str = "clear-cookies";
    const HELP: &str = "Delete all cookies";
    const ANSWERS: &str = "deleted";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct CopyCookies {
    /// {"partition":…}, {"tabId":…}, or {} for the default store
    pub from: Params,
    /// The same
    pub to: Params,
    /// Only those of this domain and those under it
    pub domain: Option<String>,
}

impl Method for CopyCookies {
    const NAME: &str = "copy-cookies";
    const HELP: &str = "Copy cookies between partitions";
    const ANSWERS: &str = "copied, failed[{name, domain, error}]";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SaveSession {
    /// The site; the page's unless given
    pub url: Option<String>,
    /// Take the cookies of every site, for a sign-in that spans several
    #[serde(default)]
    pub all: bool,
    #[serde(flatten)]
    pub time_limit: TimeLimit,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for SaveSession {
    const NAME: &str = "save-session";
    const HELP: &str = "Read a site's cookies and local storage, for `drover session`";
    const ANSWERS: &str = "origin, cookies, items, session";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[Hidden::CookiesInResult];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct LoadSession {
    /// As save-session gave it
    pub session: String,
    #[serde(flatten)]
    pub time_limit: TimeLimit,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for LoadSession {
    const NAME: &str = "load-session";
    const HELP: &str = "Put back what save-session read, for `drover session`";
    const ANSWERS: &str = "origin, cookies, items";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[
        Hidden::EnteredSecrets,
        Hidden::Param("session"),
        Hidden::FromSummary("session"),
    ];
    const REVISION: Revision = Revision::Any;
}
