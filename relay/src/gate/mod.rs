//! The one place where operators are authenticated, and where what they are refused is audited.

mod exposure;
mod jobs;
mod models;
mod privacy;
mod tether;

use std::sync::{Arc, OnceLock};

use axum::{
    extract::{self, Request},
    http::HeaderMap,
    middleware::Next,
    response::Response,
};
use drover_assistant::Actor;
use drover_identity::{Authority, Caller, Scope};
use drover_proto::{
    ErrorCode, header,
    join::ApiToken,
    v1::{Kind, ModelLimits, Problem},
};
use drover_transport::Stranger;
pub(crate) use jobs::AuthorisedJob;
pub(crate) use tether::Tether;
use tonic::Status;

use crate::{
    access::{Rights, Who},
    hub::{Hub, State},
};

/// Whoever holds a valid token.
#[derive(Clone)]
pub(crate) struct Operator {
    caller: Caller,
    who: Who,
    /// Whether they are an admin; or why they have no rights at all.
    standing: Result<bool, Problem>,
    tether: Arc<Tether>,
    concern: Arc<OnceLock<Concern>>,
    /// It is loaded only for a model, and only when that submits a job.
    exposure: exposure::Exposure,
}

/// What a call is about, so that the audit entry of a refusal can name its nodes.
pub(crate) enum Concern {
    /// A selector, and the kind of node that the operation suits.
    Nodes(String, Option<Kind>),
    Job(String),
}

/// Stands before every service for operators, so no call is even decoded without a valid token.
pub(crate) async fn authenticate(
    extract::State((authority, hub)): extract::State<(Authority, Hub)>,
    request: Request,
    next: Next,
) -> Response {
    let operator = match identify(
        &authority,
        &hub,
        request.headers(),
        request.extensions().get(),
    )
    .await
    {
        Ok(operator) => operator,
        Err(problem) => return Status::from(problem).into_http(),
    };
    request
        .extensions()
        .get::<Stranger>()
        .filter(|_| operator.standing.is_ok())
        .inspect(|it| it.recognise());
    let method = request
        .uri()
        .path()
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_owned();
    let response = match &operator.standing {
        Err(problem) if problem.code() == ErrorCode::NotSignedIn => {
            Status::from(problem.clone()).into_http()
        }
        _ if let (Some(_), Err(problem)) = (
            &operator.who.model,
            models::check_call(request.uri().path()),
        ) =>
        {
            Status::from(problem).into_http()
        }
        _ => {
            let mut request = request.map(|body| operator.tether.tie(body));
            request.extensions_mut().insert(operator.clone());
            next.run(request).await
        }
    };
    if let Some(problem) = Status::from_header_map(response.headers()).map(Problem::from)
        && [ErrorCode::NotAllowed, ErrorCode::NotSignedIn].contains(&problem.code())
    {
        drop(hub.with(|state| state.audit_refusal(&operator, &format!("{method:.40}: {problem}"))));
    }
    response.map(|body| operator.tether.tie(body))
}

/// `inward` is whom the relay's own assistant acts for.
async fn identify(
    authority: &Authority,
    hub: &Hub,
    headers: &HeaderMap,
    inward: Option<&Actor>,
) -> Result<Operator, Problem> {
    let header = headers
        .get("authorization")
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let bearer = header
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token);
    let listener = headers
        .get(header::LISTENER)
        .and_then(|value| value.to_str().ok());
    let (mut caller, token) = match (inward.cloned(), bearer.parse::<ApiToken>()) {
        (
            Some(Actor {
                person,
                token,
                name,
            }),
            _,
        ) => (
            Caller {
                sign_in: person.clone(),
                person_id: person,
                name,
                scope: Scope::Operator,
            },
            token,
        ),
        (_, Ok(token)) => hub
            .with(|state| state.bearer_of(&token))
            .flatten()
            .map(|it| (it.clone(), it.sign_in))?,
        (_, Err(_)) => (
            authority.authenticate_at(listener, bearer).await?,
            String::new(),
        ),
    };
    let fixed = match caller.scope {
        Scope::Model => Some(ModelLimits::usual()),
        _ => hub.with(|state| {
            state
                .access
                .tokens
                .get(&token)
                .and_then(|token| token.model.clone())
        })?,
    };
    let asked = headers
        .get(header::MODEL)
        .map(|value| drover_ops::model_limits::from_header(value.as_bytes()))
        .transpose()?;
    let model = match (fixed, asked) {
        (Some(fixed), Some(asked)) => Some(fixed.and(asked)?),
        (fixed, asked) => fixed.or(asked),
    };
    let model = model.map(|model| ModelLimits {
        credential: caller.sign_in.clone(),
        ..model
    });
    caller
        .name
        .extend(model.iter().flat_map(|model| ["/", &model.name]));
    let who = Who {
        person: caller.person_id.clone(),
        token,
        model,
    };
    let standing = hub.with(|state| {
        state.called_ms = state.now_ms;
        state.rights(&who).map(|rights| rights.is_admin())
    })?;
    let tether = Arc::new(Tether::new(who.clone(), caller.sign_in.clone()));
    Ok(Operator {
        caller,
        who,
        standing,
        tether,
        concern: Arc::default(),
        exposure: exposure::Exposure::default(),
    })
}

/// An MCP client must not hold what could approve its own jobs by another route.
pub(crate) async fn admit_model(
    authority: &Authority,
    hub: &Hub,
    headers: &HeaderMap,
) -> Result<(), Problem> {
    let bearer = headers
        .get("authorization")
        .map(|value| (axum::http::header::AUTHORIZATION, value.clone()));
    let operator = identify(authority, hub, &bearer.into_iter().collect(), None).await?;
    let why = "this takes only a model's credential: sign in by OAuth, or use `drover token \
               create --for-model`";
    operator.standing.and(
        operator
            .who
            .model
            .map(drop)
            .ok_or_else(|| Problem::new(ErrorCode::NotAllowed, why)),
    )
}

/// A person who has a role, by a sign-in of their own, even one that serves only a node.
pub(crate) fn caller<T>(request: &tonic::Request<T>) -> Result<Caller, Problem> {
    let operator = Operator::any(request)?.in_own_person()?;
    operator.standing.map(|_| operator.caller)
}

impl Operator {
    /// Even one who has no rights.
    pub(crate) fn any<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        let operator = request.extensions().get().cloned();
        operator
            .ok_or_else(|| Problem::new(ErrorCode::NotSignedIn, "sign in with `drover login URL`"))
    }

    /// One who has a role. What that allows is checked where the nodes are known.
    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        let operator = Self::any(request)?.not_for_a_node()?;
        operator.standing.clone().map(|_| operator)
    }

    /// A person with or without a role, by their own sign-in and not by a token.
    pub(crate) fn in_person<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        Self::any(request)?.not_for_a_node()?.in_own_person()
    }

    fn not_for_a_node(self) -> Result<Self, Problem> {
        let why =
            "this home's sign-in serves only its node; run `drover login` to operate the fleet";
        if self.caller.scope != Scope::Node {
            Ok(self)
        } else {
            Err(Problem::new(ErrorCode::NotAllowed, why))
        }
    }

    /// So that no token can make something that outlives it.
    pub(crate) fn in_own_person(self) -> Result<Self, Problem> {
        let why = "a token cannot do this; unset DROVER_TOKEN, and sign in with `drover login`";
        if self.who.token.is_empty() && self.who.model.is_none() {
            Ok(self)
        } else {
            Err(Problem::new(ErrorCode::NotAllowed, why))
        }
    }

    /// For a token, `PERSON/TOKEN`.
    pub(crate) fn name(&self) -> &str {
        &self.caller.name
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(crate) fn who(&self) -> &Who {
        &self.who
    }

    /// The first one counts: a change names its own nodes before the devices that verify it.
    pub(crate) fn note_concern(&self, concern: Concern) {
        self.concern.get_or_init(|| concern);
    }

    pub(crate) fn concern(&self) -> Option<&Concern> {
        self.concern.get()
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.standing == Ok(true)
    }

    /// Ends this call, in both directions, as soon as the caller is revoked or `holds` no longer
    /// does. Every call that answers with a stream must ask for this.
    pub(crate) fn while_allowed(
        &self,
        state: &mut State,
        holds: impl Fn(&State, &Rights<'_>) -> bool + Send + Sync + 'static,
    ) -> Result<(), Problem> {
        self.tether.hold(state, Box::new(holds))
    }
}

/// Those who manage the fleet and its people.
pub(crate) struct Admin;

impl Admin {
    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Result<Operator, Problem> {
        Self::or_token(request)?.in_own_person()
    }

    pub(crate) fn or_token<T>(request: &tonic::Request<T>) -> Result<Operator, Problem> {
        let why = "only an admin may do this; `drover whoami` shows your roles";
        Some(Operator::of(request)?)
            .filter(Operator::is_admin)
            .ok_or_else(|| Problem::new(ErrorCode::NotAllowed, why))
    }
}
