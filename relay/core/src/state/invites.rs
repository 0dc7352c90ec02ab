//! Making, listing and ending invites. An invite lasts only while its maker could make it again.

use drover_proto::{
    ErrorCode,
    time::iso,
    v1::{InviteList, Problem},
};

use super::Core;
use crate::{fleet::Invite, principal::Principal};

impl Core {
    /// Returns the invite as it was stored, which may expire sooner than was asked.
    pub(super) fn invite(&mut self, mut invite: Invite) -> Result<Invite, Problem> {
        if let Some(maker) = &invite.maker {
            // The right may have gone since the call began.
            if !self.rights(maker)?.is_admin() {
                return Err(Problem::new(
                    ErrorCode::NotAllowed,
                    "only an admin may invite; `drover whoami` shows your roles",
                ));
            }
            invite.expires_ms = invite.expires_ms.min(self.expiry_of(maker));
        }
        let detail = format!(
            "{} uses, until {}, labels {:?}",
            invite.uses_left,
            iso(invite.expires_ms),
            invite.labels
        );
        self.audit(&invite.created_by, "invite", &invite.id(), detail);
        self.save_invite(invite.clone());
        Ok(invite)
    }

    pub fn list_invites(&self) -> InviteList {
        let mut invites: Vec<_> = self
            .registry
            .open_invites(self.now_ms)
            .map(Invite::describe)
            .collect();
        invites.sort_by_key(|invite| invite.made_unix_ms);
        InviteList { invites }
    }

    pub(super) fn revoke_invite(&mut self, actor: &str, id: &str) -> Result<InviteList, Problem> {
        let id = id.trim().to_ascii_lowercase();
        let Some(invite) = self
            .registry
            .open_invites(self.now_ms)
            .find(|invite| invite.id() == id)
            .cloned()
        else {
            let why = "there is no such invite, or it has ended already; `drover invites` lists \
                       the open ones";
            return Err(Problem::new(ErrorCode::NoMatch, why));
        };
        let revoked = invite.describe();
        self.end_invite(actor, invite, "");
        Ok(InviteList {
            invites: vec![revoked],
        })
    }

    /// It spares the one with which `drover up` is about to enrol its own nodes.
    pub(super) fn revoke_all_invites(&mut self, reason: &str) {
        for invite in self
            .registry
            .open_invites(0)
            .filter(|it| !it.beside_relay)
            .cloned()
            .collect::<Vec<_>>()
        {
            self.end_invite("relay", invite, reason);
        }
    }

    /// Revokes each invite whose maker is no longer an admin. It stays revoked if they become one
    /// again.
    pub(super) fn enforce_on_invites(&mut self) {
        let open: Vec<Invite> = self
            .registry
            .open_invites(self.now_ms)
            .filter(|it| !it.beside_relay)
            .cloned()
            .collect();
        for mut invite in open {
            let maker = invite.maker.clone().or_else(|| self.maker_by_name(&invite));
            let Some(maker) =
                maker.filter(|maker| self.rights(maker).is_ok_and(|rights| rights.is_admin()))
            else {
                self.end_invite("relay", invite, ", who can no longer invite");
                continue;
            };
            if invite.maker.is_none() {
                invite.expires_ms = invite.expires_ms.min(self.expiry_of(&maker));
                invite.maker = Some(maker);
                self.save_invite(invite);
            }
        }
    }

    /// The maker of an invite that was stored with only their name.
    fn maker_by_name(&self, invite: &Invite) -> Option<Principal> {
        let Some((creator, name)) = invite.created_by.split_once('/') else {
            let person = self
                .access
                .people
                .values()
                .find(|person| person.name == invite.created_by)?;
            return Some(Principal::person(&person.id));
        };
        // A token's name is free again once it has ended, so a later token of that name is not the
        // maker.
        let named = self
            .access
            .tokens
            .values()
            .filter(|token| token.creator == creator && token.name == name);
        let earlier = named
            .filter(|token| invite.created_ms == 0 || token.created_unix_ms <= invite.created_ms);
        let token = earlier.max_by_key(|token| token.created_unix_ms)?;
        Some(Principal {
            token: Some(token.id.clone()),
            ..Principal::person(&token.creator_id)
        })
    }

    /// A token expires, and a person does not.
    fn expiry_of(&self, maker: &Principal) -> u64 {
        self.access
            .token_of(maker)
            .map_or(u64::MAX, |token| token.expires_unix_ms)
    }

    pub(super) fn forget_invites(&mut self, expired_ms: u64) {
        self.registry.forget_invites_before(expired_ms);
    }

    fn end_invite(&mut self, actor: &str, invite: Invite, reason: &str) {
        self.audit(
            actor,
            "revoke_invite",
            &invite.id(),
            format!("made by {}{reason}", invite.created_by),
        );
        self.save_invite(Invite {
            revoked: true,
            ..invite
        });
    }

    fn save_invite(&mut self, invite: Invite) {
        self.effects
            .writes
            .invites
            .insert(invite.secret_hash, invite.clone());
        self.registry.add_invite(invite);
    }
}
