//! `file`.

use std::path::PathBuf;

use drover_ops::change::{StepType as _, steps};
use drover_proto::v1::Problem;
use drover_render::plan::content_of;
use serde_json::{Value, json};

use super::{ChangeFlags, ChangeRequest, fields, help};

/// The name of the file's step, by which the services' steps refer to it.
const FILE_STEP: &str = "file";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover file 'web-*' write /etc/motd --from motd
  drover file 'web-*' edit /etc/nginx/nginx.conf --old 'gzip off' --new 'gzip on' --reload nginx
  drover file web-01 restore /etc/nginx/nginx.conf")]
pub struct Args {
    /// Which servers
    #[arg(value_name = "SEL")]
    pub selector: String,
    #[command(subcommand)]
    action: Action,
    /// Then reload this service, if the file has changed; and again if that is undone
    #[arg(long, global = true, value_name = "SERVICE")]
    reload: Vec<String>,
    /// Likewise restart this one
    #[arg(long, global = true, value_name = "SERVICE")]
    restart: Vec<String>,
    #[command(flatten)]
    flags: ChangeFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give a file this content
    Write {
        /// The absolute path on each server
        path: String,
        /// A local file, text or not; - for stdin
        #[arg(
            long,
            value_name = "LOCAL",
            required_unless_present = "content",
            conflicts_with = "content"
        )]
        from: Option<PathBuf>,
        /// The text itself
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        content: Option<String>,
        #[arg(long, value_name = "HEX", help = help("write", "if_sha256"))]
        if_sha256: Option<String>,
        #[command(flatten)]
        ownership: Ownership,
        #[command(flatten)]
        options: EditOptions,
    },
    /// Replace text that occurs once
    Edit {
        /// The absolute path on each server
        path: String,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help = help("edit", "old"))]
        old: String,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help = help("edit", "new"))]
        new: String,
        #[command(flatten)]
        options: EditOptions,
    },
    /// Add a line to the end, unless it is there
    Append {
        /// The absolute path on each server
        path: String,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help = help("append", "line"))]
        line: String,
        #[command(flatten)]
        options: EditOptions,
    },
    /// Set the mode or owner
    #[command(visible_aliases = ["chmod", "chown"])]
    Permissions {
        /// The absolute path on each server
        path: String,
        #[command(flatten)]
        ownership: Ownership,
    },
    /// Make a folder, and those above it
    #[command(visible_alias = "mkdir")]
    Folder {
        /// The absolute path on each server
        path: String,
        #[command(flatten)]
        ownership: Ownership,
    },
    /// Make a symbolic link
    Link {
        /// The absolute path on each server
        path: String,
        #[arg(long, help = help("link", "target"))]
        target: String,
        #[command(flatten)]
        options: EditOptions,
    },
    /// Remove a file, a link or a folder, keeping a backup
    Remove {
        /// The absolute path on each server
        path: String,
        #[arg(long, short, help = help("remove", "recursive"))]
        recursive: bool,
        #[command(flatten)]
        options: EditOptions,
    },
    /// Put a file back from a backup; `drover look SEL backups` lists them
    Restore {
        /// The absolute path on each server
        path: String,
        /// As it was before this job [default: before the latest change]
        #[arg(long = "job", value_name = "JOB")]
        before: Option<String>,
        #[command(flatten)]
        options: EditOptions,
    },
}

#[derive(clap::Args)]
struct Ownership {
    #[arg(long, help = help("write", "mode"))]
    mode: Option<String>,
    /// A user's name or number, or USER:GROUP
    #[arg(long)]
    owner: Option<String>,
    #[arg(long, help = help("write", "group"))]
    group: Option<String>,
}

#[derive(clap::Args)]
struct EditOptions {
    #[arg(long, value_name = "COMMAND", help = help("write", "validate"))]
    validate: Option<String>,
    #[arg(long, help = help("write", "literal"))]
    literal: bool,
}

impl Args {
    pub fn request(self) -> Result<ChangeRequest, Problem> {
        let mut step = self.action.into_step()?;
        let reloads = self.reload.iter().map(|name| service_step(name, "reload"));
        let restarts = self
            .restart
            .iter()
            .map(|name| service_step(name, "restart"));
        let later_steps: Vec<_> = reloads.chain(restarts).map(fields).collect();
        if !later_steps.is_empty() {
            step["name"] = FILE_STEP.into();
        }
        let mut request = ChangeRequest::of(self.selector, step, self.flags);
        request.change.steps.extend(later_steps);
        Ok(request)
    }
}

fn service_step(service: &str, action: &str) -> Value {
    json!({
        "step": steps::Service::NAME,
        "service": service,
        "action": action,
        "if_changed": [FILE_STEP],
    })
}

impl Action {
    fn into_step(self) -> Result<Value, Problem> {
        Ok(match self {
            Self::Write {
                path,
                from,
                content,
                if_sha256,
                ownership,
                options,
            } => {
                let (field, content) = match from {
                    Some(file) => content_of(super::local::file(&file).map_err(Problem::invalid)?),
                    None => ("content", content.unwrap_or_default()),
                };
                let step = json!({
                    "step": steps::Write::NAME,
                    "path": path,
                    field: content,
                    "if_sha256": if_sha256,
                });
                options.add_to(ownership.add_to(step))
            }
            Self::Edit {
                path,
                old,
                new,
                options,
            } => options
                .add_to(json!({"step": steps::Edit::NAME, "path": path, "old": old, "new": new})),
            Self::Append {
                path,
                line,
                options,
            } => options.add_to(json!({"step": steps::Append::NAME, "path": path, "line": line})),
            Self::Permissions { path, ownership } => {
                ownership.add_to(json!({"step": steps::Permissions::NAME, "path": path}))
            }
            Self::Folder { path, ownership } => {
                ownership.add_to(json!({"step": steps::Folder::NAME, "path": path}))
            }
            Self::Link {
                path,
                target,
                options,
            } => options.add_to(json!({"step": steps::Link::NAME, "path": path, "target": target})),
            Self::Remove {
                path,
                recursive,
                options,
            } => options
                .add_to(json!({"step": steps::Remove::NAME, "path": path, "recursive": recursive})),
            Self::Restore {
                path,
                before,
                options,
            } => options.add_to(json!({"step": steps::Restore::NAME, "path": path, "job": before})),
        })
    }
}

impl Ownership {
    fn add_to(self, mut step: Value) -> Value {
        step["mode"] = self.mode.into();
        // The colon of a placeholder, such as `{{label:user}}`, does not begin a group.
        if let Some(owner) = &self.owner
            && !owner.contains("{{")
            && let Some((user, group)) = owner.split_once(':')
        {
            step["owner"] = user.into();
            step["group"] = self.group.as_deref().unwrap_or(group).into();
        } else {
            step["owner"] = self.owner.into();
            step["group"] = self.group.into();
        }
        step
    }
}

impl EditOptions {
    fn add_to(self, mut step: Value) -> Value {
        step["validate"] = self.validate.into();
        step["literal"] = self.literal.into();
        step
    }
}
