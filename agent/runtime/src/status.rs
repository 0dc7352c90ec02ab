//! What the worker and the link publish about themselves, and how the owner is shown it.

use std::fmt;

use drover_proto::v1::Kind;
use drover_transport::Transport;
use serde::{Deserialize, Serialize};

use crate::{
    enrolment::{Admitted, Profile},
    journal::Mode,
    ledger::Ledger,
    options::Access,
};

/// What the worker is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Activity {
    pub mode: Mode,
    pub running: usize,
    /// How many results await their acknowledgement.
    pub held: usize,
}

impl Activity {
    pub(crate) fn of(ledger: &Ledger) -> Self {
        Self {
            mode: ledger.mode(),
            running: ledger.running().count(),
            held: ledger.held().count(),
        }
    }
}

/// What the rest of the agent may know of the link.
#[derive(Debug, Clone, Default)]
pub(crate) struct LinkState {
    pub admitted: Option<Admitted>,
    pub transport: Option<Transport>,
    /// Why there is no link.
    pub error: Option<String>,
    /// The person whose sign-in the link has.
    pub account: Option<String>,
    /// The link waits for the node's owner to sign in.
    pub signed_out: bool,
}

/// What `drover status` shows of one node.
#[derive(Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: Option<String>,
    pub id: Option<String>,
    pub kind: String,
    pub mode: Mode,
    pub access: Access,
    pub agent_running: bool,
    pub relay: Option<String>,
    /// This is set while the node is linked.
    pub transport: Option<String>,
    /// Why the node is not linked.
    #[serde(rename = "trouble")]
    pub link_error: Option<String>,
    /// The node links by a person's sign-in, rather than belonging to the fleet.
    pub personal: bool,
    pub account: Option<String>,
    pub signed_out: bool,
    pub running: usize,
    pub unacknowledged: usize,
}

impl NodeStatus {
    /// Without `link`, the agent is not running.
    pub(crate) fn new(
        kind: Kind,
        profile: &Profile,
        activity: Activity,
        link: Option<LinkState>,
    ) -> Self {
        let agent_running = link.is_some();
        let link = link.unwrap_or_default();
        let enrolment = profile.enrolment.as_ref();
        let admitted = link
            .admitted
            .or(enrolment.and_then(|enrolment| enrolment.admitted.clone()));
        let (id, name) = match admitted {
            Some(admitted) => (Some(admitted.id), Some(admitted.name)),
            None if enrolment.is_none() => (None, profile.name.clone()),
            None => (None, None),
        };
        Self {
            name,
            id,
            kind: kind.name().to_owned(),
            mode: activity.mode,
            access: profile.access,
            agent_running,
            relay: enrolment.map(|enrolment| enrolment.relay.to_string()),
            transport: link.transport.map(|transport| transport.name().to_owned()),
            link_error: link.error,
            personal: enrolment.is_some_and(|enrolment| enrolment.signed_in),
            account: link.account,
            signed_out: link.signed_out,
            running: activity.running,
            unacknowledged: activity.held,
        }
    }
}

impl fmt::Display for NodeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = match self.mode {
            Mode::Active => "active",
            Mode::Paused => "paused",
            Mode::Stopped => "stopped",
        };
        let access = if self.access == Access::ReadOnly {
            ", read-only"
        } else {
            ""
        };
        write!(
            f,
            "{} ({}{access}): {mode}; ",
            self.name.as_deref().unwrap_or("not yet admitted"),
            self.kind
        )?;
        let relay = self.relay.as_deref().unwrap_or_default();
        match (&self.transport, &self.link_error) {
            _ if !self.agent_running => write!(f, "its agent is not running")?,
            _ if self.mode == Mode::Stopped => write!(f, "no link until `drover resume`")?,
            _ if self.relay.is_none() => write!(f, "it has no relay")?,
            _ if self.signed_out => write!(f, "signed out of {relay}")?,
            (Some(transport), _) => write!(f, "linked to {relay} over {transport}")?,
            (None, Some(error)) => write!(f, "no link: {error}")?,
            (None, None) => write!(f, "linking to {relay}")?,
        }
        match (self.running, self.mode, self.agent_running) {
            (0, ..) => Ok(()),
            (count, Mode::Stopped, true) => write!(f, "; cancelling {count}"),
            (count, Mode::Stopped, false) => {
                write!(
                    f,
                    "; {count} may still be running, and will be cancelled when it starts"
                )
            }
            (count, _, true) => write!(f, "; {count} running"),
            (count, _, false) => write!(f, "; {count} may still be running"),
        }
    }
}
