//! The sign-in pages. They have no scripts and load nothing.

use std::sync::LazyLock;

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use data_encoding::BASE64;
use drover_proto::ids::sha256;
use html_escape::encode_quoted_attribute as escape;

use super::{clients::is_loopback_callback, error::OAuthError, paths};
use crate::{
    codes::CodeBinding, device_codes::DevicePrompt, federation::Federation,
    passwords::FailedSignIn, types::Scope,
};

const STYLE: &str = include_str!("page.css");
const CAUTION: &str =
    r#"<p class="note">Go on only if you have just started this sign-in yourself.</p>"#;
const DENY: &str =
    r#"<button name="deny" value="yes" class="plain" formnovalidate>Refuse</button>"#;

static STYLE_HASH: LazyLock<String> = LazyLock::new(|| BASE64.encode(&sha256(STYLE.as_bytes())));

/// The client or the machine that gets the sign-in.
#[derive(Clone, Copy)]
pub(super) enum Recipient<'a> {
    Redirect(&'a CodeBinding),
    Device(&'a DevicePrompt),
}

pub(super) struct SignInForm<'a> {
    pub(super) recipient: Recipient<'a>,
    pub(super) action: &'static str,
    pub(super) hidden_fields: &'a [(&'static str, &'a str)],
    pub(super) user: &'a str,
    pub(super) failure: Option<FailedSignIn>,
}

impl Recipient<'_> {
    fn scope(self) -> Scope {
        match self {
            Self::Redirect(binding) => binding.scope,
            Self::Device(prompt) => prompt.scope,
        }
    }

    /// Names the recipient in HTML, as the subject of a sentence.
    fn description(self) -> String {
        match self {
            Self::Redirect(binding) if binding.scope == Scope::Model => format!(
                "The AI client at <strong>{}</strong>",
                escape(redirect_origin(binding))
            ),
            Self::Redirect(binding) if is_loopback_callback(&binding.redirect_uri) => {
                "This computer".to_owned()
            }
            Self::Redirect(binding) => format!(
                "The console at <strong>{}</strong>",
                escape(redirect_origin(binding))
            ),
            Self::Device(DevicePrompt {
                user_code, from, ..
            }) => {
                let place = from
                    .map(|address| format!(" at <strong>{address}</strong>"))
                    .unwrap_or_default();
                format!("The computer{place} that shows the code <strong>{user_code}</strong>")
            }
        }
    }

    /// Says what the person is about to allow.
    fn paragraph(self) -> String {
        let machine = self.description();
        match self.scope() {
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
            Self::Redirect(binding) if binding.redirect_uri.contains('[') => {
                "'self' http: https:".to_owned()
            }
            Self::Redirect(binding) => format!("'self' {}", redirect_origin(binding)),
            Self::Device(_) => "'self'".to_owned(),
        }
    }
}

/// The redirect address has been checked, and has a path.
fn redirect_origin(binding: &CodeBinding) -> &str {
    binding
        .redirect_uri
        .match_indices('/')
        .nth(2)
        .map_or("", |(path, _)| &binding.redirect_uri[..path])
}

pub(super) fn sign_in(federation: Option<&Federation>, form: &SignInForm<'_>) -> Response {
    let error = form
        .failure
        .as_ref()
        .map(|failure| OAuthError::from(failure.problem.clone()));
    let resume = form
        .failure
        .as_ref()
        .and_then(|failure| failure.resume.as_deref());
    let forms = match (resume, federation) {
        (Some(resume), _) => code_form(form, resume),
        (None, None) => password_form(form),
        (None, Some(federation)) => format!(
            r#"<a class="button" href="{}">Sign in with {}</a>
<details{}><summary>Use a password of this relay</summary>{}</details>"#,
            escape(start_address(federation, form.hidden_fields).as_str()),
            escape(&federation.provider.name()),
            if error.is_some() { " open" } else { "" },
            password_form(form),
        ),
    };
    let alert = error.as_ref().map(alert).unwrap_or_default();
    let body = format!(
        "<h1>Sign in to Drover</h1>\n{}\n{alert}\n{forms}\n{CAUTION}",
        form.recipient.paragraph()
    );
    document(
        error.map_or(StatusCode::OK, |error| error.status),
        &form.recipient.form_targets(),
        &body,
    )
}

/// It is at the relay's public address, since the cookie must come back to the host that set it.
fn start_address(federation: &Federation, hidden_fields: &[(&str, &str)]) -> url::Url {
    let mut address = federation.public_address(paths::PROVIDER_START);
    address.query_pairs_mut().extend_pairs(hidden_fields);
    address
}

fn password_form(form: &SignInForm<'_>) -> String {
    let (user_focus, password_focus) = if form.failure.is_some() {
        ("", " autofocus")
    } else {
        (" autofocus", "")
    };
    let inputs = format!(
        r#"<label for="user">User name</label>
<input id="user" name="user" value="{user}" autocomplete="username" autocapitalize="none" spellcheck="false" required{user_focus}>
<label for="password">Password</label>
<input id="password" name="password" type="password" autocomplete="current-password" required{password_focus}>
<label for="totp">One-time code, if you have set one up</label>
<input id="totp" name="totp" inputmode="numeric" autocomplete="one-time-code">"#,
        user = escape(form.user),
    );
    form_with(form, &inputs)
}

/// Asks somebody whose password was right for their one-time code.
fn code_form(form: &SignInForm<'_>, resume: &str) -> String {
    let inputs = format!(
        r#"{}{}
<label for="totp">One-time code</label>
<input id="totp" name="totp" inputmode="numeric" autocomplete="one-time-code" required autofocus>"#,
        hidden("user", form.user),
        hidden("resume", resume),
    );
    form_with(form, &inputs)
}

fn form_with(form: &SignInForm<'_>, inputs: &str) -> String {
    let action = form.action;
    let hidden_fields: String = form
        .hidden_fields
        .iter()
        .map(|(name, value)| hidden(name, value))
        .collect();
    let deny = match form.recipient {
        Recipient::Device(_) => DENY,
        Recipient::Redirect(_) => "",
    };
    format!(
        r#"<form method="post" action="{action}">
{hidden_fields}
{inputs}
<button>Sign in</button>{deny}
</form>"#,
    )
}

/// Asks for the code that a machine without a browser shows.
pub(super) fn user_code(typed: &str, error: Option<&OAuthError>) -> Response {
    let body = format!(
        r#"<h1>Sign in to Drover</h1>
{}
<form action="{action}">
<label for="user_code">The code that your terminal shows</label>
<input id="user_code" name="user_code" value="{}" autocomplete="off" autocapitalize="characters" spellcheck="false" required autofocus>
<button>Continue</button>
</form>
<p class="note">Never enter a code that somebody has sent you: it would sign their computer in as you.</p>"#,
        error.map(alert).unwrap_or_default(),
        escape(typed),
        action = paths::VERIFICATION,
    );
    document(
        error.map_or(StatusCode::OK, |error| error.status),
        "'self'",
        &body,
    )
}

pub(super) fn confirmation(recipient: Recipient<'_>, name: &str, key: &str) -> Response {
    let body = format!(
        r#"<h1>Sign in as {}?</h1>
{}
<form method="post" action="{action}">{}<button>Allow</button>{DENY}</form>
{CAUTION}"#,
        escape(name),
        recipient.paragraph(),
        hidden("key", key),
        action = paths::PROVIDER_CONFIRM,
    );
    document(StatusCode::OK, &recipient.form_targets(), &body)
}

pub(super) fn done(heading: &str) -> Response {
    document(
        StatusCode::OK,
        "'none'",
        &format!("<h1>{heading}</h1><p>Close this tab and go back to the terminal.</p>"),
    )
}

/// Shows an error that cannot be sent back to the client.
pub(super) fn error_page(error: &OAuthError) -> Response {
    let body = format!(
        "<h1>This link cannot sign you in</h1>{}<p>Run <code>drover login</code> and open the \
         whole address that it prints.</p>",
        alert(error)
    );
    document(error.status, "'none'", &body)
}

fn hidden(name: &str, value: &str) -> String {
    format!(
        r#"<input type="hidden" name="{name}" value="{}">"#,
        escape(value)
    )
}

fn alert(error: &OAuthError) -> String {
    format!(r#"<p role="alert">{}.</p>"#, escape(&error.description))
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
