//! An authorisation request, and the checks on it.

use axum::response::Redirect;
use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use super::{
    clients::{RedirectPolicy, check_client, scope_for},
    error::OAuthError,
};
use crate::{codes::CodeBinding, limits::MAX_STATE_BYTES, passwords::Credentials};

/// The query of the page's address, or the form that the page sends back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AuthorizeParams {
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
    /// This stands in place of the request, for a machine that has no browser.
    pub(super) user_code: String,
    /// The button that says no was pressed.
    pub(super) deny: Option<String>,
}

/// Who is waiting for a sign-in that goes through the provider.
#[derive(Serialize, Deserialize)]
pub(super) enum Destination {
    /// A client that the browser returns to.
    #[serde(rename = "Here")]
    Redirect(CodeBinding, CheckedRedirect),
    /// A machine that polls with a device code.
    #[serde(rename = "Elsewhere")]
    Device { user_code: String },
}

/// Proof that it is safe to send a browser, and a code, to the request's redirect address.
#[derive(Serialize, Deserialize)]
pub(super) struct CheckedRedirect {
    redirect_uri: String,
    state: String,
}

impl AuthorizeParams {
    /// Checks the client and its redirect address. Until that is done, no error may be sent there.
    pub(super) fn callback(
        &self,
        redirects: &RedirectPolicy,
    ) -> Result<CheckedRedirect, OAuthError> {
        check_client(&self.client_id)?;
        redirects.check(&self.client_id, &self.redirect_uri)?;
        if self.state.len() > MAX_STATE_BYTES {
            return Err(OAuthError::new(
                "invalid_request",
                format!("shorten state to {MAX_STATE_BYTES} bytes"),
            ));
        }
        Ok(CheckedRedirect {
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

    pub(super) fn binding(&self) -> Result<CodeBinding, OAuthError> {
        if self.response_type != "code" {
            return Err(OAuthError::new(
                "unsupported_response_type",
                "send response_type=code",
            ));
        }
        let is_sha256 = BASE64URL_NOPAD
            .decode(self.code_challenge.as_bytes())
            .is_ok_and(|bytes| bytes.len() == 32);
        if self.code_challenge_method != "S256" || !is_sha256 {
            return Err(OAuthError::new(
                "invalid_request",
                "PKCE is required; send a code_challenge made with S256",
            ));
        }
        let scope = scope_for(&self.client_id, &self.scope)?;
        Ok(CodeBinding {
            scope,
            challenge: self.code_challenge.clone(),
            redirect_uri: self.redirect_uri.clone(),
        })
    }

    /// Returns what the page must send back for the request to be checked again. The relay keeps
    /// nothing for a visitor who has not given a password.
    pub(super) fn hidden_fields(&self) -> [(&'static str, &str); 7] {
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

impl CheckedRedirect {
    /// A client with a sound redirect address is told what went wrong (RFC 6749, 4.1.2.1).
    pub(super) fn refuse(&self, error: &OAuthError) -> Redirect {
        self.redirect_with(&[
            ("error", error.error),
            ("error_description", &error.description),
        ])
    }

    /// Redirects with a 303, so that the browser does not post the password on to the client.
    pub(super) fn redirect_with(&self, answer: &[(&str, &str)]) -> Redirect {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(answer);
        if !self.state.is_empty() {
            query.append_pair("state", &self.state);
        }
        Redirect::to(&format!("{}?{}", self.redirect_uri, query.finish()))
    }
}
