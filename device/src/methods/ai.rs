//! The device's own model.

use drover_ops::operations::{Call, browser};
use drover_proto::v1::Report;
use drover_runtime::Attempt;
use serde_json::{Value, json};

use super::{dispatch::run_step, executor::DeviceMethod};
use crate::{
    ai::{BrowserAccess, models},
    dialect::method_reply::report,
    error::{Error, Result},
    state::DeviceState,
};

impl DeviceMethod for browser::AiStatus {
    async fn execute(&self, device: &DeviceState, _: &Call, _: &Attempt) -> Report {
        report(Ok(device.ai.status()))
    }
}

impl DeviceMethod for browser::AiLoad {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        cancellable(attempt, device.ai.load(&device.browser.shared.guard, self)).await
    }
}

impl DeviceMethod for browser::AiUnload {
    async fn execute(&self, device: &DeviceState, _: &Call, _: &Attempt) -> Report {
        report(device.ai.unload().await)
    }
}

impl DeviceMethod for browser::AiInfer {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        let access = browser_access(device, attempt);
        let result = device.ai.infer(&access, &device.paused, self).await;
        report(access.finish(result))
    }
}

impl DeviceMethod for browser::Extract {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        let access = browser_access(device, attempt);
        let result = device.ai.extract(&access, &device.paused, self).await;
        report(access.finish(result))
    }
}

impl DeviceMethod for browser::AiCancel {
    async fn execute(&self, device: &DeviceState, _: &Call, _: &Attempt) -> Report {
        report(Ok(json!({"cancelled": device.ai.cancel_all()})))
    }
}

impl DeviceMethod for browser::AiCatalog {
    async fn execute(&self, device: &DeviceState, _: &Call, _: &Attempt) -> Report {
        report(Ok(json!({"models": models::catalogue(&device.ai.home)})))
    }
}

impl DeviceMethod for browser::AiFitness {
    async fn execute(&self, device: &DeviceState, _: &Call, _: &Attempt) -> Report {
        report(models::fitness_reply(&device.ai.home, self))
    }
}

impl DeviceMethod for browser::AiEndpoints {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        cancellable(attempt, async { Ok(device.ai.endpoints.list()) }).await
    }
}

impl DeviceMethod for browser::AiEndpointSave {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        cancellable(
            attempt,
            device.ai.endpoints.save(&device.browser.shared.guard, self),
        )
        .await
    }
}

impl DeviceMethod for browser::AiEndpointRemove {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        cancellable(attempt, async { device.ai.endpoints.remove(&self.id) }).await
    }
}

impl DeviceMethod for browser::AiEndpointModels {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        cancellable(attempt, device.ai.endpoints.models(&self.id)).await
    }
}

impl DeviceMethod for browser::AiEndpointTest {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        cancellable(attempt, device.ai.endpoints.test(self)).await
    }
}

impl DeviceMethod for browser::AiEndpointHealth {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        cancellable(attempt, device.ai.endpoints.report_health(self)).await
    }
}

fn browser_access<'a>(device: &'a DeviceState, attempt: &'a Attempt) -> BrowserAccess<'a> {
    BrowserAccess::new(&device.browser, &device.secrets, attempt, run_step)
}

async fn cancellable(attempt: &Attempt, work: impl Future<Output = Result<Value>>) -> Report {
    let result = attempt.cancel.run_until_cancelled(work).await;
    report(result.unwrap_or(Err(Error::Cancelled)))
}
