//! The authorisation endpoint: shows the form, and trades a right password for a code.

use axum::{
    Form,
    extract::{State, rejection::FormRejection},
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};

use super::{
    AUTHORIZE_PATH, Refusal, Visitor,
    page::{self, Purpose, SignInForm},
    request::Fields,
};
use crate::{Authority, codes::Terms, passwords::Rejection};

/// For a GET, `Form` reads the query.
pub(super) async fn show(
    State(authority): State<Authority>,
    form: Result<Form<Fields>, FormRejection>,
) -> Response {
    let shown = form.map_err(Refusal::from).and_then(|Form(fields)| {
        let callback = fields.callback(&authority)?;
        Ok(match fields.terms() {
            Ok(terms) => form_page(&authority, &fields, &terms, None),
            Err(refusal) => callback.refuse(&refusal).into_response(),
        })
    });
    shown.unwrap_or_else(|refusal| page::dead_end(&refusal))
}

/// A terminal submits the same form as a browser, and asks for its refusals as JSON.
pub(super) async fn submit(
    State(authority): State<Authority>,
    Visitor(from): Visitor,
    headers: HeaderMap,
    form: Result<Form<Fields>, FormRejection>,
) -> Response {
    let wants_json = headers
        .get(header::ACCEPT)
        .is_some_and(|accept| accept == "application/json");
    let answer = async {
        let Form(fields) = form?;
        let callback = fields.callback(&authority)?;
        let terms = fields.terms()?;
        let proof = if wants_json {
            authority
                .check_credentials(fields.credentials(), from)
                .await
                .map_err(Rejection::from)
        } else {
            authority.check_form(fields.credentials(), from).await
        };
        let code = match proof {
            Ok(proof) => authority
                .issue_code(&proof, &terms)
                .await
                .map_err(Rejection::from),
            Err(rejection) => Err(rejection),
        };
        match code {
            Ok(code) => Ok(callback.with(&[("code", &code)]).into_response()),
            Err(rejection) if wants_json => Err(Refusal::from(rejection.problem)),
            Err(rejection) => Ok(form_page(&authority, &fields, &terms, Some(rejection))),
        }
    };
    answer.await.unwrap_or_else(|refusal| {
        if wants_json {
            refusal.into_response()
        } else {
            page::dead_end(&refusal)
        }
    })
}

fn form_page(
    authority: &Authority,
    fields: &Fields,
    terms: &Terms,
    rejection: Option<Rejection>,
) -> Response {
    let (purpose, carried) = (Purpose::Here(terms), &fields.carried());
    page::sign_in(
        authority,
        &SignInForm {
            purpose,
            action: AUTHORIZE_PATH,
            carried,
            user: &fields.user,
            rejection,
        },
    )
}
