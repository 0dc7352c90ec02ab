//! How a model's job reaches the browser: by the device's own methods, one job each.

use std::sync::{Arc, Mutex};

use drover_host::mutex::lock;
use drover_ops::operations::{
    Call, Params,
    browser::{GetCurrentUrl, Method, secrets::KnownSecrets},
};
use drover_proto::v1::Outcome;
use drover_runtime::Attempt;
use serde_json::Value;

use crate::{
    browser::Browser,
    error::{Error, Result},
    job::{Change, JobContext, JobResult, JobTarget, Progress, StepRunner},
};

pub struct BrowserAccess<'a> {
    browser: &'a Arc<Browser>,
    secrets: &'a Mutex<KnownSecrets>,
    pub(super) attempt: &'a Attempt,
    run_step: StepRunner,
    /// This covers all of the calls together.
    progress: Mutex<Progress>,
}

impl<'a> BrowserAccess<'a> {
    pub fn new(
        browser: &'a Arc<Browser>,
        secrets: &'a Mutex<KnownSecrets>,
        attempt: &'a Attempt,
        run_step: StepRunner,
    ) -> Self {
        Self {
            browser,
            secrets,
            attempt,
            run_step,
            progress: Mutex::new(Progress::Untouched),
        }
    }

    pub fn finish(&self, result: Result<Value>) -> JobResult {
        JobResult {
            progress: *lock(&self.progress),
            ..result.into()
        }
    }

    /// Whether a change was sent, and nobody knows what came of it.
    pub(super) fn is_uncertain(&self) -> bool {
        matches!(*lock(&self.progress), Progress::InFlight(_))
    }

    /// Returns a target that holds later calls to the tab which the job means now. A document holds
    /// them by itself.
    pub(super) async fn pin(&self, mut target: JobTarget) -> Result<JobTarget> {
        let location = self.location(target.tab_id.clone()).await?;
        if target.document.is_none() || target.tab_id.is_some() {
            target.tab_id = location["tabId"].as_str().map(str::to_owned);
        }
        Ok(target)
    }

    pub(super) async fn location(&self, tab_id: Option<String>) -> Result<Value> {
        let target = JobTarget {
            tab_id,
            document: None,
        };
        self.read::<GetCurrentUrl>(&target).await
    }

    /// Calls a method that needs no parameters.
    pub(super) async fn read<M: Method>(&self, target: &JobTarget) -> Result<Value> {
        self.call(target, M::NAME, Params::new()).await
    }

    pub(super) async fn call(
        &self,
        target: &JobTarget,
        method: &str,
        mut params: Params,
    ) -> Result<Value> {
        params.retain(|_, value| !value.is_null());
        for (name, given) in [("tabId", &target.tab_id), ("document", &target.document)] {
            if let Some(given) = given {
                params.insert(name.to_owned(), given.as_str().into());
            }
        }
        let call = Call::new(method, params).map_err(Error::invalid)?;
        let before = *lock(&self.progress);
        if call.mutates() {
            *lock(&self.progress) = Progress::InFlight(Change::Input);
        }
        let report = {
            let context = JobContext::new(self.browser.clone(), None, self.attempt);
            (self.run_step)(&context, &call, &self.attempt.cancel).await
        };
        if call.mutates() && !matches!(before, Progress::InFlight(_)) {
            match report.outcome() {
                Outcome::Uncertain => {}
                Outcome::Refused => *lock(&self.progress) = before,
                _ => *lock(&self.progress) = Progress::Touched,
            }
        }
        // The device's secrets are the page's to hold, and not the model's.
        let report = lock(self.secrets).seal(&call, report);
        match &report.error {
            Some(error) => Err(Error::failed(error.code(), &error.message)),
            None => Ok(report.whole_value().unwrap_or_default()),
        }
    }
}
