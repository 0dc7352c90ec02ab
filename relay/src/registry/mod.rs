//! The fleet: which nodes exist, under which names, and which invites are open.

mod invite;
mod member;

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use drover_proto::{
    ErrorCode,
    ids::{self, Id},
    names,
    v1::{Hello, Kind, Problem},
};
pub(crate) use invite::Invite;
pub(crate) use member::{Absence, Lease, Member, Owner, Record, View};

#[derive(Default)]
pub(crate) struct Registry {
    /// By id. Revoked nodes are not members.
    members: HashMap<String, Member>,
    /// By id: the revoked nodes as they last were, which decides who sees their history.
    departed: BTreeMap<String, Record>,
    /// A key that leads to no member has been revoked.
    keys: BTreeMap<Bytes, String>,
    /// Names are unique whatever their case.
    names: BTreeMap<String, String>,
    invites: BTreeMap<[u8; 32], Invite>,
}

impl Registry {
    pub(crate) fn new(records: Vec<Record>, invites: Vec<Invite>) -> Self {
        let mut registry = Self::default();
        records
            .into_iter()
            .for_each(|record| registry.insert(record));
        invites
            .into_iter()
            .for_each(|invite| registry.add_invite(invite));
        registry
    }

    fn insert(&mut self, record: Record) {
        self.keys
            .insert(record.public_key.clone(), record.id.clone());
        if record.revoked {
            self.departed.insert(record.id.clone(), record);
        } else {
            self.names
                .insert(record.name.to_ascii_lowercase(), record.id.clone());
            self.members.insert(
                record.id.clone(),
                Member {
                    record,
                    link: None,
                    clash: None,
                    notes_taken: (0, 0),
                },
            );
        }
    }

    /// In no order.
    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.values()
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Member> {
        self.members.get(id)
    }

    /// Of a member, or of a node that has been revoked.
    pub(crate) fn last_record(&self, id: &str) -> Option<&Record> {
        self.get(id)
            .map(|member| &member.record)
            .or_else(|| self.departed.get(id))
    }

    pub(crate) fn get_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.members.get_mut(id)
    }

    /// The id of the node with this name or id.
    pub(crate) fn find(&self, name_or_id: &str) -> Option<String> {
        let lowered = name_or_id.to_ascii_lowercase();
        self.names
            .get(&lowered)
            .cloned()
            .or(self.members.contains_key(&lowered).then_some(lowered))
    }

    /// For a node that joined under a suffix: the node that has the name it wanted, if that one is
    /// offline. A reinstalled host looks like this.
    pub(crate) fn predecessor(&self, node: &Record) -> Option<&Record> {
        let wanted = names::without_suffix(&node.name, &node.id)?;
        let holder = self.get(&self.find(wanted)?)?;
        let is_alike = holder.record.kind == node.kind
            && holder.record.owner.is_none()
            && node.owner.is_none();
        (is_alike && holder.link.is_none()).then_some(&holder.record)
    }

    pub(crate) fn id_of_key(&self, public_key: &Bytes) -> Result<Option<String>, Problem> {
        match self.keys.get(public_key) {
            Some(id) if !self.members.contains_key(id) => Err(revoked()),
            known => Ok(known.cloned()),
        }
    }

    pub(crate) fn add_invite(&mut self, invite: Invite) {
        self.invites.insert(invite.secret_hash, invite);
    }

    pub(crate) fn open_invites(&self, now_ms: u64) -> impl Iterator<Item = &Invite> {
        self.invites
            .values()
            .filter(move |invite| invite.is_open(now_ms))
    }

    pub(crate) fn forget_invites_before(&mut self, expired_ms: u64) {
        self.invites
            .retain(|_, invite| invite.expires_ms >= expired_ms);
    }

    /// Registers a new key, for its owner or else by its join token, which is returned as used.
    /// A refusal uses nothing up.
    pub(crate) fn enrol(
        &mut self,
        hello: &Hello,
        owner: Option<Owner>,
        now_ms: u64,
    ) -> Result<(String, Option<Invite>), Problem> {
        let invite = if owner.is_none() {
            Some(self.use_invite(&hello.join_secret, now_ms)?)
        } else {
            None
        };
        let id = Id::Node.generate();
        let name = match self.check_free(&hello.name) {
            Err(taken) if taken.code() == ErrorCode::NameTaken && hello.name_is_default => {
                names::with_suffix(&hello.name, &id)
            }
            checked => checked.map(|()| hello.name.clone())?,
        };
        self.invites
            .extend(invite.clone().map(|invite| (invite.secret_hash, invite)));
        self.insert(Record {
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
    pub(crate) fn check(
        &self,
        public_key: &Bytes,
        secret: &[u8],
        now_ms: u64,
    ) -> Result<(), Problem> {
        self.id_of_key(public_key)?
            .map_or_else(|| self.use_invite(secret, now_ms).map(drop), |_| Ok(()))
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
    pub(crate) fn rename(&mut self, id: &str, name: &str) -> Result<String, Problem> {
        if self
            .names
            .get(&name.to_ascii_lowercase())
            .is_none_or(|holder| holder != id)
        {
            self.check_free(name)?;
        }
        let member = self.members.get_mut(id).ok_or_else(revoked)?;
        let old = std::mem::replace(&mut member.record.name, name.to_owned());
        self.names.remove(&old.to_ascii_lowercase());
        self.names.insert(name.to_ascii_lowercase(), id.to_owned());
        Ok(old)
    }

    /// Takes a node out of the fleet. Its key stays refused.
    pub(crate) fn revoke(&mut self, id: &str) -> Option<Member> {
        let mut member = self.members.remove(id)?;
        self.names.remove(&member.record.name.to_ascii_lowercase());
        member.record.revoked = true;
        self.departed.insert(id.to_owned(), member.record.clone());
        Some(member)
    }

    /// As [`Self::revoke`], but its key may join again.
    pub(crate) fn forget(&mut self, id: &str) -> Option<Member> {
        let member = self.revoke(id)?;
        self.keys.remove(&member.record.public_key);
        self.departed.remove(id);
        Some(member)
    }
}

pub(crate) fn revoked() -> Problem {
    Problem::new(
        ErrorCode::Revoked,
        "this node has been revoked; to enrol it afresh, start it with `--join TOKEN \
         --new-identity`",
    )
}
