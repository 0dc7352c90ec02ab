//! How changes left things, and how they differ from that now.

pub(crate) mod baselines;
mod compare;
mod found;
mod observe;
pub(crate) mod reloads;
mod remember;

pub(crate) use compare::{Drifted, compare, report};
pub(crate) use remember::{remember, start_watching};
