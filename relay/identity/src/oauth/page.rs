//! The sign-in page. It has no scripts and loads nothing.

use std::sync::LazyLock;

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use data_encoding::BASE64;
use drover_proto::ids::sha256;
use html_escape::encode_quoted_attribute as escape;

use super::{AUTHORIZE_PATH, Refusal, request::Fields};
use crate::{Scope, codes::Terms};

const STYLE: &str = include_str!("page.css");

static STYLE_HASH: LazyLock<String> = LazyLock::new(|| BASE64.encode(&sha256(STYLE.as_bytes())));

pub(super) fn form(fields: &Fields, terms: &Terms, refusal: Option<&Refusal>) -> Response {
    let purpose = match terms.scope {
        Scope::Operator => "The Drover command on this computer will be able to operate nodes as you.",
        Scope::Node => "This computer will be linked as a node of yours. It will not be able to operate others.",
    };
    let hidden = |(name, value)| format!(r#"<input type="hidden" name="{name}" value="{}">"#, escape(value));
    let (user_focus, password_focus) = if refusal.is_some() { ("", " autofocus") } else { (" autofocus", "") };
    let body = format!(
        r#"<h1>Sign in to Drover</h1>
<p>{purpose}</p>
{alert}
<form method="post" action="{AUTHORIZE_PATH}">
{carried}
<label for="user">User name</label>
<input id="user" name="user" value="{user}" autocomplete="username" autocapitalize="none" spellcheck="false" required{user_focus}>
<label for="password">Password</label>
<input id="password" name="password" type="password" autocomplete="current-password" required{password_focus}>
<label for="totp">One-time code, if you have set one up</label>
<input id="totp" name="totp" inputmode="numeric" autocomplete="one-time-code">
<button>Sign in</button>
</form>
<p class="note">Go on only if you have just started this sign-in yourself.</p>"#,
        alert = refusal.map(alert).unwrap_or_default(),
        carried = fields.carried().map(hidden).concat(),
        user = escape(&fields.user),
    );
    // Chromium applies `form-action` to the redirect too, and a policy cannot name an IPv6 address.
    let targets = if terms.redirect_uri.contains('[') { "'self' http:" } else { "'self' http://127.0.0.1:*" };
    document(refusal.map_or(StatusCode::OK, |refusal| refusal.status), targets, &body)
}

/// For a request that cannot be sent back to its client.
pub(super) fn dead_end(refusal: &Refusal) -> Response {
    let body = format!(
        "<h1>This link cannot sign you in</h1>{}<p>Run <code>drover login</code> and open the whole address that it prints.</p>",
        alert(refusal)
    );
    document(refusal.status, "'none'", &body)
}

fn alert(refusal: &Refusal) -> String {
    format!(r#"<p role="alert">{}.</p>"#, escape(&refusal.description))
}

fn document(status: StatusCode, form_targets: &str, body: &str) -> Response {
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; form-action {form_targets}; base-uri 'none'; frame-ancestors 'none'",
        *STYLE_HASH
    );
    let html = format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in to Drover</title>
<style>{STYLE}</style>
<main>
{body}
</main>
</html>
"#
    );
    (status, [(header::CONTENT_SECURITY_POLICY, policy)], Html(html)).into_response()
}
