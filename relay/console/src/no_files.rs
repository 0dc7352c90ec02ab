//! Stands in for the console's files in a build without the feature `web`.

use axum::http::StatusCode;

const NO_CONSOLE: &str = "This build of Drover has no web console. To get one, install a release, \
                          or build Drover with its default features, which needs Node.js 20.19 \
                          or later and npm.\n";

/// Answers a request for the page, or for any file of it, in plain text.
pub(crate) async fn explain() -> (StatusCode, &'static str) {
    (StatusCode::NOT_FOUND, NO_CONSOLE)
}
