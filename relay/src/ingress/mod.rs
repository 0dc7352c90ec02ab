//! Where every request enters. It goes to this relay's own leader, or on to the relay that leads.

use axum::response::IntoResponse;

mod forwarding;
mod origin;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    response::Response,
    routing::get,
};
use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::{Forwarder, LeaderConnection, Unauthenticated, owner::Reply};
use origin::{Origin, RECOGNISED};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use crate::{
    context::RelayContext,
    leader::{Leader, LeaderRequest},
};

/// This is longer than it takes a cluster to replace a leader that has died.
const LEADER_WAIT: Duration = Duration::from_secs(12);
const LEADER_RETRY: Duration = Duration::from_millis(250);
/// How long calls may go on when the relay stops. Streams are not waited for, since they
/// resume.
const LAST_CALLS: Duration = Duration::from_secs(2);
const MAX_LEADER_REQUEST_BYTES: usize = 1 << 16;

#[derive(Clone, Default)]
pub(crate) enum LeadershipRole {
    #[default]
    Vacant,
    Leading(Arc<Leader>),
    Following(Arc<Forwarder>),
}

enum Destination {
    Local(Arc<Leader>),
    Remote(LeaderConnection),
}

pub(crate) struct Ingress {
    pub context: RelayContext,
    pub role: watch::Sender<LeadershipRole>,
    is_draining: AtomicBool,
    calls: TaskTracker,
}

impl Ingress {
    pub(crate) fn new(context: RelayContext) -> Arc<Self> {
        Arc::new(Self {
            context,
            role: watch::Sender::default(),
            is_draining: false.into(),
            calls: TaskTracker::new(),
        })
    }

    pub(crate) fn router(self: &Arc<Self>) -> Router {
        self.probes()
            .fallback_service(axum::routing::any(enter).with_state(self.clone()))
    }

    /// These routes are on every listener, since they tell nothing of the fleet.
    pub(crate) fn probes(self: &Arc<Self>) -> Router {
        let ready = async |State(ingress): State<Arc<Self>>| match ingress.readiness().await {
            Ok(()) => match ingress.clock_warning().await {
                Some(warning) => (StatusCode::OK, format!("ready\nclock: {warning}\n")),
                None => (StatusCode::OK, "ready\n".to_owned()),
            },
            Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem.message + "\n"),
        };
        Router::new()
            .route("/health", get(async || "ok\n"))
            .route("/ready", get(ready))
            .with_state(self.clone())
    }

    pub(crate) async fn readiness(&self) -> Result<(), Problem> {
        if self.is_draining.load(Ordering::Relaxed) {
            return Err(Problem::new(
                ErrorCode::Unreachable,
                "the relay is shutting down",
            ));
        }
        timeout(LAST_CALLS, self.ask(&LeaderRequest::BeReady))
            .await
            .unwrap_or_else(|_| Err(no_leader()))
    }

    /// Returns `None` also if no leader answers, which [`Self::readiness`] reports.
    pub(crate) async fn clock_warning(&self) -> Option<String> {
        timeout(
            LAST_CALLS,
            self.ask::<Option<String>>(&LeaderRequest::CheckClock),
        )
        .await
        .ok()?
        .ok()?
    }

    /// What the relay's owner should know, though it works. The leader's are left out if it does
    /// not answer.
    pub(crate) async fn warnings(&self) -> Vec<String> {
        let asked = timeout(
            LAST_CALLS,
            self.ask::<Vec<String>>(&LeaderRequest::ListWarnings),
        )
        .await;
        let mut warnings = asked.ok().and_then(Result::ok).unwrap_or_default();
        warnings.extend(self.context.tls.certificate_failure.borrow().clone());
        warnings
    }

    pub(crate) fn leader(&self) -> Option<Arc<Leader>> {
        if let LeadershipRole::Leading(leader) = &*self.role.borrow() {
            Some(leader.clone())
        } else {
            None
        }
    }

    /// Tells load balancers, serves on for `notice`, and lets the last calls end.
    pub(crate) async fn drain(&self, notice: Duration) {
        self.is_draining.store(true, Ordering::Relaxed);
        sleep(notice).await;
        self.calls.close();
        // Calls that outlast this are cut off, and their callers try again.
        let _ = timeout(LAST_CALLS, self.calls.wait()).await;
    }

    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        leader_request: &LeaderRequest,
    ) -> Result<T, Problem> {
        let answer = match self.destination(true, false).await? {
            Destination::Local(leader) => leader.run(leader_request).await?,
            Destination::Remote(connection) => {
                self.send_leader_request(connection, leader_request).await?
            }
        };
        serde_json::from_value(answer).map_err(Problem::invalid)
    }

    /// Waits out an election. What another relay has passed on is never passed on again.
    async fn destination(
        &self,
        may_forward: bool,
        is_upgrade: bool,
    ) -> Result<Destination, Problem> {
        if let Some(leader) = self.leader() {
            return Ok(Destination::Local(leader));
        }
        let finding = async {
            let mut roles = self.role.subscribe();
            loop {
                let role = roles.borrow_and_update().clone();
                match role {
                    LeadershipRole::Leading(leader) => return Destination::Local(leader),
                    LeadershipRole::Following(leader) if may_forward => {
                        match leader.open(self.context.tls.own_trust(), is_upgrade).await {
                            Ok(connection) => return Destination::Remote(connection),
                            Err(error) => tracing::debug!("cannot reach the leader: {error}"),
                        }
                    }
                    _ => {}
                }
                // A new role and the end of the wait both mean that it is time to try again.
                let _ = timeout(LEADER_RETRY, roles.changed()).await;
            }
        };
        timeout(LEADER_WAIT, Box::pin(finding))
            .await
            .map_err(|_| no_leader())
    }

    async fn serve(&self, mut request: Request) -> Result<Response, Problem> {
        let origin = origin::establish(&self.context, &mut request).await?;
        let destination = self
            .destination(
                origin == Origin::Client,
                request.headers().contains_key(header::UPGRADE),
            )
            .await?;
        match destination {
            Destination::Remote(connection) => Box::pin(self.pass_on(connection, request)).await,
            Destination::Local(leader) if origin == Origin::Relay => {
                let leader_request =
                    axum::body::to_bytes(request.into_body(), MAX_LEADER_REQUEST_BYTES)
                        .await
                        .map_err(Problem::invalid)?;
                let answer = leader
                    .run(&serde_json::from_slice(&leader_request).map_err(Problem::invalid)?)
                    .await;
                Ok(
                    Json::<Reply<Value>>(answer.map_err(|problem| (problem.code, problem.message)))
                        .into_response(),
                )
            }
            Destination::Local(leader) => {
                let client = request
                    .extensions()
                    .get::<Unauthenticated>()
                    .filter(|_| origin == Origin::PassedOn)
                    .cloned();
                let Ok(mut response) = leader.router.clone().oneshot(request).await;
                if client.is_some_and(|it| it.is_authenticated()) {
                    response
                        .headers_mut()
                        .insert(RECOGNISED, HeaderValue::from_static("1"));
                }
                Ok(response)
            }
        }
    }
}

async fn enter(State(ingress): State<Arc<Ingress>>, request: Request) -> Response {
    let _call = ingress.calls.token();
    let is_grpc = request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    match ingress.serve(request).await {
        Ok(response) => response,
        Err(problem) if is_grpc => tonic::Status::from(problem).into_http(),
        Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem.message).into_response(),
    }
}

fn no_leader() -> Problem {
    let why = "no relay of the cluster leads just now, or this one cannot reach it; check \
               PostgreSQL and --cluster-url, then try again";
    Problem::new(ErrorCode::Unreachable, why)
}
