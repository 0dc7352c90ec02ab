//! Where the endpoints are.

pub(super) const METADATA: &str = "/.well-known/oauth-authorization-server";
pub(super) const AUTHORIZE: &str = "/oauth/authorize";
pub(super) const TOKEN: &str = "/oauth/token";
pub(super) const REVOKE: &str = "/oauth/revoke";
pub(super) const REGISTER: &str = "/oauth/register";
pub(super) const DEVICE: &str = "/oauth/device";
/// This one is short, since people type it.
pub(super) const VERIFICATION: &str = "/device";
pub(super) const PROVIDER_START: &str = "/oauth/provider/start";
pub(crate) const PROVIDER_CALLBACK: &str = "/oauth/provider/callback";
pub(super) const PROVIDER_CONFIRM: &str = "/oauth/provider/confirm";
