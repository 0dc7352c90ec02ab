//! What each browser method must declare.

use drover_proto::v1::{Kind, PermissionClass};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{
    access::Permission,
    operations::{Effect, Hidden, ModelScope, OperationType, Params, Revision, Summary},
};

/// A browser method: a short form of [`OperationType`], whose page explains the items.
///
/// ```
/// use drover_ops::operations::{browser::*, *};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct GetTitle {
///     #[serde(flatten)]
///     page: InPage,
/// }
///
/// impl Method for GetTitle {
///     const NAME: &str = "get-title";
///     const HELP: &str = "Read the title of the page";
///     const ANSWERS: &str = "title";
///     const EFFECT: Effect = Effect::Reads;
///     const ACCESS: Access = Access::Page;
///     const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
///     const HIDES: &[Hidden] = &[];
///     const REVISION: Revision = Revision::Any;
/// }
/// ```
///
/// Nothing that guards a device has a default, so none of these compiles:
///
/// ```compile_fail,E0046
/// # use drover_ops::operations::{browser::*, *};
/// # #[derive(serde::Deserialize, schemars::JsonSchema)]
/// # struct GetTitle {}
/// impl Method for GetTitle {
/// #   const NAME: &str = "get-title";
/// #   const HELP: &str = "Read the title of the page";
/// #   const ANSWERS: &str = "title";
/// #   const EFFECT: Effect = Effect::Reads;
///     // No ACCESS.
/// #   const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
/// #   const HIDES: &[Hidden] = &[];
/// #   const REVISION: Revision = Revision::Any;
/// }
/// ```
///
/// ```compile_fail,E0046
/// # use drover_ops::operations::{browser::*, *};
/// # #[derive(serde::Deserialize, schemars::JsonSchema)]
/// # struct GetTitle {}
/// impl Method for GetTitle {
/// #   const NAME: &str = "get-title";
/// #   const HELP: &str = "Read the title of the page";
/// #   const ANSWERS: &str = "title";
///     // No EFFECT.
/// #   const ACCESS: Access = Access::Page;
/// #   const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
/// #   const HIDES: &[Hidden] = &[];
/// #   const REVISION: Revision = Revision::Any;
/// }
/// ```
///
/// ```compile_fail,E0046
/// # use drover_ops::operations::{browser::*, *};
/// # #[derive(serde::Deserialize, schemars::JsonSchema)]
/// # struct GetTitle {}
/// impl Method for GetTitle {
/// #   const NAME: &str = "get-title";
/// #   const HELP: &str = "Read the title of the page";
/// #   const ANSWERS: &str = "title";
/// #   const EFFECT: Effect = Effect::Reads;
/// #   const ACCESS: Access = Access::Page;
///     // No MODEL_SCOPE.
/// #   const HIDES: &[Hidden] = &[];
/// #   const REVISION: Revision = Revision::Any;
/// }
/// ```
///
/// ```compile_fail,E0046
/// # use drover_ops::operations::{browser::*, *};
/// # #[derive(serde::Deserialize, schemars::JsonSchema)]
/// # struct GetTitle {}
/// impl Method for GetTitle {
/// #   const NAME: &str = "get-title";
/// #   const HELP: &str = "Read the title of the page";
/// #   const ANSWERS: &str = "title";
/// #   const EFFECT: Effect = Effect::Reads;
/// #   const ACCESS: Access = Access::Page;
/// #   const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
///     // No HIDES.
/// #   const REVISION: Revision = Revision::Any;
/// }
/// ```
///
/// ```compile_fail,E0046
/// # use drover_ops::operations::{browser::*, *};
/// # #[derive(serde::Deserialize, schemars::JsonSchema)]
/// # struct GetTitle {}
/// impl Method for GetTitle {
/// #   const NAME: &str = "get-title";
/// #   const HELP: &str = "Read the title of the page";
/// #   const ANSWERS: &str = "title";
/// #   const EFFECT: Effect = Effect::Reads;
/// #   const ACCESS: Access = Access::Page;
/// #   const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
/// #   const HIDES: &[Hidden] = &[];
///     // No REVISION.
/// }
/// ```
pub trait Method: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const HELP: &str;
    /// The fields of its reply, besides `success`, for the reference page.
    const ANSWERS: &str;
    /// This also chooses between the permissions `page-read` and `page-act`.
    const EFFECT: Effect;
    const ACCESS: Access;
    const MODEL_SCOPE: ModelScope;
    const HIDES: &[Hidden];
    const REVISION: Revision;
    const CARRIES_FILES: bool = false;
}

/// Whether a method needs the permission `page-cookies`.
#[derive(Debug, Clone, Copy)]
pub enum Access {
    /// It reaches only what a person at the device could see and do.
    Page,
    /// It reaches what signs a person in to a site, or runs scripts, which can.
    Cookies,
    CookiesIf(fn(&Params) -> bool),
}

impl<M: Method> OperationType for M {
    const NAME: &str = M::NAME;
    const HELP: &str = M::HELP;
    const KIND: Kind = Kind::Device;
    const EFFECT: Effect = M::EFFECT;
    const MODEL_SCOPE: ModelScope = M::MODEL_SCOPE;
    const HIDES: &[Hidden] = M::HIDES;
    const SUMMARY: Summary = Summary::FirstParam;
    const REVISION: Revision = M::REVISION;
    const CARRIES_FILES: bool = M::CARRIES_FILES;

    fn permissions(params: &Params) -> Vec<Permission> {
        page_permissions(M::EFFECT, M::ACCESS, params)
    }

    fn could_show_private(_: &Params) -> bool {
        false
    }
}

pub(crate) fn page_permissions(effect: Effect, access: Access, params: &Params) -> Vec<Permission> {
    let class = if effect.mutates(params) {
        PermissionClass::PageAct
    } else {
        PermissionClass::PageRead
    };
    let reaches_cookies = match access {
        Access::Page => false,
        Access::Cookies => true,
        Access::CookiesIf(reaches_cookies) => reaches_cookies(params),
    };
    let mut permissions = vec![Permission::of(class)];
    if reaches_cookies {
        permissions.push(Permission::of(PermissionClass::PageCookies));
    }
    permissions
}

/// Whether a parameter holds JavaScript, such as `expression` or `setupExpression`.
pub(crate) fn has_expression(params: &Params) -> bool {
    params
        .keys()
        .any(|name| name.to_ascii_lowercase().ends_with("expression"))
}
