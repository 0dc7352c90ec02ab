//! Prometheus's `/metrics`.

use std::{fmt, sync::Arc};

use axum::{
    Router,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use drover_proto::v1::Outcome;
use drover_transport::Lobby;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::front::Front;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// What is counted as it happens.
pub(crate) struct Tallies {
    pub jobs: Counter,
    outcomes: Family<Labels<1>, Counter>,
    pub commit_seconds: Histogram,
    pub failed_commits: Counter,
}

impl Default for Tallies {
    fn default() -> Self {
        let (jobs, outcomes, failed_commits) = Default::default();
        Self {
            jobs,
            outcomes,
            failed_commits,
            commit_seconds: Histogram::new(exponential_buckets(0.00025, 4.0, 9)),
        }
    }
}

impl Tallies {
    pub(crate) fn count(&self, outcome: Outcome) {
        self.outcomes
            .get_or_create(&[("outcome", outcome.name())])
            .inc();
    }
}

/// Only for `--metrics-listen`.
pub(crate) fn router(front: Arc<Front>, lobby: Lobby) -> Router {
    let probes = front.probes();
    let scrape = async move || {
        let (mut registry, mut page) = (Registry::with_prefix("drover"), String::new());
        registry.register_collector(Box::new(Scrape {
            is_ready: front.readiness().await.is_ok(),
            front,
            lobby,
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
    front: Arc<Front>,
    is_ready: bool,
    lobby: Lobby,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (nodes, links) = (
            Family::<Labels<2>, Gauge>::default(),
            Family::<Labels<1>, Gauge>::default(),
        );
        let core = self.front.core();
        let count = |state: &mut crate::hub::State| {
            for member in state.registry.members() {
                nodes
                    .get_or_create(&[
                        ("kind", member.record.kind.name()),
                        ("state", state.view(member).state.name()),
                    ])
                    .inc();
                if let Some(link) = &member.link {
                    links
                        .get_or_create(&[("transport", link.transport.name())])
                        .inc();
                }
            }
            state.open_jobs.len()
        };
        let open_jobs = core.as_ref().and_then(|core| core.hub.with(count).ok());
        let gauge = |value: usize| ConstGauge::new(value as u64);
        let (tallies, (strangers, turned_away)) = (&self.front.common.tallies, self.lobby.counts());
        let all: [(&str, &str, &dyn EncodeMetric); 11] = [
            (
                "ready",
                "1 while the relay can store work.",
                &gauge(self.is_ready.into()),
            ),
            (
                "leader",
                "1 unless another relay leads, and so counts nodes and jobs.",
                &gauge(core.is_some().into()),
            ),
            ("nodes", "Nodes, by kind and state.", &nodes),
            ("links", "Open links, by transport.", &links),
            (
                "open_jobs",
                "Jobs that have not finished.",
                &gauge(open_jobs.unwrap_or(0)),
            ),
            ("jobs", "Jobs accepted.", &tallies.jobs),
            (
                "outcomes",
                "Nodes' outcomes stored, late ones included.",
                &tallies.outcomes,
            ),
            (
                "commit_seconds",
                "How long a write to the database took.",
                &tallies.commit_seconds,
            ),
            (
                "failed_commits",
                "Writes to the database that failed.",
                &tallies.failed_commits,
            ),
            (
                "strangers",
                "Connections that have shown no credential yet.",
                &gauge(strangers),
            ),
            (
                "turned_away",
                "Tries to connect that found no room.",
                &ConstCounter::new(turned_away),
            ),
        ];
        all.into_iter().try_for_each(|(name, help, metric)| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        })
    }
}
