//! What passes through the relay and is never stored: a job's cookie values, on their way in and
//! out, and raw output that holds a secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use drover_ops::{mask::Masker, operations::browser::typed};
use drover_proto::{ids::JobId, v1::Kind};

use super::Core;
use crate::{
    dispatch::AttemptRow,
    effects::PrivateResult,
    masking::{VaultMasker, mask_report},
};

#[derive(Default)]
pub(super) struct TransientSecrets {
    /// The values that came with each job, by name.
    pub by_job: BTreeMap<JobId, BTreeMap<String, String>>,
    /// The jobs whose submitters are waiting for the private parts of their results.
    pub awaited: BTreeSet<JobId>,
}

impl Core {
    /// The masker for results. It finds nothing while the vault is locked.
    pub fn masker(&self) -> Arc<Masker> {
        self.maskers().unwrap_or_default().for_results
    }

    /// The masker for [`crate::mask_job`].
    pub fn job_masker(&self) -> Arc<Masker> {
        self.maskers().unwrap_or_default().for_jobs
    }

    fn maskers(&self) -> Option<VaultMasker> {
        self.vault_masker.borrow_mut().current(&self.vault).cloned()
    }

    pub(super) fn await_private_results(&mut self, job: JobId) {
        self.transient.awaited.insert(job);
    }

    /// Leaves in a result only what may be stored.
    pub(super) fn remove_secrets(&mut self, saved: &mut AttemptRow) {
        let is_old_device = self
            .record(&saved.attempt.node)
            .is_some_and(|node| node.kind == Kind::Device && node.facts.revision == 0);
        if is_old_device {
            let job = self.open_jobs.get(&saved.id.job);
            typed::withhold_for_device(job.and_then(|job| job.operation), &mut saved.report);
        }
        let value = std::mem::take(&mut saved.report.private_value);
        if self.transient.awaited.contains(&saved.id.job) {
            self.effects.private_results.push(PrivateResult {
                job: saved.id.job.clone(),
                node: saved.attempt.node.clone(),
                value,
                stdout: saved.report.stdout.clone(),
                stderr: saved.report.stderr.clone(),
            });
        }
        let is_server = self
            .record(&saved.attempt.node)
            .is_some_and(|node| node.kind == Kind::Server);
        if is_server {
            let is_raw = self
                .open_jobs
                .get(&saved.id.job)
                .is_some_and(|job| job.authorization.interactive);
            let maskers = self.vault_masker.get_mut().current(&self.vault);
            mask_report(
                maskers.map(|maskers| &*maskers.for_results),
                &mut saved.report,
                is_raw,
            );
        }
    }
}
