//! The bodies of jobs that type into a page.
//!
//! History holds only a stand-in for such a body. So that the job outlasts a restart, the true one
//! is stored beside it until the job ends, sealed with the vault's key.

use bytes::Bytes;
use drover_ops::operations::{Call, browser::typed};
use drover_proto::{
    ids::JobId,
    v1::{NodeContext, Problem},
};

use super::Core;
use crate::{dispatch::StepId, stored::SealedBody};

impl Core {
    /// Returns `None` if the body can be stored as it is.
    pub(super) fn seal_body(
        &self,
        job: &JobId,
        call: &Call,
        body: &[u8],
    ) -> Result<Option<SealedBody>, Problem> {
        let Some(stand_in) = typed::stand_in(call) else {
            return Ok(None);
        };
        Ok(Some(SealedBody {
            stand_in: stand_in.encode()?.into(),
            sealed: self.vault.seal_body(job, body).unwrap_or_default(),
        }))
    }

    /// Gives the jobs that were read from the store their true bodies, once the vault is open.
    pub(super) fn unseal_bodies(&mut self) {
        for (id, job) in &mut self.open_jobs {
            let sealed = job.sealed_body.as_ref();
            if let Some(body) = sealed.and_then(|sealed| self.vault.unseal_body(id, sealed)) {
                self.dispatcher
                    .replace_body(&StepId::whole_job(id), body.into());
                job.sealed_body = None;
            }
        }
    }

    /// A stand-in must never be typed. The node is left to refuse it, since only the node knows
    /// whether it has run the job already.
    pub(super) fn bar_stand_in(&self, job: &JobId, node_context: &mut NodeContext) {
        let open = self.open_jobs.get(job);
        if open.is_some_and(|open| open.sealed_body.is_some()) {
            let why = "the relay has restarted, and with its vault locked it does not have the text \
                       to type; run the job again";
            node_context.withheld.insert(job.to_string(), why.into());
        }
    }

    /// What an open job is to run, for whoever may yet approve it.
    pub fn true_body(&self, job: &JobId) -> Option<Bytes> {
        self.dispatcher.body_of_step(&StepId::whole_job(job))
    }
}
