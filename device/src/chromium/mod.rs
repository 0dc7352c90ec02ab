//! Finds Chromium and says how to start it.

mod flags;
mod machine_settings;
mod process;
mod profile;
pub mod proxy;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Context;
use nix::unistd::{AccessFlags, access, geteuid};

use crate::{Options, guard::Upstream};
use flags::{FLAGS, HEADLESS};
pub use process::{Pipes, Process};
use profile::Profile;

const PROGRAMS: &[&str] = &[
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
];

const NO_SNAP: &str = "a snap cannot use a hidden folder such as ~/.drover, or /var/lib, so on Ubuntu install Google \
     Chrome's package from https://www.google.com/chrome with `sudo apt install ./google-chrome-stable_current_amd64.deb`";
/// More than Ubuntu's script that starts the snap.
const MAX_SCRIPT_BYTES: u64 = 16 << 10;

/// A Chromium program, as this device runs it.
#[derive(Clone)]
pub struct Chromium {
    program: PathBuf,
    extra_schemes: Vec<String>,
    headless: bool,
}

impl Chromium {
    pub fn find(options: &Options) -> anyhow::Result<Self> {
        let program = match &options.chromium {
            Some(given) => locate(given).with_context(|| {
                format!(
                    "{} is not a program; give Chromium's path in --chromium or DROVER_CHROMIUM",
                    given.display()
                )
            })?,
            // A snap is the last choice. It works only if the home is a visible folder under the
            // user's own.
            None => PROGRAMS
                .iter()
                .filter_map(|name| locate(Path::new(name)))
                .min_by_key(|path| is_snap(path))
                .context(
                    "Chromium is not on PATH; install it (on Debian: apt install chromium; on \
                     Ubuntu: Google Chrome's .deb) or give its path in --chromium",
                )?,
        };
        Ok(Self {
            program,
            extra_schemes: options.allow_scheme.clone(),
            headless: !options.has_window(),
        })
    }

    /// Fails if the machine has proxy settings for this browser that the device cannot follow.
    pub async fn check_machine_settings(&self, upstream: &Upstream) -> anyhow::Result<()> {
        machine_settings::check(&self.program, upstream).await
    }

    /// Starts a browser in place of any that still holds the profile, whose path must be absolute.
    pub async fn start(
        &self,
        profile: &Path,
        more: &[impl AsRef<str>],
    ) -> anyhow::Result<(Process, Pipes)> {
        let profile = Profile::new(profile.to_owned(), &self.extra_schemes);
        profile.claim().await?;
        let mut flags: Vec<OsString> = FLAGS.iter().map(Into::into).collect();
        flags.push(profile.flag());
        flags.extend(more.iter().map(|flag| flag.as_ref().into()));
        if self.headless {
            flags.extend(HEADLESS.iter().map(Into::into));
        }
        // Chromium refuses to run as root with its sandbox.
        flags.extend(geteuid().is_root().then(|| "--no-sandbox".into()));
        Process::spawn(&self.program, &flags)
            .with_context(|| format!("cannot run {}", self.program.display()))
    }

    /// What to try when the browser would not start.
    pub fn advice(&self) -> String {
        if is_snap(&self.program) {
            return format!("{} is a snap; {NO_SNAP}", self.program.display());
        }
        let or_headless = if self.headless {
            ""
        } else {
            ", or pass --headless if the display is at fault"
        };
        format!(
            "check that {} runs for this user, or name another in --chromium{or_headless}",
            self.program.display()
        )
    }
}

/// `/snap/bin/chromium` is a link to the program `snap`, and Ubuntu's `chromium-browser` is a
/// script that runs it.
fn is_snap(program: &Path) -> bool {
    if fs::canonicalize(program).is_ok_and(|real| real.ends_with("snap")) {
        return true;
    }
    let mut script = String::new();
    let read = File::open(program)
        .and_then(|file| file.take(MAX_SCRIPT_BYTES).read_to_string(&mut script));
    read.is_ok() && script.contains("/snap/bin/chromium")
}

/// A bare name is looked up on PATH, as a shell would.
fn locate(program: &Path) -> Option<PathBuf> {
    let runs = |path: &PathBuf| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    if program.components().count() > 1 {
        return std::path::absolute(program).ok().filter(runs);
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|dir| dir.join(program))
        .find(runs)
}
