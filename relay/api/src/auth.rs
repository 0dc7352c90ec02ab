//! The one place where operators are authenticated, and where what they are refused is audited.

use std::sync::Arc;

use axum::{
    body::Body, extract, extract::Request, http::HeaderMap, middleware::Next, response::Response,
};
use drover_assistant::Actor;
use drover_core::{CallCondition, Exposure, Operator, Principal, commands::AuditRefusal};
use drover_identity::{Authority, Caller, Scope};
use drover_proto::{
    ErrorCode, header,
    ids::{Id, JobId},
    join::ApiToken,
    v1::{ModelLimits, Problem},
};
use drover_store::{CallCutoff, SharedState};
use drover_transport::Unauthenticated;
use tonic::Status;
use tracing::{Instrument, Span, debug_span};

use crate::services::Api;

/// The calls that a model may make. Nothing that approves, manages or reveals is among them.
const MODEL_CALLS: [&str; 9] = [
    "WhoAmI",
    "Describe",
    "ListNodes",
    "MatchNodes",
    "Submit",
    "Watch",
    "Cancel",
    "ListJobs",
    "Release",
];

fn check_model_call(path: &str) -> Result<(), Problem> {
    match path.strip_prefix("/drover.v1.Operator/") {
        Some(method) if MODEL_CALLS.contains(&method) => Ok(()),
        _ => Err(Problem::new(
            ErrorCode::NotAllowed,
            "a model's credential cannot do this; ask a person to do it",
        )),
    }
}

/// An operator who has shown a valid credential on a call that is under way.
#[derive(Clone)]
pub(crate) struct Authenticated {
    operator: Operator,
    caller: Caller,
    /// It is an error, which says why, if they have no rights at all.
    has_rights: Result<(), Problem>,
    cutoff: Arc<CallCutoff>,
}

/// Stands before every service for operators, so no call is even decoded without a valid token.
pub(crate) async fn authenticate(
    extract::State(api): extract::State<Api>,
    request: Request,
    next: Next,
) -> Response {
    let method = request.uri().path().rsplit('/').next().unwrap_or("");
    let method = format!("{method:.40}");
    let span = debug_span!(
        "call",
        method,
        operator = tracing::field::Empty,
        job = tracing::field::Empty
    );
    serve_call(&api, &method, request, next)
        .instrument(span)
        .await
}

async fn serve_call(api: &Api, method: &str, request: Request, next: Next) -> Response {
    let actor = request.extensions().get::<Actor>();
    let operator = match identify(&api.authority, &api.state, request.headers(), actor).await {
        Ok(operator) => operator,
        Err(problem) => return Status::from(problem).into_http(),
    };
    Span::current().record("operator", operator.name());
    if operator.has_rights.is_ok()
        && let Some(client) = request.extensions().get::<Unauthenticated>()
    {
        client.mark_authenticated();
    }
    let response = match operator.check_path(request.uri().path()) {
        Ok(()) => {
            let mut request = request.map(|body| operator.until_cut_off(body));
            request.extensions_mut().insert(operator.clone());
            next.run(request).await
        }
        Err(problem) => Status::from(problem).into_http(),
    };
    let failure = Status::from_header_map(response.headers()).map(Problem::from);
    tracing::debug!(
        error = failure.as_ref().map(|problem| problem.code.as_str()),
        "answered"
    );
    if let Some(problem) = failure
        && [ErrorCode::NotAllowed, ErrorCode::NotSignedIn].contains(&problem.code())
    {
        api.state.tell(AuditRefusal {
            of: &operator,
            detail: &format!("{method}: {problem}"),
        });
    }
    response.map(|body| operator.until_cut_off(body))
}

/// `actor` is whom the relay's own assistant acts for, if the call is its own.
async fn identify(
    authority: &Authority,
    state: &SharedState,
    headers: &HeaderMap,
    actor: Option<&Actor>,
) -> Result<Authenticated, Problem> {
    let (mut caller, token) = match actor {
        Some(actor) => caller_for(actor),
        None => check_credential(authority, state, headers).await?,
    };
    let model = model_limits(state, headers, &caller, token.as_deref())?;
    if let Some(model) = &model {
        caller.name = format!("{}/{}", caller.name, model.name);
    }
    let principal = Principal {
        person: caller.person_id.clone(),
        token,
        model,
    };
    let (has_rights, operator) = state.read(|core| {
        let has_rights = core.rights(&principal).map(|_| ());
        (
            has_rights,
            core.operator(caller.name.clone(), caller.sign_in.clone(), principal),
        )
    })?;
    state.note_activity();
    Ok(Authenticated {
        operator,
        caller,
        has_rights,
        cutoff: Arc::default(),
    })
}

/// Also returns the id of the token by which the actor works, if there is one.
fn caller_for(actor: &Actor) -> (Caller, Option<String>) {
    let caller = Caller {
        person_id: actor.person.clone(),
        name: actor.name.clone(),
        sign_in: actor.person.clone(),
        scope: Scope::Operator,
    };
    (caller, principal_of(actor).token)
}

pub(crate) fn principal_of(actor: &Actor) -> Principal {
    let token = Some(actor.token.clone()).filter(|token| !token.is_empty());
    Principal {
        token,
        ..Principal::person(&actor.person)
    }
}

/// Also returns the id of the credential if that is an API token, and not a sign-in's.
async fn check_credential(
    authority: &Authority,
    state: &SharedState,
    headers: &HeaderMap,
) -> Result<(Caller, Option<String>), Problem> {
    let text_of = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = match text_of("authorization").and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token,
        _ => "",
    };
    let Ok(token) = bearer.parse::<ApiToken>() else {
        return Ok((
            authority
                .authenticate_at(text_of(header::LISTENER), bearer)
                .await?,
            None,
        ));
    };
    let token = state.read(|core| core.find_token(&token).cloned())??;
    let caller = Caller {
        person_id: token.creator_id,
        name: format!("{}/{}", token.creator, token.name),
        sign_in: token.id.clone(),
        scope: Scope::Operator,
    };
    Ok((caller, Some(token.id)))
}

/// A model's limits come from its credential, and from a header that can only take away.
fn model_limits(
    state: &SharedState,
    headers: &HeaderMap,
    caller: &Caller,
    token: Option<&str>,
) -> Result<Option<ModelLimits>, Problem> {
    let fixed = match token {
        _ if caller.scope == Scope::Model => Some(ModelLimits::usual()),
        Some(token) => state.read(|core| core.model_of_token(token))?,
        None => None,
    };
    let asked = headers
        .get(header::MODEL)
        .map(|value| drover_ops::model_limits::from_header(value.as_bytes()))
        .transpose()?;
    let model = match (fixed, asked) {
        (Some(fixed), Some(asked)) => Some(fixed.and(asked)?),
        (fixed, asked) => fixed.or(asked),
    };
    Ok(model.map(|model| ModelLimits {
        credential: caller.sign_in.clone(),
        ..model
    }))
}

/// An MCP client must not hold what could approve its own jobs by another route.
pub async fn admit_model(
    authority: &Authority,
    state: &SharedState,
    headers: &HeaderMap,
) -> Result<(), Problem> {
    // Only the credential counts here, so that no other header can pass a person off as a model.
    let mut credential = HeaderMap::new();
    if let Some(value) = headers.get("authorization") {
        credential.insert("authorization", value.clone());
    }
    let operator = identify(authority, state, &credential, None).await?;
    operator.has_rights.clone()?;
    if operator.principal().model.is_none() {
        let why = "this takes only a model's credential: sign in by OAuth, or use `drover token \
                   create --for-model`";
        return Err(Problem::new(ErrorCode::NotAllowed, why));
    }
    Ok(())
}

/// A person who has a role, by a sign-in of their own, even one that serves only a node.
pub(crate) fn signed_in_person<T>(request: &tonic::Request<T>) -> Result<Caller, Problem> {
    let operator = Authenticated::any(request)?.in_own_person()?;
    operator.has_rights?;
    Ok(operator.caller)
}

impl Authenticated {
    /// Any caller, even one who has no rights.
    pub(crate) fn any<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        let operator = request.extensions().get().cloned();
        operator
            .ok_or_else(|| Problem::new(ErrorCode::NotSignedIn, "sign in with `drover login URL`"))
    }

    /// A caller who has a role. What that allows is checked where the nodes are known.
    pub(crate) fn with_role<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        let operator = Self::any(request)?.not_for_a_node()?;
        operator.has_rights.clone()?;
        Ok(operator)
    }

    /// A person with or without a role, by their own sign-in and not by a token.
    pub(crate) fn in_person<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        Self::any(request)?.not_for_a_node()?.in_own_person()
    }

    /// Somebody who manages the fleet and its people, by their own sign-in.
    pub(crate) fn admin<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        Self::admin_or_token(request)?.in_own_person()
    }

    /// An admin, or a token that has all of an admin's rights.
    pub(crate) fn admin_or_token<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        let operator = Self::with_role(request)?;
        if !operator.is_admin() {
            let why = "only an admin may do this; `drover whoami` shows your roles";
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        Ok(operator)
    }

    fn not_for_a_node(self) -> Result<Self, Problem> {
        if self.caller.scope == Scope::Node {
            let why =
                "this home's sign-in serves only its node; run `drover login` to operate the fleet";
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        Ok(self)
    }

    /// Refuses tokens and models, so that none can make something that outlives it.
    pub(crate) fn in_own_person(self) -> Result<Self, Problem> {
        if self.principal().token.is_some() || self.principal().model.is_some() {
            let why = "a token cannot do this; unset DROVER_TOKEN, and sign in with `drover login`";
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        Ok(self)
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(crate) fn set_exposure(&mut self, exposure: Exposure) {
        self.operator.exposure = exposure;
    }

    /// Ends this call, in both directions, as soon as the caller is revoked or the condition no
    /// longer holds. Every call that answers with a stream must ask for this.
    pub(crate) fn while_allowed(
        &self,
        state: &SharedState,
        condition: CallCondition,
    ) -> Result<(), Problem> {
        state.watch_call(&self.cutoff, &self.operator, condition)
    }

    /// Refuses what needs no look at the request: a credential that has ended, and a call that is
    /// not for models.
    fn check_path(&self, path: &str) -> Result<(), Problem> {
        if let Err(problem) = &self.has_rights
            && problem.code() == ErrorCode::NotSignedIn
        {
            return Err(problem.clone());
        }
        if self.principal().model.is_some() {
            check_model_call(path)?;
        }
        Ok(())
    }

    fn until_cut_off(&self, body: Body) -> Body {
        let cutoff = self.cutoff.clone();
        drover_transport::end_early(body, async move { cutoff.reached().await.into() })
    }
}

impl std::ops::Deref for Authenticated {
    type Target = Operator;

    fn deref(&self) -> &Operator {
        &self.operator
    }
}

/// Takes the id of the job that a call is about, and names it in the call's span.
pub(crate) fn job_of_call(id: &str) -> JobId {
    // Other text is nobody's job, and does not belong in the log.
    if Id::Job.fits(id) {
        Span::current().record("job", tracing::field::display(id));
    }
    id.into()
}
