//! Runs one of Kelpie's requests on the executor, and turns its report into Kelpie's reply.

use drover_kelpie::lan::{ApiError, methods, own_tabs, report_header};
use drover_ops::operations::{Call, Operation, browser::control};
use drover_proto::{
    ErrorCode,
    v1::{NodeContext, Report, Sandbox},
};
use drover_runtime::{Attempt, Executor};
use serde_json::{Value, json};
use tracing::Instrument;

use super::{
    api::Api,
    requests::{HttpResponse, json_response},
};

pub struct Reply {
    pub status: u16,
    pub body: Value,
    report: Report,
}

impl Reply {
    fn new(operation: &Operation, report: Report) -> Self {
        let is_control = operation.name == "control";
        // Only a call that the node refused to start has no value.
        let mut body = match report.whole_value() {
            Some(value) => value,
            None if is_control => control::failure(
                ErrorCode::BrowserAccessDenied,
                "The device's owner does not allow that now.",
                false,
            ),
            None => {
                let message = report.error.as_ref().map_or("", |error| &error.message);
                ApiError::new(403, "FORBIDDEN", message).body()
            }
        };
        if operation.name == "abort-script" && body["aborted"] == true {
            body["success"] = false.into();
        }
        let status = match body["error"]["code"].as_str() {
            Some(code) if !is_control => methods::status_of(code),
            _ => 200,
        };
        Self {
            status,
            body,
            report,
        }
    }

    pub fn into_response(self) -> HttpResponse {
        let mut response = json_response(self.status, &self.body);
        let header = report_header::encode(self.report).parse();
        let header = header.expect("base64 is fit for a header");
        response.headers_mut().insert(report_header::NAME, header);
        response
    }
}

impl<E: Executor> Api<E> {
    pub async fn call(&self, path: &str, body: Value, caller: &str) -> Result<Reply, ApiError> {
        let (sandbox, name) = match own_tabs::split(path) {
            Some((sandbox, name)) => (Some(sandbox), name),
            None => (None, path),
        };
        let Some(operation) = methods::find(name) else {
            return Err(no_such_method(name));
        };
        let toast = toast_for(operation, &body);
        let call = methods::to_call(operation, body)?;
        let report = self.run(call, caller, sandbox.clone()).await;
        // The toast comes afterwards, since it would go with a page that is left.
        if let Some(toast) = toast {
            self.run(toast, caller, sandbox).await;
        }
        Ok(Reply::new(operation, report))
    }

    /// The work has a task of its own, which outlives the request, so that a client that hangs up
    /// leaves nothing half done. The owner's Stop cancels it.
    async fn run(&self, call: Call, caller: &str, sandbox: Option<Sandbox>) -> Report {
        if let Err(refusal) = self.node.admit(&call) {
            return *refusal;
        }
        let span = tracing::debug_span!("lan_call", operation = call.operation.name);
        let node_context = Some(Box::new(NodeContext {
            operator: caller.to_owned(),
            sandbox,
            ..NodeContext::default()
        }));
        let attempt = Attempt {
            node: self.node.name(),
            node_context,
            ..Attempt::default()
        };
        let cancel = attempt.cancel.clone();
        let node = self.node.clone();
        let mut work = self.executor.start(attempt, call);
        let working = async move {
            tokio::select! {
                report = &mut work => return report,
                () = node.stopped() => cancel.cancel(),
            }
            work.await
        };
        match tokio::spawn(working.instrument(span)).await {
            Ok(report) => report,
            Err(_panic) => {
                let message = "the device failed; its log says where";
                Report {
                    value: ApiError::new(500, "WEBVIEW_ERROR", message)
                        .body()
                        .to_string(),
                    ..Report::uncertain("running", ErrorCode::BrowserWebviewError, message)
                }
            }
        }
    }
}

fn no_such_method(name: &str) -> ApiError {
    if name.starts_with("ai-") {
        ApiError::new(
            501,
            "PLATFORM_NOT_SUPPORTED",
            "this device records no speech",
        )
    } else {
        ApiError::new(
            404,
            "NOT_FOUND",
            "there is no such method; `get-capabilities` lists them",
        )
    }
}

/// Any of Kelpie's requests may carry a `message` to show. One that cannot be shown is passed over,
/// since the request itself may still be good.
fn toast_for(operation: &Operation, body: &Value) -> Option<Call> {
    if ["toast", "control"].contains(&operation.name) {
        return None;
    }
    let message = body.get("message")?;
    methods::to_call(methods::find("toast")?, json!({"message": message})).ok()
}
