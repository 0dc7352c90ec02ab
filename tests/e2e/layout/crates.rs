//! Which crate may use which. `docs/internals/architecture.md` gives the reasons.

use std::{collections::BTreeSet, path::Path};

use serde_json::Value;

use super::{folder_of, packages};

/// Each crate's folder, and the crates that it may use, by the last part of their names.
const ALLOWED: &[(&str, &str)] = &[
    ("proto", ""),
    ("proto/ops", "proto"),
    ("proto/streams", "ops proto"),
    ("proto/transport", "proto"),
    ("lib/client", "host proto transport"),
    ("lib/host", "proto"),
    ("lib/llm", "ops proto"),
    ("lib/mcp", "client kelpie ops proto render"),
    ("lib/render", "ops proto"),
    ("agent", "host runtime server"),
    ("agent/platform", "host ops proto"),
    (
        "agent/runtime",
        "client host ops platform proto streams transport",
    ),
    ("agent/server", "host ops platform proto runtime streams"),
    (
        "device",
        "client engine host lan llm ops proto runtime streams",
    ),
    ("device/engine", "host proto"),
    ("device/kelpie", "ops proto"),
    (
        "device/kelpie/lan",
        "client host kelpie ops proto runtime transport",
    ),
    (
        "relay",
        "api assistant cluster console core database host identity kelpie links mcp ops proto store tls transport",
    ),
    (
        "relay/api",
        "assistant core database host identity links mcp ops proto render store tls transport",
    ),
    ("relay/assistant", "database host llm mcp ops proto render"),
    ("relay/cluster", "assistant database proto store transport"),
    ("relay/console", "proto transport"),
    ("relay/core", "ops proto"),
    ("relay/database", "host"),
    ("relay/identity", "database proto transport"),
    ("relay/links", "core identity proto store transport"),
    ("relay/store", "core database host identity ops proto"),
    ("relay/tls", "host proto store transport"),
    (
        "cli",
        "client device host lan mcp ops proto relay render runtime server streams transport",
    ),
    ("tests", ""),
    ("tests/fuzz", "kelpie ops proto render runtime transport"),
];

/// These decide without I/O, so that tests can run them under generated histories.
const PURE_CRATES: [&str; 4] = ["device/kelpie", "proto", "proto/ops", "relay/core"];
const IO_LIBRARIES: [&str; 8] = [
    "axum", "hyper", "libc", "nix", "quinn", "reqwest", "sqlx", "tokio",
];

fn relative_folder(package: &Value) -> &str {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    folder_of(package)
        .strip_prefix(root)
        .unwrap()
        .to_str()
        .unwrap()
}

/// What a crate's own code uses, which leaves out its tests and its build script.
fn dependencies(package: &Value) -> impl Iterator<Item = &Value> {
    let all = package["dependencies"].as_array().unwrap();
    all.iter().filter(|dependency| dependency["kind"].is_null())
}

#[test]
fn each_crate_uses_only_the_crates_that_it_may() {
    let packages = packages();
    for package in &packages {
        let folder = relative_folder(package);
        let Some((_, allowed)) = ALLOWED.iter().find(|(listed, _)| *listed == folder) else {
            panic!("{folder} is a new crate; list it here and in docs/internals/architecture.md");
        };
        let used: BTreeSet<&str> = dependencies(package)
            .filter_map(|dependency| dependency["name"].as_str()?.strip_prefix("drover-"))
            .collect();
        let allowed: BTreeSet<&str> = allowed.split_whitespace().collect();
        assert_eq!(used, allowed, "what {folder} uses, and what it may use");
    }
    assert_eq!(packages.len(), ALLOWED.len(), "a listed crate is gone");
}

#[test]
fn each_crate_is_named_after_its_folder() {
    for package in packages() {
        let expected = match relative_folder(&package) {
            // People install it by its program's name.
            "cli" => "drover".to_owned(),
            folder => format!("drover-{}", folder.rsplit('/').next().unwrap()),
        };
        assert_eq!(package["name"], expected);
    }
}

#[test]
fn the_pure_crates_use_no_library_for_io() {
    let packages = packages();
    for folder in PURE_CRATES {
        let package = packages.iter().find(|it| relative_folder(it) == folder);
        for dependency in dependencies(package.unwrap()) {
            let name = dependency["name"].as_str().unwrap();
            assert!(!IO_LIBRARIES.contains(&name), "{folder} uses {name}");
        }
    }
}

#[test]
fn the_cli_needs_neither_a_node_nor_the_console_without_its_features() {
    let output = std::process::Command::new(env!("CARGO"))
        .args([
            "tree",
            "--offline",
            "--package",
            "drover",
            "--no-default-features",
        ])
        .args([
            "--edges",
            "normal",
            "--prefix",
            "none",
            "--format",
            "{p} [{f}]",
        ])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let tree = String::from_utf8(output.stdout).unwrap();
    let line_of = |name: &str| {
        tree.lines()
            .find(|line| line.starts_with(&format!("{name} ")))
    };
    for absent in ["drover-device", "drover-engine", "drover-server"] {
        assert_eq!(line_of(absent), None);
    }
    // Only its feature `web` runs Node.js.
    assert!(line_of("drover-console").unwrap().ends_with("[]"), "{tree}");
}
