//! Runs one node as a whole process.

use std::path::Path;

use drover_host::process::{print_json, shutdown_signal, start_logging};

use crate::{Executor, Options, Ready};

/// Runs one node as the whole of this process. With `json`, one line says when it is linked.
pub async fn run_node<E: Executor>(
    home: &Path,
    options: Options,
    own: E::Options,
    json: bool,
) -> anyhow::Result<()> {
    start_logging()?;
    crate::run::<E>(home, options, own, shutdown_signal()?, move |ready| {
        announce(&ready, json)
    })
    .await
}

pub fn announce(ready: &Ready, json: bool) {
    if json {
        let mut line =
            serde_json::json!({ "relay": ready.relay, "node": ready.name, "lan": ready.lan });
        line.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        drop(print_json(&line));
    }
}
