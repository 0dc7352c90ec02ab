//! The kinds of step, each declared once. Checks, the plan reader and the reference page derive
//! from this.

use serde_json::Value;

use crate::operations::{Param, Params, Shape};

#[derive(Debug)]
pub struct StepKind {
    pub name: &'static str,
    pub help: &'static str,
    /// The first is what the step acts on.
    pub fields: &'static [Param],
}

pub static COMMON_FIELDS: &[Param] = &[
    Param::optional("name", Shape::Text, "What later steps call this one"),
    Param::optional(
        "when",
        Shape::Text,
        "Only on the nodes that this selector matches",
    ),
    Param::optional(
        "if_changed",
        Shape::TextList,
        "Only if an earlier step with one of these names changed something",
    ),
    Param::optional("literal", Shape::Flag, "Leave placeholders as they are"),
];

const PATH: Param = Param::required("path", Shape::Text, "The whole path");
const MODE: Param = Param::optional("mode", Shape::Text, "Permissions in octal, such as 0640");
const OWNER: Param = Param::optional("owner", Shape::Text, "A user's name or number");
const GROUP: Param = Param::optional("group", Shape::Text, "A group's name or number");
const VALIDATE: Param = Param::optional(
    "validate",
    Shape::Text,
    "A command that checks the result, with the path in $DROVER_FILE, in place of the usual one; \
     or `none`",
);
const ONLY: Param = Param::optional(
    "only",
    Shape::TextList,
    "Only these paths, services or packages",
);

pub static STEP_KINDS: &[StepKind] = &[
    StepKind {
        name: "write",
        help: "Give a file this content",
        fields: &[
            PATH,
            Param::optional("content", Shape::Text, "The text"),
            Param::optional("base64", Shape::Text, "The exact bytes, in place of text"),
            Param::optional(
                "if_sha256",
                Shape::Text,
                "Refuse unless the file still has this SHA-256, or the new content",
            ),
            MODE,
            OWNER,
            GROUP,
            VALIDATE,
        ],
    },
    StepKind {
        name: "edit",
        help: "Replace text that occurs once in a file",
        fields: &[
            PATH,
            Param::required("old", Shape::Text, "The text to find"),
            Param::required("new", Shape::Text, "What to put in its place"),
            VALIDATE,
        ],
    },
    StepKind {
        name: "append",
        help: "Add a line to the end of a file, unless it is there",
        fields: &[
            PATH,
            Param::required("line", Shape::Text, "The line, or several"),
            VALIDATE,
        ],
    },
    StepKind {
        name: "permissions",
        help: "Set the mode or owner of a file or folder",
        fields: &[PATH, MODE, OWNER, GROUP],
    },
    StepKind {
        name: "folder",
        help: "Make a folder, and those above it",
        fields: &[PATH, MODE, OWNER, GROUP],
    },
    StepKind {
        name: "link",
        help: "Make a symbolic link",
        fields: &[
            PATH,
            Param::required("target", Shape::Text, "What it points to"),
            VALIDATE,
        ],
    },
    StepKind {
        name: "remove",
        help: "Remove a file, a link or an empty folder",
        fields: &[
            PATH,
            Param::optional("recursive", Shape::Flag, "Also remove what a folder holds"),
            VALIDATE,
        ],
    },
    StepKind {
        name: "restore",
        help: "Put a file back as it was before a change",
        fields: &[
            PATH,
            Param::optional(
                "job",
                Shape::Text,
                "That change's job; the latest unless given",
            ),
            VALIDATE,
        ],
    },
    StepKind {
        name: "service",
        help: "Start, stop, restart, reload, enable or disable a service",
        fields: &[
            Param::required("service", Shape::Text, "One name"),
            Param::required(
                "action",
                Shape::Choice(&["start", "stop", "restart", "reload", "enable", "disable"]),
                "What to do",
            ),
        ],
    },
    StepKind {
        name: "package",
        help: "Install, remove or upgrade packages with apt",
        fields: &[
            Param::optional("packages", Shape::TextList, "1 to 50 names"),
            Param::optional(
                "action",
                Shape::Choice(&["install", "remove", "upgrade"]),
                "Install unless given",
            ),
            Param::optional(
                "all",
                Shape::Flag,
                "Upgrade every package, in place of names",
            ),
        ],
    },
    StepKind {
        name: "database",
        help: "Make a MariaDB database, and a user on localhost with all rights to it",
        fields: &[
            Param::required("database", Shape::Text, "1 to 32 letters, digits or _"),
            Param::required("user", Shape::Text, "Likewise"),
            Param::required("password", Shape::Text, "A secret's placeholder"),
        ],
    },
    StepKind {
        name: "run",
        help: "Run a shell command, whose effect Drover cannot preview",
        fields: &[
            Param::required("command", Shape::Text, "The script"),
            Param::optional("creates", Shape::Text, "Skip it if this path exists"),
            Param::optional("undo", Shape::Text, "A script that takes it back"),
            Param::optional(
                "reapply",
                Shape::Flag,
                "Undo it by running it again once the other steps are undone",
            ),
            Param::optional(
                "protected",
                Shape::Flag,
                "It could cut the node off, so arm the lockout guard",
            ),
            Param::optional("cwd", Shape::Text, "Run in this folder instead of /"),
            Param::optional(
                "env",
                Shape::TextList,
                "Environment variables, as NAME=VALUE",
            ),
            Param::optional("user", Shape::Text, "Run as this user"),
            Param::optional(
                "timeout",
                Shape::Duration,
                "End it after this long; 1h unless given",
            ),
            Param::optional(
                "keep_children",
                Shape::Flag,
                "Spare what the command leaves running when it ends",
            ),
        ],
    },
    StepKind {
        name: "reboot",
        help: "Reboot, and succeed once the node is back; only as the last step",
        fields: &[],
    },
    StepKind {
        name: "upgrade",
        help: "Replace the agent by a signed one from the relay, if that links; `drover upgrade` \
               fills this in",
        fields: &[
            Param::required(
                "program",
                Shape::Choice(&["drover-agent"]),
                "What to replace",
            ),
            Param::required("release", Shape::Text, "The relay's release.json"),
        ],
    },
    StepKind {
        name: "revert",
        help: "Take back what an earlier job changed",
        fields: &[Param::required("job", Shape::Text, "Its id")],
    },
    StepKind {
        name: "put_back",
        help: "Return what has drifted to how changes left it",
        fields: &[ONLY],
    },
    StepKind {
        name: "accept",
        help: "Take what has drifted as the new normal",
        fields: &[ONLY],
    },
];

impl StepKind {
    pub fn named(name: &str) -> Option<&'static Self> {
        STEP_KINDS.iter().find(|kind| kind.name == name)
    }

    pub fn field(&self, name: &str) -> Option<&'static Param> {
        self.fields
            .iter()
            .chain(COMMON_FIELDS)
            .find(|field| field.name == name)
    }
}

/// Such as `service reload nginx`.
pub fn headline(step: &Params) -> String {
    let kind = step.get("step").and_then(Value::as_str).unwrap_or_default();
    let subject = StepKind::named(kind).and_then(|kind| step.get(kind.fields.first()?.name));
    let values = [step.get("action"), subject].into_iter().flatten();
    let words = values.flat_map(|value| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    });
    [kind]
        .into_iter()
        .chain(words.filter_map(Value::as_str))
        .collect::<Vec<_>>()
        .join(" ")
}
