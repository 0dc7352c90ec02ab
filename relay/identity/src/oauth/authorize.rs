//! The authorisation endpoint: shows the form, and trades a right password for a code.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Form,
    extract::{State, rejection::FormRejection},
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};

use super::{
    error::OAuthError,
    extract::ClientIp,
    page::{self, Recipient, SignInForm},
    paths,
    request::AuthorizeParams,
    state::Server,
};
use crate::{
    codes::{self, CodeBinding},
    passwords::FailedSignIn,
};

/// For a GET, `Form` reads the query.
pub(super) async fn show(
    State(server): State<Arc<Server>>,
    form: Result<Form<AuthorizeParams>, FormRejection>,
) -> Response {
    show_form(&server, form).unwrap_or_else(|error| page::error_page(&error))
}

/// A terminal submits the same form as a browser, and asks for its errors as JSON.
pub(super) async fn submit(
    State(server): State<Arc<Server>>,
    ClientIp(from): ClientIp,
    headers: HeaderMap,
    form: Result<Form<AuthorizeParams>, FormRejection>,
) -> Response {
    let wants_json = headers
        .get(header::ACCEPT)
        .is_some_and(|accept| accept == "application/json");
    if wants_json {
        submit_from_terminal(&server, form, from)
            .await
            .into_response()
    } else {
        let response = submit_from_browser(&server, form, from).await;
        response.unwrap_or_else(|error| page::error_page(&error))
    }
}

fn show_form(
    server: &Server,
    form: Result<Form<AuthorizeParams>, FormRejection>,
) -> Result<Response, OAuthError> {
    let Form(params) = form?;
    let callback = params.callback(&server.redirects)?;
    Ok(match params.binding() {
        Ok(binding) => form_page(server, &params, &binding, None),
        Err(error) => callback.refuse(&error).into_response(),
    })
}

async fn submit_from_terminal(
    server: &Server,
    form: Result<Form<AuthorizeParams>, FormRejection>,
    from: Option<IpAddr>,
) -> Result<Response, OAuthError> {
    let Form(params) = form?;
    let callback = params.callback(&server.redirects)?;
    let binding = params.binding()?;
    let authentication = server
        .passwords
        .check_credentials(&server.cx, params.credentials(), from)
        .await?;
    let code = codes::issue(&server.cx, &authentication, &binding).await?;
    Ok(callback.redirect_with(&[("code", &code)]).into_response())
}

async fn submit_from_browser(
    server: &Server,
    form: Result<Form<AuthorizeParams>, FormRejection>,
    from: Option<IpAddr>,
) -> Result<Response, OAuthError> {
    let Form(params) = form?;
    let callback = params.callback(&server.redirects)?;
    let binding = params.binding()?;
    let authentication = match server
        .passwords
        .check_form(&server.cx, params.credentials(), from)
        .await
    {
        Ok(authentication) => authentication,
        Err(failure) => return Ok(form_page(server, &params, &binding, Some(failure))),
    };
    Ok(
        match codes::issue(&server.cx, &authentication, &binding).await {
            Ok(code) => callback.redirect_with(&[("code", &code)]).into_response(),
            Err(problem) => form_page(server, &params, &binding, Some(problem.into())),
        },
    )
}

fn form_page(
    server: &Server,
    params: &AuthorizeParams,
    binding: &CodeBinding,
    failure: Option<FailedSignIn>,
) -> Response {
    let form = SignInForm {
        recipient: Recipient::Redirect(binding),
        action: paths::AUTHORIZE,
        hidden_fields: &params.hidden_fields(),
        user: &params.user,
        failure,
    };
    page::sign_in(server.federation.as_deref(), &form)
}
