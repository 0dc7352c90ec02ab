//! Runs one node as a whole process.

use std::path::Path;

use drover_host::{logging::start_logging, output::print_json, signals::shutdown_signal};

use crate::{
    executor::Executor,
    node::{self, Ready},
    options::Options,
};

/// Runs one node as the whole of this process. With `json`, one line says when it is linked.
pub async fn run_node<E: Executor>(
    home: &Path,
    options: Options,
    executor_options: E::Options,
    json: bool,
) -> anyhow::Result<()> {
    start_logging()?;
    node::run::<E>(
        home,
        options,
        executor_options,
        shutdown_signal()?,
        move |ready| announce(&ready, json),
    )
    .await
}

/// With `json`, prints the line that tells a script that the node is up.
pub fn announce(ready: &Ready, json: bool) {
    if !json {
        return;
    }
    let mut line =
        serde_json::json!({ "relay": ready.relay, "node": ready.name, "lan": ready.lan });
    if let Some(fields) = line.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    // The node runs on even if nobody reads its stdout.
    let _ = print_json(&line);
}
