//! The endpoint at which a machine without a browser asks, and the page at which a person answers.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Form, Json,
    extract::{State, rejection::FormRejection},
    response::Response,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    clients::{check_client, scope_for},
    error::{OAuthError, REFUSED_IN_BROWSER},
    extract::{ClientIp, required_origin},
    page::{self, Recipient, SignInForm},
    paths,
    request::AuthorizeParams,
    state::Server,
};
use crate::{
    device_codes::DevicePrompt,
    limits::{POLL_INTERVAL, WAITING_LIFETIME},
    passwords::FailedSignIn,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DeviceParams {
    client_id: String,
    scope: String,
}

/// It gives no address with the code in it: a code that must be typed is harder to pass off on
/// somebody.
pub(super) async fn start(
    State(server): State<Arc<Server>>,
    ClientIp(from): ClientIp,
    request: axum::http::request::Parts,
    form: Result<Form<DeviceParams>, FormRejection>,
) -> Result<Json<Value>, OAuthError> {
    let Form(DeviceParams { client_id, scope }) = form?;
    check_client(&client_id)?;
    let origin = match &server.federation {
        Some(federation) => federation.public_url.origin().ascii_serialization(),
        None => required_origin(&request)?,
    };
    let scope = scope_for(&client_id, &scope)?;
    server.count_step(from)?;
    let codes = server.flows.devices.start(scope, from, server.now())?;
    Ok(Json(json!({
        "device_code": codes.device_code,
        "user_code": codes.user_code,
        "verification_uri": format!("{origin}{}", paths::VERIFICATION),
        "expires_in": WAITING_LIFETIME.as_secs(),
        "interval": POLL_INTERVAL.as_secs(),
    })))
}

pub(super) async fn show(
    State(server): State<Arc<Server>>,
    ClientIp(from): ClientIp,
    form: Result<Form<AuthorizeParams>, FormRejection>,
) -> Response {
    // An address that has no readable code in it gets the form that asks for one.
    let params = match form {
        Ok(Form(params)) if !params.user_code.trim().is_empty() => params,
        _ => return page::user_code("", None),
    };
    match server
        .flows
        .devices
        .find_typed(&params.user_code, from, server.now())
    {
        Ok(prompt) => form_page(&server, &prompt, "", None),
        Err(problem) => page::user_code(&params.user_code, Some(&problem.into())),
    }
}

pub(super) async fn submit(
    State(server): State<Arc<Server>>,
    ClientIp(from): ClientIp,
    form: Result<Form<AuthorizeParams>, FormRejection>,
) -> Response {
    let response = decide(&server, form, from).await;
    response.unwrap_or_else(|error| page::user_code("", Some(&error)))
}

async fn decide(
    server: &Server,
    form: Result<Form<AuthorizeParams>, FormRejection>,
    from: Option<IpAddr>,
) -> Result<Response, OAuthError> {
    let Form(params) = form?;
    let devices = &server.flows.devices;
    let prompt = devices.find_typed(&params.user_code, from, server.now())?;
    if params.deny.is_some() {
        devices.deny(&prompt.user_code, REFUSED_IN_BROWSER, server.now())?;
        return Ok(page::done("Refused"));
    }
    let authentication = match server
        .passwords
        .check_form(&server.cx, params.credentials(), from)
        .await
    {
        Ok(authentication) => authentication,
        Err(failure) => return Ok(form_page(server, &prompt, &params.user, Some(failure))),
    };
    devices
        .approve(&server.cx, &prompt.user_code, authentication, from)
        .await?;
    Ok(page::done("Approved"))
}

fn form_page(
    server: &Server,
    prompt: &DevicePrompt,
    user: &str,
    failure: Option<FailedSignIn>,
) -> Response {
    let form = SignInForm {
        recipient: Recipient::Device(prompt),
        action: paths::VERIFICATION,
        hidden_fields: &[("user_code", prompt.user_code.as_str())],
        user,
        failure,
    };
    page::sign_in(server.federation.as_deref(), &form)
}
