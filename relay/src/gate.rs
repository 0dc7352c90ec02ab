//! The one place where operators are authenticated and jobs are authorised and audited.
//!
//! Every person is an admin, so the only thing refused here is a sign-in made for a node.

use axum::{
    extract::{self, Request},
    middleware::Next,
    response::Response,
};
use drover_identity::{Authority, Caller, Scope};
use drover_proto::{
    code,
    operations::{Call, browser::secrets},
    selector::{Candidate, fold_names},
    v1::{AttemptId, Problem, SubmitRequest},
};
use tonic::Status;

use crate::{dispatch::Order, hub::State, registry::View, store::NewJob};

/// Stands before the whole operator service, so no call is even decoded without a valid token.
pub(crate) async fn authenticate(
    extract::State(authority): extract::State<Authority>,
    mut request: Request,
    next: Next,
) -> Response {
    let header = request.headers().get("authorization").and_then(|value| value.to_str().ok());
    let token =
        header.and_then(|value| value.split_once(' ')).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    match authority.authenticate(token.map_or("", |(_, token)| token)).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(problem) => Status::from(problem).into_http(),
    }
}

/// Whoever holds a valid token, even one that serves only a node.
pub(crate) fn caller<T>(request: &tonic::Request<T>) -> Result<Caller, Problem> {
    request
        .extensions()
        .get()
        .cloned()
        .ok_or_else(|| Problem::new(code::NOT_SIGNED_IN, "sign in with `drover login URL`"))
}

/// A caller who may operate the fleet.
#[derive(Clone)]
pub(crate) struct Operator(Caller);

/// Proof that a job has passed through [`Operator::authorise`].
pub(crate) struct AuthorisedJob(NewJob, Vec<(String, String)>);

impl Operator {
    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        match caller(request)? {
            caller @ Caller { scope: Scope::Operator, .. } => Ok(Self(caller)),
            _ => Err(Problem::new(
                code::NOT_ALLOWED,
                "this home's sign-in serves only its node; run `drover login` to operate the fleet",
            )),
        }
    }

    /// By a person's own sign-in, and not by a token.
    pub(crate) fn in_person<T>(request: &tonic::Request<T>) -> Result<Self, Problem> {
        Self::of(request)
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.0
    }

    pub(crate) fn authorise(
        &self,
        request: &SubmitRequest,
        call: &Call,
        nodes: &[View<'_>],
        now_ms: u64,
    ) -> AuthorisedJob {
        let order = Order {
            id: AttemptId { job: request.job.clone(), step: 0 },
            body: request.body.clone(),
            beside: secrets::beside(call, self.name()),
            pace: request.pace.unwrap_or_default(),
            nodes: nodes.len() as u32,
            created_ms: now_ms,
            wait_online_ms: request.wait_online_ms,
            ..Order::default()
        };
        let job = NewJob {
            order,
            operator: self.name().to_owned(),
            selector: request.selector.clone(),
            summary: call.summary(),
        };
        AuthorisedJob(job, nodes.iter().map(|node| (node.id().to_owned(), node.name().to_owned())).collect())
    }
}

/// Those who manage the fleet and its people.
pub(crate) struct Admin;

impl Admin {
    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Result<Operator, Problem> {
        Operator::of(request)
    }
}

impl AuthorisedJob {
    /// Gives the job up for dispatch. Its audit entry is stored in the same transaction as itself.
    pub(crate) fn audit(self, state: &mut State) -> (NewJob, Vec<(String, String)>) {
        let Self(job, nodes) = self;
        let names = fold_names(nodes.iter().map(|(_, name)| name.as_str()));
        state.audit(&job.operator, "job", &job.order.id.job, format!("on {names}: {}", job.summary));
        (job, nodes)
    }
}
