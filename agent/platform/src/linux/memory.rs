//! Gives memory back to the system. glibc by itself keeps what a large copy once needed.

use std::time::Duration;

/// Leaves time for the last frames to be acknowledged, and their buffers freed.
const TRIM_DELAY: Duration = Duration::from_secs(5);

/// Hold one for as long as much memory may be in use.
pub struct TrimOnDrop;

impl Drop for TrimOnDrop {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        runtime.spawn(async {
            tokio::time::sleep(TRIM_DELAY).await;
            #[cfg(target_env = "gnu")]
            #[allow(unsafe_code)]
            // SAFETY: it takes no pointer, and touches only memory that is free.
            unsafe {
                nix::libc::malloc_trim(0);
            }
        });
    }
}
