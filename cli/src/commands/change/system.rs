//! `service`, `package`, `database` and `reboot`.

use drover_ops::change::{StepType as _, placeholders, steps};
use serde_json::json;

use super::{ChangeFlags, ChangeRequest, help};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover service 'web-*' reload nginx
  drover service 'web-*' restart app --batch 2 --check 'curl -fs localhost:8080/health'")]
pub struct Service {
    /// Which servers
    #[arg(value_name = "SEL")]
    pub selector: String,
    #[arg(ignore_case = true, value_parser = ["start", "stop", "restart", "reload", "enable", "disable"])]
    action: String,
    /// The service
    name: String,
    #[command(flatten)]
    flags: ChangeFlags,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover package 'web-*' install nginx curl
  drover package env=prod upgrade --all --dry-run")]
pub struct Package {
    /// Which servers
    #[arg(value_name = "SEL")]
    pub selector: String,
    #[arg(ignore_case = true, value_parser = ["install", "remove", "upgrade"])]
    action: String,
    /// The packages
    #[arg(value_name = "NAME", required_unless_present = "all")]
    names: Vec<String>,
    #[arg(long, help = help("package", "all"))]
    all: bool,
    #[command(flatten)]
    flags: ChangeFlags,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover database db-1 create shop                    Its password is generated, as the secret shop_password
  drover database db-1 create shop --user app --secret app_db")]
pub struct Database {
    /// Which servers
    #[arg(value_name = "SEL")]
    pub selector: String,
    #[arg(ignore_case = true, value_parser = ["create"])]
    action: String,
    /// The database
    name: String,
    /// The user on localhost who gets all rights to it [default: the database's name]
    #[arg(long)]
    user: Option<String>,
    /// The secret that is the user's password [default: USER_password, generated if need be]
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    #[command(flatten)]
    flags: ChangeFlags,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  drover reboot 'web-*' --batch 1 --check 'systemctl \
                  is-system-running --wait'"
)]
pub struct Reboot {
    /// Which servers
    #[arg(value_name = "SEL")]
    pub selector: String,
    #[command(flatten)]
    flags: ChangeFlags,
}

impl Service {
    pub fn request(self) -> ChangeRequest {
        ChangeRequest::of(
            self.selector,
            json!({
                "step": steps::Service::NAME,
                "service": self.name,
                "action": self.action.to_lowercase(),
            }),
            self.flags,
        )
    }
}

impl Package {
    pub fn request(self) -> ChangeRequest {
        let step = json!({
            "step": steps::Package::NAME,
            "packages": self.names,
            "action": self.action.to_lowercase(),
            "all": self.all,
        });
        ChangeRequest::of(self.selector, step, self.flags)
    }
}

impl Database {
    pub fn request(mut self) -> ChangeRequest {
        let user = self.user.unwrap_or_else(|| self.name.clone());
        let secret = self
            .secret
            .clone()
            .unwrap_or_else(|| format!("{user}_password"));
        let step = json!({
            "step": steps::Database::NAME,
            "database": self.name,
            "user": user,
            "password": placeholders::of_secret(&secret),
        });
        if self.secret.is_none() {
            self.flags.generate.push(secret);
        }
        ChangeRequest::of(self.selector, step, self.flags)
    }
}

impl Reboot {
    pub fn request(self) -> ChangeRequest {
        ChangeRequest::of(
            self.selector,
            json!({"step": steps::Reboot::NAME}),
            self.flags,
        )
    }
}
