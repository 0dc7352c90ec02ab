//! `/mcp`, for clients that sign in by OAuth or bring a model's token.

use axum::{
    Json, Router,
    extract::{Query, Request, State},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use drover_api::{Api, InProcessClient, admit_model};
use drover_console::Origins;
use drover_identity::{Scope, origin_of};
use drover_mcp::{Defaults, Fleet, Toolbox, server::Server};
use drover_proto::{
    ErrorCode,
    v1::{ModelLimits, Problem},
};
use drover_transport::Unauthenticated;
use serde::Deserialize;
use serde_json::json;

const MCP_PATH: &str = "/mcp";
const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource/mcp";

/// The address's query. It can only narrow what the credential allows.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct McpQuery {
    nodes: Option<String>,
    device: Option<String>,
    origins: Option<String>,
    max_nodes: Option<u32>,
    tools: Option<String>,
}

pub(crate) fn router(api: Api, client: InProcessClient, origins: &Origins) -> Router {
    let routes = Router::new()
        .route(MCP_PATH, any(serve))
        .route(RESOURCE_METADATA, get(metadata));
    drover_console::only_for_own_pages(routes.with_state((api, client)), origins)
}

/// RFC 9728.
async fn metadata(request: Request) -> Response {
    let origin = origin_of(&request.into_parts().0).unwrap_or_default();
    let scopes = [Scope::Model.name()];
    let metadata = json!({
        "resource": format!("{origin}{MCP_PATH}"),
        "authorization_servers": [origin],
        "scopes_supported": scopes,
    });
    Json(metadata).into_response()
}

async fn serve(
    State((api, client)): State<(Api, InProcessClient)>,
    Query(query): Query<McpQuery>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let origin = origin_of(&head).unwrap_or_default();
    let server = async {
        admit_model(&api.authority, &api.state, &head.headers).await?;
        if let Some(newcomer) = head.extensions.get::<Unauthenticated>() {
            newcomer.mark_authenticated();
        }
        let model_limits = ModelLimits {
            selectors: query.nodes.into_iter().collect(),
            origins: query
                .origins
                .iter()
                .flat_map(|list| list.split(','))
                .map(String::from)
                .collect(),
            max_nodes: query.max_nodes.unwrap_or(0),
            ..ModelLimits::widest()
        };
        let bearer = head
            .headers
            .get(header::AUTHORIZATION)
            .cloned()
            .map(|value| (header::AUTHORIZATION, value));
        let channel = client.signed(
            Some(drover_ops::model_limits::checked(model_limits)?),
            move |call| call.headers_mut().extend(bearer.clone()),
        );
        let toolbox = Toolbox::new(
            Fleet(channel),
            Defaults {
                device: query.device,
                ..Defaults::default()
            },
            Some(origin.clone()),
        );
        Ok::<_, Problem>(Server {
            toolbox,
            lists_all: query.tools.as_deref() == Some("all"),
        })
    };
    match server.await {
        Ok(server) => server.answer(Request::from_parts(head, body), false).await,
        Err(problem) => refusal(&problem, &origin),
    }
}

fn refusal(problem: &Problem, origin: &str) -> Response {
    let status = match problem.code() {
        ErrorCode::NotSignedIn => StatusCode::UNAUTHORIZED,
        ErrorCode::NotAllowed => StatusCode::FORBIDDEN,
        ErrorCode::Unreachable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_REQUEST,
    };
    let mut response = (
        status,
        Json(json!({"error": problem.code, "error_description": problem.message})),
    )
        .into_response();
    let challenge = format!("Bearer resource_metadata=\"{origin}{RESOURCE_METADATA}\"");
    if status == StatusCode::UNAUTHORIZED
        && let Ok(challenge) = HeaderValue::try_from(challenge)
    {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}
