//! Where every request enters. It goes to this relay's own core, or on to the relay that leads.

mod origin;
mod passage;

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
    response::{IntoResponse, Response},
    routing::get,
};
use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::{Forwarder, Passage, Stranger, owner::Reply};
pub(crate) use origin::Entrance;
use origin::{Origin, RECOGNISED};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use crate::core::{Common, Core, Errand};

/// Longer than it takes a cluster to replace a leader that has died.
const LEADER_WAIT: Duration = Duration::from_secs(12);
const LEADER_RETRY: Duration = Duration::from_millis(250);
/// For calls that are under way when the relay stops. Streams are not waited for, since they
/// resume.
const LAST_CALLS: Duration = Duration::from_secs(2);
const MAX_ERRAND_BYTES: usize = 1 << 16;

#[derive(Clone, Default)]
pub(crate) enum Seat {
    #[default]
    Vacant,
    Leading(Arc<Core>),
    Following(Arc<Forwarder>),
}

enum Way {
    Here(Arc<Core>),
    There(Passage),
}

pub(crate) struct Front {
    pub common: Common,
    pub seat: watch::Sender<Seat>,
    is_draining: AtomicBool,
    calls: TaskTracker,
}

impl Front {
    pub(crate) fn new(common: Common) -> Arc<Self> {
        Arc::new(Self {
            common,
            seat: watch::Sender::default(),
            is_draining: false.into(),
            calls: TaskTracker::new(),
        })
    }

    pub(crate) fn router(self: &Arc<Self>) -> Router {
        self.probes()
            .fallback_service(axum::routing::any(enter).with_state(self.clone()))
    }

    /// For every listener, since they tell nothing of the fleet.
    pub(crate) fn probes(self: &Arc<Self>) -> Router {
        let ready = async |State(front): State<Arc<Self>>| match front.readiness().await {
            Ok(()) => match front.clock_warning().await {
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
        timeout(LAST_CALLS, self.ask(&Errand::BeReady))
            .await
            .unwrap_or_else(|_| Err(no_leader()))
    }

    /// `None` also if no leader answers, which [`Self::readiness`] reports.
    pub(crate) async fn clock_warning(&self) -> Option<String> {
        timeout(LAST_CALLS, self.ask::<Option<String>>(&Errand::CheckClock))
            .await
            .ok()?
            .ok()?
    }

    /// What the relay's owner should know, though it works. The leader's are left out if it does
    /// not answer.
    pub(crate) async fn warnings(&self) -> Vec<String> {
        let asked = timeout(LAST_CALLS, self.ask::<Vec<String>>(&Errand::ListWarnings)).await;
        let mut warnings = asked.ok().and_then(Result::ok).unwrap_or_default();
        warnings.extend(self.common.face.certificate_trouble.borrow().clone());
        warnings
    }

    pub(crate) fn core(&self) -> Option<Arc<Core>> {
        if let Seat::Leading(core) = &*self.seat.borrow() {
            Some(core.clone())
        } else {
            None
        }
    }

    /// Tells load balancers, serves on for `notice`, and lets the last calls end.
    pub(crate) async fn drain(&self, notice: Duration) {
        self.is_draining.store(true, Ordering::Relaxed);
        sleep(notice).await;
        self.calls.close();
        drop(timeout(LAST_CALLS, self.calls.wait()).await);
    }

    pub(crate) async fn ask<T: DeserializeOwned>(&self, errand: &Errand) -> Result<T, Problem> {
        let answer = match self.way(true, false).await? {
            Way::Here(core) => core.run(errand).await?,
            Way::There(passage) => self.send_errand(passage, errand).await?,
        };
        serde_json::from_value(answer).map_err(Problem::invalid)
    }

    /// Waits out an election. What another relay has passed on is never passed on again.
    async fn way(&self, may_forward: bool, is_upgrade: bool) -> Result<Way, Problem> {
        if let Some(core) = self.core() {
            return Ok(Way::Here(core));
        }
        let finding = async {
            let mut seats = self.seat.subscribe();
            loop {
                let seat = seats.borrow_and_update().clone();
                match seat {
                    Seat::Leading(core) => return Way::Here(core),
                    Seat::Following(leader) if may_forward => {
                        match leader.open(self.common.face.own_trust(), is_upgrade).await {
                            Ok(passage) => return Way::There(passage),
                            Err(error) => tracing::debug!("cannot reach the leader: {error}"),
                        }
                    }
                    _ => {}
                }
                drop(timeout(LEADER_RETRY, seats.changed()).await);
            }
        };
        timeout(LEADER_WAIT, Box::pin(finding))
            .await
            .map_err(|_| no_leader())
    }

    async fn serve(&self, mut request: Request) -> Result<Response, Problem> {
        let origin = origin::establish(&self.common, &mut request).await?;
        let way = self
            .way(
                origin == Origin::Client,
                request.headers().contains_key(header::UPGRADE),
            )
            .await?;
        match way {
            Way::There(passage) => Box::pin(self.pass_on(passage, request)).await,
            Way::Here(core) if origin == Origin::Relay => {
                let errand = axum::body::to_bytes(request.into_body(), MAX_ERRAND_BYTES)
                    .await
                    .map_err(Problem::invalid)?;
                let answer = core
                    .run(&serde_json::from_slice(&errand).map_err(Problem::invalid)?)
                    .await;
                Ok(
                    Json::<Reply<Value>>(answer.map_err(|problem| (problem.code, problem.message)))
                        .into_response(),
                )
            }
            Way::Here(core) => {
                let stranger = request
                    .extensions()
                    .get::<Stranger>()
                    .filter(|_| origin == Origin::PassedOn)
                    .cloned();
                let Ok(mut response) = core.router.clone().oneshot(request).await;
                if stranger.is_some_and(|it| it.is_recognised()) {
                    response
                        .headers_mut()
                        .insert(RECOGNISED, HeaderValue::from_static("1"));
                }
                Ok(response)
            }
        }
    }
}

async fn enter(State(front): State<Arc<Front>>, request: Request) -> Response {
    let _call = front.calls.token();
    let is_grpc = request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    match front.serve(request).await {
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
