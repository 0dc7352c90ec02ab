//! The names of the files that no look or copy may show, because a home keeps its keys in them.

use std::path::Path;

/// The files in which a home keeps keys, tokens or passwords.
const CREDENTIALS: [&str; 13] = [
    "initial-password",
    "vault.key",
    "sign-in.key",
    "relay.db",
    "relay.db-wal",
    "acme.json",
    "sign-ins.json",
    "paired.json",
    "servers.json",
    "node.json",
    "lan.json",
    "ai.json",
    "relay.toml",
];

/// Whether Drover keeps credentials under this file name. Other programs use some of the names too.
pub fn has_credentials_name(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| CREDENTIALS.iter().any(|known| name == *known))
}
