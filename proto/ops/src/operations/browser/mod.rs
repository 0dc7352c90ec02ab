//! The operations that a device serves, under Kelpie's method and parameter names.
//!
//! Each is a type that implements [`Method`]. They are declared in `methods/`.

mod common;
pub mod control;
mod method;
mod methods;
pub mod sandbox;
pub mod secrets;
pub mod typed;
mod verify;

pub use common::*;
pub(super) use method::page_permissions;
pub use method::{Access, Method};
pub use methods::*;
pub use verify::{VERIFY, Verify};

use super::{Call, Operation};

/// The longest `timeout` of a browser method.
pub const MAX_TIMEOUT_MS: i64 = 120_000;
/// As a `tabId`, it names whichever tab is active on each device.
pub const ACTIVE_TAB: &str = "active";

/// A device adds this parameter to a call that comes by Kelpie's own protocol, whose contract has
/// looser rules for selectors. Drover's client sets it to false there, and so keeps Drover's rules.
pub const KELPIE_MATCHING: &str = "kelpie";

/// The label of a device that is one of Kelpie's apps.
pub const KELPIE_APP: (&str, &str) = ("app", "kelpie");

/// What only Kelpie's own apps can do.
pub static KELPIE_APPS_ONLY: &Group = KELPIE_APP_GROUPS[0];

/// The methods under one heading of the reference page.
pub struct Group {
    pub title: &'static str,
    pub methods: &'static [GroupEntry],
}

pub struct GroupEntry {
    pub operation: Operation,
    /// The fields of its reply, besides `success`.
    pub answers: &'static str,
}

impl Group {
    pub fn operations(&self) -> impl Iterator<Item = &'static Operation> + use<> {
        self.methods.iter().map(|method| &method.operation)
    }
}

/// The methods that a Drover device serves.
pub fn served() -> impl Iterator<Item = &'static Operation> {
    GROUPS.iter().flat_map(|group| group.operations())
}

/// Every method that some kind of device serves.
pub fn methods() -> impl Iterator<Item = &'static Operation> {
    served().chain(KELPIE_APPS_ONLY.operations())
}

pub fn find(name: &str) -> Option<&'static Operation> {
    methods().find(|operation| operation.name == name)
}

/// Whether it is served by a device's own model, or sets that up.
pub fn is_ai(name: &str) -> bool {
    GROUPS
        .iter()
        .filter(|group| group.title == AI_GROUP)
        .flat_map(|group| group.operations())
        .any(|operation| operation.name == name)
}

pub fn takes_selectors(operation: &Operation) -> bool {
    operation
        .params
        .iter()
        .any(|param| ["selector", "hostSelector", "root", "actions"].contains(&param.name))
}

/// A call that says whether a part of a text will do is matched by Drover's rules, whoever makes
/// it.
pub fn with_kelpie_matching(mut call: Call) -> Call {
    if takes_selectors(call.operation) && !call.params.contains_key("partial") {
        call.params.insert(KELPIE_MATCHING.to_owned(), true.into());
    }
    call
}
