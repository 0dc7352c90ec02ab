//! The owner's Pause or Stop, kept as an empty file beside the journal too, so that it holds if the
//! journal is lost.

use std::{fs, io, path::Path};

use drover_host::private_file;

use super::Mode;

/// The strictest comes first.
const MARKERS: [(Mode, &str); 2] = [(Mode::Stopped, "stopped"), (Mode::Paused, "paused")];

pub(super) fn read(dir: &Path) -> Option<Mode> {
    MARKERS
        .into_iter()
        .find(|(_, name)| dir.join(name).exists())
        .map(|(mode, _)| mode)
}

pub(super) fn write(dir: &Path, mode: Mode) -> io::Result<()> {
    if read(dir).unwrap_or(Mode::Active) == mode {
        return Ok(());
    }
    for (_, name) in MARKERS.into_iter().filter(|(marked, _)| *marked == mode) {
        // The journal has the mode too, and a full disk must not refuse it.
        if let Err(error) = private_file::open(&dir.join(name)) {
            tracing::warn!("only the journal says that the node is {name}: {error}");
        }
    }
    for (_, name) in MARKERS
        .into_iter()
        .filter(|(marked, name)| *marked != mode && dir.join(name).exists())
    {
        fs::remove_file(dir.join(name))?;
    }
    fs::File::open(dir)?.sync_all()
}
