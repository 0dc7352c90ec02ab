//! No two modules that have the same parent import each other, directly or through others. The
//! exceptions are in [`KNOWN_CYCLES`].
//!
//! A module counts together with its children. What a parent defines itself is open to them all.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree, visit::Visit};

use super::{folder_of, packages};

/// The groups of modules that do import each other, by crate.
const KNOWN_CYCLES: &[(&str, &[&str])] = &[
    // The catalogue lists every operation and step, and their rules are written in its terms.
    (
        "drover-ops",
        &["access", "change", "mask", "operations", "revision"],
    ),
    ("drover-ops", &["change::kinds", "change::steps"]),
    // Running a program needs users, and finding a user from LDAP runs a program.
    (
        "drover-platform",
        &["linux", "processes", "program", "users"],
    ),
    // These are the parts of one browser's state, and each adds methods to `Browser`.
    (
        "drover-device",
        &[
            "browser::events",
            "browser::hidden_tab",
            "browser::leases",
            "browser::partitions",
            "browser::process",
            "browser::shared",
            "browser::start_page",
            "browser::user_data",
        ],
    ),
];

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
fn cycles(root: &Path) -> Vec<(String, String)> {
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
        .map(|(from, to)| (from.join("::"), to.join("::")))
        .collect()
}

#[test]
fn no_other_modules_import_each_other() {
    let mut found = Vec::new();
    let mut unused: BTreeSet<_> = KNOWN_CYCLES.iter().collect();
    for package in packages() {
        let name = package["name"].as_str().unwrap();
        let roots = ["src/lib.rs", "src/main.rs"].map(|root| folder_of(&package).join(root));
        for (from, to) in roots
            .iter()
            .filter(|root| root.exists())
            .flat_map(|root| cycles(root))
        {
            let known = KNOWN_CYCLES.iter().find(|(package, modules)| {
                *package == name
                    && modules.contains(&from.as_str())
                    && modules.contains(&to.as_str())
            });
            match known {
                Some(known) => {
                    unused.remove(known);
                }
                None => found.push(format!("{name}: {from} -> {to}")),
            }
        }
    }
    assert!(
        found.is_empty(),
        "these imports form cycles; move what both sides need into a module beneath them:\n{}",
        found.join("\n")
    );
    assert!(
        unused.is_empty(),
        "these cycles are gone, so take them off the list: {unused:?}"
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
    assert_eq!(
        cycles(&folder.path().join("lib.rs")),
        [("a".into(), "b".into()), ("b".into(), "a".into())]
    );
}
