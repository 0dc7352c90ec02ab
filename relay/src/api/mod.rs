//! What the relay serves. Only sign-in, programs and the console's files are open; operators need a
//! token, and nodes a key.

mod access;
mod assistant;
mod attach;
mod jobs;
mod keys;
mod link;
mod live_masks;
mod mcp;
mod news;
mod operator;
mod people;
mod pipes;
mod plans;
mod recordings;
mod sight;
mod streams;
mod watcher;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use axum::{Router, middleware, routing::get};
use drover_assistant::Assistant;
use drover_identity::Authority;
use drover_proto::{
    ErrorCode,
    limits::{MAX_CHANGE_BYTES, MAX_FRAME_BYTES},
    v1::{
        Problem, access_server::AccessServer, assistant_server::AssistantServer,
        link_server::LinkServer, operator_server::OperatorServer, people_server::PeopleServer,
        plans_server::PlansServer, streams_server::StreamsServer,
    },
};
use prost::Message;

use crate::{
    console, core::Common, gate, hub::Hub, invites::Inviter, inward::Inward, releases::Releases,
    store::Store, vault::Keeper,
};

#[derive(Clone)]
pub(crate) struct Api(Arc<Parts>);

pub(crate) struct Parts {
    hub: Hub,
    store: Store,
    authority: Authority,
    inviter: Inviter,
    keeper: Keeper,
    releases: Arc<Releases>,
    console: console::Addresses,
    assistant: Assistant,
    inward: Inward,
    pipes: pipes::Pipes,
    flows: pipes::Pipes<drover_proto::v1::Flow>,
    recorders: recordings::Recorders,
    /// Ids of the jobs that are being submitted just now.
    submitting: Mutex<BTreeSet<String>>,
}

impl std::ops::Deref for Api {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

pub(crate) fn router(
    common: &Common,
    store: Store,
    authority: Authority,
    inviter: Inviter,
    keeper: Keeper,
    (assistant, inward): (Assistant, Inward),
) -> Router {
    let (pipes, flows, recorders, submitting) = Default::default();
    let api = Api(Arc::new(Parts {
        hub: inviter.hub.clone(),
        releases: common.releases.clone(),
        store,
        authority: authority.clone(),
        inviter,
        keeper,
        console: common.console.clone(),
        assistant,
        inward,
        pipes,
        flows,
        recorders,
        submitting,
    }));
    tokio::spawn(api.clone().resume_recordings());
    let operators = Router::new()
        .route_service(
            "/drover.v1.Operator/{method}",
            OperatorServer::new(api.clone())
                .max_decoding_message_size(MAX_CHANGE_BYTES + MAX_FRAME_BYTES),
        )
        .route_service("/drover.v1.Access/{method}", AccessServer::new(api.clone()))
        .route_service(
            "/drover.v1.Assistant/{method}",
            AssistantServer::new(api.clone()),
        )
        .route_service("/drover.v1.People/{method}", PeopleServer::new(api.clone()))
        .route_service(
            "/drover.v1.Plans/{method}",
            PlansServer::new(api.clone()).max_decoding_message_size(MAX_CHANGE_BYTES),
        )
        .route_service(
            "/drover.v1.Streams/{method}",
            StreamsServer::new(api.clone()),
        )
        .route_layer(middleware::from_fn_with_state(
            (authority.clone(), api.hub.clone()),
            gate::authenticate,
        ));
    api.inward.api.get_or_init(|| operators.clone());
    let relay_info = common.face.relay_info.subscribe();
    drover_console::router(operators.clone(), &api.console.origins)
        .merge(operators)
        .merge(mcp::router(api.clone()))
        .merge(common.releases.clone().routes())
        .route(
            "/bearings",
            get(async move || relay_info.borrow().encode_to_vec()),
        )
        .route_service(
            "/drover.v1.Link/{method}",
            LinkServer::new(api).max_decoding_message_size(MAX_FRAME_BYTES),
        )
        .merge(authority.routes())
}

pub(crate) fn no_such_job(id: &str) -> Problem {
    Problem::new(
        ErrorCode::NoMatch,
        format!("there is no job `{id:.40}`, or history has let it go; `drover jobs` lists them"),
    )
}
