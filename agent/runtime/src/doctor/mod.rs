//! `doctor`: why a node or a laptop cannot connect. It links nothing, and uses no token up.

mod network;

use std::{io::Write, path::Path, time::Duration};

use aws_lc_rs::signature::KeyPair;
use bytes::Bytes;
use drover_client::{SignIn, Store};
use drover_host::process;
use drover_proto::{
    ErrorCode, header,
    join::ApiToken,
    text::inert_line,
    v1::{
        CheckRequest, Empty, JoinToken, Kind, Problem, link_client::LinkClient,
        operator_client::OperatorClient,
    },
};
use drover_transport::{Connection, RelayUrl, Trust};
use serde::Serialize;
use serde_json::json;

use crate::{OwnerCommand, enrolment::Enrolment};

const CLOCK_WAIT: Duration = Duration::from_secs(5);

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

struct Subject {
    title: String,
    url: RelayUrl,
    trust: Trust,
    credential: Credential,
    is_node_here: bool,
}

enum Credential {
    None,
    SignIn(Store, Box<SignIn>),
    Token(String),
    Node(CheckRequest),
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

/// The relay says after its readiness whether its clock has jumped, which would explain a
/// credential that has expired.
async fn check_clock(connection: &Connection) -> Option<Check> {
    let answer = tokio::time::timeout(CLOCK_WAIT, connection.get("/ready", 0))
        .await
        .ok()?
        .ok()?;
    let answer = String::from_utf8_lossy(&answer);
    answer
        .lines()
        .find_map(|line| line.strip_prefix("clock: "))
        .map(|warning| Verdict::Warning.on("clock", warning))
}

impl Args {
    /// Returns the exit code.
    pub async fn run(self, home: &Path, json: bool) -> anyhow::Result<u8> {
        let (mut reports, mut exit_code, mut stdout) = (Vec::new(), 0, std::io::stdout());
        for subject in self.subjects(home)? {
            let is_own = !matches!(subject.credential, Credential::None);
            let (mut checks, connection) =
                network::examine(&subject.url, &subject.trust, is_own).await;
            let problem = match connection {
                Ok(connection) => {
                    checks.extend(check_clock(&connection).await);
                    let standing = subject.credential.present(&connection).await;
                    checks.extend(standing.as_ref().map(|standing| match standing {
                        Ok(told) => Verdict::Ok.on("token", told),
                        Err(problem) => Verdict::Failed.on("token", problem),
                    }));
                    standing.and_then(Result::err)
                }
                Err(problem) => checks
                    .iter()
                    .any(|check| check.verdict == Verdict::Failed)
                    .then_some(problem),
            };
            if subject.is_node_here
                && let Err(error) = OwnerCommand::Status.act(home).await
            {
                checks.push(Verdict::Failed.on("agent", format!("{error:#}")));
                exit_code = exit_code.max(1);
            }
            exit_code = exit_code.max(problem.as_ref().map_or(0, process::exit_code));
            if !json {
                writeln!(
                    stdout,
                    "{}",
                    inert_line(&format!("{}, at {}", subject.title, subject.url))
                )?;
                for Check {
                    name,
                    verdict,
                    message,
                } in &checks
                {
                    let mark = match verdict {
                        Verdict::Ok => "ok",
                        Verdict::Warning => "note",
                        Verdict::Failed => "FAIL",
                    };
                    writeln!(stdout, "  {mark:4}  {name:11}  {}", inert_line(message))?;
                }
            }
            reports.push(json!({"subject": subject.title, "relay": subject.url, "checks": checks}));
        }
        if json {
            process::print_json(&json!({"ok": exit_code == 0, "reports": reports}))?;
        }
        Ok(exit_code)
    }

    fn subjects(self, home: &Path) -> anyhow::Result<Vec<Subject>> {
        let subject = |title: &str, url, trust, credential| Subject {
            title: title.to_owned(),
            url,
            trust,
            credential,
            is_node_here: false,
        };
        let address = |own: &str| {
            self.url
                .clone()
                .map_or_else(|| own.parse().map_err(Problem::invalid), Ok)
        };
        let store = Store::new(home);
        if let Some(token) = self
            .join
            .as_deref()
            .map(str::parse::<JoinToken>)
            .transpose()?
        {
            let check = CheckRequest {
                relay_id: token.relay_id,
                join_secret: token.secret,
                ..CheckRequest::default()
            };
            return Ok(vec![subject(
                "The join token",
                address(&token.relay_url)?,
                Trust::from_wire(&token.pins),
                Credential::Node(check),
            )]);
        }
        let mut all = Vec::new();
        match (std::env::var("DROVER_TOKEN"), &self.url) {
            (Ok(text), _) => {
                let token: ApiToken = text.parse().map_err(|why| {
                    Problem::new(ErrorCode::NotSignedIn, format!("DROVER_TOKEN: {why}"))
                })?;
                let url =
                    address(&std::env::var("DROVER_RELAY").unwrap_or(token.0.relay_url.clone()))?;
                all.push(subject(
                    "DROVER_TOKEN",
                    url,
                    Trust::from_wire(&token.0.pins),
                    Credential::Token(token.to_string()),
                ));
            }
            (_, url) => {
                let current = || {
                    store.current().map(Some).or_else(|it| {
                        if it.code() == ErrorCode::NotSignedIn {
                            Ok(None)
                        } else {
                            Err(it)
                        }
                    })
                };
                let own = |it: SignIn| {
                    subject(
                        "This home's sign-in",
                        it.url.clone(),
                        it.trust.clone(),
                        Credential::SignIn(store.clone(), Box::new(it)),
                    )
                };
                all.extend(
                    url.as_ref()
                        .map_or_else(current, |url| store.get(url))?
                        .map(own),
                );
            }
        }
        for kind in [Kind::Server, Kind::Device] {
            let Some(node) = Enrolment::load(&home.join(kind.name()))?
                .filter(|it| self.url.as_ref().is_none_or(|url| *url == it.relay))
            else {
                continue;
            };
            let public_key = Bytes::copy_from_slice(node.key()?.public_key().as_ref());
            let check = CheckRequest {
                relay_id: node.relay_id.unwrap_or_default(),
                public_key,
                ..CheckRequest::default()
            };
            let node = subject(
                &format!("This home's {}", kind.name()),
                node.relay,
                node.trust,
                Credential::Node(check),
            );
            all.push(Subject {
                is_node_here: true,
                ..node
            });
        }
        if all.is_empty() {
            let why = format!(
                "{} has no sign-in and no node; give a relay's address, --join TOKEN, or another \
                 --home",
                home.display()
            );
            all.push(subject(
                "The way to the relay",
                self.url.clone().ok_or_else(|| Problem::invalid(why))?,
                Trust::default(),
                Credential::None,
            ));
        }
        Ok(all)
    }
}

impl Credential {
    async fn present(&self, connection: &Connection) -> Option<Result<String, Problem>> {
        let who = async |token: &str| {
            let mut request = tonic::Request::new(Empty {});
            header::set_bearer(&mut request, token);
            let me = OperatorClient::new(connection.clone())
                .who_am_i(request)
                .await
                .map_err(Problem::from)?
                .into_inner();
            let why = format!(
                "{0} is signed in, but has no role; ask an admin to run `drover grant {0} ROLE`",
                me.name
            );
            if me.roles.is_empty() {
                Err(Problem::new(ErrorCode::NotAllowed, why))
            } else {
                Ok(format!("signed in as {}", me.name))
            }
        };
        Some(match self {
            Self::None => return None,
            Self::Token(token) => who(token).await,
            Self::SignIn(store, sign_in) => {
                async { who(&store.access_token(sign_in, connection).await?).await }.await
            }
            Self::Node(check) => {
                let told = if check.join_secret.is_empty() {
                    "the relay knows this node's key"
                } else {
                    "the relay would take it"
                };
                LinkClient::new(connection.clone())
                    .check(check.clone())
                    .await
                    .map(|_| told.to_owned())
                    .map_err(Problem::from)
            }
        })
    }
}
