//! An authorisation request, and the checks on it.

use axum::response::Redirect;
use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use super::{Refusal, check_client, mcp, scope_for};
use crate::{Authority, codes::Terms, limits::MAX_STATE_BYTES, passwords::Credentials};

/// The query of the page's address, or the form that the page sends back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    response_type: String,
    client_id: String,
    redirect_uri: String,
    scope: String,
    state: String,
    code_challenge: String,
    code_challenge_method: String,
    pub(super) user: String,
    password: String,
    totp: String,
    resume: String,
    /// In place of the request, for a machine that has no browser.
    pub(super) user_code: String,
    /// The button that says no was pressed.
    pub(super) deny: Option<String>,
}

/// Proof that it is safe to send a browser, and a code, to the request's redirect address.
#[derive(Serialize, Deserialize)]
pub(super) struct Callback {
    redirect_uri: String,
    state: String,
}

impl Fields {
    pub(super) fn callback(&self, authority: &Authority) -> Result<Callback, Refusal> {
        check_client(&self.client_id)?;
        if self.client_id == mcp::CLIENT_ID {
            authority
                .is_mcp_callback(&self.redirect_uri)
                .then_some(())
                .ok_or_else(mcp::unknown_callback)?;
        } else if !is_loopback_callback(&self.redirect_uri)
            && !(authority.is_console)(&self.redirect_uri)
        {
            let advice = "use http://127.0.0.1:PORT/callback or http://[::1]:PORT/callback, or \
                          name a console with --console-url";
            return Err(Refusal::new(
                "invalid_request",
                format!("the redirect address is not allowed; {advice}"),
            ));
        }
        if self.state.len() > MAX_STATE_BYTES {
            return Err(Refusal::new(
                "invalid_request",
                format!("shorten state to {MAX_STATE_BYTES} bytes"),
            ));
        }
        Ok(Callback {
            redirect_uri: self.redirect_uri.clone(),
            state: self.state.clone(),
        })
    }

    pub(super) fn credentials(&self) -> Credentials<'_> {
        Credentials {
            user: &self.user,
            password: &self.password,
            totp: &self.totp,
            resume: &self.resume,
        }
    }

    pub(super) fn terms(&self) -> Result<Terms, Refusal> {
        if self.response_type != "code" {
            return Err(Refusal::new(
                "unsupported_response_type",
                "send response_type=code",
            ));
        }
        let is_sha256 = BASE64URL_NOPAD
            .decode(self.code_challenge.as_bytes())
            .is_ok_and(|bytes| bytes.len() == 32);
        if self.code_challenge_method != "S256" || !is_sha256 {
            return Err(Refusal::new(
                "invalid_request",
                "PKCE is required; send a code_challenge made with S256",
            ));
        }
        let scope = scope_for(&self.client_id, &self.scope)?;
        Ok(Terms {
            scope,
            challenge: self.code_challenge.clone(),
            redirect_uri: self.redirect_uri.clone(),
        })
    }

    /// What the page must send back for the request to be checked again. The relay keeps nothing
    /// for a visitor who has not given a password.
    pub(super) fn carried(&self) -> [(&'static str, &str); 7] {
        [
            ("response_type", &self.response_type),
            ("client_id", &self.client_id),
            ("redirect_uri", &self.redirect_uri),
            ("scope", &self.scope),
            ("state", &self.state),
            ("code_challenge", &self.code_challenge),
            ("code_challenge_method", &self.code_challenge_method),
        ]
    }
}

impl Callback {
    /// A client with a sound redirect address is told what went wrong (RFC 6749, 4.1.2.1).
    pub(super) fn refuse(&self, refusal: &Refusal) -> Redirect {
        self.with(&[
            ("error", refusal.error),
            ("error_description", &refusal.description),
        ])
    }

    /// A 303, so that the browser does not post the password on to the client.
    pub(super) fn with(&self, answer: &[(&str, &str)]) -> Redirect {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(answer);
        if !self.state.is_empty() {
            query.append_pair("state", &self.state);
        }
        Redirect::to(&format!("{}?{}", self.redirect_uri, query.finish()))
    }
}

/// Compares text, leaving only the port free (RFC 8252, 7.3), so that no two URL parsers can
/// disagree on it. `localhost` is left out, as a name can be made to resolve elsewhere.
pub(super) fn is_loopback_callback(uri: &str) -> bool {
    let after_host = ["http://127.0.0.1:", "http://[::1]:"]
        .iter()
        .find_map(|start| uri.strip_prefix(start));
    let port = after_host.and_then(|rest| rest.strip_suffix("/callback"));
    port.is_some_and(|port| {
        port.parse::<u16>()
            .is_ok_and(|number| number != 0 && number.to_string() == port)
    })
}
