//! The operations that a device serves, under Kelpie's method and parameter names.

use super::Operation;

pub static OPERATIONS: &[Operation] = &[];
