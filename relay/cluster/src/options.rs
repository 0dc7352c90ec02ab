//! The flags of a cluster.

use drover_database as sql;
use drover_transport::RelayUrl;

use crate::{nats, private_flag::Private};

#[derive(clap::Args, Debug, Clone)]
#[group(id = "cluster_options")]
pub struct Options {
    /// Keep the fleet in this PostgreSQL database, which other relays may share [default: SQLite,
    /// in the home]
    #[arg(long, value_name = "URL", value_parser = Private::<sql::Address>::PARSER)]
    pub database: Option<sql::Address>,

    #[command(flatten)]
    pub(crate) nats: nats::Options,

    /// Where the other relays reach this one, over TCP [default: the address that it listens on]
    #[arg(long, value_name = "URL", requires = "database")]
    pub cluster_url: Option<RelayUrl>,
}
