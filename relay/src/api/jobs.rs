//! Submitting, deciding on and cancelling jobs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use drover_ops::{
    access,
    access::Permission,
    change::Change,
    operations::{Call, browser::secrets},
    selector::Candidate,
};
use drover_proto::{
    ErrorCode,
    ids::Id,
    limits::{MAX_DURATION, MAX_INLINE_BODY_BYTES, MAX_SESSION_BYTES},
    time::{millis, rough},
    v1::{
        AttemptId, Body, Consent, Decision, Job, JobEvent, Kind, LeaseRequest, Outcome,
        PermissionClass, Problem, SubmitRequest, WatchRequest,
    },
};
use prost::Message;
use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout_at},
};
use tonic::codegen::BoxStream;

use super::{Api, sight::Sight, watcher::events};
use crate::{
    access::JobAuthorization,
    gate::Operator,
    hub::{Choice, State, mask_job, unreadable},
};

/// How long `--any` waits for a match to come free.
const ANY_WAIT: Duration = Duration::from_secs(10);
/// A node that resumes changes nothing that is stored, so `--any` also looks this often.
const ANY_POLL: Duration = Duration::from_millis(250);
/// Far longer than a connection can hold a submission back without being found dead.
const WITHDRAWN_FOR: Duration = Duration::from_secs(600);
const MAX_LEASE: Duration = Duration::from_secs(86_400);
/// Each takes one of the 100 streams of its reader's connection.
const MAX_FOLLOWED: usize = 64;

impl Api {
    /// Stores the job, unless it is stored already, and watches it.
    pub(super) async fn submit_job(
        &self,
        operator: Operator,
        mut request: SubmitRequest,
    ) -> Result<BoxStream<JobEvent>, Problem> {
        let (call, change) = if request.body.len() > MAX_INLINE_BODY_BYTES {
            // On a thread that serves, so much work would hold up other calls, and a leader's
            // renewal of its lease.
            let request = request.clone();
            spawn_blocking(move || check(&request))
                .await
                .map_err(|error| Problem::new(ErrorCode::Failed, error))??
        } else {
            check(&request)?
        };
        let operator = operator.before_submitting(&self.store, &call).await?;
        // A model's own consent counts for nothing. The gate takes this back wherever a person is
        // to be asked.
        if let Some(model) = operator.who().model.as_ref().filter(|_| call.is_change()) {
            let allow_protected = model.runs_unasked(PermissionClass::Protected)
                && !model.denies(PermissionClass::Protected);
            request.consent = Some(Consent {
                approve: true,
                allow_protected,
                ..request.consent.unwrap_or_default()
            });
        }
        let changes = self.hub.watch_job(&request.job);
        let _claim = Claim::new(self, &request.job)?;
        if request.again {
            // The earlier submission may still be on its way to the store.
            self.hub.change(|_| Ok(())).await?;
        }
        let earlier = self.store.job(&request.job).await.map_err(unreadable)?;
        let is_same = |(job, authorization): &(Job, JobAuthorization)| {
            authorization.who == *operator.who()
                && job.body == Body::decode(request.body.clone()).ok()
        };
        if !earlier.as_ref().is_none_or(is_same) {
            return Err(Problem::invalid(
                "another job has this id; choose a new one",
            ));
        }
        let has_private_parts = secrets::reads_cookies(&call) || call.flag("raw");
        let mailbox =
            has_private_parts.then(|| self.hub.with(|state| state.passing.mailbox(&request.job)));
        let sight = match earlier {
            Some(_) => self.sight(&operator, &request.job).await?,
            None => {
                let sight = self
                    .start(&operator, &request, &call, change.as_ref())
                    .await?;
                operator
                    .after_submitting(&self.store, &request.job, &call)
                    .await?;
                sight
            }
        };
        self.while_seen(&operator, &sight)?;
        Ok(events(self, sight, changes, 0, false, mailbox.transpose()?))
    }

    async fn start(
        &self,
        operator: &Operator,
        request: &SubmitRequest,
        call: &Call,
        change: Option<&Change>,
    ) -> Result<Sight, Problem> {
        let choice = self
            .choose(operator, &request.selector, Some(call.operation.kind))
            .await?;
        let devices = match change.map(|change| change.verify_from.as_deref().unwrap_or("all")) {
            Some(selector) => Some(self.choose(operator, selector, Some(Kind::Device)).await?),
            None => None,
        };
        let (change, needs) = (
            change.zip(devices.as_ref()),
            self.needs(request, call).await?,
        );
        let start = |state: &mut State| {
            try_start(state, operator, (request, call), &needs, &choice, change)
        };
        self.once_free(request.wait_online_ms, start).await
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
                .job(job)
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

    pub(super) async fn lease_device(
        &self,
        operator: &Operator,
        request: &LeaseRequest,
    ) -> Result<crate::hub::Granted, Problem> {
        if !(1..=millis(MAX_LEASE)).contains(&request.duration_ms)
            || request.wait_ms > millis(MAX_LEASE)
        {
            return Err(Problem::invalid(format!(
                "a lease lasts, and is waited for, at most {}",
                rough(MAX_LEASE)
            )));
        }
        let choice = self
            .choose(operator, &request.selector, Some(Kind::Device))
            .await?;
        self.once_free(request.wait_ms, |state| {
            state.lease(operator.caller(), &choice, request)
        })
        .await
    }

    /// Makes a change that needs a ready node as soon as there is one, and waits until it is
    /// stored.
    async fn once_free<T>(
        &self,
        wait_ms: u64,
        take: impl Fn(&mut State) -> Result<Option<T>, Problem>,
    ) -> Result<T, Problem> {
        let patience = ANY_WAIT.max(Duration::from_millis(wait_ms));
        let deadline = Instant::now() + patience;
        let mut fleet = self.hub.watch_fleet();
        loop {
            let taken = self
                .hub
                .with(|state| Ok(take(state)?.map(|taken| (taken, state.once_stored()))));
            if let Some((taken, stored)) = taken.flatten()? {
                return stored.await.map(|()| taken);
            }
            if Instant::now() >= deadline {
                let why = format!(
                    "no match was ready for this within {}; `drover nodes` shows their states",
                    rough(patience)
                );
                return Err(Problem::new(ErrorCode::NoMatch, why));
            }
            drop(timeout_at(Instant::now() + ANY_POLL, fleet.changed()).await);
        }
    }

    pub(super) async fn cancel_job(&self, operator: &Operator, id: &str) -> Result<(), Problem> {
        // One that has finished is still open on a node that was lost.
        let may_see = self
            .sight(operator, id)
            .await
            .is_ok_and(|sight| sight.is_whole || operator.is_admin());
        let cancel = self.hub.change(|state| {
            state.check_control(operator, id, true)?;
            let was_open = state.rollouts.abort(id, &mut state.dispatcher)
                || (state.open_jobs.contains_key(id) || may_see)
                    && state.dispatcher.cancel(&AttemptId {
                        job: id.to_owned(),
                        step: 0,
                    });
            if was_open {
                state.audit(operator.name(), "cancel", id, String::new());
            } else if Id::Job.fits(id) {
                state
                    .withdrawn
                    .retain(|_, until_ms| *until_ms > state.now_ms);
                state
                    .withdrawn
                    .insert(id.to_owned(), state.now_ms + millis(WITHDRAWN_FOR));
            }
            Ok(was_open)
        });
        if !cancel.await? {
            self.sight(operator, id).await?;
        }
        Ok(())
    }

    pub(super) async fn decide_job(
        &self,
        operator: &Operator,
        decision: &Decision,
    ) -> Result<(), Problem> {
        if self
            .hub
            .change(|state| Ok(state.decide(operator, decision)))
            .await??
        {
            return Ok(());
        }
        let job = self.sight(operator, &decision.job).await?.job;
        Err(match job.rollout {
            Some(rollout) => crate::rollout::ended(&rollout),
            None if job.finished_unix_ms.is_some() => Problem::new(
                ErrorCode::Ended,
                "the job has ended; `drover job` shows how",
            ),
            None => Problem::invalid("this job awaits no approval; --cancel ends any job"),
        })
    }

    pub(super) async fn watch_job(
        &self,
        operator: &Operator,
        request: WatchRequest,
    ) -> Result<BoxStream<JobEvent>, Problem> {
        let changes = self.hub.watch_job(&request.job);
        let mut sight = self.sight(operator, &request.job).await?;
        operator.before_watching(&self.store, &sight.job).await?;
        if let Some(body) = sight.job.body.as_mut().filter(|_| request.after > 0) {
            // It will not be sent again, so it need not be masked.
            body.params.clear();
        }
        mask_job(&*self.hub.job_masker()?, &mut sight.job);
        self.while_seen(operator, &sight)?;
        Ok(events(
            self,
            sight,
            changes,
            request.after,
            request.snapshot,
            None,
        ))
    }
}

fn check(request: &SubmitRequest) -> Result<(Call, Option<Change>), Problem> {
    if !Id::Job.fits(&request.job) {
        return Err(Problem::invalid(
            "a job's id is `j_` and 12 random characters of Crockford's base 32, in lower case",
        ));
    }
    if request.wait_online_ms > millis(MAX_DURATION)
        || request.pace.is_some_and(|pace| pace.batch_percent > 100)
    {
        return Err(Problem::invalid(format!(
            "a job can wait at most {}, and a batch be at most 100%",
            rough(MAX_DURATION)
        )));
    }
    if request
        .secrets
        .iter()
        .map(|(name, value)| name.len() + value.len())
        .sum::<usize>()
        > MAX_SESSION_BYTES
    {
        return Err(Problem::invalid(format!(
            "a job's cookie values may have {} KiB in all; split it",
            MAX_SESSION_BYTES >> 10
        )));
    }
    let call = Call::decode(&request.body)?;
    if request.consent.is_some_and(|consent| consent.dry_run) && !call.is_change() {
        return Err(Problem::invalid(
            "only a change has a preview; nothing was run",
        ));
    }
    let change = call.is_change().then(|| Change::parse(&call)).transpose()?;
    Ok((call, change))
}

/// `None` if the job wants any one node and none is ready.
fn try_start(
    state: &mut State,
    operator: &Operator,
    (request, call): (&SubmitRequest, &Call),
    needs: &[Permission],
    choice: &Choice,
    change: Option<(&Change, &Choice)>,
) -> Result<Option<Sight>, Problem> {
    if state.guard.is_closing {
        return Err(Problem::new(
            ErrorCode::Closing,
            "the relay is shutting down, so nothing was started",
        ));
    }
    if state.withdrawn.contains_key(&request.job) {
        return Err(Problem::new(
            ErrorCode::Cancelled,
            "the job was cancelled before it was accepted",
        ));
    }
    let (mut nodes, mut warnings) = if request.any {
        state.select_allowed(choice, needs)
    } else {
        state.select(choice)
    }?;
    if request.any {
        let is_browsing_model =
            operator.who().model.is_some() && call.operation.kind == Kind::Device;
        let leased = if is_browsing_model {
            state.device_for_model(&nodes, operator)
        } else {
            state.own_lease(&nodes, operator.caller())
        };
        let Some(node) =
            leased.or_else(|| state.pick_ready(&nodes, call.operation.kind, call.mutates()))
        else {
            return Ok(None);
        };
        nodes = vec![node];
    }
    if nodes.len() > 1 && call.flag("raw") {
        return Err(Problem::invalid(format!(
            "--raw serves one node, and {} match; narrow the selector or add --any",
            nodes.len()
        )));
    }
    if nodes.len() > 1 && call.serves_one() {
        let why = format!(
            "`{}` serves one node, and {} match; name one",
            call.operation.name,
            nodes.len()
        );
        return Err(Problem::invalid(why));
    }
    if nodes.len() > MAX_FOLLOWED && call.flag("follow") {
        let why = format!(
            "--follow serves at most {MAX_FOLLOWED} nodes, and {} match; narrow the selector",
            nodes.len()
        );
        return Err(Problem::invalid(why));
    }
    state.check_room(operator.who(), nodes.len())?;
    let mut rollout = change
        .map(|(change, devices)| state.plan_rollout(request, change, devices, &mut warnings))
        .transpose()?;
    let verifiers = rollout
        .iter()
        .flat_map(|rollout| rollout.devices.keys().cloned())
        .collect();
    let authorised = operator.authorise(state, (request, call), needs, &nodes, verifiers)?;
    let authorization = authorised.authorization().clone();
    if let Some(consent) = rollout
        .as_mut()
        .and_then(|rollout| rollout.consent.as_mut())
    {
        consent.approve &= authorization.review.is_none();
    }
    let job = Job {
        review: authorization.review.clone(),
        rollout: rollout.clone(),
        id: request.job.clone(),
        operator: operator.name().to_owned(),
        selector: request.selector.clone(),
        summary: call.summary(),
        created_unix_ms: state.now_ms,
        nodes: nodes.len() as u32,
        warnings,
        ..Job::default()
    };
    let seen = Arc::new(
        nodes
            .iter()
            .map(|node| (node.id().to_owned(), Outcome::Waiting))
            .collect(),
    );
    let refusals = state.lease_refusals(&nodes, operator);
    // Also while the job waits for a person, so that the model's next call goes to the same device.
    if authorization.sandboxed {
        let ids: Vec<String> = nodes.iter().map(|node| node.id().to_owned()).collect();
        state.lease_for_model(operator, &ids);
    }
    if !request.secrets.is_empty() && change.is_none() {
        state
            .passing
            .secrets
            .insert(request.job.clone(), request.secrets.clone());
    }
    match change.zip(rollout) {
        Some(((change, _), rollout)) => state.start_rollout(authorised, change, rollout)?,
        None => state.start_job(authorised, refusals),
    }
    Ok(Some(Sight {
        job,
        authorization,
        nodes: seen,
        is_whole: true,
        undone_by: BTreeMap::new(),
    }))
}

/// Keeps two submissions of one id from both finding it unused.
struct Claim<'a>(&'a Api, &'a str);

impl<'a> Claim<'a> {
    fn new(api: &'a Api, job: &'a str) -> Result<Self, Problem> {
        let claimed = api
            .submitting
            .lock()
            .is_ok_and(|mut ids| ids.insert(job.to_owned()));
        claimed.then(|| Self(api, job)).ok_or_else(|| {
            Problem::new(
                ErrorCode::Unreachable,
                "this job is being submitted already",
            )
        })
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        drop(self.0.submitting.lock().map(|mut ids| ids.remove(self.1)));
    }
}
