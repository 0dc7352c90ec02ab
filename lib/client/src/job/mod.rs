//! Submitting a job and following it, across lost connections.
//!
//! The caller chooses the job's id, so a submission whose reply was lost can be repeated without
//! starting anything twice. Each result has a sequence number, so a watch that broke resumes where
//! it was. [`Follower`] does both, over any [`JobApi`].

mod api;
mod follower;
mod retry;
#[cfg(test)]
mod tests;

pub use api::JobApi;
pub use follower::{FollowError, Follower, Update};
pub use retry::{RetryPolicy, cancel, decide};
