//! A browser program, and the processes that are started from it.

use std::{path::Path, sync::Arc};

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::{
    browser::Browser,
    event::Listener,
    network::{ConnectError, LoadError, ProxyPorts, ScriptHost, UpstreamProxies},
};

/// A browser program that is installed on this machine. Several of its processes may run at once.
pub trait Engine: Send + Sync {
    /// The engine's name in lower case, as in a device's `engine` label.
    fn name(&self) -> &'static str;

    /// Fails if the machine has proxy settings for this browser that the device cannot follow.
    fn check_machine_settings(
        &self,
        upstream: UpstreamProxies,
    ) -> BoxFuture<'_, anyhow::Result<()>>;

    /// Starts a browser that has no tabs, in place of any that still holds the profile.
    fn launch<'a>(
        &'a self,
        options: LaunchOptions<'a>,
    ) -> BoxFuture<'a, anyhow::Result<Box<dyn Process>>>;

    /// Opens a small window in a browser process of its own, which reaches no network.
    fn open_panel<'a>(
        &'a self,
        profile: &'a Path,
        page: PanelPage,
    ) -> BoxFuture<'a, anyhow::Result<Box<dyn Panel>>>;

    /// Lists everything that can open a WebSocket, in all of this engine's browsers.
    fn script_hosts(&self) -> Vec<Box<dyn ScriptHost>>;

    /// Stops the workers that the engine keeps alive only because it is being driven. Call it about
    /// once a minute.
    fn stop_unused_workers(&self);

    /// Words a failure of the device's proxy as this engine would have, had it dialled by itself.
    fn load_error(&self, cause: &ConnectError) -> LoadError;
}

pub struct LaunchOptions<'a> {
    /// The absolute path of the profile's folder.
    pub profile: &'a Path,
    /// The folder for the downloads of the default store.
    pub downloads: &'a Path,
    /// The browser must make every connection through this proxy.
    pub proxy: ProxyPorts,
    /// This script runs in the isolated world of every document, before the page's own scripts.
    pub preload_script: &'static str,
    pub listener: Arc<dyn Listener>,
}

/// Owns a running browser. Dropping it kills the browser with all of its helpers.
pub trait Process: Send + Sync {
    fn browser(&self) -> Arc<dyn Browser>;

    fn has_exited(&self) -> bool;

    /// Lets the browser save its profile, and then ends it.
    fn close(&self) -> BoxFuture<'_, ()>;

    fn kill(&self) -> BoxFuture<'_, ()>;
}

/// The page that a [`Panel`] shows.
#[derive(Clone, Copy)]
pub struct PanelPage {
    pub html: &'static str,
    /// The name of a global function that the engine adds, by which the page sends messages. Its
    /// first message says that it is ready, and is not passed on.
    pub send_function: &'static str,
}

/// A window that automation can neither see nor reach. Dropping it closes the window.
pub trait Panel: Send + Sync {
    /// Calls one of the page's global functions.
    fn call(&self, function: &str, argument: Value);

    /// Waits for the page's next message. There is none once the window is closed.
    fn next_message(&mut self) -> BoxFuture<'_, Option<String>>;
}
