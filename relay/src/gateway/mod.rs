//! Kelpie's account link, protocol 1. An app that connects here is a device like any other: this
//! module plays the part of its agent, and the app's own ledger is its journal.
//!
//! The frames, and their translation from and to calls, are in `drover_kelpie::gateway`.

use axum::response::IntoResponse;

mod session;
mod socket;
mod tickets;

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{State, WebSocketUpgrade},
    http::StatusCode,
    response::Response,
    routing::get,
};
use drover_identity::Authority;
use drover_kelpie::gateway::wire;
use drover_links::Links;
use drover_transport::{Peer, RelayUrl, Unauthenticated, UnauthenticatedSocket};
pub use tickets::Options;
use tickets::Tickets;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::{Instrument, debug_span};

use crate::people;

const PATH: &str = "/api/kelpie/connect";
/// Sockets that have yet to show a good ticket. Each may cost a call to UOA.
const MAX_APPLICANTS: usize = 128;

struct Gateway {
    links: Links,
    tickets: Tickets,
    applicants: Arc<Semaphore>,
}

/// What a socket holds until it has shown a good ticket.
struct Unadmitted {
    _turn: OwnedSemaphorePermit,
    _socket: Option<UnauthenticatedSocket>,
}

pub(crate) fn router(
    links: Links,
    authority: Authority,
    options: &Options,
    provider: &people::Options,
    public_url: &RelayUrl,
) -> anyhow::Result<Router> {
    let gateway = Tickets::new(authority, options, provider, public_url)?.map(|tickets| Gateway {
        links,
        tickets,
        applicants: Arc::new(Semaphore::new(MAX_APPLICANTS)),
    });
    Ok(Router::new()
        .route(PATH, get(connect))
        .with_state(gateway.map(Arc::new)))
}

async fn connect(
    State(gateway): State<Option<Arc<Gateway>>>,
    Extension(peer): Extension<Peer>,
    client: Option<Extension<Unauthenticated>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let Some(gateway) = gateway else {
        return (
            StatusCode::NOT_FOUND,
            "This relay admits no Kelpie apps; that takes --uoa-secret, with --uoa-sign-in or \
             --kelpie-account.\n",
        )
            .into_response();
    };
    let Ok(turn) = gateway.applicants.clone().try_acquire_owned() else {
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            "Too many apps are connecting; try again.\n",
        )
            .into_response();
    };
    let upgrade = upgrade
        .max_message_size(wire::MAX_FRAME_BYTES)
        .max_frame_size(wire::MAX_FRAME_BYTES);
    let unadmitted = Unadmitted {
        _turn: turn,
        _socket: client.map(|client| client.socket()),
    };
    let span = debug_span!("link", from = %peer.address, node = tracing::field::Empty);
    upgrade.on_upgrade(move |socket| {
        session::serve(gateway, socket, peer, unadmitted).instrument(span)
    })
}
