//! Scripts, and the runs that they leave behind.

use drover_ops::operations::{Call, browser, browser::KELPIE_MATCHING};
use drover_proto::v1::Report;
use drover_runtime::Attempt;

use super::{dispatch::run_step, executor::DeviceMethod};
use crate::{dialect, dialect::method_reply::report, script::Playback, state::DeviceState};

impl DeviceMethod for browser::PlayScript {
    async fn execute(&self, device: &DeviceState, call: &Call, attempt: &Attempt) -> Report {
        let script = match dialect::script::translate(self, call.flag(KELPIE_MATCHING)) {
            Ok(script) => script,
            Err(error) => return report(error),
        };
        let playback = Playback {
            script,
            tab_id: self.tab.tab_id.clone(),
            run_step,
        };
        playback.play(&device.browser, &device.runs, attempt).await
    }
}

impl DeviceMethod for browser::AbortScript {
    async fn execute(&self, device: &DeviceState, _: &Call, _: &Attempt) -> Report {
        report(device.runs.abort(self.run_id.as_deref()).await)
    }
}

impl DeviceMethod for browser::GetScriptStatus {
    async fn execute(&self, device: &DeviceState, _: &Call, _: &Attempt) -> Report {
        report(device.runs.status(self.run_id.as_deref()))
    }
}

impl DeviceMethod for browser::GetScriptArtifact {
    async fn execute(&self, device: &DeviceState, _: &Call, _: &Attempt) -> Report {
        report(device.runs.artifact(self).await)
    }
}
