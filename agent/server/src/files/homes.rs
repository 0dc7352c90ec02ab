//! Recognises the data of any Drover on this machine: a relay's, another node's, or a person's
//! sign-ins.

use std::{ffi::OsStr, path::Path};

use drover_host::{AGENT_HOME, DEVICE_HOME, RELAY_HOME};

/// Whether the path is, or is inside, a part of some Drover home. `path` has its links resolved.
///
/// A home can be any folder, so its parts are known by their names and by what they hold.
pub(super) fn is_drovers(path: &Path) -> bool {
    path.ancestors().any(|part| {
        let holds = |name: &str| part.join(name).exists();
        let is_in_service_home = || {
            let home = part.parent().unwrap_or(part);
            [RELAY_HOME, AGENT_HOME, DEVICE_HOME]
                .iter()
                .any(|known| home == Path::new(known))
        };
        match part.file_name().and_then(OsStr::to_str).unwrap_or_default() {
            ".drover" | "sign-ins.json" | "paired.json" => true,
            "servers.json" => part.with_file_name("servers.lock").exists(),
            "relay" => {
                is_in_service_home() || holds("relay.db") || holds("lock") && holds("ca.pem")
            }
            "server" | "device" => {
                is_in_service_home() || holds("lock") && (holds("node.json") || holds("alone.json"))
            }
            _ => false,
        }
    })
}
