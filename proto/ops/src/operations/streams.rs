//! The operations whose bytes travel on a stream of their own: shells, copies, forwards and views.

use drover_proto::v1::{Kind, Problem};
use serde::{Deserialize, Serialize};

use super::{Call, Operation, Param, Shape};

const MAX_PATH_BYTES: usize = 4095;
const MAX_PATHS: usize = 1000;
const MAX_HOST_BYTES: usize = 253;
const MAX_TERM_BYTES: usize = 64;
const MAX_LINGER_MS: i64 = 86_400_000;

const USER: Param = Param::optional(
    "user",
    Shape::Text,
    "Act as this user, by name or number; the agent must be root",
);
const PATH: Param = Param::required(
    "path",
    Shape::Text,
    "On the node; a relative one starts at the user's home",
);
const EXPAND: Param = Param::optional(
    "expand",
    Shape::Flag,
    "Read a leading ~NAME as that user's home and, in a download, expand wildcards",
);

pub static SHELL: Operation = Operation {
    name: "shell",
    kind: Kind::Server,
    mutates: |_| true,
    help: "Open a recorded terminal on one server",
    params: &[
        Param::optional(
            "argv",
            Shape::TextList,
            "Run this instead of the login shell; one word is a shell script",
        ),
        USER,
        Param::optional(
            "term",
            Shape::Text,
            "The kind of terminal, as TERM names it",
        ),
        Param::optional(
            "linger_ms",
            Shape::Integer {
                min: 1000,
                max: MAX_LINGER_MS,
            },
            "End the shell once nobody has been attached for this long; 15m unless given",
        ),
    ],
};

pub static UPLOAD: Operation = Operation {
    name: "upload",
    kind: Kind::Server,
    mutates: |_| true,
    help: "Copy a file or a folder to servers",
    params: &[
        PATH,
        Param::optional(
            "name",
            Shape::Text,
            "What to call the copy if `path` is a folder",
        ),
        USER,
        Param::optional(
            "allow_protected",
            Shape::Flag,
            "Also write files that could cut a node off",
        ),
        Param::optional(
            "keep_existing",
            Shape::Flag,
            "Refuse the copy if it would replace anything",
        ),
        EXPAND,
    ],
};

/// Plain `download` and `forward` are browser methods.
pub static DOWNLOAD: Operation = Operation {
    name: "download-files",
    kind: Kind::Server,
    mutates: |_| false,
    help: "Copy a file or a folder from servers",
    params: &[
        PATH,
        USER,
        EXPAND,
        Param::optional(
            "more_paths",
            Shape::TextList,
            "Other paths to copy along with `path`; needs `together`",
        ),
        Param::optional(
            "together",
            Shape::Flag,
            "Send all that is named as the content of one folder",
        ),
    ],
};

pub static FORWARD: Operation = Operation {
    name: "forward-port",
    kind: Kind::Server,
    mutates: |_| true,
    help: "Carry the operator's TCP connections to an address that one node can reach",
    params: &[Param::required(
        "address",
        Shape::Text,
        "Where the node connects to, as HOST:PORT",
    )],
};

pub static LISTEN: Operation = Operation {
    name: "listen",
    kind: Kind::Server,
    mutates: |_| true,
    help: "Listen on one node, which may also be a device named outright, and carry its TCP \
           connections to the operator",
    params: &[Param::required(
        "address",
        Shape::Text,
        "Where the node listens, as HOST:PORT; port 0 picks a free one",
    )],
};

pub static VIEW: Operation = Operation {
    name: "view",
    kind: Kind::Device,
    mutates: |params| params.get("control").is_some_and(|flag| flag == true),
    help: "Show the active tab of devices live, as the console does",
    params: &[
        Param::optional("control", Shape::Flag, "Also take mouse and keyboard"),
        Param::optional(
            "logs",
            Shape::Flag,
            "Also show the tab's console messages and requests",
        ),
        Param::optional(
            "max_width",
            Shape::Integer {
                min: View::MIN_WIDTH as i64,
                max: 1920,
            },
            "Of a picture, in pixels; 1280 unless given",
        ),
        Param::optional(
            "fps",
            Shape::Integer { min: 1, max: 30 },
            "At most this many pictures a second; 20 unless given",
        ),
    ],
};

pub static ALL: [&Operation; 6] = [&SHELL, &UPLOAD, &DOWNLOAD, &FORWARD, &LISTEN, &VIEW];

/// The parameters of [`VIEW`].
#[derive(Debug, Clone, Deserialize)]
#[serde(default)]
pub struct View {
    pub control: bool,
    pub logs: bool,
    pub max_width: u32,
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

/// The parameters of [`SHELL`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Shell {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub argv: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub term: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub linger_ms: Option<u64>,
}

/// The parameters of [`UPLOAD`] and [`DOWNLOAD`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Transfer {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_protected: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub expand: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub more_paths: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub together: bool,
}

/// The parameters of [`FORWARD`] and [`LISTEN`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tunnel {
    pub address: String,
}

impl Call {
    pub fn is_stream(&self) -> bool {
        ALL.iter()
            .any(|operation| operation.name == self.operation.name)
    }

    /// Whether it makes sense for only one node at a time.
    pub fn serves_one(&self) -> bool {
        [SHELL.name, FORWARD.name, LISTEN.name].contains(&self.operation.name)
    }

    /// Checks what the declaration's shapes cannot.
    pub(super) fn check_stream(&self) -> Result<(), Problem> {
        let text = |name| self.params.get(name).and_then(|value| value.as_str());
        let words = self
            .params
            .get("argv")
            .and_then(|argv| argv.as_array())
            .into_iter()
            .flatten();
        if words
            .filter_map(|word| word.as_str())
            .chain(text("user"))
            .any(|word| word.contains('\0'))
        {
            return Err(Problem::invalid(
                "a command or a user cannot contain a NUL character; remove it",
            ));
        }
        if text("user") == Some("") {
            return Err(Problem::invalid(
                "the user is empty (is a variable unset?); name one or leave it out",
            ));
        }
        if text("term").is_some_and(|term| !is_term(term)) {
            return Err(Problem::invalid(
                "`term` must be a terminal's name, such as xterm-256color",
            ));
        }
        if self.more_paths().count() >= MAX_PATHS {
            return Err(Problem::invalid(format!(
                "a copy names at most {MAX_PATHS} paths; use a wildcard"
            )));
        }
        if text("path")
            .into_iter()
            .chain(self.more_paths())
            .any(|path| path.len() > MAX_PATH_BYTES || path.contains('\0'))
        {
            return Err(Problem::invalid(format!(
                "a path has at most {MAX_PATH_BYTES} bytes, and no NUL"
            )));
        }
        if text("name").is_some_and(|name| !is_file_name(name.as_bytes())) {
            return Err(Problem::invalid(
                "`name` must be one file's name, without a slash",
            ));
        }
        text("address").map_or(Ok(()), |address| split_address(address).map(drop))
    }

    fn more_paths(&self) -> impl Iterator<Item = &str> {
        let paths = self
            .params
            .get("more_paths")
            .and_then(|paths| paths.as_array());
        paths.into_iter().flatten().filter_map(|path| path.as_str())
    }

    /// Such as `upload /etc/app app.conf as deploy`.
    pub(super) fn stream_words(&self) -> Vec<&str> {
        let text = |name| self.params.get(name).and_then(|value| value.as_str());
        let argv = self
            .params
            .get("argv")
            .and_then(|argv| argv.as_array())
            .into_iter()
            .flatten();
        let user = text("user").into_iter().flat_map(|user| ["as", user]);
        let subject = ["path", "name", "address"].into_iter().filter_map(text);
        subject
            .chain(self.more_paths())
            .chain(user)
            .chain(self.flag("control").then_some("with control"))
            .chain(argv.filter_map(|word| word.as_str()))
            .collect()
    }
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
    let is_host = |host: &str| {
        (1..=MAX_HOST_BYTES).contains(&host.len())
            && host
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-:%".contains(c))
    };
    let parts = address.rsplit_once(':').and_then(|(host, port)| {
        let bare = host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'));
        Some((
            bare.or(Some(host).filter(|host| !host.contains(':')))?,
            port.parse().ok()?,
        ))
    });
    parts.filter(|(host, _)| is_host(host)).ok_or_else(|| {
        Problem::invalid(format!(
            "{address:.80?} is not an address; write HOST:PORT, such as localhost:5432 or [::1]:80"
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
