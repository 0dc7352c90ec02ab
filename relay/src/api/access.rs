//! The service for roles, grants, tokens, policies and the audit log.

use drover_proto::{
    ErrorCode, ids,
    join::ApiToken,
    v1::{
        AuditPage, AuditRequest, CutAuditRequest, Empty, GrantList, GrantRequest, Name, NewToken,
        Policy, PolicyList, Problem, RoleList, SetRoleRequest, TokenList, TokenRequest,
        access_server::Access,
    },
};
use futures_util::stream;
use tokio::sync::watch;
use tonic::{Request, Status, codegen::BoxStream};

use super::{Api, operator::Reply};
use crate::{
    gate::{Admin, Operator},
    hub::unreadable,
    store::Store,
};

#[tonic::async_trait]
impl Access for Api {
    type AuditStream = BoxStream<AuditPage>;

    async fn list_roles(&self, request: Request<Empty>) -> Reply<RoleList> {
        let operator = Operator::of(&request)?;
        Ok(self.hub.with(|state| state.list_roles(&operator))?.into())
    }

    async fn set_role(&self, request: Request<SetRoleRequest>) -> Reply<RoleList> {
        let (admin, SetRoleRequest { role, add }) = (Admin::of(&request)?, request.into_inner());
        Ok(self
            .hub
            .change(|state| state.set_role(&admin, role.unwrap_or_default(), add))
            .await?
            .into())
    }

    async fn delete_role(&self, request: Request<Name>) -> Reply<RoleList> {
        let admin = Admin::of(&request)?;
        Ok(self
            .hub
            .change(|state| state.delete_role(&admin, &request.get_ref().name))
            .await?
            .into())
    }

    async fn list_grants(&self, request: Request<Empty>) -> Reply<GrantList> {
        let operator = Operator::of(&request)?;
        Ok(self.hub.with(|state| state.list_grants(&operator))?.into())
    }

    async fn add_grant(&self, request: Request<GrantRequest>) -> Reply<GrantList> {
        let admin = Admin::of(&request)?;
        Ok(self
            .hub
            .change(|state| state.add_grant(&admin, request.get_ref()))
            .await?
            .into())
    }

    async fn remove_grant(&self, request: Request<GrantRequest>) -> Reply<GrantList> {
        let admin = Admin::of(&request)?;
        Ok(self
            .hub
            .change(|state| state.remove_grant(&admin, request.get_ref()))
            .await?
            .into())
    }

    async fn share(&self, request: Request<GrantRequest>) -> Reply<GrantList> {
        let (operator, request) = (Operator::of(&request)?.in_own_person()?, request.get_ref());
        let choice = self.choose(&operator, &request.selector, None).await?;
        Ok(self
            .hub
            .change(|state| state.share(&operator, &choice, request))
            .await?
            .into())
    }

    async fn unshare(&self, request: Request<GrantRequest>) -> Reply<GrantList> {
        let (operator, request) = (Operator::of(&request)?.in_own_person()?, request.get_ref());
        let choice = self.choose(&operator, &request.selector, None).await?;
        Ok(self
            .hub
            .change(|state| state.unshare(&operator, &choice, &request.holder))
            .await?
            .into())
    }

    async fn create_token(&self, request: Request<TokenRequest>) -> Reply<NewToken> {
        let (operator, secret) = (
            Operator::of(&request)?.in_own_person()?,
            ids::random::<32>(),
        );
        let made = self
            .hub
            .change(|state| state.create_token(&operator, request.get_ref(), &secret))
            .await?;
        Ok(NewToken {
            secret: ApiToken(self.inviter.wrap(&secret, &self.entrance(&request))).to_string(),
            ..made
        }
        .into())
    }

    async fn list_tokens(&self, request: Request<Empty>) -> Reply<TokenList> {
        let operator = Operator::of(&request)?;
        Ok(self.hub.with(|state| state.list_tokens(&operator))?.into())
    }

    async fn revoke_token(&self, request: Request<Name>) -> Reply<TokenList> {
        let operator = Operator::of(&request)?;
        Ok(self
            .hub
            .change(|state| state.revoke_token(&operator, &request.get_ref().name))
            .await?
            .into())
    }

    async fn list_policies(&self, request: Request<Empty>) -> Reply<PolicyList> {
        Admin::or_token(&request)?;
        Ok(self.hub.with(|state| state.list_policies())?.into())
    }

    async fn set_policy(&self, request: Request<Policy>) -> Reply<PolicyList> {
        let admin = Admin::of(&request)?;
        Ok(self
            .hub
            .change(|state| state.set_policy(&admin, request.into_inner()))
            .await?
            .into())
    }

    async fn delete_policy(&self, request: Request<Name>) -> Reply<PolicyList> {
        let admin = Admin::of(&request)?;
        Ok(self
            .hub
            .change(|state| state.delete_policy(&admin, &request.get_ref().name))
            .await?
            .into())
    }

    async fn audit(&self, request: Request<AuditRequest>) -> Reply<Self::AuditStream> {
        let (operator, mut filter) = (Operator::of(&request)?, request.into_inner());
        if !self.hub.with(|state| {
            state
                .rights(operator.who())
                .map(|rights| rights.reads_audit())
        })?? {
            let why = "your roles do not allow `audit`; `drover whoami` shows them";
            return Err(Problem::new(ErrorCode::NotAllowed, why).into());
        }
        let changes = self.hub.watch_fleet();
        // Whatever was done before this call is in the log that it reads.
        self.hub
            .change(|state| operator.while_allowed(state, |_, rights| rights.reads_audit()))
            .await?;
        filter.after = filter
            .after
            .max(self.store.audit_entries_cut().await.map_err(unreadable)?);
        filter.node = self
            .store
            .audited_node(&filter.node)
            .await
            .map_err(unreadable)?;
        let last = self.store.last_audit_number().await.map_err(unreadable)?;
        let after = self
            .store
            .audit_tail(&filter, last)
            .await
            .map_err(unreadable)?;
        let reader = Reader {
            store: self.store.clone(),
            filter,
            changes,
            after,
            last,
            caught_up: false,
        };
        let pages = stream::try_unfold(reader, async |mut reader| {
            Ok::<_, Status>(reader.next().await?.map(|page| (page, reader)))
        });
        Ok(tonic::Response::new(Box::pin(pages)))
    }

    async fn cut_audit(&self, request: Request<CutAuditRequest>) -> Reply<Empty> {
        let (admin, cut) = (Admin::of(&request)?, request.into_inner());
        if self
            .store
            .audit_hash(cut.through)
            .await
            .map_err(unreadable)?
            .as_ref()
            != Some(&cut.hash)
        {
            let why = "the log has no entry with that number and hash, or it has been cut \
                       already; nothing was deleted";
            return Err(Problem::invalid(why).into());
        }
        let stored = self.hub.change(|state| {
            state.cut_audit(&admin, &cut);
            Ok(Empty {})
        });
        Ok(stored.await?.into())
    }
}

/// A cursor into the audit log.
struct Reader {
    store: Store,
    filter: AuditRequest,
    changes: watch::Receiver<()>,
    after: u64,
    last: u64,
    caught_up: bool,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<AuditPage>, Problem> {
        loop {
            if self.caught_up && self.after >= self.last {
                if !self.filter.follow {
                    return Ok(None);
                }
                self.changes
                    .changed()
                    .await
                    .map_err(|_| Problem::new(ErrorCode::Unreachable, "the relay is stopping"))?;
                self.last = self.store.last_audit_number().await.map_err(unreadable)?;
            }
            let (entries, end) = self
                .store
                .audit_after(&self.filter, self.after, self.last)
                .await
                .map_err(unreadable)?;
            self.after = self.after.max(end);
            let caught_up = self.after >= self.last;
            if caught_up && !std::mem::replace(&mut self.caught_up, true) || !entries.is_empty() {
                return Ok(Some(AuditPage { entries, caught_up }));
            }
        }
    }
}
