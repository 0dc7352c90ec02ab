//! Gets a supervisor's report to an agent, whether or not one is running.

use std::{io, path::Path};

use drover_host::private_file;
use drover_proto::v1::Report;
use prost::Message;

use crate::command::state::{Shared, until};

/// Returns once an agent has released the report, or it is in a file for the next agent. On a full
/// disk it stays in memory until one comes.
pub(super) async fn hand_over(report: &Report, path: &Path, shared: &Shared) {
    shared.send_modify(|state| state.report = Some(report.clone()));
    loop {
        until(shared, |state| state.released || state.agents == 0).await;
        if shared.borrow().released {
            return;
        }
        match private_file::write(path, &report.encode_to_vec()) {
            Ok(()) => return,
            // Without its folder the node itself is gone, and no agent will come.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return,
            Err(_) => {}
        }
        until(shared, |state| state.agents > 0 || state.signals.terminated).await;
        if shared.borrow().agents == 0 {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{pin::pin, time::Duration};

    use drover_proto::v1::Outcome;
    use tokio::time::timeout;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test(start_paused = true)]
    async fn a_report_goes_to_the_disk_only_when_its_agent_leaves_without_it() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("report");
        let report = Report::of(Outcome::Succeeded);
        let shared = Shared::default();
        shared.send_modify(|state| state.agents = 1);

        let mut handing_over = pin!(hand_over(&report, &path, &shared));
        assert!(timeout(HOUR, &mut handing_over).await.is_err());
        assert!(!path.exists());
        shared.send_modify(|state| state.agents = 0);
        timeout(HOUR, handing_over).await.unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), report.encode_to_vec());
    }

    #[tokio::test(start_paused = true)]
    async fn a_report_that_cannot_be_written_waits_for_the_next_agent() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().join("report");
        let report = Report::of(Outcome::Succeeded);
        let shared = Shared::default();

        let mut handing_over = pin!(hand_over(&report, &path, &shared));
        assert!(timeout(HOUR, &mut handing_over).await.is_err());
        shared.send_modify(|state| {
            state.agents = 1;
            state.released = true;
        });
        timeout(HOUR, handing_over).await.unwrap();
    }
}
