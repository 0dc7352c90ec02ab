//! The mark of the last commit, kept in the memory of the relay's machine. It shows at once if the
//! store has been put back, unless the machine has booted too.

use std::path::Path;

use drover_host::witness::Witness;

/// The mark of the last commit that the relay in `dir` has made since its machine booted. Empty if
/// there is none.
pub fn last_mark(dir: &Path, relay_id: &str) -> Vec<u8> {
    Witness::in_memory(dir, relay_id)
        .ok()
        .and_then(|witness| witness.read())
        .unwrap_or_default()
}

pub(crate) fn open_witness(dir: &Path, relay_id: &str) -> Option<Witness> {
    Witness::in_memory(dir, relay_id)
        .inspect_err(|error| {
            tracing::warn!(
                "only nodes can tell this relay if it is put back to a snapshot: {error}"
            )
        })
        .ok()
}
