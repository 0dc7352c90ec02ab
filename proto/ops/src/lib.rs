//! What a job can ask of a node, and what that takes: operations, the steps of a change, selectors,
//! permissions and the masking of secrets.
//!
//! It does no I/O, and may use only `drover-proto`. Start at [`operations::OperationType`], which
//! says what each operation declares. [`access`], [`revision`] and the modules of
//! [`operations::browser`] answer questions about a call from those declarations. [`change::steps`]
//! has the kinds of step.

pub mod access;
pub mod change;
pub mod credential_files;
pub mod mask;
pub mod model_limits;
pub mod operations;
pub mod revision;
pub mod selector;
