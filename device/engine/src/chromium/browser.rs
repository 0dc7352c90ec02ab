//! Commands on the browser's own session. A store in memory is what DevTools calls a browser
//! context.

use std::path::Path;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cdp::{self, Session, text_at},
    proxy,
};
use crate::{
    browser::{Browser, Cookie, CookieJar, FrontTab, Permission, StoreId, Version},
    network::ProxyPorts,
    pending::Pending,
};

pub struct ChromiumBrowser(pub Session);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VersionAnswer {
    product: String,
    user_agent: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CreatedTarget {
    target_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CreatedContext {
    browser_context_id: String,
}

#[derive(Deserialize)]
struct Cookies {
    cookies: Vec<Cookie>,
}

fn in_store(store: Option<&StoreId>, mut params: Value) -> Value {
    if let Some(StoreId(id)) = store {
        params["browserContextId"] = id.as_str().into();
    }
    params
}

impl Browser for ChromiumBrowser {
    fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    fn version(&self) -> Pending<Version> {
        self.0
            .request("Browser.getVersion", json!({}), |answer: VersionAnswer| {
                Version {
                    product: answer.product,
                    user_agent: answer.user_agent,
                }
            })
    }

    fn front_tabs(&self) -> Pending<Vec<FrontTab>> {
        let params = json!({"filter": [{"type": "tab"}]});
        self.0
            .request("Target.getTargets", params, |answer: Value| {
                let tabs = answer["targetInfos"].as_array().into_iter().flatten();
                tabs.filter(|tab| tab["embedderData"]["tabActive"] == true)
                    .map(|tab| FrontTab {
                        id: text_at(tab, "/targetId").to_owned(),
                        url: text_at(tab, "/url").to_owned(),
                    })
                    .collect()
            })
    }

    fn open_tab(&self, store: Option<&StoreId>, url: &str) -> Pending<String> {
        let params = in_store(store, json!({"url": url}));
        self.0
            .request("Target.createTarget", params, |made: CreatedTarget| {
                made.target_id
            })
    }

    fn create_store(&self, proxy: Option<ProxyPorts>) -> Pending<StoreId> {
        let params = proxy.map_or(json!({}), proxy::context_options);
        self.0.request(
            "Target.createBrowserContext",
            params,
            |made: CreatedContext| StoreId(made.browser_context_id),
        )
    }

    fn remove_store(&self, store: &StoreId) {
        let params = in_store(Some(store), json!({}));
        self.0.send("Target.disposeBrowserContext", params);
    }

    fn cookies(&self, store: Option<&StoreId>) -> Pending<Vec<Cookie>> {
        let params = in_store(store, json!({}));
        self.0
            .request("Storage.getCookies", params, |jar: Cookies| jar.cookies)
    }

    fn set_cookie(&self, store: Option<&StoreId>, cookie: &Cookie) -> Pending<()> {
        let params = in_store(store, json!({"cookies": [cookie]}));
        self.0.command("Storage.setCookies", params)
    }

    fn export_cookies(&self, store: Option<&StoreId>) -> Pending<CookieJar> {
        self.0
            .request("Storage.getCookies", in_store(store, json!({})), CookieJar)
    }

    fn import_cookies(&self, store: Option<&StoreId>, CookieJar(jar): CookieJar) -> Pending<()> {
        let session = self.0.clone();
        let store = store.cloned();
        let set = move |jar| session.run("Storage.setCookies", in_store(store.as_ref(), jar));
        let all_at_once = set(jar.clone());
        Pending::new(async move {
            if all_at_once.await.is_err() {
                // One cookie that Chromium no longer takes spoils the batch.
                let cookies = jar["cookies"].as_array().into_iter().flatten();
                join_all(cookies.map(|cookie| set(json!({"cookies": [cookie]})))).await;
            }
            Ok::<_, cdp::Error>(())
        })
    }

    fn grant(
        &self,
        store: Option<&StoreId>,
        permission: Permission,
        origin: Option<&str>,
    ) -> Pending<()> {
        let name = match permission {
            Permission::ClipboardRead => "clipboard-read",
            Permission::ClipboardWrite => "clipboard-write",
            Permission::Geolocation => "geolocation",
        };
        let mut params = json!({"permission": {"name": name}, "setting": "granted"});
        if let Some(origin) = origin {
            params["origin"] = origin.into();
        }
        self.0
            .command("Browser.setPermission", in_store(store, params))
    }

    fn allow_downloads(&self, store: Option<&StoreId>, folder: &Path) -> Pending<()> {
        let params =
            json!({"behavior": "allowAndName", "downloadPath": folder, "eventsEnabled": true});
        self.0
            .command("Browser.setDownloadBehavior", in_store(store, params))
    }

    fn cancel_download(&self, store: Option<&StoreId>, id: &str) {
        let params = in_store(store, json!({"guid": id}));
        self.0.send("Browser.cancelDownload", params);
    }
}
