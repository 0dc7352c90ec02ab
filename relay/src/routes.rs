//! Everything that the leader serves. Only sign-in, programs and the console's files are open.
//! Operators need a token, and nodes a key.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use drover_api::{Api, GrpcRouters, InProcessClient, Releases};
use prost::Message;

use crate::{context::RelayContext, gateway, mcp};

pub(crate) fn leader_routes(
    context: &RelayContext,
    api: &Api,
    client: InProcessClient,
) -> anyhow::Result<Router> {
    let RelayContext {
        options,
        tls,
        console,
        ..
    } = context;
    let GrpcRouters { operators, nodes } = api.start();
    client.api.get_or_init(|| operators.clone());
    let relay_info = tls.relay_info.subscribe();
    let gateway = gateway::router(
        api.agents.links.clone(),
        api.authority.clone(),
        &options.gateway,
        &options.provider,
        &tls.url,
    )?;
    Ok(drover_console::router(operators.clone(), &console.origins)
        .merge(operators)
        .merge(mcp::router(api.clone(), client, &console.origins))
        .merge(release_routes(context.releases.clone()))
        .route(
            "/bearings",
            get(async move || relay_info.borrow().encode_to_vec()),
        )
        .merge(nodes)
        .merge(api.authority.clone().routes())
        .merge(gateway))
}

fn release_routes(releases: Arc<Releases>) -> Router {
    let installer =
        async |State(releases): State<Arc<Releases>>| or_missing(releases.installer().await);
    let file = async |State(releases): State<Arc<Releases>>, Path(name): Path<String>| {
        or_missing(releases.file(&name).await)
    };
    Router::new()
        .route("/install.sh", get(installer))
        .route("/releases/{name}", get(file))
        .with_state(releases)
}

fn or_missing(found: anyhow::Result<impl IntoResponse>) -> Response {
    found
        .map_err(|error| (StatusCode::NOT_FOUND, format!("{error}\n")))
        .into_response()
}
