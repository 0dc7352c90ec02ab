//! Submitting, deciding on and cancelling jobs.

use std::time::Duration;

use drover_core::{
    Command, Core, GrantedLease, JobView, Submission, check_request,
    commands::{CancelJob, DecideOnJob, LeaseDevice, SubmitJob},
    mask_job, rollout,
};
use drover_ops::{
    access,
    access::Permission,
    change::Change,
    operations::{Call, browser::typed},
};
use drover_proto::{
    ErrorCode,
    ids::JobId,
    limits::MAX_INLINE_BODY_BYTES,
    time::{millis, rough},
    v1::{
        Body, Consent, Decision, JobEvent, Kind, LeaseRequest, ModelLimits, PermissionClass,
        Problem, SubmitRequest, WatchRequest,
    },
};
use drover_store::unreadable;
use prost::Message;
use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout},
};
use tonic::codegen::BoxStream;

use super::watcher::events;
use crate::{
    auth::{Authenticated, job_of_call},
    model_sessions,
    services::Api,
};

/// How long `--any` waits for a match to come free.
const ANY_WAIT: Duration = Duration::from_secs(10);
/// A node that resumes changes nothing that is stored, so `--any` also looks this often.
const ANY_POLL: Duration = Duration::from_millis(250);
const MAX_LEASE: Duration = Duration::from_secs(86_400);

impl Api {
    /// Stores the job, unless it is stored already, and watches it.
    pub(crate) async fn submit_job(
        &self,
        mut operator: Authenticated,
        mut request: SubmitRequest,
    ) -> Result<BoxStream<JobEvent>, Problem> {
        let (call, change) = check_off_thread(&request).await?;
        let id = job_of_call(&request.job);
        tracing::debug!(
            operation = call.operation.name,
            again = request.again,
            "submitted"
        );
        let exposure = model_sessions::before_submitting(&self.store, &operator, &call).await?;
        operator.set_exposure(exposure);
        if let Some(model) = &operator.principal().model
            && call.is_change()
        {
            request.consent = Some(consent_of_model(model, request.consent));
        }
        let changes = self.state.watch_job(&id);
        let Some(_claim) = self.active.submitting.claim(&id) else {
            return Err(Problem::new(
                ErrorCode::Unreachable,
                "this job is being submitted already",
            ));
        };
        let is_repeat = self.is_repeat(&operator, &id, &request, &call).await?;
        let has_private_parts = call.operation.kind == Kind::Device || call.flag("raw");
        let mailbox = has_private_parts.then(|| self.state.open_mailbox(&id));
        let view = if is_repeat {
            self.job_view(&operator, &id).await?
        } else {
            let view = self
                .start_job(&operator, &request, &call, change.as_ref())
                .await?;
            model_sessions::after_submitting(&self.store, &operator, &id, &call).await?;
            view
        };
        self.while_seen(&operator, &view)?;
        Ok(events(self, view, changes, 0, false, mailbox.transpose()?))
    }

    /// Whether this very job is stored already, as when its submitter has lost the first reply.
    async fn is_repeat(
        &self,
        operator: &Authenticated,
        id: &JobId,
        request: &SubmitRequest,
        call: &Call,
    ) -> Result<bool, Problem> {
        if request.again {
            // The earlier submission may still be on its way to the store.
            self.state.flush().await?;
        }
        let Some((job, authorization)) = self.store.job(id).await.map_err(unreadable)? else {
            return Ok(false);
        };
        let stored_body = match typed::stand_in(call) {
            Some(stand_in) => stand_in.encode()?.into(),
            None => request.body.clone(),
        };
        if authorization.principal != *operator.principal()
            || job.body != Body::decode(stored_body).ok()
        {
            return Err(Problem::invalid(
                "another job has this id; choose a new one",
            ));
        }
        Ok(true)
    }

    async fn start_job(
        &self,
        by: &Authenticated,
        request: &SubmitRequest,
        call: &Call,
        change: Option<&Change>,
    ) -> Result<JobView, Problem> {
        let nodes = &self
            .choose(by, &request.selector, Some(call.operation.kind))
            .await?;
        let mut devices = None;
        if let Some(change) = change {
            let selector = change.verify_from.as_deref().unwrap_or("all");
            devices = Some(self.choose(by, selector, Some(Kind::Device)).await?);
        }
        let needs = &self.needs(request, call).await?;
        let submission = &Submission {
            by,
            request,
            call,
            needs,
            nodes,
            change: change.zip(devices.as_ref()),
        };
        self.once_free(request.wait_online_ms, || SubmitJob { submission })
            .await
    }

    /// Undoing a change runs its commands again, or their inverses.
    async fn needs(
        &self,
        request: &SubmitRequest,
        call: &Call,
    ) -> Result<Vec<Permission>, Problem> {
        let mut needs = access::needs(call);
        let is_protected = request
            .consent
            .is_some_and(|consent| consent.allow_protected && !consent.dry_run);
        needs.extend(is_protected.then(|| Permission::of(PermissionClass::Protected)));
        for job in access::reverted_jobs(call) {
            match self
                .store
                .job(&JobId::from(job))
                .await
                .map_err(unreadable)?
                .filter(|(_, earlier)| !earlier.needs.is_empty())
            {
                Some((_, earlier)) => needs.extend(
                    earlier
                        .needs
                        .into_iter()
                        .filter(|it| it.class() == PermissionClass::Command),
                ),
                None => needs.push(Permission::controlling(PermissionClass::Command, "")),
            }
        }
        needs.sort();
        needs.dedup();
        Ok(needs)
    }

    pub(crate) async fn lease_device(
        &self,
        operator: &Authenticated,
        request: &LeaseRequest,
    ) -> Result<GrantedLease, Problem> {
        if !(1..=millis(MAX_LEASE)).contains(&request.duration_ms)
            || request.wait_ms > millis(MAX_LEASE)
        {
            return Err(Problem::invalid(format!(
                "a lease lasts, and is waited for, at most {}",
                rough(MAX_LEASE)
            )));
        }
        let selection = self
            .choose(operator, &request.selector, Some(Kind::Device))
            .await?;
        self.once_free(request.wait_ms, || LeaseDevice {
            by: operator,
            selection: &selection,
            request,
        })
        .await
    }

    /// Makes a change that needs a ready node as soon as there is one, and waits until it is
    /// stored.
    async fn once_free<T, C>(&self, wait_ms: u64, command: impl Fn() -> C) -> Result<T, Problem>
    where
        C: Command<Reply = Result<Option<T>, Problem>>,
    {
        let longest_wait = ANY_WAIT.max(Duration::from_millis(wait_ms));
        let deadline = Instant::now() + longest_wait;
        let mut fleet = self.state.watch_fleet();
        loop {
            let reply = self
                .state
                .commit_if(command(), |reply| matches!(reply, Ok(Some(_))))
                .await?;
            if let Some(taken) = reply? {
                return Ok(taken);
            }
            if Instant::now() >= deadline {
                let why = format!(
                    "no match was ready for this within {}; `drover nodes` shows their states",
                    rough(longest_wait)
                );
                return Err(Problem::new(ErrorCode::NoMatch, why));
            }
            // A change and the end of the wait both mean that it is time to look again.
            let _ = timeout(ANY_POLL, fleet.changed()).await;
        }
    }

    pub(crate) async fn cancel_job(&self, by: &Authenticated, job: &JobId) -> Result<(), Problem> {
        let sees_whole_job = self
            .job_view(by, job)
            .await
            .is_ok_and(|view| view.is_whole || by.is_admin());
        let was_open = self
            .state
            .commit(CancelJob {
                by,
                job,
                sees_whole_job,
            })
            .await?;
        if !was_open {
            // Cancelling a job that has ended is no error, but one that cannot be seen is.
            self.job_view(by, job).await?;
        }
        Ok(())
    }

    pub(crate) async fn decide_job(
        &self,
        operator: &Authenticated,
        decision: &Decision,
    ) -> Result<(), Problem> {
        let id = job_of_call(&decision.job);
        // A refusal can have changed something too, as when it asks for a second person.
        if self
            .state
            .commit_always(DecideOnJob {
                by: operator,
                decision,
            })
            .await??
        {
            return Ok(());
        }
        let job = self.job_view(operator, &id).await?.job;
        Err(match job.rollout {
            Some(rollout) => rollout::ended(&rollout),
            None if job.finished_unix_ms.is_some() => Problem::new(
                ErrorCode::Ended,
                "the job has ended; `drover job` shows how",
            ),
            None => Problem::invalid("this job awaits no approval; --cancel ends any job"),
        })
    }

    pub(crate) async fn watch_job(
        &self,
        operator: &Authenticated,
        request: WatchRequest,
    ) -> Result<BoxStream<JobEvent>, Problem> {
        let id = job_of_call(&request.job);
        let changes = self.state.watch_job(&id);
        let mut view = self.job_view(operator, &id).await?;
        model_sessions::before_watching(&self.store, operator, &view.job).await?;
        if view.job.awaits_approval()
            && let Some(body) = self.state.read(|core| core.true_body(&id))?
        {
            view.job.body = Some(Body::decode(body).map_err(Problem::invalid)?);
        }
        if let Some(body) = view.job.body.as_mut().filter(|_| request.after > 0) {
            // It will not be sent again, so it need not be masked.
            body.params.clear();
        }
        mask_job(&*self.state.read(Core::job_masker)?, &mut view.job);
        self.while_seen(operator, &view)?;
        Ok(events(
            self,
            view,
            changes,
            request.after,
            request.snapshot,
            None,
        ))
    }
}

/// On a thread that serves, checking a large body would hold up other calls, and a leader's renewal
/// of its lease.
async fn check_off_thread(request: &SubmitRequest) -> Result<(Call, Option<Change>), Problem> {
    if request.body.len() <= MAX_INLINE_BODY_BYTES {
        return check_request(request);
    }
    let request = request.clone();
    spawn_blocking(move || check_request(&request))
        .await
        .map_err(|error| Problem::new(ErrorCode::Failed, error))?
}

/// A model's own consent counts for nothing. The core takes this one back wherever a person is to
/// be asked.
fn consent_of_model(model: &ModelLimits, given: Option<Consent>) -> Consent {
    let allow_protected =
        model.runs_unasked(PermissionClass::Protected) && !model.denies(PermissionClass::Protected);
    Consent {
        approve: true,
        allow_protected,
        ..given.unwrap_or_default()
    }
}
