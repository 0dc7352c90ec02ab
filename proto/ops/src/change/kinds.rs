//! What each kind of step must declare, and the rules that read those declarations.

use drover_proto::v1::PermissionClass;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{
    STEP_KINDS, placeholders::Placeholder, placeholders_of, steps::CommonFields, texts_in,
};
use crate::{
    access::Permission,
    operations::{Param, ParamList, Params, ParamsExt, Revision},
};

/// A kind of step. The type's fields are the step's, and their doc comments are their help. The
/// first is what the step acts on.
///
/// ```
/// use drover_ops::{access::Permission, change::StepType, operations::{Params, Revision}};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Hostname {
///     /// What to call the machine
///     hostname: String,
/// }
///
/// impl StepType for Hostname {
///     const NAME: &str = "hostname";
///     const HELP: &str = "Set the name of the machine";
///     const COULD_SHOW_PRIVATE: bool = false;
///     const REVISION: Revision = Revision::Any;
///
///     fn permissions(_: &Params) -> Vec<Permission> {
///         Vec::new()
///     }
/// }
/// ```
///
/// No item has a default, so this does not compile:
///
/// ```compile_fail,E0046
/// # use drover_ops::{change::StepType, operations::Revision};
/// # #[derive(serde::Deserialize, schemars::JsonSchema)]
/// # struct Hostname {}
/// impl StepType for Hostname {
/// #   const NAME: &str = "hostname";
/// #   const HELP: &str = "Set the name of the machine";
/// #   const COULD_SHOW_PRIVATE: bool = false;
/// #   const REVISION: Revision = Revision::Any;
///     // No permissions.
/// }
/// ```
pub trait StepType: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const HELP: &str;
    /// Whether its preview could show a file that only some of a node's users may read.
    const COULD_SHOW_PRIVATE: bool;
    const REVISION: Revision;

    /// What it needs besides the permission `change`. A `validate` command and a secret's
    /// placeholder need their own permissions in a step of any kind.
    fn permissions(step: &Params) -> Vec<Permission>;
}

/// A [`StepType`] as a value. Checks, the plan reader and the reference page are made from it.
#[derive(Debug)]
pub struct StepKind {
    pub name: &'static str,
    pub help: &'static str,
    /// The first is what the step acts on.
    pub fields: &'static ParamList,
    could_show_private: bool,
    revision: Revision,
    permissions: fn(&Params) -> Vec<Permission>,
}

/// The fields that a step of any kind takes.
pub static COMMON_FIELDS: ParamList = ParamList::of::<CommonFields>();

impl StepKind {
    pub(super) const fn of<T: StepType>(fields: &'static ParamList) -> Self {
        Self {
            name: T::NAME,
            help: T::HELP,
            fields,
            could_show_private: T::COULD_SHOW_PRIVATE,
            revision: T::REVISION,
            permissions: T::permissions,
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        STEP_KINDS.iter().find(|kind| kind.name == name)
    }

    /// Its own fields, and then the common ones.
    pub fn all_fields(&self) -> impl Iterator<Item = &'static Param> + use<> {
        self.fields.iter().chain(COMMON_FIELDS.iter())
    }

    pub fn field(&self, name: &str) -> Option<&'static Param> {
        self.all_fields().find(|field| field.name == name)
    }
}

fn kind_of(step: &Params) -> Option<&'static StepKind> {
    StepKind::named(step.text("step"))
}

/// A step of an unknown kind adds nothing of its own, since it is refused before it is sent.
pub(super) fn permissions(step: &Params) -> Vec<Permission> {
    let mut permissions = kind_of(step).map_or_else(Vec::new, |kind| (kind.permissions)(step));
    if !["", "none"].contains(&step.text("validate")) {
        permissions.push(Permission::controlling(PermissionClass::Command, ""));
    }
    let is_secret = |placeholder: &Placeholder<'_>| matches!(placeholder, Placeholder::Secret(_));
    if placeholders_of(step).iter().any(is_secret) {
        permissions.push(Permission::of(PermissionClass::Secrets));
    }
    permissions
}

pub(super) fn could_show_private(step: &Params) -> bool {
    kind_of(step).is_none_or(|kind| kind.could_show_private)
}

pub(super) fn revision(step: &Params) -> u32 {
    kind_of(step)
        .map_or(Revision::One, |kind| kind.revision)
        .needed(step)
}

/// Describes a step in a few words, such as `service reload nginx`.
pub fn headline(step: &Params) -> String {
    let subject = kind_of(step).and_then(|kind| step.get(kind.fields.first()?.name));
    let mut words = vec![step.text("step")];
    words.extend(
        [step.get("action"), subject]
            .into_iter()
            .flatten()
            .flat_map(texts_in),
    );
    words.join(" ")
}
