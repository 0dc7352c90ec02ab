//! What passes through the relay and is never stored: a job's cookie values, on their way in and
//! out, and raw output that holds a secret.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use drover_proto::v1::{Captured, NodeResult};

use crate::dispatch::Saved;

/// The private parts of one job's results, by node, until its submitter has been given them.
#[derive(Clone, Default)]
pub(crate) struct Mailbox(Arc<Mutex<BTreeMap<String, PrivateParts>>>);

struct PrivateParts {
    value: String,
    /// As the node reported them.
    stdout: Option<Captured>,
    stderr: Option<Captured>,
}

#[derive(Default)]
pub(crate) struct Passing {
    /// By job, and then by name.
    pub secrets: BTreeMap<String, BTreeMap<String, String>>,
    mailboxes: BTreeMap<String, Weak<Mutex<BTreeMap<String, PrivateParts>>>>,
}

impl Passing {
    pub(crate) fn mailbox(&mut self, job: &str) -> Mailbox {
        self.mailboxes
            .retain(|_, mailbox| mailbox.strong_count() > 0);
        let mailbox = Mailbox::default();
        self.mailboxes
            .insert(job.to_owned(), Arc::downgrade(&mailbox.0));
        mailbox
    }

    /// Takes the private value out of a result that is about to be masked and stored.
    pub(super) fn divert(&self, saved: &mut Saved) {
        let value = std::mem::take(&mut saved.report.private_value);
        if let Some(mailbox) = self.mailboxes.get(&saved.id.job).and_then(Weak::upgrade) {
            let parts = PrivateParts {
                value,
                stdout: saved.report.stdout.clone(),
                stderr: saved.report.stderr.clone(),
            };
            drop(
                mailbox
                    .lock()
                    .map(|mut waiting| waiting.insert(saved.attempt.node.clone(), parts)),
            );
        }
    }
}

impl Mailbox {
    pub(crate) fn complete(&self, result: &mut NodeResult) {
        if let Some(report) = result
            .report
            .as_mut()
            .filter(|it| it.outcome().is_settled())
            && let Ok(mut waiting) = self.0.lock()
            && let Some(parts) = waiting.remove(&result.node_id)
        {
            (report.private_value, report.stdout, report.stderr) =
                (parts.value, parts.stdout, parts.stderr);
        }
    }
}
