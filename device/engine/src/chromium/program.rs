//! Finds Chromium and says how to start it.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Context;
use nix::unistd::{AccessFlags, access, geteuid};

use super::{
    flags::{FLAGS, HEADLESS},
    process::{Pipes, ProcessGroup},
    profile::Profile,
};

const PROGRAMS: &[&str] = &[
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
];

const NO_SNAP: &str = "a snap cannot use a hidden folder such as ~/.drover, or /var/lib, so on Ubuntu install Google \
     Chrome's package from https://www.google.com/chrome with `sudo apt install ./google-chrome-stable_current_amd64.deb`";
/// Ubuntu's script that starts the snap is shorter than this.
const MAX_SCRIPT_BYTES: u64 = 16 << 10;

pub struct ChromiumOptions {
    /// Without it, the first Chromium or Chrome on PATH is taken.
    pub program: Option<PathBuf>,
    /// Pages of these schemes may be opened besides those of the web.
    pub extra_schemes: Vec<String>,
    pub headless: bool,
}

/// A Chromium program, as this device runs it.
pub struct Program {
    path: PathBuf,
    extra_schemes: Vec<String>,
    headless: bool,
}

impl Program {
    pub fn find(options: ChromiumOptions) -> anyhow::Result<Self> {
        let path = match &options.program {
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
            path,
            extra_schemes: options.extra_schemes,
            headless: options.headless,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts a browser in place of any that still holds the profile, whose path must be absolute.
    pub async fn start(
        &self,
        profile: &Path,
        extra_flags: &[impl AsRef<str>],
    ) -> anyhow::Result<(ProcessGroup, Pipes)> {
        let profile = Profile::new(profile.to_owned(), &self.extra_schemes);
        profile.claim().await?;
        let mut flags: Vec<OsString> = FLAGS.iter().map(Into::into).collect();
        flags.push(profile.flag());
        flags.extend(extra_flags.iter().map(|flag| flag.as_ref().into()));
        if self.headless {
            flags.extend(HEADLESS.iter().map(Into::into));
        }
        // Chromium refuses to run as root with its sandbox.
        if geteuid().is_root() {
            flags.push("--no-sandbox".into());
        }
        ProcessGroup::spawn(&self.path, &flags)
            .with_context(|| format!("cannot run {}", self.path.display()))
    }

    /// Says what to try when the browser would not start.
    pub fn advice(&self) -> String {
        if is_snap(&self.path) {
            return format!("{} is a snap; {NO_SNAP}", self.path.display());
        }
        let or_headless = if self.headless {
            ""
        } else {
            ", or pass --headless if the display is at fault"
        };
        format!(
            "check that {} runs for this user, or name another in --chromium{or_headless}",
            self.path.display()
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
