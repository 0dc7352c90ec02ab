//! How a relay's process is to end.

/// What the owner can ask of a relay's process.
#[derive(Debug, PartialEq)]
pub enum Ending {
    Down,
    /// To take up a backup.
    Restart,
}
