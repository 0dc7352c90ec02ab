//! Holds the crate's modules, and the layers of `change`, to an order in which none imports a later
//! one.

use std::{
    fs,
    path::{Path, PathBuf},
};

const MODULES: &[&str] = &[
    "wire",
    "masks",
    "options",
    "protected",
    "trial",
    "task",
    "files",
    "validators",
    "command",
    "change/record",
    "change/inspect",
    "change/context",
    "change/drift",
    "change/steps",
    "change/flow",
    "change",
    "look",
    "transfer",
    "supervisor",
    "launcher",
    "executor",
    "agent",
    "cleanup",
    "command_line",
    "setup",
];

/// Gives the place in the order of the first module that a path is in.
fn rank(path: &Path) -> Option<usize> {
    MODULES.iter().position(|module| path.starts_with(module))
}

fn source_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(source_files(&path));
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            files.push(path);
        }
    }
    files
}

/// Lists what the `use` items in the text of `module` name within this crate.
fn imports(module: &Path, text: &str) -> Vec<PathBuf> {
    let mut imports = Vec::new();
    for item in text.split("\nuse ").skip(1) {
        let tree = item.split(';').next().unwrap();
        // The last of these is the path before the innermost open brace.
        let mut prefixes = vec![PathBuf::new()];
        for piece in tree.split_inclusive(['{', '}', ',']) {
            let mut path = prefixes.last().unwrap().clone();
            for name in piece.trim_end_matches(['{', '}', ',']).trim().split("::") {
                match name {
                    "super" if path.as_os_str().is_empty() => {
                        path = Path::new("crate").join(module.parent().unwrap())
                    }
                    "super" => {
                        path.pop();
                    }
                    name => path.push(name),
                }
            }
            if piece.ends_with('{') {
                prefixes.push(path);
                continue;
            }
            if !piece.trim_end_matches(['}', ',']).trim().is_empty()
                && let Ok(within) = path.strip_prefix("crate")
            {
                imports.push(within.to_owned());
            }
            if piece.ends_with('}') {
                prefixes.pop();
            }
        }
    }
    imports
}

#[test]
fn no_module_imports_a_later_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut checked = 0;
    for file in source_files(&source) {
        let mut module = file.strip_prefix(&source).unwrap().with_extension("");
        if module.ends_with("mod") {
            module.pop();
        }
        if ["lib", "layers", "fake_services"]
            .iter()
            .any(|name| module == Path::new(name))
        {
            continue;
        }
        let own = rank(&module).unwrap_or_else(|| panic!("add {module:?} to MODULES"));
        for import in imports(&module, &fs::read_to_string(&file).unwrap()) {
            assert!(
                rank(&import).is_some_and(|other| other <= own),
                "{module:?} must not import {import:?}"
            );
            checked += 1;
        }
    }
    assert!(checked > 100, "only {checked} imports were found");
}
