//! Pause, Resume, Stop and status, for whoever can read the node's home or sits at its window.

mod command;
mod desk;
mod socket;

pub use command::{OwnerCommand, ask_executor};
pub use desk::Desk;
use drover_proto::v1::Kind;
use serde::{Deserialize, Serialize};
pub(crate) use socket::Socket;

use crate::{Access, enrolment::Profile, journal::Mode, link::LinkState, worker::Activity};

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
    /// Set while it is linked.
    pub transport: Option<String>,
    /// Why it is not.
    pub trouble: Option<String>,
    /// It links by a person's sign-in, rather than belonging to the fleet.
    pub personal: bool,
    pub account: Option<String>,
    pub signed_out: bool,
    pub running: usize,
    pub unacknowledged: usize,
}

/// One line of JSON each way.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Request {
    /// The mode to enter, if any. The answer is the status.
    Mode(Option<Mode>),
    Executor {
        executor: serde_json::Value,
    },
}

impl NodeStatus {
    /// Without `link`, the agent is not running.
    fn new(kind: Kind, profile: &Profile, activity: Activity, link: Option<LinkState>) -> Self {
        let (agent_running, enrolment) = (link.is_some(), profile.enrolment.as_ref());
        let link = link.unwrap_or_default();
        let admitted = link
            .admitted
            .or(enrolment.and_then(|enrolment| enrolment.admitted.clone()));
        let (id, name) = admitted
            .map(|admitted| (admitted.id, admitted.name))
            .unzip();
        Self {
            name: name.or(profile.name.clone().filter(|_| enrolment.is_none())),
            id,
            kind: kind.name().to_owned(),
            mode: activity.mode,
            access: profile.access,
            agent_running,
            relay: enrolment.map(|enrolment| enrolment.relay.to_string()),
            transport: link.transport.map(|transport| transport.name().to_owned()),
            trouble: link.trouble,
            personal: enrolment.is_some_and(|enrolment| enrolment.signed_in),
            account: link.account,
            signed_out: link.signed_out,
            running: activity.running,
            unacknowledged: activity.held,
        }
    }
}
