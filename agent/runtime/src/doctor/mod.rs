//! `doctor`: why a node or a laptop cannot connect. It links nothing, and uses no token up.

mod network;
mod subject;

use std::{io::Write, path::Path, time::Duration};

use drover_host::{exit, output};
use drover_proto::text::inert_line;
use drover_transport::{Connection, RelayUrl};
use serde::Serialize;
use serde_json::json;
use subject::{Credential, Subject};

use crate::owner::OwnerCommand;

const CLOCK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover doctor                                  This home's sign-in and its nodes
  drover doctor --join TOKEN                     Before joining
  drover doctor https://relay.example:8443       Only the way there

Run it as the agent's user and with its environment, since HTTPS_PROXY counts.")]
pub struct Args {
    /// Try the way to this relay instead
    url: Option<RelayUrl>,
    /// Try this join token instead, without using it up
    #[arg(
        long,
        value_name = "TOKEN",
        env = "DROVER_JOIN",
        hide_env_values = true
    )]
    join: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// It connects all the same.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    verdict: Verdict,
    message: String,
}

impl Verdict {
    fn on(self, name: &'static str, message: impl ToString) -> Check {
        Check {
            name,
            verdict: self,
            message: message.to_string(),
        }
    }
}

impl Args {
    /// Returns the exit code.
    pub async fn run(self, home: &Path, json: bool) -> anyhow::Result<u8> {
        let mut reports = Vec::new();
        let mut exit_code = 0;
        for subject in subject::find(home, self.url, self.join.as_deref())? {
            let (checks, code) = examine(home, &subject).await;
            exit_code = exit_code.max(code);
            if !json {
                print(&subject, &checks)?;
            }
            reports.push(json!({"subject": subject.title, "relay": subject.url, "checks": checks}));
        }
        if json {
            output::print_json(&json!({"ok": exit_code == 0, "reports": reports}))?;
        }
        Ok(exit_code)
    }
}

/// Returns the checks, and the exit code that they call for.
async fn examine(home: &Path, subject: &Subject) -> (Vec<Check>, u8) {
    let has_own_trust = !matches!(subject.credential, Credential::None);
    let (mut checks, connection) =
        network::examine(&subject.url, &subject.trust, has_own_trust).await;
    let mut exit_code = 0;
    match connection {
        Ok(connection) => {
            checks.extend(check_clock(&connection).await);
            match subject.credential.present(&connection).await {
                None => {}
                Some(Ok(message)) => checks.push(Verdict::Ok.on("token", message)),
                Some(Err(problem)) => {
                    exit_code = exit::exit_code(&problem);
                    checks.push(Verdict::Failed.on("token", problem));
                }
            }
        }
        Err(problem) => {
            if checks.iter().any(|check| check.verdict == Verdict::Failed) {
                exit_code = exit::exit_code(&problem);
            }
        }
    }
    if subject.is_node_here
        && let Err(error) = OwnerCommand::Status.act(home).await
    {
        checks.push(Verdict::Failed.on("agent", format!("{error:#}")));
        exit_code = exit_code.max(1);
    }
    (checks, exit_code)
}

/// The relay says after its readiness whether its clock has jumped, which would explain a
/// credential that has expired.
async fn check_clock(connection: &Connection) -> Option<Check> {
    let asking = connection.get("/ready", 0);
    let Ok(Ok(answer)) = tokio::time::timeout(CLOCK_TIMEOUT, asking).await else {
        return None;
    };
    let answer = String::from_utf8_lossy(&answer);
    let warning = answer
        .lines()
        .find_map(|line| line.strip_prefix("clock: "))?;
    Some(Verdict::Warning.on("clock", warning))
}

fn print(subject: &Subject, checks: &[Check]) -> std::io::Result<()> {
    let mut stdout = std::io::stdout();
    let heading = format!("{}, at {}", subject.title, subject.url);
    writeln!(stdout, "{}", inert_line(&heading))?;
    for check in checks {
        let mark = match check.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "note",
            Verdict::Failed => "FAIL",
        };
        let name = check.name;
        writeln!(
            stdout,
            "  {mark:4}  {name:11}  {}",
            inert_line(&check.message)
        )?;
    }
    Ok(())
}
