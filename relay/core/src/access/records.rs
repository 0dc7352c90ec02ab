//! Roles, grants, tokens and policies are all stored alike, by their kind and a key.

use std::collections::BTreeMap;

use drover_proto::v1::{Grant, Policy, Role, Token};

use super::Access;

pub trait AccessRecord: prost::Message + Default + Sized {
    /// The name under which this kind is stored.
    const KIND: &'static str;

    fn table(access: &Access) -> &BTreeMap<String, Self>;

    fn table_mut(access: &mut Access) -> &mut BTreeMap<String, Self>;
}

macro_rules! access_record {
    ($message:ident, $kind:literal, $field:ident) => {
        impl AccessRecord for $message {
            const KIND: &'static str = $kind;

            fn table(access: &Access) -> &BTreeMap<String, Self> {
                &access.$field
            }

            fn table_mut(access: &mut Access) -> &mut BTreeMap<String, Self> {
                &mut access.$field
            }
        }
    };
}

access_record!(Role, "Role", roles);
access_record!(Grant, "Grant", grants);
access_record!(Token, "Token", tokens);
access_record!(Policy, "Policy", policies);
