//! Sends a browser to the provider, and receives it when it comes back.
//!
//! What the flow is for travels in a signed cookie, so only the browser that started it can finish
//! it. A provider may send a browser back without showing it anything, so any link could cause a
//! flow: that is why the person confirms afterwards.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Form,
    extract::{State, rejection::FormRejection},
    http::{HeaderMap, header},
    response::{IntoResponse, Redirect, Response},
};
use drover_proto::{ErrorCode, ids, v1::Problem};
use serde::{Deserialize, Serialize};

use super::{
    error::{OAuthError, REFUSED_IN_BROWSER},
    extract::ClientIp,
    page::{self, Recipient},
    paths,
    request::{AuthorizeParams, Destination},
    state::{Confirmation, Server},
};
use crate::{
    codes::{self, Authentication},
    context::Context,
    end_reason::EndReason,
    federation::Federation,
    limits::WAITING_LIFETIME,
    providers::{Identity, ProviderError, ProviderFlow, ProviderTokens},
};

/// A cookie's name has its flow's state after this, so that several flows may be under way.
const COOKIE: &str = "__Host-drover-";

/// The claims in the signed cookie.
#[derive(Serialize, Deserialize)]
struct StateCookie {
    aud: String,
    exp: u64,
    state: String,
    client_id: String,
    destination: Destination,
}

/// The query with which the provider sends the browser back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CallbackParams {
    state: String,
    code: String,
    iss: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ConfirmParams {
    key: String,
    deny: Option<String>,
}

pub(super) async fn start(
    State(server): State<Arc<Server>>,
    ClientIp(from): ClientIp,
    form: Result<Form<AuthorizeParams>, FormRejection>,
) -> Response {
    or_error_page(redirect_to_provider(&server, form, from).await)
}

pub(super) async fn callback(
    State(server): State<Arc<Server>>,
    ClientIp(from): ClientIp,
    headers: HeaderMap,
    form: Result<Form<CallbackParams>, FormRejection>,
) -> Response {
    or_error_page(receive_from_provider(&server, &headers, form, from).await)
}

pub(super) async fn confirm(
    State(server): State<Arc<Server>>,
    ClientIp(from): ClientIp,
    form: Result<Form<ConfirmParams>, FormRejection>,
) -> Response {
    or_error_page(finish(&server, form, from).await)
}

fn or_error_page(response: Result<Response, OAuthError>) -> Response {
    response.unwrap_or_else(|error| page::error_page(&error))
}

async fn redirect_to_provider(
    server: &Server,
    form: Result<Form<AuthorizeParams>, FormRejection>,
    from: Option<IpAddr>,
) -> Result<Response, OAuthError> {
    server.count_step(from)?;
    let federation = federation_of(server)?;
    let Form(params) = form?;
    let destination = if params.user_code.is_empty() {
        let callback = params.callback(&server.redirects)?;
        Destination::Redirect(params.binding()?, callback)
    } else {
        let prompt = server
            .flows
            .devices
            .find_typed(&params.user_code, from, server.now())?;
        Destination::Device {
            user_code: prompt.user_code,
        }
    };
    let flow = flow_for(&server.cx, federation, ids::secret());
    let (address, client_id) = match federation.provider.sign_in_url(&flow).await {
        Ok(found) => found,
        Err(error) => return Ok(refuse(server, &destination, logged(error).into())),
    };
    let keys = server.cx.keys.current();
    let claims = StateCookie {
        aud: keys.relay_id.clone(),
        exp: server.cx.clock.since_epoch().as_secs() + WAITING_LIFETIME.as_secs(),
        state: flow.state,
        client_id,
        destination,
    };
    let cookie = set_cookie(
        &claims.state,
        &keys.sign(&claims)?,
        WAITING_LIFETIME.as_secs(),
    );
    Ok((cookie, Redirect::to(address.as_str())).into_response())
}

async fn receive_from_provider(
    server: &Server,
    headers: &HeaderMap,
    form: Result<Form<CallbackParams>, FormRejection>,
    from: Option<IpAddr>,
) -> Result<Response, OAuthError> {
    server.count_step(from)?;
    let federation = federation_of(server)?;
    let Form(params) = form?;
    let Some(cookie) = read_cookie(&server.cx, headers, &params.state) else {
        return Err(OAuthError::new(
            "invalid_request",
            "this sign-in took too long, or was started in another browser",
        ));
    };
    let removal = set_cookie(&cookie.state, "", 0);
    let page = match authenticate(&server.cx, federation, &cookie, &params, from).await {
        Ok((name, authentication)) => {
            let confirmation = Confirmation {
                authentication,
                destination: cookie.destination,
            };
            ask_to_confirm(server, &name, confirmation)?
        }
        Err(problem) => refuse(server, &cookie.destination, problem.into()),
    };
    Ok((removal, page).into_response())
}

async fn finish(
    server: &Server,
    form: Result<Form<ConfirmParams>, FormRejection>,
    from: Option<IpAddr>,
) -> Result<Response, OAuthError> {
    let Form(ConfirmParams { key, deny }) = form?;
    let Some(Confirmation {
        authentication,
        destination,
    }) = server.flows.confirmations.take(&key, server.now())
    else {
        return Err(OAuthError::new(
            "invalid_request",
            "this sign-in has been answered, or took too long",
        ));
    };
    if deny.is_some() {
        return Ok(refuse(
            server,
            &destination,
            OAuthError::new("access_denied", REFUSED_IN_BROWSER),
        ));
    }
    match destination {
        Destination::Redirect(binding, callback) => {
            let code = codes::issue(&server.cx, &authentication, &binding).await?;
            Ok(callback.redirect_with(&[("code", &code)]).into_response())
        }
        Destination::Device { user_code } => {
            server
                .flows
                .devices
                .approve(&server.cx, &user_code, authentication, from)
                .await?;
            Ok(page::done("Approved"))
        }
    }
}

fn federation_of(server: &Server) -> Result<&Federation, OAuthError> {
    server
        .federation
        .as_deref()
        .ok_or_else(|| OAuthError::new("invalid_request", "this relay has no provider"))
}

/// The nonce and the verifier are derived from the state, so nothing is stored for a flow.
fn flow_for(cx: &Context, federation: &Federation, state: String) -> ProviderFlow {
    let keys = cx.keys.current();
    ProviderFlow {
        redirect_uri: federation.public_address(paths::PROVIDER_CALLBACK),
        nonce: keys.derive("nonce", &state),
        verifier: keys.derive("verifier", &state),
        state,
    }
}

/// Returns the cookie of the flow with this state, if the relay signed it and it has not expired.
fn read_cookie(cx: &Context, headers: &HeaderMap, state: &str) -> Option<StateCookie> {
    let name = format!("{COOKIE}{state}=");
    let value = headers
        .get_all(header::COOKIE)
        .into_iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(';'))
        .find_map(|pair| pair.trim().strip_prefix(&name))?;
    let cookie: StateCookie = cx.keys.current().verify(value)?;
    (cookie.state == state && cookie.exp > cx.clock.since_epoch().as_secs()).then_some(cookie)
}

/// Finds out who has come back, and returns their name with the proof.
async fn authenticate(
    cx: &Context,
    federation: &Federation,
    cookie: &StateCookie,
    params: &CallbackParams,
    from: Option<IpAddr>,
) -> Result<(String, Authentication), Problem> {
    let (identity, tokens) = match exchange_code(cx, federation, cookie, params).await {
        Ok(exchanged) => exchanged,
        Err(error) => {
            cx.events
                .refused("", "the provider did not vouch for them", from);
            return Err(logged(error));
        }
    };
    let person = federation.admit(cx, identity, from).await?;
    if !person.active {
        cx.events.refused(&person.name, "disabled", from);
        return Err(EndReason::Disabled.problem());
    }
    let authentication = Authentication {
        person_id: person.id,
        password_hash: String::new(),
        how: federation.provider.issuer().to_owned(),
        provider_tokens: Some(tokens.seal(&cx.sealing)),
    };
    Ok((person.name, authentication))
}

async fn exchange_code(
    cx: &Context,
    federation: &Federation,
    cookie: &StateCookie,
    params: &CallbackParams,
) -> Result<(Identity, ProviderTokens), ProviderError> {
    let provider = &federation.provider;
    let flow = flow_for(cx, federation, cookie.state.clone());
    params.check(provider.issuer())?;
    let tokens = provider
        .exchange(&flow, &cookie.client_id, &params.code)
        .await?;
    let identity = provider.identify(&tokens, Some(&flow.nonce)).await?;
    Ok((identity, tokens))
}

fn ask_to_confirm(
    server: &Server,
    name: &str,
    confirmation: Confirmation,
) -> Result<Response, Problem> {
    let key = ids::secret();
    let page = match &confirmation.destination {
        Destination::Redirect(binding, _) => {
            page::confirmation(Recipient::Redirect(binding), name, &key)
        }
        Destination::Device { user_code } => {
            let prompt = server.flows.devices.prompt_for(user_code, server.now())?;
            page::confirmation(Recipient::Device(&prompt), name, &key)
        }
    };
    server
        .flows
        .confirmations
        .insert(key, confirmation, server.now())?;
    Ok(page)
}

/// Tells the browser, and also the terminal, which would otherwise go on waiting.
fn refuse(server: &Server, destination: &Destination, error: OAuthError) -> Response {
    match destination {
        Destination::Redirect(_, callback) => callback.refuse(&error).into_response(),
        Destination::Device { user_code } => {
            // This fails only if the code has expired or been decided, which the terminal hears
            // anyway.
            let _ = server
                .flows
                .devices
                .deny(user_code, &error.description, server.now());
            if error.description == REFUSED_IN_BROWSER {
                page::done("Refused")
            } else {
                page::error_page(&error)
            }
        }
    }
}

impl CallbackParams {
    fn check(&self, issuer: &str) -> Result<(), ProviderError> {
        match (&self.iss, &self.error) {
            // The answer names its issuer, so that one provider cannot pass for another (RFC 9207).
            (Some(other), _) if other != issuer => {
                Err(ProviderError::Refused(format!("that answered is {other}")))
            }
            (_, Some(error)) => Err(ProviderError::Refused(format!(
                "said no ({})",
                self.error_description.as_ref().unwrap_or(error)
            ))),
            _ => Ok(()),
        }
    }
}

fn set_cookie(state: &str, value: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    [(
        header::SET_COOKIE,
        format!(
            "{COOKIE}{state}={value}; Max-Age={seconds}; Path=/; Secure; HttpOnly; SameSite=Lax"
        ),
    )]
}

/// What the provider got wrong is for the admin to see too.
fn logged(error: ProviderError) -> Problem {
    let problem = Problem::from(error);
    if problem.code() == ErrorCode::Unreachable {
        tracing::warn!("a sign-in failed: {problem}");
    }
    problem
}
