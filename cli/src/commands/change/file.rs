//! `file`.

use std::path::PathBuf;

use drover_proto::v1::Problem;
use drover_render::plan::content_of;
use serde_json::json;

use super::{Flags, Request, fields, help};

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
    flags: Flags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give a file this content
    Write {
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
        care: Care,
    },
    /// Replace text that occurs once
    Edit {
        path: String,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help = help("edit", "old"))]
        old: String,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help = help("edit", "new"))]
        new: String,
        #[command(flatten)]
        care: Care,
    },
    /// Add a line to the end, unless it is there
    Append {
        path: String,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help = help("append", "line"))]
        line: String,
        #[command(flatten)]
        care: Care,
    },
    /// Set the mode or owner
    #[command(visible_aliases = ["chmod", "chown"])]
    Permissions {
        path: String,
        #[command(flatten)]
        ownership: Ownership,
    },
    /// Make a folder, and those above it
    #[command(visible_alias = "mkdir")]
    Folder {
        path: String,
        #[command(flatten)]
        ownership: Ownership,
    },
    /// Make a symbolic link
    Link {
        path: String,
        #[arg(long, help = help("link", "target"))]
        target: String,
        #[command(flatten)]
        care: Care,
    },
    /// Remove a file, a link or a folder, keeping a backup
    Remove {
        path: String,
        #[arg(long, short, help = help("remove", "recursive"))]
        recursive: bool,
        #[command(flatten)]
        care: Care,
    },
    /// Put a file back from a backup; `drover look SEL backups` lists them
    Restore {
        path: String,
        /// As it was before this job [default: before the latest change]
        #[arg(long = "job", value_name = "ID")]
        before: Option<String>,
        #[command(flatten)]
        care: Care,
    },
}

#[derive(clap::Args, Default)]
struct Ownership {
    #[arg(long, help = help("write", "mode"))]
    mode: Option<String>,
    /// A user's name or number, or USER:GROUP
    #[arg(long)]
    owner: Option<String>,
    #[arg(long, help = help("write", "group"))]
    group: Option<String>,
}

#[derive(clap::Args, Default)]
struct Care {
    #[arg(long, value_name = "COMMAND", help = help("write", "validate"))]
    validate: Option<String>,
    #[arg(long, help = help("write", "literal"))]
    literal: bool,
}

impl Args {
    pub fn request(self) -> Result<Request, Problem> {
        let (mut step, ownership, care) = match self.action {
            Action::Write {
                path,
                from,
                content,
                if_sha256,
                ownership,
                care,
            } => {
                let local = from
                    .map(|from| super::local::file(&from).map(content_of))
                    .transpose()
                    .map_err(Problem::invalid)?;
                let (field, content) = local.unwrap_or(("content", content.unwrap_or_default()));
                (
                    json!({"step": "write", "path": path, field: content, "if_sha256": if_sha256}),
                    Some(ownership),
                    Some(care),
                )
            }
            Action::Edit {
                path,
                old,
                new,
                care,
            } => (
                json!({"step": "edit", "path": path, "old": old, "new": new}),
                None,
                Some(care),
            ),
            Action::Append { path, line, care } => (
                json!({"step": "append", "path": path, "line": line}),
                None,
                Some(care),
            ),
            Action::Permissions { path, ownership } => (
                json!({"step": "permissions", "path": path}),
                Some(ownership),
                None,
            ),
            Action::Folder { path, ownership } => (
                json!({"step": "folder", "path": path}),
                Some(ownership),
                None,
            ),
            Action::Link { path, target, care } => (
                json!({"step": "link", "path": path, "target": target}),
                None,
                Some(care),
            ),
            Action::Remove {
                path,
                recursive,
                care,
            } => (
                json!({"step": "remove", "path": path, "recursive": recursive}),
                None,
                Some(care),
            ),
            Action::Restore { path, before, care } => (
                json!({"step": "restore", "path": path, "job": before}),
                None,
                Some(care),
            ),
        };
        let Ownership { mode, owner, group } = ownership.unwrap_or_default();
        let Care { validate, literal } = care.unwrap_or_default();
        let (owner, group) = match owner
            .as_deref()
            .and_then(|owner| owner.split_once(':'))
            .filter(|_| !owner.iter().any(|owner| owner.contains("{{")))
        {
            Some((user, its_group)) => {
                (Some(user.to_owned()), group.or(Some(its_group.to_owned())))
            }
            None => (owner, group),
        };
        for (field, value) in [
            ("mode", mode),
            ("owner", owner),
            ("group", group),
            ("validate", validate),
        ] {
            step[field] = value.into();
        }
        step["literal"] = literal.into();
        let services = self
            .reload
            .iter()
            .map(|name| ("reload", name))
            .chain(self.restart.iter().map(|name| ("restart", name)));
        let then: Vec<_> = services
            .map(|(action, name)| {
                fields(json!({"step": "service", "service": name, "action": action, "if_changed": ["file"]}))
            })
            .collect();
        step["name"] = (!then.is_empty()).then_some("file").into();
        let mut request = Request::of(self.selector, step, self.flags);
        request.change.steps.extend(then);
        Ok(request)
    }
}
