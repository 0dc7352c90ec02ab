//! A call in a model's own tabs is `POST /v1/own-tabs/SANDBOX/METHOD`.
//!
//! The sandbox is in the path, so that a device which knows nothing of it finds no such method. It
//! would ignore a header, and run the call in its signed-in tabs.

use data_encoding::BASE64URL_NOPAD;
use drover_proto::v1::Sandbox;
use prost::Message;

const START: &str = "own-tabs/";

/// What goes before the method's name.
pub fn prefix(sandbox: &Sandbox) -> String {
    format!(
        "{START}{}/",
        BASE64URL_NOPAD.encode(&sandbox.encode_to_vec())
    )
}

/// Returns the sandbox and the method's name, or `None` for any other path.
pub fn split(path: &str) -> Option<(Sandbox, &str)> {
    let (encoded, method) = path.strip_prefix(START)?.split_once('/')?;
    let sandbox = Sandbox::decode(&BASE64URL_NOPAD.decode(encoded.as_bytes()).ok()?[..]).ok()?;
    // No person can name a partition so.
    sandbox
        .partition
        .starts_with("ephemeral-")
        .then_some((sandbox, method))
}
