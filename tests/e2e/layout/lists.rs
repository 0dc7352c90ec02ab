//! A type that is in no list compiles, and does nothing. The compiler cannot say so, since it is
//! public.

use std::{fs, path::PathBuf};

use syn::{Item, Type};

fn source(path: &str) -> PathBuf {
    PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../proto/ops/src")).join(path)
}

fn items(file: PathBuf) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap())
        .unwrap()
        .items
}

/// Fails for each type in the files that implements the trait, and is in no call of the macro.
fn assert_listed(files: Vec<PathBuf>, the_trait: &str, the_macro: &str) {
    let mut types = Vec::new();
    let mut lists = String::new();
    for item in files.into_iter().flat_map(items) {
        match item {
            Item::Impl(block) => {
                if let (Some((_, name, _)), Type::Path(target)) = (&block.trait_, &*block.self_ty)
                    && name.is_ident(the_trait)
                {
                    types.push(target.path.get_ident().unwrap().to_string());
                }
            }
            Item::Macro(call) if call.mac.path.is_ident(the_macro) => {
                lists += &call.mac.tokens.to_string();
            }
            _ => {}
        }
    }
    assert!(types.len() > 10, "only {types:?} implement {the_trait}");
    let listed: Vec<&str> = lists.split(|c: char| !c.is_alphanumeric()).collect();
    types.retain(|name| !listed.contains(&name.as_str()));
    assert!(types.is_empty(), "add {types:?} to `{the_macro}!`");
}

#[test]
fn every_browser_method_is_listed() {
    let folder = fs::read_dir(source("operations/browser/methods")).unwrap();
    let files = folder.map(|entry| entry.unwrap().path()).collect();
    assert_listed(files, "Method", "methods");
}

#[test]
fn every_kind_of_step_is_listed() {
    assert_listed(vec![source("change/steps.rs")], "StepType", "step_kinds");
}
