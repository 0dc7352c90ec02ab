//! The fleet: which nodes exist, under which names, and which invites are open.

mod invite;
mod link;
mod member;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use bytes::Bytes;
use drover_proto::{
    ErrorCode, ids,
    ids::NodeId,
    names,
    v1::{Hello, Kind, Problem},
};
pub use invite::Invite;
pub use link::{ConnectionId, Heartbeat, LinkId, LinkState, NodeClocks, NodeCondition};
pub use member::{Absence, DailyCount, Lease, Member, NodeRecord, NodeView, Owner};

#[derive(Default)]
pub(crate) struct Registry {
    /// Revoked nodes are not members. Snapshots share each member, and one that changes while a
    /// snapshot is being read is copied first.
    members: HashMap<NodeId, Arc<Member>>,
    /// The revoked nodes as they last were, which decides who sees their history.
    departed: BTreeMap<NodeId, NodeRecord>,
    /// A key that leads to no member has been revoked.
    keys: BTreeMap<Bytes, NodeId>,
    /// Names are unique whatever their case, so they are in lower case here.
    names: BTreeMap<String, NodeId>,
    invites: BTreeMap<[u8; 32], Invite>,
}

impl Registry {
    pub fn new(records: Vec<NodeRecord>, invites: Vec<Invite>) -> Self {
        let mut registry = Self::default();
        for record in records {
            registry.insert(record);
        }
        for invite in invites {
            registry.add_invite(invite);
        }
        registry
    }

    fn insert(&mut self, record: NodeRecord) {
        self.keys
            .insert(record.public_key.clone(), record.id.clone());
        if record.revoked {
            self.departed.insert(record.id.clone(), record);
        } else {
            self.names
                .insert(record.name.to_ascii_lowercase(), record.id.clone());
            let member = Member {
                record,
                link: None,
                clash: None,
                lan_notes: DailyCount::default(),
            };
            self.members
                .insert(member.record.id.clone(), Arc::new(member));
        }
    }

    /// The members come in no particular order.
    pub fn members(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.values().map(Arc::as_ref)
    }

    pub fn shared_members(&self) -> impl Iterator<Item = &Arc<Member>> {
        self.members.values()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.members.get(id).map(Arc::as_ref)
    }

    /// The record of a member, or of a node that has been revoked.
    pub fn last_record(&self, id: &str) -> Option<&NodeRecord> {
        self.get(id)
            .map(|member| &member.record)
            .or_else(|| self.departed.get(id))
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.members.get_mut(id).map(Arc::make_mut)
    }

    /// The id of the node with this name or id.
    pub fn find(&self, name_or_id: &str) -> Option<NodeId> {
        let lowered = name_or_id.to_ascii_lowercase();
        match self.names.get(&lowered) {
            Some(id) => Some(id.clone()),
            None => self.get(&lowered).map(|member| member.record.id.clone()),
        }
    }

    /// For a node that joined under a suffix, finds the node that has the name it wanted, if that
    /// one is offline. A reinstalled host looks like this.
    pub fn predecessor(&self, node: &NodeRecord) -> Option<&NodeRecord> {
        let wanted = names::without_suffix(&node.name, &node.id)?;
        let holder = self.get(&self.find(wanted)?)?;
        holder.may_precede(node).then_some(&holder.record)
    }

    pub fn id_of_key(&self, public_key: &Bytes) -> Result<Option<NodeId>, Problem> {
        match self.keys.get(public_key) {
            Some(id) if !self.members.contains_key(id) => Err(revoked()),
            known => Ok(known.cloned()),
        }
    }

    pub fn add_invite(&mut self, invite: Invite) {
        self.invites.insert(invite.secret_hash, invite);
    }

    pub fn open_invites(&self, now_ms: u64) -> impl Iterator<Item = &Invite> {
        self.invites
            .values()
            .filter(move |invite| invite.is_open(now_ms))
    }

    pub fn forget_invites_before(&mut self, expired_ms: u64) {
        self.invites
            .retain(|_, invite| invite.expires_ms >= expired_ms);
    }

    /// Registers a new key, for its owner or else by its join token, which is returned as used.
    /// A refusal uses nothing up.
    pub fn enrol(
        &mut self,
        hello: &Hello,
        owner: Option<Owner>,
        now_ms: u64,
    ) -> Result<(NodeId, Option<Invite>), Problem> {
        let invite = if owner.is_none() {
            Some(self.use_invite(&hello.join_secret, now_ms)?)
        } else {
            None
        };
        let id = NodeId::generate();
        let name = match self.check_free(&hello.name) {
            Err(taken) if taken.code() == ErrorCode::NameTaken && hello.name_is_default => {
                names::with_suffix(&hello.name, &id)
            }
            checked => checked.map(|()| hello.name.clone())?,
        };
        if let Some(invite) = &invite {
            self.add_invite(invite.clone());
        }
        self.insert(NodeRecord {
            id: id.clone(),
            public_key: Bytes::copy_from_slice(&hello.public_key),
            name,
            kind: hello.kind(),
            owner,
            admins_only: hello.kind() == Kind::Server
                && invite.as_ref().is_some_and(|invite| invite.beside_relay),
            admin_labels: invite
                .as_ref()
                .map(|invite| invite.labels.clone())
                .unwrap_or_default(),
            facts: Default::default(),
            ephemeral_ms: invite.as_ref().map_or(0, |invite| invite.ephemeral_ms),
            last_seen_ms: now_ms,
            absence: Absence::None,
            revoked: false,
            lease: Lease::default(),
            noted: 0,
        });
        Ok((id, invite))
    }

    /// Whether a node with this key, or else this token, would be let in.
    pub fn check(&self, public_key: &Bytes, secret: &[u8], now_ms: u64) -> Result<(), Problem> {
        if self.id_of_key(public_key)?.is_none() {
            self.use_invite(secret, now_ms)?;
        }
        Ok(())
    }

    fn use_invite(&self, secret: &[u8], now_ms: u64) -> Result<Invite, Problem> {
        let why = match self.invites.get(&ids::sha256(secret)) {
            None if secret.is_empty() => "the relay does not know this node, or has forgotten it",
            None => "the relay does not know this join token",
            Some(invite) if invite.revoked => "the join token has been revoked",
            Some(invite) if invite.expires_ms <= now_ms => "the join token has expired",
            Some(invite) if invite.uses_left == 0 => "the join token is used up",
            Some(invite) => {
                return Ok(Invite {
                    uses_left: invite.uses_left - 1,
                    ..invite.clone()
                });
            }
        };
        Err(Problem::new(
            ErrorCode::BadToken,
            format!("{why}; get a new token with `drover invite` and give it with --join"),
        ))
    }

    fn check_free(&self, name: &str) -> Result<(), Problem> {
        names::check_name(name)?;
        if self.names.contains_key(&name.to_ascii_lowercase()) {
            let why = format!(
                "another node is already named `{name}`; choose another name, or free this one \
                 with `drover revoke {name}`"
            );
            return Err(Problem::new(ErrorCode::NameTaken, why));
        }
        Ok(())
    }

    /// Returns the name that it had.
    pub fn rename(&mut self, id: &NodeId, name: &str) -> Result<String, Problem> {
        if self
            .names
            .get(&name.to_ascii_lowercase())
            .is_none_or(|holder| holder != id)
        {
            self.check_free(name)?;
        }
        let member = self.get_mut(id).ok_or_else(revoked)?;
        let old = std::mem::replace(&mut member.record.name, name.to_owned());
        self.names.remove(&old.to_ascii_lowercase());
        self.names.insert(name.to_ascii_lowercase(), id.to_owned());
        Ok(old)
    }

    /// Takes a node out of the fleet. Its key stays refused.
    pub fn revoke(&mut self, id: &NodeId) -> Option<Member> {
        let mut member = Arc::unwrap_or_clone(self.members.remove(id)?);
        self.names.remove(&member.record.name.to_ascii_lowercase());
        member.record.revoked = true;
        self.departed.insert(id.to_owned(), member.record.clone());
        Some(member)
    }

    /// Takes a node out as [`Self::revoke`] does, but its key may join again.
    pub fn forget(&mut self, id: &NodeId) -> Option<Member> {
        let member = self.revoke(id)?;
        self.keys.remove(&member.record.public_key);
        self.departed.remove(id);
        Some(member)
    }
}

pub fn revoked() -> Problem {
    Problem::new(
        ErrorCode::Revoked,
        "this node has been revoked; to enrol it afresh, start it with `--join TOKEN \
         --new-identity`",
    )
}
