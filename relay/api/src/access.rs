//! The service for roles, grants, tokens, policies and the audit log.

use drover_core::{
    CallCondition,
    commands::{
        AddGrant, CreateToken, CutAudit, DeletePolicy, DeleteRole, RemoveGrant, RevokeToken,
        SetPolicy, SetRole, ShareNodes, UnshareNodes,
    },
};
use drover_proto::{
    ErrorCode, ids,
    join::ApiToken,
    v1::{
        AuditPage, AuditRequest, CutAuditRequest, Empty, GrantList, GrantRequest, Name, NewToken,
        Policy, PolicyList, Problem, RoleList, SetRoleRequest, TokenList, TokenRequest,
        access_server::Access,
    },
};
use drover_store::{Store, unreadable};
use futures_util::stream;
use tokio::sync::watch;
use tonic::{Request, Status, codegen::BoxStream};

use crate::{
    auth::Authenticated,
    services::{Api, Reply},
};

#[tonic::async_trait]
impl Access for Api {
    type AuditStream = BoxStream<AuditPage>;

    async fn list_roles(&self, request: Request<Empty>) -> Reply<RoleList> {
        let operator = Authenticated::with_role(&request)?;
        Ok(self.state.read(|core| core.list_roles(&operator))?.into())
    }

    async fn set_role(&self, request: Request<SetRoleRequest>) -> Reply<RoleList> {
        let by = &Authenticated::admin(&request)?;
        let SetRoleRequest { role, add } = request.into_inner();
        let command = SetRole {
            by,
            role: role.unwrap_or_default(),
            add,
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn delete_role(&self, request: Request<Name>) -> Reply<RoleList> {
        let by = &Authenticated::admin(&request)?;
        let command = DeleteRole {
            by,
            name: &request.get_ref().name,
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn list_grants(&self, request: Request<Empty>) -> Reply<GrantList> {
        let operator = Authenticated::with_role(&request)?;
        Ok(self.state.read(|core| core.list_grants(&operator))?.into())
    }

    async fn add_grant(&self, request: Request<GrantRequest>) -> Reply<GrantList> {
        let by = &Authenticated::admin(&request)?;
        let command = AddGrant {
            by,
            request: request.get_ref(),
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn remove_grant(&self, request: Request<GrantRequest>) -> Reply<GrantList> {
        let by = &Authenticated::admin(&request)?;
        let command = RemoveGrant {
            by,
            request: request.get_ref(),
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn share(&self, request: Request<GrantRequest>) -> Reply<GrantList> {
        let by = &Authenticated::with_role(&request)?.in_own_person()?;
        let request = request.get_ref();
        let selection = &self.choose(by, &request.selector, None).await?;
        let command = ShareNodes {
            by,
            selection,
            request,
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn unshare(&self, request: Request<GrantRequest>) -> Reply<GrantList> {
        let by = &Authenticated::with_role(&request)?.in_own_person()?;
        let request = request.get_ref();
        let selection = &self.choose(by, &request.selector, None).await?;
        let holder = Some(request.holder.as_str()).filter(|holder| !holder.is_empty());
        let command = UnshareNodes {
            by,
            selection,
            holder,
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn create_token(&self, request: Request<TokenRequest>) -> Reply<NewToken> {
        let by = &Authenticated::with_role(&request)?.in_own_person()?;
        let secret = &ids::random::<32>();
        let mut made = self
            .state
            .commit(CreateToken {
                by,
                request: request.get_ref(),
                secret,
            })
            .await?;
        made.secret = ApiToken(self.inviter.wrap(secret, &self.entry_url(&request))).to_string();
        Ok(made.into())
    }

    async fn list_tokens(&self, request: Request<Empty>) -> Reply<TokenList> {
        let operator = Authenticated::with_role(&request)?;
        Ok(self.state.read(|core| core.list_tokens(&operator))?.into())
    }

    async fn revoke_token(&self, request: Request<Name>) -> Reply<TokenList> {
        let by = &Authenticated::with_role(&request)?;
        let command = RevokeToken {
            by,
            name: &request.get_ref().name,
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn list_policies(&self, request: Request<Empty>) -> Reply<PolicyList> {
        Authenticated::admin_or_token(&request)?;
        Ok(self.state.read(|core| core.list_policies())?.into())
    }

    async fn set_policy(&self, request: Request<Policy>) -> Reply<PolicyList> {
        let by = &Authenticated::admin(&request)?;
        let command = SetPolicy {
            by,
            policy: request.into_inner(),
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn delete_policy(&self, request: Request<Name>) -> Reply<PolicyList> {
        let by = &Authenticated::admin(&request)?;
        let command = DeletePolicy {
            by,
            name: &request.get_ref().name,
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn audit(&self, request: Request<AuditRequest>) -> Reply<Self::AuditStream> {
        let operator = Authenticated::with_role(&request)?;
        let mut filter = request.into_inner();
        if !self.state.read(|core| {
            core.rights(operator.principal())
                .map(|rights| rights.reads_audit())
        })?? {
            let why = "your roles do not allow `audit`; `drover whoami` shows them";
            return Err(Problem::new(ErrorCode::NotAllowed, why).into());
        }
        let changes = self.state.watch_fleet();
        operator.while_allowed(&self.state, CallCondition::ReadsAudit)?;
        // Whatever was done before this call is in the log that it reads.
        self.state.flush().await?;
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
        let reader = AuditReader {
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
        let admin = Authenticated::admin(&request)?;
        let cut = request.into_inner();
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
        self.state
            .commit_always(CutAudit {
                by: &admin,
                request: &cut,
            })
            .await?;
        Ok(Empty {}.into())
    }
}

/// A cursor into the audit log.
struct AuditReader {
    store: Store,
    filter: AuditRequest,
    changes: watch::Receiver<()>,
    after: u64,
    last: u64,
    caught_up: bool,
}

impl AuditReader {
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
