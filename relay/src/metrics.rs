//! Prometheus's `/metrics`.

use std::{fmt, sync::Arc};

use axum::{
    Router,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use drover_core::FleetSnapshot;
use drover_transport::PreAuthLimiter;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{
        counter::ConstCounter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use crate::ingress::Ingress;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// These routes are served only on `--metrics-listen`.
pub(crate) fn router(ingress: Arc<Ingress>, limiter: PreAuthLimiter) -> Router {
    let probes = ingress.probes();
    let scrape = async move || {
        let mut registry = Registry::with_prefix("drover");
        let mut page = String::new();
        registry.register_collector(Box::new(Scrape {
            is_ready: ingress.readiness().await.is_ok(),
            ingress,
            limiter,
        }));
        let encoded =
            text::encode(&mut page, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        encoded
            .map(|()| ([(header::CONTENT_TYPE, CONTENT_TYPE)], page))
            .into_response()
    };
    probes.route("/metrics", get(scrape))
}

struct Scrape {
    ingress: Arc<Ingress>,
    is_ready: bool,
    limiter: PreAuthLimiter,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut emit = |name: &str, help: &str, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let gauge = |value: usize| ConstGauge::new(value as u64);
        let leader = self.ingress.leader();
        // A core that is out of use counts no nodes and no jobs, and `ready` says why.
        let fleet = leader
            .as_ref()
            .and_then(|leader| leader.state.snapshot().ok());
        let FleetCounts {
            nodes,
            links,
            open_jobs,
        } = fleet
            .as_deref()
            .map_or_else(FleetCounts::default, FleetCounts::of);
        emit(
            "ready",
            "1 while the relay can store work.",
            &gauge(self.is_ready.into()),
        )?;
        emit(
            "leader",
            "1 unless another relay leads, and so counts nodes and jobs.",
            &gauge(leader.is_some().into()),
        )?;
        emit("nodes", "Nodes, by kind and state.", &nodes)?;
        emit("links", "Open links, by transport.", &links)?;
        emit(
            "open_jobs",
            "Jobs that have not finished.",
            &gauge(open_jobs),
        )?;

        let state = &self.ingress.context.state_metrics;
        emit("jobs", "Jobs accepted.", &state.jobs)?;
        emit(
            "outcomes",
            "Nodes' outcomes stored, late ones included.",
            &state.outcomes,
        )?;
        emit(
            "commit_seconds",
            "How long a write to the database took.",
            &state.commit_seconds,
        )?;
        emit(
            "failed_commits",
            "Writes to the database that failed.",
            &state.failed_commits,
        )?;
        emit(
            "commit_queue_depth",
            "Writes, frames and callers that wait for the next commit.",
            &state.commit_queue_depth,
        )?;
        emit(
            "lock_wait_seconds",
            "How long a task waited for the lock on the relay's state.",
            &state.lock_wait_seconds,
        )?;
        emit(
            "heartbeat_lag_seconds",
            "How much later than it was due a node's heartbeat was handled.",
            &self.ingress.context.heartbeat_lag.0,
        )?;

        let (unauthenticated, turned_away) = self.limiter.counts();
        emit(
            "strangers",
            "Connections that have shown no credential yet.",
            &gauge(unauthenticated),
        )?;
        emit(
            "turned_away",
            "Tries to connect that found no room.",
            &ConstCounter::new(turned_away),
        )
    }
}

#[derive(Default)]
struct FleetCounts {
    nodes: Family<Labels<2>, Gauge>,
    links: Family<Labels<1>, Gauge>,
    open_jobs: usize,
}

impl FleetCounts {
    fn of(fleet: &FleetSnapshot) -> Self {
        let counts = Self {
            open_jobs: fleet.open_jobs(),
            ..Self::default()
        };
        for node in fleet.nodes() {
            let labels = [
                ("kind", node.member.record.kind.name()),
                ("state", node.state.name()),
            ];
            counts.nodes.get_or_create(&labels).inc();
            if let Some(link) = &node.member.link {
                counts
                    .links
                    .get_or_create(&[("transport", link.transport)])
                    .inc();
            }
        }
        counts
    }
}
