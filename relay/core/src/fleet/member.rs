//! One node: what is stored of it, and what is known while it is linked.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use bytes::Bytes;
use drover_ops::{
    operations::{
        Operation,
        browser::{KELPIE_APP, VERIFY},
    },
    selector::Candidate,
};
use drover_proto::{
    ErrorCode,
    facts::NodeFacts,
    ids::NodeId,
    names,
    time::rough,
    v1::{Facts, Kind, Node, NodeState, Outcome, Problem},
};

use super::link::{LinkId, LinkState};

/// How long a refused clone stays in the node list.
const CLASH_SHOWN: Duration = Duration::from_secs(86_400);

#[derive(Debug, Clone)]
pub struct NodeRecord {
    pub id: NodeId,
    pub public_key: Bytes,
    pub name: String,
    pub kind: Kind,
    pub owner: Option<Owner>,
    /// It is the server beside the relay, and so can read the relay's keys.
    pub admins_only: bool,
    pub admin_labels: BTreeMap<String, String>,
    pub facts: Facts,
    pub ephemeral_ms: u64,
    pub last_seen_ms: u64,
    pub absence: Absence,
    pub revoked: bool,
    pub lease: Lease,
    /// The last of its notes on work over the LAN that the audit log has.
    pub noted: u64,
}

impl NodeRecord {
    /// Whether the node is one of these ids, which must be sorted.
    pub fn is_among(&self, ids: &[String]) -> bool {
        ids.binary_search_by(|id| id.as_str().cmp(&self.id)).is_ok()
    }

    /// The owner's name as the wire has it, which is empty for a node of the fleet.
    pub fn owner_name(&self) -> String {
        self.owner
            .as_ref()
            .map_or_else(String::new, |owner| owner.name.clone())
    }

    /// Whether the node has said that it serves the operation. An agent of the first release says
    /// nothing, and is taken to serve all that is for its kind.
    pub fn serves(&self, operation: &Operation) -> bool {
        match self.facts.operations.as_slice() {
            [] => self.kind == operation.kind,
            names => names.iter().any(|name| name == operation.name),
        }
    }

    /// Such a device drives its pages itself. So it verifies no change, and gives neither a model
    /// nor a lease tabs of their own.
    pub fn is_kelpie_app(&self) -> bool {
        if self.kind != Kind::Device {
            return false;
        }
        if !self.facts.operations.is_empty() {
            return !self.serves(&VERIFY);
        }
        // The first release's bridge says so only by a label. An admin's labels do not count here.
        let (key, value) = KELPIE_APP;
        self.facts.labels.get(key).is_some_and(|app| app == value)
    }
}

/// One sign-in's hold on a device. A lease that has run out means nothing.
#[derive(Debug, Clone, Default)]
pub struct Lease {
    pub sign_in: String,
    pub holder: String,
    pub until_ms: u64,
    /// The id by which the device knows it. A model's lease has none, and nor has one on a device
    /// that can do nothing about leases.
    pub id: Option<String>,
    pub profile: drover_proto::v1::LeaseProfile,
}

/// The person whose sign-in a node links by.
#[derive(Debug, Clone)]
pub struct Owner {
    pub id: String,
    pub name: String,
}

/// Why a node has no link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// It has one, or had when the relay stopped.
    None,
    Broken,
    Exited,
    Stopped,
}

impl Absence {
    /// The name under which it is stored.
    pub fn name(self) -> &'static str {
        ["none", "broken", "exited", "stopped"][self as usize]
    }

    pub fn named(name: &str) -> Self {
        [Self::None, Self::Exited, Self::Stopped]
            .into_iter()
            .find(|it| it.name() == name)
            .unwrap_or(Self::Broken)
    }
}

#[derive(Clone)]
pub struct Member {
    pub record: NodeRecord,
    pub link: Option<LinkState>,
    /// When and from where a copy of this node was last refused.
    pub clash: Option<(u64, IpAddr)>,
    pub lan_notes: DailyCount,
}

/// How many of something there have been on one day.
#[derive(Clone, Copy, Default)]
pub struct DailyCount {
    pub day: u64,
    pub count: u32,
}

/// A member at one moment, as selectors and listings see it.
#[derive(Clone, Copy)]
pub struct NodeView<'a> {
    pub member: &'a Member,
    pub state: NodeState,
    /// The job that the selector picks from, if this node was in it, and its outcome there.
    pub earlier: Option<(&'a str, Outcome)>,
}

impl Candidate for NodeRecord {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn label(&self, key: &str) -> Option<&str> {
        match key {
            "kind" => Some(self.kind.name()),
            "platform" => Some(&self.facts.platform),
            "os" => Some(&self.facts.os),
            _ => self
                .admin_labels
                .get(key)
                .or(self.facts.labels.get(key))
                .map(String::as_str),
        }
    }

    fn facts(&self) -> NodeFacts<'_> {
        let facts = &self.facts;
        let is_up = self.absence == Absence::None && facts.booted_unix_ms > 0;
        NodeFacts {
            machine: facts.machine.as_ref(),
            linked_from: &facts.linked_from,
            uptime_ms: is_up.then(|| self.last_seen_ms.saturating_sub(facts.booted_unix_ms)),
        }
    }
}

impl Candidate for NodeView<'_> {
    fn id(&self) -> &str {
        &self.member.record.id
    }

    fn name(&self) -> &str {
        &self.member.record.name
    }

    fn label(&self, key: &str) -> Option<&str> {
        match key {
            "state" => Some(self.state.name()),
            "job" => self.earlier.map(|(job, _)| job),
            "outcome" => self.earlier.map(|(_, outcome)| outcome.name()),
            _ => self.member.record.label(key),
        }
    }

    fn facts(&self) -> NodeFacts<'_> {
        let mut facts = self.member.record.facts();
        if self.state == NodeState::Offline {
            facts.uptime_ms = None;
        }
        facts
    }
}

impl NodeView<'_> {
    /// The node as listings give it. `predecessor` is the offline node whose name it wanted.
    pub fn describe(&self, now_ms: u64, predecessor: Option<&NodeRecord>) -> Node {
        let Member { record, link, .. } = self.member;
        let lease = self.member.lease(now_ms).cloned().unwrap_or_default();
        let present = link.as_ref().filter(|link| link.condition.away.is_none());
        let mut labels = record.facts.labels.clone();
        labels.extend(record.admin_labels.clone());
        let mut notes = self.member.notes(now_ms);
        if let Some(old) = predecessor {
            let why = names::explain_suffix(&record.name, &old.name);
            notes.push(Problem::new(ErrorCode::NameTaken, why));
        }
        Node {
            id: record.id.to_string(),
            name: record.name.clone(),
            kind: record.kind.into(),
            state: self.state.into(),
            transport: present.map_or("", |link| link.transport).to_owned(),
            labels,
            platform: record.facts.platform.clone(),
            os: record.facts.os.clone(),
            version: record.facts.version.clone(),
            read_only: record.facts.read_only,
            owner: record.owner_name(),
            last_seen_unix_ms: record.last_seen_ms,
            notes,
            leased_by: lease.holder,
            leased_until_unix_ms: lease.until_ms,
            machine: record.facts.machine.clone(),
            linked_from: record.facts.linked_from.clone(),
            booted_unix_ms: record.facts.booted_unix_ms,
        }
    }

    pub fn node_id(&self) -> &NodeId {
        &self.member.record.id
    }
}

impl Member {
    pub fn link_id(&self) -> Option<LinkId> {
        let connection = self.link.as_ref()?.connection;
        Some(LinkId {
            node: self.record.id.clone(),
            connection,
        })
    }

    pub fn lease(&self, now_ms: u64) -> Option<&Lease> {
        Some(&self.record.lease).filter(|lease| lease.until_ms > now_ms)
    }

    /// Whether `newcomer`, which wanted this node's name, may be the same host after a reinstall.
    pub fn may_precede(&self, newcomer: &NodeRecord) -> bool {
        self.link.is_none()
            && self.record.kind == newcomer.kind
            && self.record.owner.is_none()
            && newcomer.owner.is_none()
    }

    fn notes(&self, now_ms: u64) -> Vec<Problem> {
        let mut notes = Vec::new();
        if self.record.absence == Absence::Stopped {
            notes.push(Problem::new(ErrorCode::Stopped, "stopped by its owner"));
        }
        if let Some((at_ms, from)) = self.clash {
            let ago = Duration::from_millis(now_ms.saturating_sub(at_ms));
            if ago < CLASH_SHOWN {
                let why = format!(
                    "it has a clone: a second machine with its key, at {from}, was refused {} ago",
                    rough(ago)
                );
                notes.push(Problem::new(ErrorCode::Cloned, why));
            }
        }
        if let Some(lease) = self.lease(now_ms) {
            let left = rough(Duration::from_millis(lease.until_ms - now_ms));
            let why = format!("leased by {} for {left} more", lease.holder);
            notes.push(Problem::new(ErrorCode::Leased, why));
        }
        if let Some(link) = &self.link {
            link.add_notes(&mut notes);
        }
        notes
    }
}
