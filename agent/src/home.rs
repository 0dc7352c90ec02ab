//! The folder in which Drover keeps its state.

use std::path::PathBuf;

use drover_proto::v1::Problem;

#[derive(clap::Args, Clone)]
pub struct HomeOption {
    /// The folder for keys, tokens and state [default: ~/.drover]
    #[arg(long, global = true, value_name = "DIR", env = "DROVER_HOME", help_heading = "Global options")]
    home: Option<PathBuf>,
}

impl HomeOption {
    pub fn resolve(&self) -> Result<PathBuf, Problem> {
        let chosen = self.home.clone().or_else(|| Some(std::env::home_dir()?.join(".drover")));
        let chosen = chosen.ok_or_else(|| Problem::invalid("this user has no home folder; give --home DIR"))?;
        std::path::absolute(chosen).map_err(|error| Problem::invalid(format!("--home: {error}; give a folder's path")))
    }
}
