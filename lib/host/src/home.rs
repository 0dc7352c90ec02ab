//! The folder in which Drover keeps its state.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use drover_proto::v1::Problem;

/// The homes of the services, which are the default for the user whose they are.
pub const RELAY_HOME: &str = "/var/lib/drover";
pub const AGENT_HOME: &str = "/var/lib/drover-agent";
pub const DEVICE_HOME: &str = "/var/lib/drover-device";
/// Where the services' settings are.
pub const SETTINGS: &str = "/etc/drover";

#[derive(clap::Args, Clone)]
pub struct HomeOption {
    /// The folder for keys, tokens and state [default: ~/.drover, or the service's if it runs as
    /// this user]
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        env = "DROVER_HOME",
        help_heading = "Global options"
    )]
    pub home: Option<PathBuf>,
}

impl HomeOption {
    /// `services` are the homes of those that this program can be.
    pub fn resolve(&self, services: &[&str]) -> Result<PathBuf, Problem> {
        let is_own = |home: &&&str| {
            Path::new(home)
                .metadata()
                .is_ok_and(|metadata| metadata.uid() == nix::unistd::geteuid().as_raw())
        };
        let chosen = self
            .home
            .clone()
            .or_else(|| services.iter().find(is_own).map(PathBuf::from));
        let chosen = chosen.or_else(|| Some(std::env::home_dir()?.join(".drover")));
        let chosen = chosen
            .ok_or_else(|| Problem::invalid("this user has no home folder; give --home DIR"))?;
        std::path::absolute(chosen)
            .map_err(|error| Problem::invalid(format!("--home: {error}; give a folder's path")))
    }
}
