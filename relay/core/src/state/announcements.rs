//! Which jobs a policy's webhooks are to be told of.

use std::collections::BTreeMap;

use drover_proto::{ids::JobId, time::iso, v1::rollout::Stage};
use serde::Serialize;

use super::Core;
use crate::access::JobAuthorization;

/// What a policy's webhooks are told of a job that waits for a second person.
#[derive(Serialize)]
pub struct Announcement {
    /// Each address, with the secret that signs what it is sent.
    #[serde(skip)]
    pub webhooks: BTreeMap<String, String>,
    pub job: JobId,
    /// Rounds count from 1. Nodes that come late to a change form a further one.
    pub round: u32,
    pub operator: String,
    pub summary: String,
    pub nodes: String,
    pub policies: Vec<String>,
    pub digest: String,
    pub lapses: String,
}

impl Core {
    /// The jobs that have come to wait for a second person. Each is given once, until the relay
    /// restarts.
    pub(super) fn due_announcements(&mut self) -> Vec<Announcement> {
        self.add_missing_webhook_secrets();
        let mut due = Vec::new();
        for (id, job) in self
            .open_jobs
            .iter_mut()
            .filter(|(_, job)| !job.announcing && !job.authorization.announced)
        {
            let rollout = self.rollouts.state(id);
            let Some(review) = job
                .authorization
                .open_review()
                .filter(|_| job.authorization.is_agreed(rollout))
            else {
                continue;
            };
            if rollout.is_some_and(|rollout| rollout.stage() != Stage::Pending) {
                continue;
            }
            let policies = review
                .policies
                .iter()
                .filter_map(|name| self.access.policies.get(name));
            let with_webhook = policies.filter(|policy| !policy.webhook.is_empty());
            let webhooks = with_webhook
                .map(|policy| (policy.webhook.clone(), policy.webhook_secret.clone()))
                .collect();
            let lapses_ms = rollout.map_or(review.lapses_unix_ms, |rollout| rollout.lapses_unix_ms);
            due.push(Announcement {
                webhooks,
                job: id.clone(),
                round: rollout.map_or(0, |rollout| rollout.round) + 1,
                operator: job.operator.clone(),
                summary: job.summary.clone(),
                nodes: job.names(),
                policies: review.policies.clone(),
                digest: review.digest.clone(),
                lapses: iso(lapses_ms),
            });
            job.announcing = true;
        }
        due
    }

    pub(super) fn announced(&mut self, id: &JobId, failures: Vec<String>) {
        for failure in failures {
            tracing::warn!("a webhook was not told of {id}: {failure}");
            self.audit("relay", "webhook_failed", id, failure);
        }
        if let Some(job) = self.open_jobs.get(id) {
            self.save_authorization(
                id,
                JobAuthorization {
                    announced: true,
                    ..job.authorization.clone()
                },
            );
        }
    }
}
