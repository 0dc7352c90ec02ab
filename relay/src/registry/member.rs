//! One node: what is stored of it, and what is known while it is linked.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use bytes::Bytes;
use drover_ops::{operations::browser::KELPIE_APP, selector::Candidate};
use drover_proto::{
    ErrorCode,
    time::rough,
    v1::{Facts, Kind, Node, NodeState, Outcome, Problem},
};

use crate::hub::LinkHandle;

/// A clock that is further out than this is worth an admin's attention.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);
/// How long a refused clone stays in the node list.
const CLASH_SHOWN: Duration = Duration::from_secs(86_400);

#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub id: String,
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

impl Record {
    /// This goes by what the node says of itself. An admin may use the same label for something
    /// else.
    pub(crate) fn is_kelpie_app(&self) -> bool {
        self.kind == Kind::Device
            && self
                .facts
                .labels
                .get(KELPIE_APP.0)
                .is_some_and(|app| app == KELPIE_APP.1)
    }
}

/// One that has run out means nothing.
#[derive(Debug, Clone, Default)]
pub(crate) struct Lease {
    pub sign_in: String,
    pub holder: String,
    pub until_ms: u64,
    /// By which the device knows it. It is empty for a model's, and where the device can do nothing
    /// about a lease.
    pub id: String,
    pub profile: drover_proto::v1::LeaseProfile,
}

/// The person whose sign-in a node links by.
#[derive(Debug, Clone)]
pub(crate) struct Owner {
    pub id: String,
    pub name: String,
}

/// Why a node has no link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Absence {
    /// It has one, or had when the relay stopped.
    None,
    Broken,
    Exited,
    Stopped,
}

impl Absence {
    /// As it is stored.
    pub(crate) fn name(self) -> &'static str {
        ["none", "broken", "exited", "stopped"][self as usize]
    }

    pub(crate) fn named(name: &str) -> Self {
        [Self::None, Self::Exited, Self::Stopped]
            .into_iter()
            .find(|it| it.name() == name)
            .unwrap_or(Self::Broken)
    }
}

pub(crate) struct Member {
    pub record: Record,
    pub link: Option<LinkHandle>,
    /// When and from where a copy of this node was last refused.
    pub clash: Option<(u64, IpAddr)>,
    /// A day, and how many notes were taken on it.
    pub notes_taken: (u64, u32),
}

/// A member at one moment, as selectors and listings see it.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub member: &'a Member,
    pub state: NodeState,
    /// The job that the selector picks from, if this node was in it, and its outcome there.
    pub earlier: Option<(&'a str, Outcome)>,
}

impl Candidate for Record {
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
}

impl Candidate for View<'_> {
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
}

impl View<'_> {
    pub(crate) fn describe(&self, now_ms: u64) -> Node {
        let Member { record, link, .. } = self.member;
        let lease = self.member.lease(now_ms).cloned().unwrap_or_default();
        Node {
            id: record.id.clone(),
            name: record.name.clone(),
            kind: record.kind.into(),
            state: self.state.into(),
            transport: link
                .as_ref()
                .filter(|link| link.away.is_none())
                .map_or("", |link| link.transport.name())
                .to_owned(),
            labels: record
                .facts
                .labels
                .clone()
                .into_iter()
                .chain(record.admin_labels.clone())
                .collect(),
            platform: record.facts.platform.clone(),
            os: record.facts.os.clone(),
            version: record.facts.version.clone(),
            read_only: record.facts.read_only,
            owner: record
                .owner
                .as_ref()
                .map(|owner| owner.name.clone())
                .unwrap_or_default(),
            last_seen_unix_ms: record.last_seen_ms,
            notes: self.member.notes(now_ms),
            leased_by: lease.holder,
            leased_until_unix_ms: lease.until_ms,
        }
    }
}

impl Member {
    pub(crate) fn lease(&self, now_ms: u64) -> Option<&Lease> {
        Some(&self.record.lease).filter(|lease| lease.until_ms > now_ms)
    }

    fn notes(&self, now_ms: u64) -> Vec<Problem> {
        let mut notes = Vec::new();
        if self.record.absence == Absence::Stopped {
            notes.push(Problem::new(ErrorCode::Stopped, "stopped by its owner"));
        }
        if let Some((at_ms, from)) = self.clash {
            let ago = Duration::from_millis(now_ms.saturating_sub(at_ms));
            notes.extend((ago < CLASH_SHOWN).then(|| {
                Problem::new(
                    ErrorCode::Cloned,
                    format!(
                        "it has a clone: a second machine with its key, at {from}, was refused {} \
                         ago",
                        rough(ago)
                    ),
                )
            }));
        }
        if let Some(Lease {
            holder, until_ms, ..
        }) = self.lease(now_ms)
        {
            let left = rough(Duration::from_millis(until_ms - now_ms));
            notes.push(Problem::new(
                ErrorCode::Leased,
                format!("leased by {holder} for {left} more"),
            ));
        }
        if let Some(link) = &self.link {
            notes.extend(link.away.clone());
            notes.extend(
                link.disk_full
                    .then(|| Problem::new(ErrorCode::DiskFull, "its disk is full")),
            );
            let gap = Duration::from_millis(link.clock_ahead_ms.unsigned_abs());
            let side = if link.clock_ahead_ms > 0 {
                "ahead of"
            } else {
                "behind"
            };
            notes.extend((gap > CLOCK_TOLERANCE).then(|| {
                Problem::new(
                    ErrorCode::Clock,
                    format!("its clock is {} {side} the relay's", rough(gap)),
                )
            }));
        }
        notes
    }
}
