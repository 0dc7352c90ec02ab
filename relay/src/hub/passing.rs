//! What passes through the relay and is never stored: a job's cookie values, on their way in and out.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use drover_proto::v1::NodeResult;

use crate::dispatch::Saved;

/// The private values of one job's results, by node, until its submitter has been given them.
#[derive(Clone, Default)]
pub(crate) struct Mailbox(Arc<Mutex<BTreeMap<String, String>>>);

#[derive(Default)]
pub(crate) struct Passing {
    /// By job, and then by name.
    pub secrets: BTreeMap<String, BTreeMap<String, String>>,
    mailboxes: BTreeMap<String, Weak<Mutex<BTreeMap<String, String>>>>,
}

impl Passing {
    pub(crate) fn mailbox(&mut self, job: &str) -> Mailbox {
        self.mailboxes.retain(|_, mailbox| mailbox.strong_count() > 0);
        let mailbox = Mailbox::default();
        self.mailboxes.insert(job.to_owned(), Arc::downgrade(&mailbox.0));
        mailbox
    }

    /// Takes the private value out of a result that is about to be stored.
    pub(super) fn divert(&self, saved: &mut Saved) {
        let value = std::mem::take(&mut saved.report.private_value);
        if let Some(mailbox) = self.mailboxes.get(&saved.id.job).and_then(Weak::upgrade).filter(|_| !value.is_empty()) {
            drop(mailbox.lock().map(|mut values| values.insert(saved.attempt.node.clone(), value)));
        }
    }
}

impl Mailbox {
    pub(crate) fn complete(&self, result: &mut NodeResult) {
        if let (Ok(mut values), Some(report)) =
            (self.0.lock(), result.report.as_mut().filter(|it| it.outcome().is_settled()))
        {
            report.private_value = values.remove(&result.node_id).unwrap_or_default();
        }
    }
}
