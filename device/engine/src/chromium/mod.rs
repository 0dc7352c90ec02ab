//! Chromium, driven over the DevTools protocol.
//!
//! `launch` starts a `program` and connects to it with `cdp`. Commands go out through `browser`,
//! `tab` and `script`. Events come in through `events`, which hands a tab's own to `tab_events`
//! and lets `callers` see them all.

mod browser;
mod callers;
mod cdp;
mod console;
mod events;
mod flags;
mod input;
mod interception;
mod launch;
mod machine_settings;
mod net_errors;
mod network_log;
mod panel;
mod process;
mod profile;
mod program;
mod proxy;
mod script;
mod tab;
mod tab_events;

use std::{path::Path, sync::Arc};

use callers::Callers;
use futures_util::future::BoxFuture;
pub use program::ChromiumOptions;
use program::Program;

use crate::{
    engine::{Engine, LaunchOptions, Panel, PanelPage, Process},
    network::{ConnectError, LoadError, ScriptHost, UpstreamProxies},
};

/// Finds Chromium or Chrome on this machine. It starts no browser.
pub fn chromium(options: ChromiumOptions) -> anyhow::Result<Arc<dyn Engine>> {
    Ok(Arc::new(Chromium {
        program: Program::find(options)?,
        callers: Arc::default(),
    }))
}

struct Chromium {
    program: Program,
    callers: Arc<Callers>,
}

impl Engine for Chromium {
    fn name(&self) -> &'static str {
        "chromium"
    }

    fn check_machine_settings(
        &self,
        upstream: UpstreamProxies,
    ) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(machine_settings::check(self.program.path(), upstream))
    }

    fn launch<'a>(
        &'a self,
        options: LaunchOptions<'a>,
    ) -> BoxFuture<'a, anyhow::Result<Box<dyn Process>>> {
        Box::pin(launch::launch(&self.program, &self.callers, options))
    }

    fn open_panel<'a>(
        &'a self,
        profile: &'a Path,
        page: PanelPage,
    ) -> BoxFuture<'a, anyhow::Result<Box<dyn Panel>>> {
        Box::pin(panel::open(&self.program, profile, page))
    }

    fn script_hosts(&self) -> Vec<Box<dyn ScriptHost>> {
        self.callers.script_hosts()
    }

    fn stop_unused_workers(&self) {
        self.callers.stop_unused_workers();
    }

    fn load_error(&self, cause: &ConnectError) -> LoadError {
        net_errors::from_connect_error(cause)
    }
}
