//! Everything that the relay decides: the fleet, rights, jobs, rollouts, secrets, leases and
//! reviews.
//!
//! The crate does no I/O, has no clock and starts no task. It may use `drover-proto`, `drover-ops`
//! and libraries that only compute. Beyond its arguments it touches only the log, and the system's
//! generator for new ids, keys and nonces.
//!
//! Start reading at [`Core`]. Every change is one of the [`commands`], given to [`Core::apply`]
//! with the time. What must be stored and sent comes back as [`Effects`]. The caller stores the
//! writes in one transaction, and only then sends the frames. If storing fails, it discards the
//! core and restores another from the store, as after a crash.
//!
//! The public modules hold what the store and the services must name: rows, records and rights. The
//! core's own registry, dispatcher, rollouts and vault cannot be reached from outside.

pub mod access;
pub mod dispatch;
mod effects;
mod exposure;
pub mod fleet;
mod masking;
mod operator;
mod principal;
pub mod rollout;
mod selection;
mod snapshot;
mod state;
mod stored;
mod submission;
pub mod vault;

pub use effects::{CallId, CloseReason, Effects, LinkEvent, PrivateResult};
pub use exposure::Exposure;
pub use masking::{mask_job, mask_report};
pub use operator::{CallSubject, Operator};
pub use principal::Principal;
pub use selection::Selection;
pub use snapshot::FleetSnapshot;
pub use state::{
    Admission, Announcement, Applicant, CallCondition, Command, Continuity, Core,
    ENDED_TOKENS_KEPT, GrantedLease, MAX_HELD_RESULTS, SignedInOwner, commands, no_such_job,
};
pub use stored::{CommitStamp, NewJob, Runs, StoredState, Writes};
pub use submission::{JobView, Submission, check_request};
