//! No two modules that have the same parent import each other, directly or through others.
//!
//! A module counts together with its children. What a parent defines itself is open to them all.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree, visit::Visit};

use super::{folder_of, packages};

/// A path from the crate's root, such as `["change", "apply"]`.
type ModulePath = Vec<String>;

#[derive(Default)]
struct Imports {
    /// The module that is being read.
    current: ModulePath,
    modules: BTreeSet<ModulePath>,
    /// Each path that is mentioned, with the module that mentions it.
    mentions: Vec<(ModulePath, ModulePath)>,
    /// What each name that a module imports stands for.
    aliases: BTreeMap<ModulePath, ModulePath>,
}

impl Imports {
    /// Reads a module's source, and then that of its children from `folder`.
    fn read(&mut self, file: &Path, folder: &Path) {
        let source = syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap();
        self.modules.insert(self.current.clone());
        for item in &source.items {
            let Item::Mod(child) = item else {
                self.visit_item(item);
                continue;
            };
            if child.content.is_some() || child.ident == "tests" {
                continue;
            }
            let name = child.ident.to_string();
            let child_folder = folder.join(&name);
            let mut child_file = folder.join(format!("{name}.rs"));
            if !child_file.exists() {
                child_file = child_folder.join("mod.rs");
            }
            self.current.push(name);
            self.read(&child_file, &child_folder);
            self.current.pop();
        }
    }

    /// Notes a path as it is written in the current module, and returns it as from the root.
    fn mention(&mut self, written: &[String]) -> ModulePath {
        let mut path = self.current.clone();
        for segment in written {
            match segment.as_str() {
                "crate" => path.clear(),
                "super" => path.truncate(path.len() - 1),
                "self" => {}
                _ => path.push(segment.clone()),
            }
        }
        self.mentions.push((self.current.clone(), path.clone()));
        path
    }

    fn mention_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let joined = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (name, alias) = match tree {
            UseTree::Path(path) => return self.mention_tree(&joined(&path.ident), &path.tree),
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.mention_tree(prefix, tree);
                }
                return;
            }
            UseTree::Glob(_) => {
                self.mention(prefix);
                return;
            }
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        let target = self.mention(&joined(name));
        let alias = [&self.current[..], &[alias.to_string()]].concat();
        if !self.modules.contains(&alias) {
            self.aliases.insert(alias, target);
        }
    }

    /// The imports between modules that have the same parent.
    fn between_siblings(&self) -> BTreeSet<(ModulePath, ModulePath)> {
        let mut arrows = BTreeSet::new();
        for (from, mentioned) in &self.mentions {
            // A parent may have re-exported the name from one of its children.
            let re_export = (1..=mentioned.len())
                .filter(|&length| !self.modules.contains(&mentioned[..length]))
                .find_map(|length| self.aliases.get(&mentioned[..length]));
            let to = re_export.unwrap_or(mentioned);
            let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (from.get(..=shared), to.get(..=shared))
                && self.modules.contains(to)
            {
                arrows.insert((from.to_vec(), to.to_vec()));
            }
        }
        arrows
    }
}

impl Visit<'_> for Imports {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.mention_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let written: Vec<String> = path
            .segments
            .iter()
            .map(|it| it.ident.to_string())
            .collect();
        if written[0] == "crate" || written[0] == "super" {
            self.mention(&written);
        }
        syn::visit::visit_path(self, path);
    }

    // `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// The imports that lie on a cycle, or between two, in the crate whose root is this file.
fn cycles(root: &Path) -> Vec<String> {
    let mut imports = Imports::default();
    imports.read(root, root.parent().unwrap());
    let mut arrows = imports.between_siblings();
    loop {
        let before = arrows.clone();
        arrows.retain(|(from, to)| {
            before.iter().any(|(_, end)| end == from) && before.iter().any(|(start, _)| start == to)
        });
        if arrows.len() == before.len() {
            break;
        }
    }
    arrows
        .iter()
        .map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::")))
        .collect()
}

#[test]
fn no_modules_import_each_other() {
    let mut found = Vec::new();
    for package in packages() {
        for root in ["src/lib.rs", "src/main.rs"] {
            let root = folder_of(&package).join(root);
            if root.exists() {
                let name = package["name"].as_str().unwrap();
                found.extend(cycles(&root).iter().map(|it| format!("{name}: {it}")));
            }
        }
    }
    assert!(
        found.is_empty(),
        "these imports form cycles; move what both sides need into a module beneath them:\n{}",
        found.join("\n")
    );
}

#[test]
fn a_cycle_is_found_through_a_child_and_a_re_export() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    for (file, source) in [
        ("lib.rs", "mod a; mod b; mod c; pub use a::A;"),
        ("a.rs", "use crate::{b::B, c}; pub struct A;"),
        ("b/mod.rs", "mod inner; pub struct B;"),
        ("b/inner.rs", "pub(super) fn f(_: super::super::A) {}"),
        ("c.rs", ""),
    ] {
        fs::write(folder.path().join(file), source).unwrap();
    }
    assert_eq!(cycles(&folder.path().join("lib.rs")), ["a -> b", "b -> a"]);
}
