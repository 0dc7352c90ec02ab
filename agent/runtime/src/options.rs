//! The flags that every kind of node takes.

use drover_proto::{
    names::parse_pair,
    v1::{JoinToken, Problem},
};
use drover_transport::{Preference, RelayUrl};
use serde::{Deserialize, Serialize};

#[derive(clap::Args, Default)]
#[group(id = "node")]
pub struct Options {
    /// Join the fleet with a token from `drover invite`; needed only the first time. The variable
    /// keeps it out of `ps`
    #[arg(
        long,
        value_name = "TOKEN",
        env = "DROVER_JOIN",
        hide_env_values = true
    )]
    pub join: Option<String>,

    /// Link as your own node, for as long as you stay signed in to this relay
    #[arg(long, value_name = "URL")]
    pub sign_in: Option<RelayUrl>,

    /// The name to ask for at first [default: the host's]; later, an admin renames it
    #[arg(long)]
    pub name: Option<String>,

    /// The relay may add to the name to keep it unique.
    #[arg(skip)]
    pub name_may_vary: bool,

    /// A label to be selected by; repeat for more. It grants nothing and is remembered
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair)]
    pub labels: Vec<(String, String)>,

    /// The most that any operator may do here; it is remembered [default: full]
    #[arg(long, ignore_case = true)]
    pub access: Option<Access>,

    /// How to reach the relay; auto tries QUIC, then TCP
    #[arg(long, value_name = "auto|quic|tcp", default_value = "auto")]
    pub transport: Preference,

    /// Reach the relay at this address instead of the token's; it is remembered
    #[arg(long, value_name = "URL")]
    pub relay: Option<RelayUrl>,

    /// Take upgrades only if this key has signed them; it is remembered [default: the relay's, at
    /// the first link]
    #[arg(long, value_name = "KEY", value_parser = drover_proto::release::parse_key)]
    pub release_key: Option<String>,

    #[command(flatten)]
    pub config: drover_host::config::ConfigOption,

    /// Discard this home's key and enrol as a new node, as a copied or revoked one must
    #[arg(long)]
    pub new_identity: bool,

    #[command(flatten, next_help_heading = "With --sign-in")]
    pub login: drover_client::sign_in::LoginOptions,
}

impl Options {
    pub(crate) fn join_token(&self) -> Result<Option<JoinToken>, Problem> {
        self.join.as_deref().map(str::parse).transpose()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    /// Refuse commands and everything else that could change something
    ReadOnly,
    #[default]
    Full,
}
