//! Mounts the services. Operators need a token, and nodes a key.

use axum::{Router, middleware};
use drover_proto::{
    limits::{MAX_CHANGE_BYTES, MAX_FRAME_BYTES},
    v1::{
        access_server::AccessServer, assistant_server::AssistantServer, link_server::LinkServer,
        operator_server::OperatorServer, people_server::PeopleServer, plans_server::PlansServer,
        streams_server::StreamsServer,
    },
};

use crate::{auth, services::Api};

pub struct GrpcRouters {
    /// Every call to these passes authentication first.
    pub operators: Router,
    /// A node proves its key within the call.
    pub nodes: Router,
}

impl Api {
    /// Also carries on with the recordings that were being made when the relay last stopped.
    pub fn start(&self) -> GrpcRouters {
        tokio::spawn(self.clone().resume_recordings());
        let operator = OperatorServer::new(self.clone())
            .max_decoding_message_size(MAX_CHANGE_BYTES + MAX_FRAME_BYTES);
        let plans = PlansServer::new(self.clone()).max_decoding_message_size(MAX_CHANGE_BYTES);
        let operators = Router::new()
            .route_service("/drover.v1.Operator/{method}", operator)
            .route_service(
                "/drover.v1.Access/{method}",
                AccessServer::new(self.clone()),
            )
            .route_service(
                "/drover.v1.Assistant/{method}",
                AssistantServer::new(self.clone()),
            )
            .route_service(
                "/drover.v1.People/{method}",
                PeopleServer::new(self.clone()),
            )
            .route_service("/drover.v1.Plans/{method}", plans)
            .route_service(
                "/drover.v1.Streams/{method}",
                StreamsServer::new(self.clone()),
            )
            .route_layer(middleware::from_fn_with_state(
                self.clone(),
                auth::authenticate,
            ));
        let link = LinkServer::new(self.clone()).max_decoding_message_size(MAX_FRAME_BYTES);
        let nodes = Router::new().route_service("/drover.v1.Link/{method}", link);
        GrpcRouters { operators, nodes }
    }
}
