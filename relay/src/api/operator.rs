//! The service that operators call.

use drover_identity::limits::LINK_LIFETIME;
use drover_ops::{operations, selector::Candidate};
use drover_proto::{
    ErrorCode, header,
    limits::TICKET_LIFETIME,
    names,
    time::millis,
    v1::{
        AttemptId, CancelRequest, Catalogue, ConsoleLink, Decision, Empty, FleetUpdate, Invitation,
        InviteList, InviteRequest, JobEvent, JobList, Kind, LabelRequest, LeaseRequest,
        ListJobsRequest, ListNodesRequest, MatchRequest, Matches, Name, NodeList, Person, PipeDown,
        PipeUp, Problem, RelayInfo, ReleaseRequest, RenameRequest, RevokeRequest, RotateRequest,
        SecretList, SecretRequest, SecretValue, SetPasswordRequest, SetSecretRequest,
        SubmitRequest, Ticket, TicketRequest, VaultRequest, VaultState, WatchRequest,
        operator_server,
    },
};
use drover_transport::Peer;
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};

use super::Api;
use crate::{
    access::Who,
    console,
    gate::{self, Admin, Concern, Operator},
    hub::{Choice, State},
};

pub(super) type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl operator_server::Operator for Api {
    type SubmitStream = BoxStream<JobEvent>;
    type WatchStream = BoxStream<JobEvent>;
    type FollowStream = BoxStream<FleetUpdate>;
    type PipeStream = BoxStream<PipeDown>;

    async fn who_am_i(&self, request: Request<Empty>) -> Reply<Person> {
        let operator = Operator::any(&request)?;
        let [local_console, public_console] = self.consoles(&request).map(String::from);
        Ok(Person {
            local_console,
            public_console,
            ..self.hub.with(|state| state.describe_operator(&operator))?
        }
        .into())
    }

    async fn set_password(&self, request: Request<SetPasswordRequest>) -> Reply<Empty> {
        let from = request
            .extensions()
            .get::<Peer>()
            .map(|peer| peer.address.ip());
        self.authority
            .set_password(
                Operator::in_person(&request)?.caller(),
                request.get_ref(),
                from,
            )
            .await?;
        Ok(Empty {}.into())
    }

    async fn issue_ticket(&self, request: Request<TicketRequest>) -> Reply<Ticket> {
        let ticket = self
            .authority
            .issue_ticket(&gate::caller(&request)?, &request.get_ref().public_key)?;
        Ok(Ticket {
            ticket,
            expires_in_s: TICKET_LIFETIME.as_secs() as u32,
        }
        .into())
    }

    async fn open_console(&self, request: Request<Empty>) -> Reply<ConsoleLink> {
        let code = self
            .authority
            .issue_link(Operator::in_person(&request)?.caller())
            .await?;
        let [local, public] = self
            .consoles(&request)
            .map(|url| console::link(&url, &code));
        Ok(ConsoleLink {
            local,
            public,
            expires_in_ms: millis(LINK_LIFETIME),
        }
        .into())
    }

    async fn describe(&self, request: Request<Empty>) -> Reply<Catalogue> {
        Operator::of(&request)?;
        Ok(Catalogue {
            json: operations::catalogue().to_string(),
        }
        .into())
    }

    async fn follow(&self, request: Request<Empty>) -> Reply<Self::FollowStream> {
        Ok(self.news(&Operator::of(&request)?)?.into())
    }

    async fn match_nodes(&self, request: Request<MatchRequest>) -> Reply<Matches> {
        let kind = Some(request.get_ref().kind()).filter(|kind| *kind != Kind::Unspecified);
        let choice = self
            .choose(&Operator::of(&request)?, &request.get_ref().selector, kind)
            .await?;
        let (ids, warnings) = match self.hub.with(|state| selected(state, &choice))? {
            Err(problem) if problem.code() == ErrorCode::NoMatch => Default::default(),
            found => found?,
        };
        Ok(Matches { ids, warnings }.into())
    }

    async fn invite(&self, request: Request<InviteRequest>) -> Reply<Invitation> {
        let operator = Admin::or_token(&request)?;
        let url = self.entrance(&request);
        let (secret, invite) = self
            .inviter
            .invite(Some(&operator), request.into_inner())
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
        Admin::or_token(&request)?;
        Ok(self.hub.with(|state| state.list_invites())?.into())
    }

    async fn revoke_invite(&self, request: Request<Name>) -> Reply<InviteList> {
        let admin = Admin::or_token(&request)?;
        Ok(self
            .hub
            .change(|state| state.revoke_invite(admin.name(), &request.get_ref().name))
            .await?
            .into())
    }

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Reply<NodeList> {
        let choice = self
            .choose(&Operator::of(&request)?, &request.get_ref().selector, None)
            .await?;
        Ok(self
            .hub
            .with(|state| {
                selected(state, &choice).map(|(ids, warnings)| list(state, &ids, warnings))
            })??
            .into())
    }

    async fn label(&self, request: Request<LabelRequest>) -> Reply<NodeList> {
        Operator::any(&request)?
            .note_concern(Concern::Nodes(request.get_ref().selector.clone(), None));
        let (operator, request) = (Admin::or_token(&request)?, request.into_inner());
        let (choice, set) = (
            self.choose(&operator, &request.selector, None).await?,
            names::check_labels(request.set)?,
        );
        let change = self.hub.change(|state| {
            let (ids, warnings) = selected(state, &choice)?;
            state.label(operator.name(), &ids, &set, &request.remove)?;
            Ok(list(state, &ids, warnings))
        });
        Ok(change.await?.into())
    }

    async fn rename(&self, request: Request<RenameRequest>) -> Reply<NodeList> {
        Operator::any(&request)?.note_concern(Concern::Nodes(request.get_ref().node.clone(), None));
        let (operator, RenameRequest { node, name }) =
            (Admin::or_token(&request)?, request.into_inner());
        let change = self.hub.change(|state| {
            let missing = || {
                Problem::new(
                    ErrorCode::NoMatch,
                    format!("no node has the name or id `{node:.80}`; `drover nodes` lists them"),
                )
            };
            let id = state.registry.find(&node).ok_or_else(missing)?;
            state.rename(operator.name(), &id, &name)?;
            Ok(list(state, &[id], Vec::new()))
        });
        Ok(change.await?.into())
    }

    async fn revoke(&self, request: Request<RevokeRequest>) -> Reply<NodeList> {
        let operator = Operator::of(&request)?;
        let choice = self
            .choose(&operator, &request.get_ref().selector, None)
            .await?;
        let change = self.hub.change(|state| {
            let (ids, warnings) = selected(state, &choice)?;
            let owner_of = |id: &String| Some(Who::person(&state.record(id)?.owner.as_ref()?.id));
            if !operator.is_admin()
                && !ids
                    .iter()
                    .all(|id| owner_of(id).as_ref() == Some(operator.who()))
            {
                let why = "only an admin may revoke a node, unless it links by your own sign-in";
                return Err(Problem::new(ErrorCode::NotAllowed, why));
            }
            let revoked = list(state, &ids, warnings);
            ids.iter().for_each(|id| state.revoke(operator.name(), id));
            Ok(revoked)
        });
        Ok(change.await?.into())
    }

    async fn lease(&self, request: Request<LeaseRequest>) -> Reply<NodeList> {
        let granted = self
            .lease_device(&Operator::of(&request)?, request.get_ref())
            .await?;
        Ok(self
            .hub
            .with(|state| list(state, &[granted.node], granted.warnings))?
            .into())
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Reply<NodeList> {
        let (operator, ReleaseRequest { selector, force }) =
            (Operator::of(&request)?, request.into_inner());
        let choice = self
            .choose(&operator, &selector, Some(Kind::Device))
            .await?;
        let change = self.hub.change(|state| {
            let ids = state.release(&operator, &choice, force)?;
            Ok(list(state, &ids, Vec::new()))
        });
        Ok(change.await?.into())
    }

    async fn submit(&self, request: Request<SubmitRequest>) -> Reply<Self::SubmitStream> {
        Ok(self
            .submit_job(Operator::of(&request)?, request.into_inner())
            .await?
            .into())
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Self::WatchStream> {
        Ok(self
            .watch_job(&Operator::of(&request)?, request.into_inner())
            .await?
            .into())
    }

    async fn cancel(&self, request: Request<CancelRequest>) -> Reply<Empty> {
        self.cancel_job(&Operator::of(&request)?, &request.get_ref().job)
            .await?;
        Ok(Empty {}.into())
    }

    async fn decide(&self, request: Request<Decision>) -> Reply<Empty> {
        self.decide_job(&Operator::of(&request)?, request.get_ref())
            .await?;
        Ok(Empty {}.into())
    }

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Reply<JobList> {
        Ok(self
            .jobs_in_sight(&Operator::of(&request)?, request.into_inner())
            .await?
            .into())
    }

    async fn pipe(&self, request: Request<Streaming<PipeUp>>) -> Reply<Self::PipeStream> {
        let operator = Operator::of(&request)?;
        let [job, node] =
            [header::JOB, header::NODE].map(|name| header::get(&request, name).to_owned());
        let authorization = self.may_attach(&operator, &job, &node).await?;
        let output = self
            .pipes
            .open(
                &self.hub,
                &node,
                AttemptId { job, step: 0 },
                request.into_inner(),
            )
            .await?;
        // A command that takes input is a raw one, whose output a mask would corrupt.
        Ok(if authorization.interactive {
            output
        } else {
            super::live_masks::cover(self.hub.clone(), output)
        }
        .into())
    }

    async fn set_secret(&self, request: Request<SetSecretRequest>) -> Reply<SecretList> {
        let operator = Operator::of(&request)?;
        Ok(self
            .hub
            .change(|state| state.set_secret(&operator, request.into_inner()))
            .await?
            .into())
    }

    async fn list_secrets(&self, request: Request<Empty>) -> Reply<SecretList> {
        let operator = Operator::of(&request)?;
        Ok(self
            .hub
            .with(|state| state.list_secrets(&operator, |_| true))??
            .into())
    }

    async fn reveal_secret(&self, request: Request<SecretRequest>) -> Reply<SecretValue> {
        let operator = Operator::of(&request)?;
        let value = self
            .hub
            .change(|state| state.reveal_secret(&operator, request.get_ref()))
            .await?;
        Ok(SecretValue { value }.into())
    }

    async fn delete_secret(&self, request: Request<SecretRequest>) -> Reply<SecretList> {
        let operator = Operator::of(&request)?;
        Ok(self
            .hub
            .change(|state| state.delete_secret(&operator, request.get_ref()))
            .await?
            .into())
    }

    async fn vault(&self, request: Request<VaultRequest>) -> Reply<VaultState> {
        Ok(self
            .keeper
            .obey(
                Admin::or_token(&request)?.name(),
                request.into_inner().order,
            )
            .await?
            .into())
    }

    async fn rotate(&self, request: Request<RotateRequest>) -> Reply<RelayInfo> {
        Ok(self
            .rotate_key(Admin::or_token(&request)?.name(), request.get_ref().key())
            .await?
            .into())
    }
}

/// Ids and warnings.
fn selected(state: &State, choice: &Choice) -> Result<(Vec<String>, Vec<String>), Problem> {
    let (views, warnings) = state.select(choice)?;
    Ok((
        views.iter().map(|view| view.id().to_owned()).collect(),
        warnings,
    ))
}

fn list(state: &State, ids: &[String], warnings: Vec<String>) -> NodeList {
    let members = ids.iter().filter_map(|id| state.registry.get(id));
    NodeList {
        nodes: members.map(|member| state.describe_node(member)).collect(),
        warnings,
    }
}
