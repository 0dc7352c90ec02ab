//! The web console, and the two ways by which a browser reaches the relay's API: gRPC-Web for calls
//! that end soon, and a WebSocket for each that lasts. Both are authorised as any other call is.
//! There are no cookies, so nothing here acts for a browser that does not send a token.
//!
//! The pages are a React application in `web/`. With the cargo feature `web`, which is on by
//! default, `build.rs` builds them with Node.js and `files` serves them from the binary. Without
//! it the build needs no Node.js, a request for a page is told so, and the API stays as it is.
//!
//! Of Drover's crates, this one may use only the protocol and its transport. It is handed the API
//! as a router, and knows none of its calls. Start reading at [`router`].

#[cfg(feature = "web")]
mod files;
#[cfg(not(feature = "web"))]
mod no_files;
mod origins;
mod socket;

use axum::{Router, http::StatusCode, middleware::from_fn_with_state, routing::get};
#[cfg(feature = "web")]
use files::{asset, page};
#[cfg(not(feature = "web"))]
use no_files::{explain as asset, explain as page};
pub use origins::Origins;
use tonic_web::GrpcWebLayer;
use tower::Layer;

/// Returns all of the console's routes. `api` is the operators' services, which must already check
/// each call's credential.
pub fn router(api: Router, origins: &Origins) -> Router {
    let origin_check = from_fn_with_state(origins.clone(), origins::require_own_page);
    Router::new()
        .route("/assets/{name}", get(asset))
        .route(
            "/socket/{service}/{method}",
            get(socket::open).with_state(api.clone()),
        )
        .nest_service("/web", GrpcWebLayer::new().layer(api))
        .route_layer(origin_check.clone())
        // Each screen has an address of its own. A gRPC client must still hear that a service is
        // unknown.
        .fallback(
            get(page)
                .layer(origin_check)
                .fallback(StatusCode::NOT_FOUND),
        )
}

/// Refuses requests for a name that is not the relay's, and calls from other sites' pages.
pub fn only_for_own_pages(router: Router, origins: &Origins) -> Router {
    router.route_layer(from_fn_with_state(
        origins.clone(),
        origins::require_own_page,
    ))
}

/// Refuses requests for a name that is not the relay's. A listener without TLS needs this, since no
/// certificate stops another site's name from leading there.
pub fn only_by_own_names(router: Router, origins: &Origins) -> Router {
    router.layer(from_fn_with_state(
        origins.clone(),
        origins::require_own_host,
    ))
}

#[cfg(test)]
mod tests {
    use axum::{body::Body, extract::Request};
    use http_body_util::BodyExt;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn a_screens_address_gives_the_page_or_says_that_the_build_has_none() {
        let console = router(Router::new(), &Origins::new(Vec::new()));
        let request = Request::get("http://localhost/jobs")
            .body(Body::empty())
            .unwrap();
        let response = console.oneshot(request).await.unwrap();
        let status = response.status();
        let body = response.into_body().collect().await.unwrap().to_bytes();
        let body = String::from_utf8_lossy(&body);
        if cfg!(feature = "web") {
            assert_eq!(status, StatusCode::OK);
            assert!(body.contains("/assets/"), "{body}");
        } else {
            assert_eq!(status, StatusCode::NOT_FOUND);
            assert!(body.contains("has no web console"), "{body}");
        }
    }
}
