//! The web console, and the two ways by which a browser reaches the relay's API: gRPC-Web for calls
//! that end soon, and a WebSocket for each that lasts. Both pass the same gate as any other call.
//! There are no cookies, so nothing here acts for a browser that does not send a token.

mod files;
mod origins;
mod socket;

use axum::{Router, http::StatusCode, middleware::from_fn_with_state, routing::get};
use tonic_web::GrpcWebLayer;
use tower::Layer;

pub use origins::Origins;

/// `api` is the operators' services, behind their gate.
pub fn router(api: Router, origins: &Origins) -> Router {
    let guard = from_fn_with_state(origins.clone(), origins::admit_page);
    Router::new()
        .route("/assets/{name}", get(files::asset))
        .route(
            "/socket/{service}/{method}",
            get(socket::open).with_state(api.clone()),
        )
        .nest_service("/web", GrpcWebLayer::new().layer(api))
        .route_layer(guard.clone())
        // Each screen has an address of its own. A gRPC client must still hear that a service is
        // unknown.
        .fallback(
            get(files::page)
                .layer(guard)
                .fallback(StatusCode::NOT_FOUND),
        )
}

/// Refuses other names, and calls from other sites' pages.
pub fn only_for_own_pages(router: Router, origins: &Origins) -> Router {
    router.route_layer(from_fn_with_state(origins.clone(), origins::admit_page))
}

/// For a listener without TLS, where no certificate stops another site's name from leading here.
pub fn only_by_own_names(router: Router, origins: &Origins) -> Router {
    router.layer(from_fn_with_state(origins.clone(), origins::admit_host))
}
