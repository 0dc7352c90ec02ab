//! The sign-in pages. They have no scripts and load nothing.

use std::sync::LazyLock;

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use data_encoding::BASE64;
use drover_proto::ids::sha256;
use html_escape::encode_quoted_attribute as escape;

use super::{
    Refusal, VERIFICATION_PATH,
    provider::{CONFIRM_PATH, start_address},
    request::is_loopback_callback,
};
use crate::{Authority, Scope, codes::Terms, devices::Asking, passwords::Rejection};

const STYLE: &str = include_str!("page.css");
const CAUTION: &str =
    r#"<p class="note">Go on only if you have just started this sign-in yourself.</p>"#;
const DENY: &str =
    r#"<button name="deny" value="yes" class="plain" formnovalidate>Refuse</button>"#;

static STYLE_HASH: LazyLock<String> = LazyLock::new(|| BASE64.encode(&sha256(STYLE.as_bytes())));

/// Which machine gets the sign-in.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Here(&'a Terms),
    Elsewhere(&'a Asking),
}

pub(super) struct SignInForm<'a> {
    pub(super) purpose: Purpose<'a>,
    pub(super) action: &'static str,
    pub(super) carried: &'a [(&'static str, &'a str)],
    pub(super) user: &'a str,
    pub(super) rejection: Option<Rejection>,
}

impl Purpose<'_> {
    fn paragraph(self) -> String {
        let (scope, machine) = match self {
            Self::Here(terms) if terms.scope == Scope::Model => (
                terms.scope,
                format!(
                    "The AI client at <strong>{}</strong>",
                    escape(origin_of(terms))
                ),
            ),
            Self::Here(terms) if is_loopback_callback(&terms.redirect_uri) => {
                (terms.scope, "This computer".to_owned())
            }
            Self::Here(terms) => (
                terms.scope,
                format!(
                    "The console at <strong>{}</strong>",
                    escape(origin_of(terms))
                ),
            ),
            Self::Elsewhere(Asking {
                user_code,
                scope,
                from,
            }) => {
                let place = from
                    .map(|address| format!(" at <strong>{address}</strong>"))
                    .unwrap_or_default();
                (
                    *scope,
                    format!("The computer{place} that shows the code <strong>{user_code}</strong>"),
                )
            }
        };
        match scope {
            Scope::Operator => format!("<p>{machine} will be able to operate nodes as you.</p>"),
            Scope::Model => {
                format!(
                    "<p>{machine} will be able to look at your nodes and to browse. Anything else \
                     will wait for your approval.</p>"
                )
            }
            Scope::Node => {
                format!(
                    "<p>{machine} will be linked as a node of yours. It will not be able to \
                     operate others.</p>"
                )
            }
        }
    }

    /// Chromium applies `form-action` to the redirect too, and a policy cannot name an IPv6
    /// address.
    fn form_targets(self) -> String {
        match self {
            Self::Here(terms) if terms.redirect_uri.contains('[') => {
                "'self' http: https:".to_owned()
            }
            Self::Here(terms) => format!("'self' {}", origin_of(terms)),
            Self::Elsewhere(_) => "'self'".to_owned(),
        }
    }
}

/// The redirect address has been checked, and has a path.
fn origin_of(terms: &Terms) -> &str {
    terms
        .redirect_uri
        .match_indices('/')
        .nth(2)
        .map_or("", |(path, _)| &terms.redirect_uri[..path])
}

pub(super) fn sign_in(authority: &Authority, form: &SignInForm<'_>) -> Response {
    let refusal = form
        .rejection
        .as_ref()
        .map(|rejection| Refusal::from(rejection.problem.clone()));
    let resume = form
        .rejection
        .as_ref()
        .and_then(|rejection| rejection.resume.as_deref());
    let ways = match (resume, &authority.federation) {
        (Some(resume), _) => code_form(form, resume),
        (None, None) => password_form(form),
        (None, Some(federation)) => format!(
            r#"<a class="button" href="{}">Sign in with {}</a>
<details{}><summary>Use a password of this relay</summary>{}</details>"#,
            escape(start_address(federation, form.carried).as_str()),
            escape(&federation.provider.name()),
            if refusal.is_some() { " open" } else { "" },
            password_form(form),
        ),
    };
    let alert = refusal.as_ref().map(alert).unwrap_or_default();
    let body = format!(
        "<h1>Sign in to Drover</h1>\n{}\n{alert}\n{ways}\n{CAUTION}",
        form.purpose.paragraph()
    );
    document(
        refusal.map_or(StatusCode::OK, |refusal| refusal.status),
        &form.purpose.form_targets(),
        &body,
    )
}

fn password_form(form: &SignInForm<'_>) -> String {
    let (user_focus, password_focus) = if form.rejection.is_some() {
        ("", " autofocus")
    } else {
        (" autofocus", "")
    };
    let fields = format!(
        r#"<label for="user">User name</label>
<input id="user" name="user" value="{user}" autocomplete="username" autocapitalize="none" spellcheck="false" required{user_focus}>
<label for="password">Password</label>
<input id="password" name="password" type="password" autocomplete="current-password" required{password_focus}>
<label for="totp">One-time code, if you have set one up</label>
<input id="totp" name="totp" inputmode="numeric" autocomplete="one-time-code">"#,
        user = escape(form.user),
    );
    form_with(form, &fields)
}

/// For somebody whose password was right.
fn code_form(form: &SignInForm<'_>, resume: &str) -> String {
    let fields = format!(
        r#"{}{}
<label for="totp">One-time code</label>
<input id="totp" name="totp" inputmode="numeric" autocomplete="one-time-code" required autofocus>"#,
        hidden("user", form.user),
        hidden("resume", resume),
    );
    form_with(form, &fields)
}

fn form_with(
    SignInForm {
        purpose,
        action,
        carried,
        ..
    }: &SignInForm<'_>,
    fields: &str,
) -> String {
    format!(
        r#"<form method="post" action="{action}">
{carried}
{fields}
<button>Sign in</button>{deny}
</form>"#,
        carried = carried
            .iter()
            .map(|(name, value)| hidden(name, value))
            .collect::<String>(),
        deny = if matches!(purpose, Purpose::Elsewhere(_)) {
            DENY
        } else {
            ""
        },
    )
}

pub(super) fn user_code(typed: &str, refusal: Option<&Refusal>) -> Response {
    let body = format!(
        r#"<h1>Sign in to Drover</h1>
{}
<form action="{VERIFICATION_PATH}">
<label for="user_code">The code that your terminal shows</label>
<input id="user_code" name="user_code" value="{}" autocomplete="off" autocapitalize="characters" spellcheck="false" required autofocus>
<button>Continue</button>
</form>
<p class="note">Never enter a code that somebody has sent you: it would sign their computer in as you.</p>"#,
        refusal.map(alert).unwrap_or_default(),
        escape(typed),
    );
    document(
        refusal.map_or(StatusCode::OK, |refusal| refusal.status),
        "'self'",
        &body,
    )
}

pub(super) fn confirmation(purpose: Purpose<'_>, name: &str, key: &str) -> Response {
    let body = format!(
        r#"<h1>Sign in as {}?</h1>
{}
<form method="post" action="{CONFIRM_PATH}">{}<button>Allow</button>{DENY}</form>
{CAUTION}"#,
        escape(name),
        purpose.paragraph(),
        hidden("key", key),
    );
    document(StatusCode::OK, &purpose.form_targets(), &body)
}

pub(super) fn done(heading: &str) -> Response {
    document(
        StatusCode::OK,
        "'none'",
        &format!("<h1>{heading}</h1><p>Close this tab and go back to the terminal.</p>"),
    )
}

/// For a request that cannot be sent back to its client.
pub(super) fn dead_end(refusal: &Refusal) -> Response {
    let body = format!(
        "<h1>This link cannot sign you in</h1>{}<p>Run <code>drover login</code> and open the \
         whole address that it prints.</p>",
        alert(refusal)
    );
    document(refusal.status, "'none'", &body)
}

fn hidden(name: &str, value: &str) -> String {
    format!(
        r#"<input type="hidden" name="{name}" value="{}">"#,
        escape(value)
    )
}

fn alert(refusal: &Refusal) -> String {
    format!(r#"<p role="alert">{}.</p>"#, escape(&refusal.description))
}

fn document(status: StatusCode, form_targets: &str, body: &str) -> Response {
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; form-action {form_targets}; base-uri 'none'; \
         frame-ancestors 'none'",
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
    (
        status,
        [(header::CONTENT_SECURITY_POLICY, policy)],
        Html(html),
    )
        .into_response()
}
