//! What each operation must declare, and the entry in the catalogue that is made from that.

use drover_proto::v1::{Kind, Problem};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ParamList, Params};
use crate::access::Permission;

/// An operation. The type's fields are its parameters, and their doc comments are their help.
///
/// Nothing that guards a node has a default. The rules read parameters as they were given, and not
/// the type, so that they cannot fail, need no copy of a large change, and can also judge a
/// script's steps before those are checked.
///
/// A browser method implements the shorter [`super::browser::Method`] instead.
pub trait OperationType: DeserializeOwned + JsonSchema {
    const NAME: &str;
    /// One line. It is no doc comment, so that the CLI can list operations without building their
    /// schemas.
    const HELP: &str;
    /// The kind of node that serves it.
    const KIND: Kind;
    const EFFECT: Effect;
    const MODEL_SCOPE: ModelScope;
    const HIDES: &[Hidden];
    const SUMMARY: Summary;
    const REVISION: Revision;
    const STREAM: Stream = Stream::None;
    /// Whether its body may be as large as a change's.
    const CARRIES_FILES: bool = false;

    /// What its caller needs on each node. [`crate::access::needs`] adds the right to the secrets
    /// that [`Self::HIDES`] lets it name.
    fn permissions(params: &Params) -> Vec<Permission>;

    /// Whether its result could show something that only some of a node's users may read.
    fn could_show_private(params: &Params) -> bool;

    /// Checks what the schema cannot, whenever a call is made or decoded.
    fn check_params(_: &Params) -> Result<(), Problem> {
        Ok(())
    }
}

/// Whether a call can change anything. One that can is journalled durably before it starts, and is
/// refused by a read-only node.
#[derive(Debug, Clone, Copy)]
pub enum Effect {
    Reads,
    Mutates,
    MutatesIf(fn(&Params) -> bool),
}

impl Effect {
    pub fn mutates(self, params: &Params) -> bool {
        match self {
            Self::Reads => false,
            Self::Mutates => true,
            Self::MutatesIf(mutates) => mutates(params),
        }
    }
}

/// How far a call reaches when a model that has tabs of its own makes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ModelScope {
    /// It reaches nothing but those tabs.
    OwnTabs,
    /// The same, unless its keys or buttons could paste, since all tabs share one clipboard.
    OwnTabsUnlessPasting,
    /// It acts on those tabs or on their store, and also reaches what a person should agree to
    /// first, such as a sign-in.
    OwnTabsAndBeyond,
    /// It acts on what the node keeps for its people.
    WholeNode,
}

/// One thing that is kept out of a job's history.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    /// The text that it enters may name secrets, whose values travel beside the job.
    EnteredSecrets,
    /// Its `env` may name secrets in the same way.
    EnvSecrets,
    /// This parameter's text becomes a secret that lasts for one job.
    Param(&'static str),
    /// So does the `value` of each of its `cookies`.
    CookieValues,
    /// So does whatever the methods among its `actions` hide, and the text of a sensitive one.
    InSteps,
    /// The cookies' values in its result go only to whoever waits for it.
    CookiesInResult,
    /// So does what its result quotes of a page's traffic, where a typed password may be.
    TrafficInResult,
    /// The text at this path of parameters, such as `request/params/text`, goes into a page.
    /// History has dots in its place, and so has no summary of it.
    Typed(&'static str),
    /// The summary of a call that mutates never shows this parameter.
    FromSummary(&'static str),
}

/// How listings and the audit log describe a call.
#[derive(Debug, Clone, Copy)]
pub enum Summary {
    /// The name and the first parameter that is given. Later ones, such as a field's value or the
    /// environment, are more often secret.
    FirstParam,
    /// The name and these words.
    Words(fn(&Params) -> Vec<&str>),
    /// This text alone.
    Text(fn(&Params) -> String),
}

/// The lowest [revision](crate::revision) of an agent that may be sent a call.
#[derive(Debug, Clone, Copy)]
pub enum Revision {
    /// Every agent that knows the operation serves it safely.
    Any,
    One,
    OneIf(fn(&Params) -> bool),
}

/// Whether its bytes travel on a stream of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    None,
    /// It makes sense for only one node at a time.
    OneNode,
    ManyNodes,
}

/// An [`OperationType`] as a value, for code that learns of the operation at run time.
#[derive(Debug)]
pub struct Operation {
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
    pub params: &'static ParamList,
    pub mutates: fn(&Params) -> bool,
    pub(crate) permissions: fn(&Params) -> Vec<Permission>,
    pub(crate) could_show_private: fn(&Params) -> bool,
    pub(crate) model_scope: ModelScope,
    pub(crate) hides: &'static [Hidden],
    pub(crate) summary: Summary,
    pub(crate) revision: Revision,
    pub(crate) stream: Stream,
    pub(crate) carries_files: bool,
    pub(crate) check_params: fn(&Params) -> Result<(), Problem>,
}

impl Operation {
    pub(crate) const fn of<T: OperationType>(params: &'static ParamList) -> Self {
        Self {
            name: T::NAME,
            kind: T::KIND,
            help: T::HELP,
            params,
            mutates: |params| T::EFFECT.mutates(params),
            permissions: T::permissions,
            could_show_private: T::could_show_private,
            model_scope: T::MODEL_SCOPE,
            hides: T::HIDES,
            summary: T::SUMMARY,
            revision: T::REVISION,
            stream: T::STREAM,
            carries_files: T::CARRIES_FILES,
            check_params: T::check_params,
        }
    }

    /// Its parameters as a JSON Schema, in the plain form that every MCP client reads.
    pub fn schema(&self) -> Value {
        self.params.schema()
    }

    /// The help of the flag that stands for a parameter.
    pub fn help_for(&self, name: &str) -> &'static str {
        self.params
            .named(name)
            .expect("each flag is a declared parameter")
            .help
    }
}

/// The [`Operation`] of a type. It is a macro because a function cannot have a `static` for each
/// type.
macro_rules! entry {
    ($operation:ty) => {{
        static PARAMS: $crate::operations::ParamList =
            $crate::operations::ParamList::of::<$operation>();
        $crate::operations::Operation::of::<$operation>(&PARAMS)
    }};
}
pub(crate) use entry;

/// Declares an enum with one [`OperationType`] in each variant, for an executor to match on.
macro_rules! operation_enum {
    ($(#[$doc:meta])* pub enum $name:ident { $($variant:ident($operation:ty),)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone)]
        pub enum $name {
            $($variant($operation),)*
        }

        impl $name {
            pub const NAMES: &[&str] =
                &[$(<$operation as $crate::operations::OperationType>::NAME,)*];

            /// Reads the parameters as they are now, so fill secrets in first. A call of any other
            /// operation is `unsupported`.
            pub fn from_call(
                call: &$crate::operations::Call,
            ) -> Result<Self, drover_proto::v1::Problem> {
                match call.operation.name {
                    $(<$operation as $crate::operations::OperationType>::NAME => {
                        call.parse().map(Self::$variant)
                    })*
                    other => Err($crate::operations::not_served(other)),
                }
            }
        }
    };
}
pub(crate) use operation_enum;
