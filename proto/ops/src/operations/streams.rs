//! The operations whose bytes travel on a stream of their own: shells, copies, forwards and views.

use drover_proto::v1::{Kind, PermissionClass, Problem};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Effect, Hidden, ModelScope, Operation, OperationType, Params, ParamsExt, Revision, Stream,
    Summary,
    browser::{Access, page_permissions},
    entry,
};
use crate::access::Permission;

const MAX_PATH_BYTES: usize = 4095;
const MAX_PATHS: usize = 1000;
const MAX_HOST_BYTES: usize = 253;
const MAX_TERM_BYTES: usize = 64;
const MAX_LINGER_MS: i64 = 86_400_000;

pub static SHELL: Operation = entry!(Shell);
pub static UPLOAD: Operation = entry!(Upload);
pub static DOWNLOAD: Operation = entry!(Download);
pub static FORWARD: Operation = entry!(Forward);
pub static LISTEN: Operation = entry!(Listen);
pub static VIEW: Operation = entry!(View);

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Shell {
    /// Run this instead of the login shell; one word is a shell script
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub argv: Vec<String>,
    /// Act as this user, by name or number; the agent must be root
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The kind of terminal, as TERM names it
    #[serde(skip_serializing_if = "Option::is_none")]
    pub term: Option<String>,
    /// End the shell once nobody has been attached for this long; 15m unless given
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1000, max = MAX_LINGER_MS))]
    pub linger_ms: Option<u64>,
}

impl OperationType for Shell {
    const NAME: &str = "shell";
    const HELP: &str = "Open a recorded terminal on one server";
    const KIND: Kind = Kind::Server;
    const EFFECT: Effect = Effect::Mutates;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const SUMMARY: Summary = Summary::Words(summary_words);
    const REVISION: Revision = Revision::Any;
    const STREAM: Stream = Stream::OneNode;

    fn permissions(params: &Params) -> Vec<Permission> {
        vec![Permission::controlling(
            PermissionClass::Shell,
            params.text("user"),
        )]
    }

    fn could_show_private(_: &Params) -> bool {
        false
    }

    fn check_params(params: &Params) -> Result<(), Problem> {
        let shell = Self::deserialize(params).map_err(Problem::invalid)?;
        for word in &shell.argv {
            refuse_nul(word)?;
        }
        check_user(shell.user.as_deref())?;
        if shell.term.is_some_and(|term| !is_term(&term)) {
            return Err(Problem::invalid(
                "`term` must be a terminal's name, such as xterm-256color",
            ));
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    /// On the node; a relative one starts at the user's home
    pub path: String,
    /// What to call the copy if `path` is a folder
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Act as this user, by name or number; the agent must be root
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Also write files that could cut a node off
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_protected: bool,
    /// Refuse the copy if it would replace anything
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_existing: bool,
    /// Read a leading ~NAME as that user's home and, in a download, expand wildcards
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expand: bool,
}

impl OperationType for Upload {
    const NAME: &str = "upload";
    const HELP: &str = "Copy a file or a folder to servers";
    const KIND: Kind = Kind::Server;
    const EFFECT: Effect = Effect::Mutates;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const SUMMARY: Summary = Summary::Words(summary_words);
    const REVISION: Revision = Revision::Any;
    const STREAM: Stream = Stream::ManyNodes;

    fn permissions(params: &Params) -> Vec<Permission> {
        let mut permissions = vec![Permission::controlling(
            PermissionClass::Copy,
            params.text("user"),
        )];
        if params.flag("allow_protected") {
            permissions.push(Permission::of(PermissionClass::Protected));
        }
        permissions
    }

    fn could_show_private(_: &Params) -> bool {
        false
    }

    fn check_params(params: &Params) -> Result<(), Problem> {
        let upload = Self::deserialize(params).map_err(Problem::invalid)?;
        check_user(upload.user.as_deref())?;
        check_path(&upload.path)?;
        if upload
            .name
            .is_some_and(|name| !is_file_name(name.as_bytes()))
        {
            return Err(Problem::invalid(
                "`name` must be one file's name, without a slash",
            ));
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Download {
    /// On the node; a relative one starts at the user's home
    pub path: String,
    /// Act as this user, by name or number; the agent must be root
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Read a leading ~NAME as that user's home and, in a download, expand wildcards
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expand: bool,
    /// Other paths to copy along with `path`; needs `together`
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_paths: Vec<String>,
    /// Send all that is named as the content of one folder
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub together: bool,
}

impl OperationType for Download {
    // Plain `download` is a browser method.
    const NAME: &str = "download-files";
    const HELP: &str = "Copy a file or a folder from servers";
    const KIND: Kind = Kind::Server;
    const EFFECT: Effect = Effect::Reads;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const SUMMARY: Summary = Summary::Words(summary_words);
    const REVISION: Revision = Revision::Any;
    const STREAM: Stream = Stream::ManyNodes;

    fn permissions(params: &Params) -> Vec<Permission> {
        vec![Permission {
            user: params.text("user").to_owned(),
            ..Permission::of(PermissionClass::Copy)
        }]
    }

    fn could_show_private(_: &Params) -> bool {
        false
    }

    fn check_params(params: &Params) -> Result<(), Problem> {
        let download = Self::deserialize(params).map_err(Problem::invalid)?;
        check_user(download.user.as_deref())?;
        if download.more_paths.len() >= MAX_PATHS {
            return Err(Problem::invalid(format!(
                "a copy names at most {MAX_PATHS} paths; use a wildcard"
            )));
        }
        check_path(&download.path)?;
        download
            .more_paths
            .iter()
            .try_for_each(|path| check_path(path))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Forward {
    /// Where the node connects to, as HOST:PORT
    pub address: String,
}

impl OperationType for Forward {
    // Plain `forward` is a browser method.
    const NAME: &str = "forward-port";
    const HELP: &str = "Carry the operator's TCP connections to an address that one node can reach";
    const KIND: Kind = Kind::Server;
    const EFFECT: Effect = Effect::Mutates;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const SUMMARY: Summary = Summary::Words(summary_words);
    const REVISION: Revision = Revision::Any;
    const STREAM: Stream = Stream::OneNode;

    fn permissions(_: &Params) -> Vec<Permission> {
        vec![Permission::of(PermissionClass::Forward)]
    }

    fn could_show_private(_: &Params) -> bool {
        false
    }

    fn check_params(params: &Params) -> Result<(), Problem> {
        split_address(params.text("address")).map(drop)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Listen {
    /// Where the node listens, as HOST:PORT; port 0 picks a free one
    pub address: String,
}

impl OperationType for Listen {
    const NAME: &str = "listen";
    const HELP: &str = "Listen on one node, which may also be a device named outright, and carry \
        its TCP connections to the operator";
    const KIND: Kind = Kind::Server;
    const EFFECT: Effect = Effect::Mutates;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const SUMMARY: Summary = Summary::Words(summary_words);
    const REVISION: Revision = Revision::Any;
    const STREAM: Stream = Stream::OneNode;

    fn permissions(_: &Params) -> Vec<Permission> {
        vec![Permission::of(PermissionClass::Forward)]
    }

    fn could_show_private(_: &Params) -> bool {
        false
    }

    fn check_params(params: &Params) -> Result<(), Problem> {
        split_address(params.text("address")).map(drop)
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct View {
    /// Also take mouse and keyboard
    pub control: bool,
    /// Also show the tab's console messages and requests
    pub logs: bool,
    /// Of a picture, in pixels; 1280 unless given
    #[schemars(range(min = View::MIN_WIDTH, max = 1920))]
    pub max_width: u32,
    /// At most this many pictures a second; 20 unless given
    #[schemars(range(min = 1, max = 30))]
    pub fps: u32,
}

impl View {
    pub const MIN_WIDTH: u32 = 160;
}

impl Default for View {
    fn default() -> Self {
        Self {
            control: false,
            logs: false,
            max_width: 1280,
            fps: 20,
        }
    }
}

impl OperationType for View {
    const NAME: &str = "view";
    const HELP: &str = "Show the active tab of devices live, as the console does";
    const KIND: Kind = Kind::Device;
    const EFFECT: Effect = Effect::MutatesIf(|params| params.flag("control"));
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const SUMMARY: Summary = Summary::Words(summary_words);
    const REVISION: Revision = Revision::Any;
    const STREAM: Stream = Stream::ManyNodes;

    fn permissions(params: &Params) -> Vec<Permission> {
        page_permissions(Self::EFFECT, Access::Page, params)
    }

    fn could_show_private(_: &Params) -> bool {
        false
    }
}

/// Gives the words after the name in a summary such as `upload /etc/app app.conf as deploy`.
fn summary_words(params: &Params) -> Vec<&str> {
    let mut words = vec![
        params.text("path"),
        params.text("name"),
        params.text("address"),
    ];
    words.extend(params.texts("more_paths"));
    if params.contains_key("user") {
        words.extend(["as", params.text("user")]);
    }
    if params.flag("control") {
        words.push("with control");
    }
    words.extend(params.texts("argv"));
    words
}

fn refuse_nul(word: &str) -> Result<(), Problem> {
    if word.contains('\0') {
        return Err(Problem::invalid(
            "a command or a user cannot contain a NUL character; remove it",
        ));
    }
    Ok(())
}

fn check_user(user: Option<&str>) -> Result<(), Problem> {
    match user {
        Some("") => Err(Problem::invalid(
            "the user is empty (is a variable unset?); name one or leave it out",
        )),
        Some(user) => refuse_nul(user),
        None => Ok(()),
    }
}

fn check_path(path: &str) -> Result<(), Problem> {
    if path.len() > MAX_PATH_BYTES || path.contains('\0') {
        return Err(Problem::invalid(format!(
            "a path has at most {MAX_PATH_BYTES} bytes, and no NUL"
        )));
    }
    Ok(())
}

pub fn is_term(name: &str) -> bool {
    (1..=MAX_TERM_BYTES).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
}

/// Splits `~NAME/rest` into the name, which is empty for one's own home, and the rest.
pub fn split_home(path: &str) -> Option<(&str, &str)> {
    let after_tilde = path.strip_prefix('~')?;
    let (name, rest) = after_tilde.split_once('/').unwrap_or((after_tilde, ""));
    Some((name, rest.trim_start_matches('/')))
}

/// Whether this, joined to a folder, names something directly in it.
pub fn is_file_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&0)
}

/// Reads `HOST:PORT`, in which an IPv6 address has brackets.
pub fn split_address(address: &str) -> Result<(&str, u16), Problem> {
    host_and_port(address).ok_or_else(|| {
        Problem::invalid(format!(
            "{address:.80?} is not an address; write HOST:PORT, such as localhost:5432 or [::1]:80"
        ))
    })
}

fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let host = match host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        Some(in_brackets) => in_brackets,
        None if host.contains(':') => return None,
        None => host,
    };
    let is_host = (1..=MAX_HOST_BYTES).contains(&host.len())
        && host
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-:%".contains(c));
    is_host.then_some((host, port.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::operations::Call;

    #[test]
    fn an_address_is_a_host_and_a_port() {
        assert_eq!(split_address("db.internal:5432"), Ok(("db.internal", 5432)));
        assert_eq!(split_address("[::1]:80"), Ok(("::1", 80)));
        for bad in [
            "", "db", ":80", "db:", "db:65536", "::1:80", "a b:80", "[]:80",
        ] {
            assert!(split_address(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_summary_names_the_path_and_the_user() {
        let call = Call::of(
            &UPLOAD,
            &json!({"path": "/srv", "name": "app", "user": "deploy"}),
        )
        .unwrap();
        assert_eq!(call.summary(), "upload /srv app as deploy");
        assert_eq!(
            Call::of(&SHELL, &json!({"term": "xterm"}))
                .unwrap()
                .summary(),
            "shell"
        );
        assert!(Call::of(&UPLOAD, &json!({"path": "/srv", "name": "../etc"})).is_err());
    }
}
