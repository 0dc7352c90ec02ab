//! The service that operators call.

use drover_core::{
    CallSubject,
    commands::{
        DeleteSecret, LabelNodes, ReleaseDevices, RenameNode, RevealSecret, RevokeInvite,
        RevokeNodes, SetSecret,
    },
};
use drover_identity::limits::LINK_LIFETIME;
use drover_ops::operations;
use drover_proto::{
    ErrorCode, header,
    ids::NodeId,
    limits::TICKET_LIFETIME,
    names,
    time::millis,
    v1::{
        CancelRequest, Catalogue, ConsoleLink, Decision, Empty, FleetUpdate, Invitation,
        InviteList, InviteRequest, JobEvent, JobList, Kind, LabelRequest, LeaseRequest,
        ListJobsRequest, ListNodesRequest, MatchRequest, Matches, Name, NodeList, Person, PipeDown,
        PipeUp, RelayInfo, ReleaseRequest, RenameRequest, RevokeRequest, RotateRequest, SecretList,
        SecretRequest, SecretValue, SetPasswordRequest, SetSecretRequest, SubmitRequest, Ticket,
        TicketRequest, VaultRequest, VaultState, WatchRequest, operator_server,
    },
};
use drover_transport::Peer;
use tonic::{Request, Streaming, codegen::BoxStream};

use crate::{
    auth::{Authenticated, job_of_call, signed_in_person},
    entry::console_link,
    live_masks,
    services::{Api, Reply},
};

#[tonic::async_trait]
impl operator_server::Operator for Api {
    type SubmitStream = BoxStream<JobEvent>;
    type WatchStream = BoxStream<JobEvent>;
    type FollowStream = BoxStream<FleetUpdate>;
    type PipeStream = BoxStream<PipeDown>;

    async fn who_am_i(&self, request: Request<Empty>) -> Reply<Person> {
        let operator = Authenticated::any(&request)?;
        let consoles = self.entry_consoles(&request);
        let mut person = self.state.read(|core| core.describe_operator(&operator))?;
        person.local_console = consoles.local.into();
        person.public_console = consoles.public.into();
        Ok(person.into())
    }

    async fn set_password(&self, request: Request<SetPasswordRequest>) -> Reply<Empty> {
        let from = request
            .extensions()
            .get::<Peer>()
            .map(|peer| peer.address.ip());
        self.authority
            .set_password(
                Authenticated::in_person(&request)?.caller(),
                request.get_ref(),
                from,
            )
            .await?;
        Ok(Empty {}.into())
    }

    async fn issue_ticket(&self, request: Request<TicketRequest>) -> Reply<Ticket> {
        let ticket = self
            .authority
            .issue_ticket(&signed_in_person(&request)?, &request.get_ref().public_key)?;
        Ok(Ticket {
            ticket,
            expires_in_s: TICKET_LIFETIME.as_secs() as u32,
        }
        .into())
    }

    async fn open_console(&self, request: Request<Empty>) -> Reply<ConsoleLink> {
        let code = self
            .authority
            .issue_link(Authenticated::in_person(&request)?.caller())
            .await?;
        let consoles = self.entry_consoles(&request);
        Ok(ConsoleLink {
            local: console_link(&consoles.local, &code),
            public: console_link(&consoles.public, &code),
            expires_in_ms: millis(LINK_LIFETIME),
        }
        .into())
    }

    async fn describe(&self, request: Request<Empty>) -> Reply<Catalogue> {
        Authenticated::with_role(&request)?;
        Ok(Catalogue {
            json: operations::catalogue().to_string(),
        }
        .into())
    }

    async fn follow(&self, request: Request<Empty>) -> Reply<Self::FollowStream> {
        Ok(self
            .fleet_updates(&Authenticated::with_role(&request)?)?
            .into())
    }

    async fn match_nodes(&self, request: Request<MatchRequest>) -> Reply<Matches> {
        let kind = Some(request.get_ref().kind()).filter(|kind| *kind != Kind::Unspecified);
        let selection = self
            .choose(
                &Authenticated::with_role(&request)?,
                &request.get_ref().selector,
                kind,
            )
            .await?;
        let matches = match self.state.snapshot()?.match_nodes(&selection) {
            Err(problem) if problem.code() == ErrorCode::NoMatch => Matches::default(),
            found => found?,
        };
        Ok(matches.into())
    }

    async fn invite(&self, request: Request<InviteRequest>) -> Reply<Invitation> {
        let operator = Authenticated::admin_or_token(&request)?;
        let url = self.entry_url(&request);
        let (secret, invite) = self
            .inviter
            .invite(Some(&*operator), request.into_inner())
            .await?;
        let token = self.inviter.wrap(&secret, &url).to_string();
        let install = self
            .releases
            .install_line(&url, &token)
            .await
            .unwrap_or_default();
        Ok(Invitation {
            token,
            relay_url: url.to_string(),
            expires_unix_ms: invite.expires_ms,
            install,
            id: invite.id(),
        }
        .into())
    }

    async fn list_invites(&self, request: Request<Empty>) -> Reply<InviteList> {
        Authenticated::admin_or_token(&request)?;
        Ok(self.state.read(|core| core.list_invites())?.into())
    }

    async fn revoke_invite(&self, request: Request<Name>) -> Reply<InviteList> {
        let admin = &Authenticated::admin_or_token(&request)?;
        let command = RevokeInvite {
            actor: admin.name(),
            id: &request.get_ref().name,
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Reply<NodeList> {
        let mut selection = self
            .choose(
                &Authenticated::with_role(&request)?,
                &request.get_ref().selector,
                None,
            )
            .await?;
        selection.may_be_empty = request.get_ref().allow_empty;
        Ok(self.state.snapshot()?.list_nodes(&selection)?.into())
    }

    async fn label(&self, request: Request<LabelRequest>) -> Reply<NodeList> {
        Authenticated::any(&request)?
            .note_subject(CallSubject::Nodes(request.get_ref().selector.clone(), None));
        let by = &Authenticated::admin_or_token(&request)?;
        let request = request.into_inner();
        let selection = &self.choose(by, &request.selector, None).await?;
        let command = LabelNodes {
            by,
            selection,
            set: &names::check_labels(request.set)?,
            remove: &request.remove,
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn rename(&self, request: Request<RenameRequest>) -> Reply<NodeList> {
        Authenticated::any(&request)?
            .note_subject(CallSubject::Nodes(request.get_ref().node.clone(), None));
        let by = &Authenticated::admin_or_token(&request)?;
        let RenameRequest { node, name } = request.get_ref();
        Ok(self
            .state
            .commit(RenameNode { by, node, name })
            .await?
            .into())
    }

    async fn revoke(&self, request: Request<RevokeRequest>) -> Reply<NodeList> {
        let by = &Authenticated::with_role(&request)?;
        let request = request.get_ref();
        let selection = &self.choose(by, &request.selector, None).await?;
        let command = RevokeNodes { by, selection };
        Ok(self.state.commit(command).await?.into())
    }

    async fn lease(&self, request: Request<LeaseRequest>) -> Reply<NodeList> {
        let granted = self
            .lease_device(&Authenticated::with_role(&request)?, request.get_ref())
            .await?;
        Ok(self
            .state
            .read(|core| core.describe_nodes(&[granted.node], granted.warnings))?
            .into())
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Reply<NodeList> {
        let by = &Authenticated::with_role(&request)?;
        let request = request.get_ref();
        let selection = &self
            .choose(by, &request.selector, Some(Kind::Device))
            .await?;
        let command = ReleaseDevices {
            by,
            selection,
            force: request.force,
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn submit(&self, request: Request<SubmitRequest>) -> Reply<Self::SubmitStream> {
        Ok(self
            .submit_job(Authenticated::with_role(&request)?, request.into_inner())
            .await?
            .into())
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Self::WatchStream> {
        Ok(self
            .watch_job(&Authenticated::with_role(&request)?, request.into_inner())
            .await?
            .into())
    }

    async fn cancel(&self, request: Request<CancelRequest>) -> Reply<Empty> {
        self.cancel_job(
            &Authenticated::with_role(&request)?,
            &job_of_call(&request.get_ref().job),
        )
        .await?;
        Ok(Empty {}.into())
    }

    async fn decide(&self, request: Request<Decision>) -> Reply<Empty> {
        self.decide_job(&Authenticated::with_role(&request)?, request.get_ref())
            .await?;
        Ok(Empty {}.into())
    }

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Reply<JobList> {
        Ok(self
            .visible_jobs(&Authenticated::with_role(&request)?, request.into_inner())
            .await?
            .into())
    }

    async fn pipe(&self, request: Request<Streaming<PipeUp>>) -> Reply<Self::PipeStream> {
        let operator = Authenticated::with_role(&request)?;
        let job = job_of_call(header::get(&request, header::JOB));
        let node = NodeId::from(header::get(&request, header::NODE));
        let authorization = self.may_attach(&operator, &job, &node).await?;
        let output = self
            .active
            .pipes
            .open(&self.state, &node, &job, request.into_inner())
            .await?;
        // A command that takes input is a raw one, whose output a mask would corrupt.
        if authorization.interactive {
            return Ok(output.into());
        }
        Ok(live_masks::cover(self.state.clone(), output).into())
    }

    async fn set_secret(&self, request: Request<SetSecretRequest>) -> Reply<SecretList> {
        let by = &Authenticated::with_role(&request)?;
        let command = SetSecret {
            by,
            request: request.into_inner(),
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn list_secrets(&self, request: Request<Empty>) -> Reply<SecretList> {
        let operator = Authenticated::with_role(&request)?;
        Ok(self
            .state
            .read(|core| core.list_secrets(&operator))??
            .into())
    }

    async fn reveal_secret(&self, request: Request<SecretRequest>) -> Reply<SecretValue> {
        let operator = Authenticated::with_role(&request)?;
        let value = self
            .state
            .commit(RevealSecret {
                by: &operator,
                request: request.get_ref(),
            })
            .await?;
        Ok(SecretValue { value }.into())
    }

    async fn delete_secret(&self, request: Request<SecretRequest>) -> Reply<SecretList> {
        let by = &Authenticated::with_role(&request)?;
        let command = DeleteSecret {
            by,
            request: request.get_ref(),
        };
        Ok(self.state.commit(command).await?.into())
    }

    async fn vault(&self, request: Request<VaultRequest>) -> Reply<VaultState> {
        Ok(self
            .keeper
            .handle(
                Authenticated::admin_or_token(&request)?.name(),
                request.into_inner().order,
            )
            .await?
            .into())
    }

    async fn rotate(&self, request: Request<RotateRequest>) -> Reply<RelayInfo> {
        Ok(self
            .rotate_key(
                Authenticated::admin_or_token(&request)?.name(),
                request.get_ref().key(),
            )
            .await?
            .into())
    }
}
