//! Which apps a person has let into the fleet, and which of them may be sent secrets.
//!
//! Kelpie's protocol proves nothing about an app, so anything on the network can claim to be one.
//! `drover bridge admit` writes `admission.json` in the app's home, and the running bridge reads it
//! from there.

use std::{
    fs, io,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_proto::{
    ErrorCode, ids,
    v1::{Kind, Problem},
};
use serde::{Deserialize, Serialize};

use crate::client::Device;

const ADMISSION: &str = "admission.json";
const WAITING: &str = "waiting.json";
const DESCRIPTION: &str = "app.json";
const VERSION: u64 = 1;

/// An app as it was last seen.
#[derive(Serialize, Deserialize)]
struct Remembered {
    app: Device,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Admission {
    /// The address of `--device` at which this app was the first to answer, if that is what
    /// admitted it.
    pub named_as: Option<SocketAddr>,
    /// Secrets go only to these addresses, since another machine can announce the app's id as its
    /// own.
    pub secrets_at: Vec<IpAddr>,
}

/// The apps that the bridge has seen and nobody has admitted.
#[derive(Default, Serialize, Deserialize)]
struct Waiting {
    apps: Vec<Device>,
}

/// One line of `drover bridge apps`.
pub struct App {
    pub device: Device,
    pub is_admitted: bool,
    pub gets_secrets: bool,
}

pub(super) fn home_of(dir: &Path, app: &Device) -> PathBuf {
    dir.join(HEXLOWER.encode(&ids::sha256(app.id.as_bytes())[..8]))
}

impl Admission {
    /// Returns `None` if the app is not admitted. One that is a node already counts as admitted,
    /// without secrets.
    pub(super) fn read(app_home: &Path) -> Result<Option<Self>, Problem> {
        let stored = private_file::read_json(&app_home.join(ADMISSION), VERSION)?;
        Ok(stored
            .or_else(|| drover_runtime::is_enrolled_as(app_home, Kind::Device).then(Self::default)))
    }

    pub(super) fn write(&self, app_home: &Path) -> Result<(), Problem> {
        private_file::create_dir(app_home).map_err(|error| unusable(app_home, &error))?;
        private_file::write_json(&app_home.join(ADMISSION), VERSION, self)
    }
}

pub(super) fn save_waiting(dir: &Path, apps: &[Device]) -> Result<(), Problem> {
    private_file::write_json(
        &dir.join(WAITING),
        VERSION,
        &Waiting {
            apps: apps.to_vec(),
        },
    )
}

pub(super) fn remember(app_home: &Path, app: &Device) -> Result<(), Problem> {
    let remembered = Remembered { app: app.clone() };
    private_file::write_json(&app_home.join(DESCRIPTION), VERSION, &remembered)
}

/// The apps that have been presented before, as they were last seen.
pub(super) fn remembered(dir: &Path) -> Result<Vec<Device>, Problem> {
    let mut apps = Vec::new();
    for entry in fs::read_dir(dir).map_err(|error| unusable(dir, &error))? {
        let home = entry.map_err(|error| unusable(dir, &error))?.path();
        if home.is_dir()
            && let Some(Remembered { app }) =
                private_file::read_json(&home.join(DESCRIPTION), VERSION)?
        {
            apps.push(app);
        }
    }
    Ok(apps)
}

/// `home` is the one that the bridge runs in.
pub fn apps(home: &Path) -> Result<Vec<App>, Problem> {
    let dir = home.join("bridge");
    if !dir.exists() {
        return Err(Problem::new(
            ErrorCode::NoMatch,
            "no bridge has run in this home; start one with `drover bridge`",
        ));
    }
    let waiting: Waiting =
        private_file::read_json(&dir.join(WAITING), VERSION)?.unwrap_or_default();
    let mut apps: Vec<App> = Vec::new();
    for device in waiting.apps.into_iter().chain(remembered(&dir)?) {
        if apps.iter().any(|app| app.device.id == device.id) {
            continue;
        }
        let admission = Admission::read(&home_of(&dir, &device))?;
        let allowed = admission
            .as_ref()
            .map_or(&[][..], |admission| &admission.secrets_at);
        let gets_secrets =
            !allowed.is_empty() && device.addresses.iter().all(|it| allowed.contains(&it.ip()));
        apps.push(App {
            device,
            is_admitted: admission.is_some(),
            gets_secrets,
        });
    }
    Ok(apps)
}

/// `wanted` is an app's id or name. Admitting it again without `secrets` takes those away.
pub fn admit(home: &Path, wanted: &str, secrets: bool) -> Result<App, Problem> {
    let mut matches = apps(home)?;
    matches.retain(|app| app.device.id == wanted || app.device.name.eq_ignore_ascii_case(wanted));
    if matches.len() > 1 {
        return Err(Problem::invalid(
            "several apps have that name; give the id that `drover bridge apps` shows",
        ));
    }
    let Some(App { device, .. }) = matches.pop() else {
        return Err(Problem::new(
            ErrorCode::NoMatch,
            "the bridge has seen no such app; `drover bridge apps` lists them",
        ));
    };
    let app_home = home_of(&home.join("bridge"), &device);
    let mut admission = Admission::read(&app_home)?.unwrap_or_default();
    admission.secrets_at = if secrets {
        device.addresses.iter().map(SocketAddr::ip).collect()
    } else {
        Vec::new()
    };
    admission.write(&app_home)?;
    Ok(App {
        device,
        is_admitted: true,
        gets_secrets: secrets,
    })
}

fn unusable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        ErrorCode::BadHome,
        format!(
            "cannot use {} ({error}); check its owner and the disk",
            path.display()
        ),
    )
}
