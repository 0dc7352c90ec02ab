//! The endpoint at which a machine without a browser asks, and the page at which a person answers.

use axum::{
    Form, Json,
    extract::{State, rejection::FormRejection},
    response::Response,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Refusal, VERIFICATION_PATH, Visitor, check_client, origin,
    page::{self, Purpose, SignInForm},
    request::Fields,
    scope_for,
};
use crate::{
    Authority,
    devices::Asking,
    limits::{POLL_INTERVAL, WAITING_LIFETIME},
    passwords::Rejection,
};

pub(super) const REFUSED: &str = "the sign-in was refused in the browser";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Application {
    client_id: String,
    scope: String,
}

/// It gives no address with the code in it: a code that must be typed is harder to pass off on
/// somebody.
pub(super) async fn start(
    State(authority): State<Authority>,
    Visitor(from): Visitor,
    request: axum::http::request::Parts,
    form: Result<Form<Application>, FormRejection>,
) -> Result<Json<Value>, Refusal> {
    let Form(Application { client_id, scope }) = form?;
    check_client(&client_id)?;
    let origin = match &authority.federation {
        Some(federation) => federation.public_url.origin().ascii_serialization(),
        None => origin(&request)?,
    };
    let (user_code, device_code) = authority.start_device(scope_for(&client_id, &scope)?, from)?;
    Ok(Json(json!({
        "device_code": device_code,
        "user_code": user_code,
        "verification_uri": format!("{origin}{VERIFICATION_PATH}"),
        "expires_in": WAITING_LIFETIME.as_secs(),
        "interval": POLL_INTERVAL.as_secs(),
    })))
}

pub(super) async fn show(
    State(authority): State<Authority>,
    Visitor(from): Visitor,
    form: Result<Form<Fields>, FormRejection>,
) -> Response {
    let Form(fields) = form.unwrap_or_default();
    if fields.user_code.trim().is_empty() {
        return page::user_code("", None);
    }
    match authority.find_device(&fields.user_code, from) {
        Ok(asking) => form_page(&authority, &asking, "", None),
        Err(problem) => page::user_code(&fields.user_code, Some(&problem.into())),
    }
}

pub(super) async fn submit(
    State(authority): State<Authority>,
    Visitor(from): Visitor,
    form: Result<Form<Fields>, FormRejection>,
) -> Response {
    let answer = async {
        let Form(fields) = form?;
        let asking = authority.find_device(&fields.user_code, from)?;
        if fields.deny.is_some() {
            authority.deny_device(&asking.user_code, REFUSED)?;
            return Ok(page::done("Refused"));
        }
        match authority.check_form(fields.credentials(), from).await {
            Ok(proof) => {
                authority
                    .approve_device(&asking.user_code, proof, from)
                    .await?
            }
            Err(rejection) => {
                return Ok(form_page(
                    &authority,
                    &asking,
                    &fields.user,
                    Some(rejection),
                ));
            }
        }
        Ok(page::done("Approved"))
    };
    answer
        .await
        .unwrap_or_else(|refusal: Refusal| page::user_code("", Some(&refusal)))
}

fn form_page(
    authority: &Authority,
    asking: &Asking,
    user: &str,
    rejection: Option<Rejection>,
) -> Response {
    let (purpose, carried) = (
        Purpose::Elsewhere(asking),
        &[("user_code", asking.user_code.as_str())],
    );
    page::sign_in(
        authority,
        &SignInForm {
            purpose,
            action: VERIFICATION_PATH,
            carried,
            user,
            rejection,
        },
    )
}
