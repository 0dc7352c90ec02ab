//! Finds the proxy settings that Chromium would follow by itself, and that the device's proxy
//! cannot.
//!
//! To start in spite of them would go round either those settings or the guard, so the device says
//! so and stops.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{bail, ensure};
use tokio::{process::Command, time::timeout};

use crate::network::UpstreamProxies;

const GSETTINGS_TIMEOUT: Duration = Duration::from_secs(5);

const CHROMIUM_POLICIES: &[&str] = &["/etc/chromium/policies", "/etc/chromium-browser/policies"];
const CHROME_POLICIES: &[&str] = &[
    "/etc/opt/chrome/policies",
    "/etc/opt/chrome_for_testing/policies",
];
/// The policies whose names start so decide which way connections go.
const ROUTING_POLICIES: &[&str] = &["Proxy", "WebRtcIPHandling"];

pub async fn check(program: &Path, upstream: UpstreamProxies) -> anyhow::Result<()> {
    let is_chromium = program
        .file_name()
        .is_some_and(|name| name.to_string_lossy().contains("chromium"));
    let folders = if is_chromium {
        CHROMIUM_POLICIES
    } else {
        CHROME_POLICIES
    };
    for folder in folders {
        check_policies(Path::new(folder), upstream)?;
    }
    if !upstream.is_configured {
        let is_set = desktop_has_proxy().await;
        ensure!(
            !is_set,
            "the desktop's settings name a proxy, and a device cannot follow them; {}",
            upstream.advice
        );
    }
    Ok(())
}

/// A managed policy overrides Chromium's flags. A recommended one gives way to them.
fn check_policies(folder: &Path, upstream: UpstreamProxies) -> anyhow::Result<()> {
    if let Some((file, policy)) = routing_policy(&folder.join("managed")) {
        bail!(
            "{} sets the policy {policy}, which would take pages round the device's guard; remove \
             it, or name a browser that does not read it in --chromium. Then {}",
            file.display(),
            upstream.advice
        );
    }
    if let Some((file, policy)) =
        routing_policy(&folder.join("recommended")).filter(|_| !upstream.is_configured)
    {
        bail!(
            "{} sets the policy {policy}, and a device cannot follow it; {}",
            file.display(),
            upstream.advice
        );
    }
    Ok(())
}

/// Chromium takes comments in these files, which a parser of JSON would not, so their quoted words
/// are searched.
fn routing_policy(folder: &Path) -> Option<(PathBuf, String)> {
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| {
        let text = fs::read_to_string(entry.path()).ok()?;
        let words: Vec<&str> = text.split('"').collect();
        let policy = words.windows(3).find(|words| {
            ROUTING_POLICIES
                .iter()
                .any(|start| words[0].starts_with(start))
                && words[1].trim_start().starts_with(':')
                && words[2] != "disable_non_proxied_udp"
        })?;
        Some((entry.path(), policy[0].to_owned()))
    })
}

/// Chromium reads KDE's settings under KDE, and GNOME's under most other desktops.
async fn desktop_has_proxy() -> bool {
    let Ok(desktop) = env::var("XDG_CURRENT_DESKTOP").or_else(|_| env::var("DESKTOP_SESSION"))
    else {
        return false;
    };
    if desktop.to_ascii_lowercase().contains("kde") {
        let usual = || Some(env::home_dir()?.join(".config"));
        let folder = env::var_os("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(usual)
            .unwrap_or_default();
        let settings = fs::read_to_string(folder.join("kioslaverc")).unwrap_or_default();
        // 0 stands for no proxy, and 4 for the one that the variables name.
        return settings.lines().any(|line| {
            matches!(
                line.trim().strip_prefix("ProxyType="),
                Some("1" | "2" | "3")
            )
        });
    }
    let mut gsettings = Command::new("gsettings");
    gsettings
        .args(["get", "org.gnome.system.proxy", "mode"])
        .kill_on_drop(true);
    let Ok(Ok(answer)) = timeout(GSETTINGS_TIMEOUT, gsettings.output()).await else {
        return false;
    };
    matches!(answer.stdout.trim_ascii(), b"'manual'" | b"'auto'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_that_routes_connections_is_named_and_others_are_let_be() {
        for (level, text, stops_unconfigured, stops_configured) in [
            (
                "managed",
                r#"{"HomepageLocation": "Proxy", "WebRtcIPHandling": "disable_non_proxied_udp"}"#,
                false,
                false,
            ),
            (
                "managed",
                r#"{ /* ours */ "ProxySettings": {"ProxyMode": "direct"}, }"#,
                true,
                true,
            ),
            ("managed", r#"{"WebRtcIPHandling" : "default"}"#, true, true),
            (
                "recommended",
                r#"{"ProxyServer": "proxy:3128"}"#,
                true,
                false,
            ),
        ] {
            let folder = tempfile::tempdir().unwrap();
            fs::create_dir(folder.path().join(level)).unwrap();
            fs::write(folder.path().join(level).join("site.json"), text).unwrap();
            let stops = |is_configured| {
                let upstream = UpstreamProxies {
                    is_configured,
                    advice: "",
                };
                check_policies(folder.path(), upstream)
                    .is_err_and(|error| error.to_string().contains("site.json"))
            };
            assert_eq!(
                (stops(false), stops(true)),
                (stops_unconfigured, stops_configured),
                "{text}"
            );
        }
    }
}
