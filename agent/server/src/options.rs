//! A server's own flags.

use std::time::Duration;

use clap::{Args, FromArgMatches};
use drover_proto::{limits::MAX_CAPACITY, time::parse_duration};

#[derive(clap::Args, Debug, Clone)]
#[group(id = "server")]
pub struct Options {
    /// How many commands may run at once; more wait at the relay
    #[arg(long, value_name = "N", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_CAPACITY)))]
    pub max_commands: u32,

    /// How long to keep a change's backups, without which it cannot be undone
    #[arg(long, value_name = "D", default_value = "90d", value_parser = parse_duration)]
    pub keep_backups: Duration,

    /// How many MiB of backups to keep; beyond that the oldest go
    #[arg(long, value_name = "MIB", default_value_t = 512)]
    pub keep_backups_mib: u32,

    /// How long a change waits for another program's package lock
    #[arg(long, value_name = "D", default_value = "5m", value_parser = parse_duration)]
    pub package_lock_wait: Duration,

    #[command(flatten, next_help_heading = "On the local network")]
    pub lan: drover_runtime::lan::Options,
}

impl Default for Options {
    fn default() -> Self {
        let no_flags = Self::augment_args(clap::Command::new("agent")).get_matches_from(["agent"]);
        Self::from_arg_matches(&no_flags).expect("every flag has a default")
    }
}
