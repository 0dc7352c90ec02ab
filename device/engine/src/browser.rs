//! Commands to a browser as a whole, and to its stores of cookies and storage.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{network::ProxyPorts, pending::Pending};

/// The connection to one running browser. It answers even when a page does not.
///
/// Wherever a method takes a `store`, `None` means the default one, which is kept in the profile.
pub trait Browser: Send + Sync {
    /// Once this is true, every command fails.
    fn is_closed(&self) -> bool;

    fn version(&self) -> Pending<Version>;

    /// Lists the tab in front of each window, as far as the engine can tell.
    fn front_tabs(&self) -> Pending<Vec<FrontTab>>;

    /// Opens a tab and returns its id. The tab itself comes as an event, possibly later.
    fn open_tab(&self, store: Option<&StoreId>, url: &str) -> Pending<String>;

    /// Makes a store that is only in memory. Without a proxy of its own it uses the browser's.
    fn create_store(&self, proxy: Option<ProxyPorts>) -> Pending<StoreId>;

    /// Ends a store that is only in memory, and closes its tabs.
    fn remove_store(&self, store: &StoreId);

    fn cookies(&self, store: Option<&StoreId>) -> Pending<Vec<Cookie>>;

    /// A cookie that has expired deletes the stored one of the same name and place.
    fn set_cookie(&self, store: Option<&StoreId>, cookie: &Cookie) -> Pending<()>;

    fn export_cookies(&self, store: Option<&StoreId>) -> Pending<CookieJar>;

    /// Leaves out any cookie that the browser no longer takes.
    fn import_cookies(&self, store: Option<&StoreId>, jar: CookieJar) -> Pending<()>;

    /// Without an origin, every site in the store gets the permission.
    fn grant(
        &self,
        store: Option<&StoreId>,
        permission: Permission,
        origin: Option<&str>,
    ) -> Pending<()>;

    /// Each file is named by its download's id, so that a page has no say in a path.
    fn allow_downloads(&self, store: Option<&StoreId>, folder: &Path) -> Pending<()>;

    fn cancel_download(&self, store: Option<&StoreId>, id: &str);
}

/// Names a store of cookies and storage. BiDi calls it a user context.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoreId(pub(crate) String);

#[derive(Debug, Clone)]
pub struct Version {
    pub product: String,
    pub user_agent: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FrontTab {
    /// This tells one front tab from another, but it need not be the id of the [`crate::Tab`].
    pub id: String,
    pub url: String,
}

#[derive(Debug, Clone, Copy)]
pub enum Permission {
    ClipboardRead,
    ClipboardWrite,
    Geolocation,
}

/// Its JSON is a stored format, because saved sign-ins hold it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cookie {
    pub name: String,
    pub value: String,
    pub domain: String,
    pub path: String,
    /// The time is in Unix seconds, and negative for a cookie that ends with the browser.
    pub expires: f64,
    pub http_only: bool,
    pub secure: bool,
    /// `Strict`, `Lax` or `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_site: Option<String>,
    /// Only the engine that gave this can read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_key: Option<Value>,
}

/// All of a store's cookies, with the engine's own attributes that [`Cookie`] has no room for.
pub struct CookieJar(pub(crate) Value);
