//! The device's own Chromium profile, and taking it back from an earlier browser.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use drover_host::private_file;
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};

use crate::limits::EXIT_GRACE;

/// The lock is a symbolic link to `HOST-PID` of the browser that has the profile open.
const LOCK: &str = "SingletonLock";
const LOCK_FILES: &[&str] = &[LOCK, "SingletonSocket", "SingletonCookie"];
/// Web pages and their frames are made of these. The guard allows fewer for a tab's own page.
const INNER_SCHEMES: &[&str] = &["http", "https", "about", "blob", "data", "chrome-extension"];
/// Chromium allows itself this many without a proxy.
const MAX_CONNECTIONS_PER_PROXY: u32 = 256;
const EXIT_POLL: Duration = Duration::from_millis(20);

pub struct Profile {
    dir: PathBuf,
    extra_schemes: Vec<String>,
}

impl Profile {
    pub fn new(dir: PathBuf, extra_schemes: &[String]) -> Self {
        Self {
            dir,
            extra_schemes: extra_schemes.to_vec(),
        }
    }

    pub fn flag(&self) -> OsString {
        let mut flag = OsString::from("--user-data-dir=");
        flag.push(&self.dir);
        flag
    }

    /// Makes the profile ready for a new browser. The node's home is locked, so a browser
    /// that still holds the profile was left by an earlier process of this same node.
    pub async fn claim(&self) -> anyhow::Result<()> {
        if let Some(holder) = self.holder() {
            self.evict(holder).await?;
        }
        self.prepare().with_context(|| {
            format!(
                "cannot write the browser's profile {}; check its owner and the free space",
                self.dir.display()
            )
        })
    }

    fn holder(&self) -> Option<Pid> {
        let lock = fs::read_link(self.dir.join(LOCK)).ok()?;
        let pid = Pid::from_raw(lock.to_str()?.rsplit('-').next()?.parse().ok()?);
        self.is_open_in(pid).then_some(pid)
    }

    /// A lock outlives its browser and ids are reused, so only the command line proves whose
    /// process this is. Chromium rewrites its own with spaces between the arguments.
    fn is_open_in(&self, pid: Pid) -> bool {
        let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let line = String::from_utf8_lossy(&line).replace('\0', " ");
        line.contains(&format!(" {} --", self.flag().display()))
    }

    async fn evict(&self, holder: Pid) -> anyhow::Result<()> {
        tracing::info!(%holder, "closing the browser that an earlier run left behind");
        // Whether a signal worked shows in whether the holder leaves.
        let _ = kill(holder, Signal::SIGTERM);
        if self.is_left_by(holder).await {
            return Ok(());
        }
        // The same goes for this one.
        let _ = killpg(holder, Signal::SIGKILL).or_else(|_| kill(holder, Signal::SIGKILL));
        if self.is_left_by(holder).await {
            return Ok(());
        }
        bail!(
            "process {holder} still holds the browser's profile {}; end it and start again",
            self.dir.display()
        )
    }

    async fn is_left_by(&self, holder: Pid) -> bool {
        let leaving = async {
            while self.is_open_in(holder) {
                sleep(EXIT_POLL).await;
            }
        };
        timeout(EXIT_GRACE, leaving).await.is_ok()
    }

    fn prepare(&self) -> io::Result<()> {
        // Chromium clears a stale lock itself only if the machine's name is unchanged.
        for name in LOCK_FILES {
            match fs::remove_file(self.dir.join(name)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        let settings = self.dir.join("Default");
        private_file::create_dir(&settings)?;
        // Behind a proxy, Chromium would otherwise allow all tabs together as few as 32
        // connections.
        update(&self.dir.join("Local State"), |saved| {
            let net = saved.entry("net").or_insert(json!({})).as_object_mut();
            if let Some(net) = net {
                net.insert(
                    "max_connections_per_proxy".to_owned(),
                    MAX_CONNECTIONS_PER_PROXY.into(),
                );
            }
        })?;
        update(&settings.join("Preferences"), |saved| {
            self.set_preferences(saved)
        })
    }

    fn set_preferences(&self, saved: &mut Map<String, Value>) {
        let schemes = INNER_SCHEMES
            .iter()
            .copied()
            .chain(self.extra_schemes.iter().map(String::as_str));
        let allowed: Vec<_> = schemes.map(|scheme| format!("{scheme}:*")).collect();
        // Otherwise `mailto:` starts a mail program, and `tel:` raises a prompt that swallows all
        // input.
        saved.insert(
            "policy".to_owned(),
            json!({"url_blocklist": ["*"], "url_allowlist": allowed}),
        );
        // Never preload: a site is to get only the requests that its pages make.
        saved.insert("net".to_owned(), json!({"network_prediction_options": 2}));
    }
}

/// Changes one of Chromium's files of settings. One that is missing or damaged counts as empty,
/// as it does for Chromium itself.
fn update(path: &Path, change: impl FnOnce(&mut Map<String, Value>)) -> io::Result<()> {
    let mut saved = match fs::read(path).map(|bytes| serde_json::from_slice(&bytes)) {
        Ok(Ok(saved)) => saved,
        Ok(Err(error)) => {
            tracing::warn!(%error, path = %path.display(), "replacing the browser's damaged settings");
            Map::new()
        }
        Err(_) => Map::new(),
    };
    change(&mut saved);
    private_file::write(path, Value::from(saved).to_string().as_bytes())
}
