//! The relay's flags.

use std::{
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use drover_proto::time::parse_duration;
use drover_store::folder::StoreSettings;
use drover_transport::RelayUrl;

use crate::listen_address::parse_listen;

#[derive(clap::Args, Debug, Clone)]
#[group(id = "relay_options")]
pub struct Options {
    /// Where to listen, on both UDP and TCP; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8443", value_parser = parse_listen)]
    pub listen: SocketAddr,

    /// The address that join tokens give to nodes [default: this machine's first]
    #[arg(long, value_name = "URL")]
    pub public_url: Option<RelayUrl>,

    /// Use this PEM certificate chain instead of the relay's own CA; end it with the root if that
    /// is private
    #[arg(long, value_name = "FILE", requires = "key")]
    pub cert: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "cert")]
    pub key: Option<PathBuf>,

    /// The address of a proxy that ends TLS for clients, and whose X-Forwarded-For is believed;
    /// repeatable
    #[arg(long, value_name = "IP", requires = "public_url")]
    pub proxy: Vec<IpAddr>,

    /// The root of the proxy's certificate, if that is private; the proxy must send it last in its
    /// chain
    #[arg(long, value_name = "FILE", requires = "proxy")]
    pub proxy_ca: Option<PathBuf>,

    /// Give out the programs in this folder, such as drover-agent-aarch64 [default: those installed
    /// with the relay]
    #[arg(long, value_name = "DIR")]
    pub releases: Option<PathBuf>,

    /// When told to stop, fail /ready and go on serving for this long, so that a load balancer can
    /// notice
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub drain: Option<Duration>,

    /// The file that opens the vault of secrets [default: relay/vault.key in the home]
    #[arg(long, value_name = "FILE")]
    pub vault_key: Option<PathBuf>,

    /// How long to keep a finished job and its output
    #[arg(long, value_name = "D", default_value = "30d", value_parser = parse_duration)]
    pub keep_history: Duration,

    /// How many MiB of results to keep, and at most two thirds of the disk; beyond that the oldest
    /// jobs go
    #[arg(long, value_name = "MIB", default_value_t = 4096, value_parser = clap::value_parser!(u32).range(1..))]
    pub keep_history_mib: u32,

    /// Serve Prometheus's /metrics here, over plain HTTP and to anybody
    #[arg(long, value_name = "ADDR", value_parser = parse_listen)]
    pub metrics_listen: Option<SocketAddr>,

    /// Let an MCP client that is not on loopback sign in, with this redirect address; repeatable
    #[arg(long, value_name = "URL")]
    pub mcp_redirect: Vec<url::Url>,

    #[command(flatten, next_help_heading = "A public certificate")]
    pub acme: drover_tls::acme::Options,

    #[command(flatten, next_help_heading = "A cluster")]
    pub cluster: drover_cluster::Options,

    #[command(flatten, next_help_heading = "The web console")]
    pub console: crate::console::Options,

    #[command(flatten, next_help_heading = "Signing in with a provider")]
    pub provider: crate::people::Options,

    #[command(flatten, next_help_heading = "Kelpie's apps")]
    pub gateway: crate::gateway::Options,
}

impl Options {
    pub fn is_cluster(&self) -> bool {
        self.cluster.database.is_some()
    }

    pub(crate) fn store_settings(&self, dir: &Path) -> StoreSettings {
        StoreSettings {
            postgres: self.cluster.database.clone(),
            keep_history_mib: self.keep_history_mib,
            vault_key: self.vault_key_file(dir),
        }
    }

    pub(crate) fn vault_key_file(&self, dir: &Path) -> PathBuf {
        self.vault_key
            .clone()
            .unwrap_or_else(|| dir.join("vault.key"))
    }
}
