//! Keeps what the holder of a lease does apart from the device's own state, and takes it away when
//! the lease ends.
//!
//! The relay says which lease there is to be. Every job first has the browser catch up with that,
//! so no job can meet what an earlier lease has left.

mod profile;

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use drover_host::mutex::lock;
use drover_proto::{
    ErrorCode,
    v1::{LeaseProfile, LeaseTerms},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout, timeout_at},
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::Browser;
use crate::{
    error::{Error, Result},
    limits::LEASE_STEP_TIMEOUT,
    tab::{Point, Settings, Tab},
};

#[derive(Default)]
pub struct Leases {
    /// This is what the relay has last said, and when that runs out.
    wanted: watch::Sender<Option<(LeaseTerms, Instant)>>,
    /// This is held while a lease begins or ends.
    changing: tokio::sync::Mutex<()>,
    current: Mutex<Option<Arc<Lease>>>,
}

pub struct Lease {
    id: String,
    profile: LeaseProfile,
    /// This is set unless it works in the device's own profile.
    pub partition: Option<String>,
    before: DeviceSnapshot,
    copied: tokio::sync::Mutex<profile::Copied>,
    jobs: TaskTracker,
    ended: CancellationToken,
}

/// The device as the lease found it.
struct DeviceSnapshot {
    active: Option<Arc<Tab>>,
    settings: Settings,
    /// These are kept by the tab's id.
    tab_settings: HashMap<String, Settings>,
    tap_offset: Point,
    was_fullscreen: Option<bool>,
    /// This is the clipboard's text, unless the lease shares the device's profile.
    clipboard: Option<String>,
}

/// A running job of the lease's holder. The lease is not taken down while there is one.
pub struct LeasedJob {
    pub lease_ended: CancellationToken,
    _running: TaskTrackerToken,
}

impl Leases {
    pub fn announce(&self, terms: LeaseTerms) {
        let end = Instant::now().checked_add(Duration::from_millis(terms.remaining_ms));
        self.wanted
            .send_replace(end.filter(|_| !terms.id.is_empty()).map(|end| (terms, end)));
    }

    pub fn current(&self) -> Option<Arc<Lease>> {
        lock(&self.current).clone()
    }

    /// Resolves once the lease that is wanted is not this one. The id is empty for none.
    pub async fn until_other_than(&self, id: &str) {
        let mut announced = self.wanted.subscribe();
        loop {
            match self.wanted() {
                Some((terms, end)) if terms.id == id => {
                    // Whether the lease has changed or run out, the next look tells.
                    let _ = timeout_at(end, announced.changed()).await;
                }
                None if id.is_empty() => {
                    // The sender lives as long as `self` does.
                    let _ = announced.changed().await;
                }
                _ => return,
            }
        }
    }

    fn wanted(&self) -> Option<(LeaseTerms, Instant)> {
        self.wanted
            .borrow()
            .clone()
            .filter(|(_, end)| *end > Instant::now())
    }
}

impl Browser {
    /// Call it before every job, with the id of the lease under which that was submitted, if any.
    pub async fn enter_lease(&self, id: Option<&str>) -> Result<Option<LeasedJob>> {
        let _alone = self.shared.leases.changing.lock().await;
        self.catch_up().await;
        let Some(id) = id else { return Ok(None) };
        let Some(lease) = self.shared.leases.current().filter(|lease| lease.id == id) else {
            let message = "the lease under which this was submitted has ended, and its tabs with \
                           it; lease again";
            return Err(Error::declined(ErrorCode::BrowserLeaseEnded, message));
        };
        Ok(Some(LeasedJob {
            lease_ended: lease.ended.clone(),
            _running: lease.jobs.token(),
        }))
    }

    /// Brings the browser up to date with the lease that the relay wants, for no job in particular.
    pub async fn settle_lease(&self) {
        let _alone = self.shared.leases.changing.lock().await;
        self.catch_up().await;
    }

    /// Begins and ends leases while no job comes, and while the relay is away.
    pub async fn follow_leases(&self) -> Infallible {
        let mut announced = self.shared.leases.wanted.subscribe();
        loop {
            // The end is read first, so that one which passes during the change is not missed.
            let end = self.shared.leases.wanted().map(|(_, end)| end);
            self.settle_lease().await;
            tokio::select! {
                _ = announced.changed() => {}
                () = sleep_until(end.unwrap_or_else(Instant::now)), if end.is_some() => {}
            }
        }
    }

    async fn catch_up(&self) {
        let wanted = self.shared.leases.wanted();
        let current = self.shared.leases.current();
        if current.as_ref().map(|lease| &lease.id) == wanted.as_ref().map(|(terms, _)| &terms.id) {
            return;
        }
        if let Some(lease) = current {
            self.end_lease(&lease).await;
        }
        if let Some((terms, _)) = wanted {
            self.begin_lease(terms).await;
        }
    }

    async fn snapshot(&self, profile: LeaseProfile) -> DeviceSnapshot {
        let active = self.active();
        let was_fullscreen = match active.as_ref().filter(|_| profile == LeaseProfile::Shared) {
            Some(tab) => step("read the window's state", tab.is_fullscreen()).await,
            None => None,
        };
        let clipboard = match profile {
            LeaseProfile::Shared => None,
            _ => step("read the clipboard", self.clipboard_text()).await,
        };
        DeviceSnapshot {
            clipboard,
            active,
            settings: lock(&self.shared.settings).clone(),
            tab_settings: self
                .tabs()
                .iter()
                .map(|tab| (tab.id.clone(), tab.notes().settings.clone()))
                .collect(),
            tap_offset: self.shared.user_data.read().tap_offset,
            was_fullscreen,
        }
    }

    async fn begin_lease(&self, terms: LeaseTerms) {
        let profile = terms.profile();
        let before = self.snapshot(profile).await;
        // No person can name a partition so.
        let partition =
            (profile != LeaseProfile::Shared).then(|| format!("ephemeral-lease-{}", terms.id));

        let lease = Arc::new(Lease {
            id: terms.id,
            profile,
            partition,
            before,
            copied: tokio::sync::Mutex::default(),
            jobs: TaskTracker::new(),
            ended: CancellationToken::new(),
        });
        *lock(&self.shared.leases.current) = Some(lease.clone());
        if profile == LeaseProfile::Clean {
            *lock(&self.shared.settings) = Settings::default();
        }
        // The tab opens now and not with the first job, since the holder may begin in the live
        // view.
        if lease.partition.is_some() {
            step("open its first tab", self.open_first_tab(&lease)).await;
        }
    }

    async fn end_lease(&self, lease: &Lease) {
        lease.ended.cancel();
        lease.jobs.close();
        if timeout(LEASE_STEP_TIMEOUT, lease.jobs.wait())
            .await
            .is_err()
        {
            tracing::warn!("a lease ends while some of its jobs are still running");
        }
        *lock(&self.shared.leases.current) = None;
        if let Some(partition) = &lease.partition {
            step("close its tabs", self.discard(partition)).await;
        }
        let before = &lease.before;
        *lock(&self.shared.settings) = before.settings.clone();
        for tab in self.tabs() {
            tab.restore(before.tab_settings.get(&tab.id).unwrap_or(&before.settings));
        }
        if self.shared.user_data.read().tap_offset != before.tap_offset {
            let restoring = self
                .shared
                .user_data
                .change(|saved| saved.tap_offset = before.tap_offset);
            step("put the tap calibration back", restoring).await;
        }
        if let Some(text) = &before.clipboard {
            step("put the clipboard back", self.restore_clipboard(text)).await;
        }
        let Some(tab) = before
            .active
            .as_ref()
            .filter(|tab| tab.state().lost.is_none())
        else {
            return;
        };
        if let Some(was_fullscreen) = before.was_fullscreen {
            step("put the window back", tab.set_fullscreen(was_fullscreen)).await;
        }
        if lease.partition.is_some() {
            step("go back to the device's own tab", self.select(tab, false)).await;
        }
    }
}

/// A step that fails or hangs does not keep the others from being made.
async fn step<T>(what: &str, work: impl Future<Output = Result<T>>) -> Option<T> {
    let done = timeout(LEASE_STEP_TIMEOUT, work)
        .await
        .unwrap_or(Err(Error::TimedOut(LEASE_STEP_TIMEOUT.as_millis())));
    done.inspect_err(|error| tracing::warn!("a lease could not {what}: {error}"))
        .ok()
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn terms(id: &str, seconds: u64) -> LeaseTerms {
        LeaseTerms {
            id: id.to_owned(),
            remaining_ms: seconds * 1000,
            ..LeaseTerms::default()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_runs_out_by_the_devices_own_clock_unless_it_is_renewed() {
        let leases = Leases::default();
        let begun = Instant::now();
        leases.announce(terms("one", 60));
        let renewing = async {
            sleep(Duration::from_secs(50)).await;
            leases.announce(terms("one", 60));
        };
        tokio::join!(leases.until_other_than("one"), renewing);
        assert_eq!(begun.elapsed().as_secs(), 110);
    }

    #[tokio::test(start_paused = true)]
    async fn whoever_holds_no_lease_is_told_when_one_begins() {
        let leases = Leases::default();
        let begun = Instant::now();
        let leasing = async {
            sleep(Duration::from_secs(7)).await;
            leases.announce(terms("one", 60));
        };
        let waiting = async {
            leases.until_other_than("").await;
            begun.elapsed()
        };
        assert_eq!(tokio::join!(waiting, leasing).0.as_secs(), 7);
    }
}
