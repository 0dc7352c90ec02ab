//! Revisions of an agent's behaviour.
//!
//! An agent refuses an operation or a parameter that it does not know. That does not help when a newer agent does
//! the same job more safely. So each agent states its revision, and the relay refuses a job on every node whose
//! revision is lower than [`needed`] says.

use std::path::Path;

use serde_json::Value;

use crate::{
    access,
    operations::{Call, look::LOOK},
    private_file,
};

/// The revision of this build. Raise it with each release that adds a safeguard which [`needed`] asks for.
pub const CURRENT: u32 = 1;

/// The lowest revision that may be sent the call. `public_only` says that the job may show only what every user of
/// a node may read.
///
/// A plain command and an upgrade must need 0, or there would be no way to repair an old agent.
pub fn needed(call: &Call, public_only: bool) -> u32 {
    if public_only && access::could_show_private(call) {
        return 1;
    }
    if looks_at_drovers_own_file(call) {
        return 1;
    }
    0
}

/// An agent of revision 0 guards only its own home.
fn looks_at_drovers_own_file(call: &Call) -> bool {
    let path = call.params.get("argument").and_then(Value::as_str).unwrap_or_default();
    call.operation.name == LOOK.name && private_file::has_credentials_name(Path::new(path))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_old_agent_is_sent_only_what_it_can_do_safely() {
        let write = json!({"steps": [{"step": "write", "path": "/a", "content": ""}]});
        for (name, params, public_only, expected) in [
            ("run", json!({"argv": ["id"]}), true, 0),
            ("change", json!({"steps": [{"step": "upgrade"}]}), true, 0),
            ("look", json!({"at": "system"}), true, 0),
            ("look", json!({"at": "file", "argument": "/a"}), false, 0),
            ("look", json!({"at": "file", "argument": "/a"}), true, 1),
            ("look", json!({"at": "file", "argument": "/a/relay/initial-password"}), false, 1),
            ("drift", json!({}), true, 1),
            ("change", write, true, 1),
        ] {
            let call = Call::new(name, params.as_object().unwrap().clone()).unwrap();
            assert_eq!(needed(&call, public_only), expected, "{name} {params}");
        }
    }
}
