//! What all of a device's jobs, views and controls share.

use std::sync::{Arc, Mutex};

use drover_ops::operations::browser::secrets::KnownSecrets;
use tokio::sync::{Notify, watch};

use crate::{activity::Activity, ai::Ai, browser::Browser, script::Runs};

pub struct DeviceState {
    pub browser: Arc<Browser>,
    pub ai: Ai,
    pub runs: Runs,
    /// These are the secrets that jobs have been given, which are masked in all that leaves.
    pub secrets: Mutex<KnownSecrets>,
    pub activity: Activity,
    /// The owner has paused or stopped the device. That ends views and inferences, which would
    /// otherwise outlast it for as long as they liked.
    pub paused: watch::Sender<bool>,
    pub exit_requested: Notify,
}
