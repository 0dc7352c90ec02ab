//! `people`, `totp` and `recover-owner`.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use drover_client::sign_in::read_password;
use drover_proto::{
    ids,
    limits::MAX_REPLY_BYTES,
    v1::{
        AddPersonRequest, ChangePersonRequest, Empty, ListedPerson, Problem, TotpCode,
        change_person_request::Act, people_client::PeopleClient,
    },
};
use serde_json::{Value, json};

use super::{
    account::new_password,
    leftover_tokens::{Leftovers, TokenChoice},
};
use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List everybody who can sign in, or could
    List,
    /// Add somebody who signs in with a password. They have no rights until they are granted some
    Add(WithPassword),
    /// Keep somebody out, ending their sign-ins
    Disable(PersonName),
    /// Let somebody who was disabled in again
    Enable(PersonName),
    /// Forget somebody, ending their sign-ins and freeing their name
    Remove(PersonName),
    /// Give somebody a new password, ending their operator sign-ins
    ResetPassword {
        #[command(flatten)]
        args: WithPassword,
        #[command(flatten)]
        tokens: TokenChoice,
    },
    /// Take away somebody's second factor, as when their phone is lost
    ResetTotp(PersonName),
    /// End all of somebody's sign-ins, also those of their nodes
    SignOut {
        #[command(flatten)]
        who: PersonName,
        #[command(flatten)]
        tokens: TokenChoice,
    },
}

#[derive(clap::Args)]
pub struct PersonName {
    /// The person's name
    name: String,
}

#[derive(clap::Args)]
pub struct WithPassword {
    /// The person's name
    name: String,
    /// Read the password from the first line of stdin, instead of making one up and printing it
    #[arg(long)]
    password_stdin: bool,
}

#[derive(clap::Subcommand)]
pub enum Totp {
    /// Make a key for your authenticator app
    #[command(alias = "enroll")]
    Enrol,
    /// Switch that key on, with a code from the app
    Confirm {
        /// Six digits from the authenticator app
        code: String,
    },
    /// Go back to the password alone, with a code from the app
    Remove {
        /// Six digits from the authenticator app
        code: String,
    },
}

impl WithPassword {
    fn password(&self) -> Result<String, Problem> {
        if self.password_stdin {
            read_password(true, "")
        } else {
            Ok(ids::secret())
        }
    }

    /// A password that was generated must be shown, since nobody knows it yet.
    fn shown<'a>(&self, password: &'a str) -> Option<&'a str> {
        (!self.password_stdin).then_some(password)
    }
}

pub async fn people(
    client: &Client,
    subcommand: Option<Command>,
    format: Format,
) -> anyhow::Result<()> {
    let (name, act, done) = match subcommand.unwrap_or(Command::List) {
        Command::List => return list(client, format).await,
        Command::Add(args) => return add(client, args, format).await,
        Command::Remove(who) => return remove(client, &who.name, format).await,
        Command::SignOut { who, tokens } => {
            return sign_out(client, &who.name, tokens, format).await;
        }
        Command::ResetPassword { args, tokens } => {
            return reset_password(client, args, tokens, format).await;
        }
        Command::Disable(who) => (
            who.name,
            Act::Disable(Empty {}),
            "is disabled and signed out",
        ),
        Command::Enable(who) => (who.name, Act::Enable(Empty {}), "can sign in"),
        Command::ResetTotp(who) => (
            who.name,
            Act::ResetTotp(Empty {}),
            "has no second factor now",
        ),
    };
    let person = change(client, &name, act).await?;
    report("person", &person, done, None, None, format)
}

async fn change(client: &Client, name: &str, act: Act) -> Result<ListedPerson, Problem> {
    let request = ChangePersonRequest {
        person: name.to_owned(),
        act: Some(act),
    };
    client
        .call_service(async |channel| {
            PeopleClient::new(channel)
                .change_person(request.clone())
                .await
        })
        .await
}

async fn remove(client: &Client, name: &str, format: Format) -> anyhow::Result<()> {
    let person = change(client, name, Act::Remove(Empty {})).await?;
    if !person.issuer.is_empty() {
        show::warn(&[
            "they can sign in again as a new person while their provider lets them; `drover \
             people disable` would keep them out"
                .to_owned(),
        ]);
    }
    report("removed", &person, "is removed", None, None, format)
}

async fn sign_out(
    client: &Client,
    name: &str,
    tokens: TokenChoice,
    format: Format,
) -> anyhow::Result<()> {
    // The tokens go first, because an admin who names themselves can do nothing afterwards.
    let leftovers = tokens.settle(client, name, format).await?;
    let person = change(client, name, Act::SignOut(Empty {})).await?;
    report(
        "person",
        &person,
        "is signed out everywhere",
        None,
        Some(leftovers),
        format,
    )
}

async fn reset_password(
    client: &Client,
    args: WithPassword,
    tokens: TokenChoice,
    format: Format,
) -> anyhow::Result<()> {
    let password = args.password()?;
    // The tokens go first here too.
    let leftovers = tokens.settle(client, &args.name, format).await?;
    let person = change(client, &args.name, Act::ResetPassword(password.clone())).await?;
    report(
        "person",
        &person,
        "has a new password",
        args.shown(&password),
        Some(leftovers),
        format,
    )
}

async fn add(client: &Client, args: WithPassword, format: Format) -> anyhow::Result<()> {
    let request = AddPersonRequest {
        name: args.name.clone(),
        password: args.password()?,
    };
    let person = client
        .call_service(async |channel| PeopleClient::new(channel).add_person(request.clone()).await)
        .await?;
    report(
        "person",
        &person,
        "is added, with no rights until `drover grant` gives some",
        args.shown(&request.password),
        None,
        format,
    )
}

fn report(
    key: &str,
    person: &ListedPerson,
    done: &str,
    generated: Option<&str>,
    leftovers: Option<Leftovers>,
    format: Format,
) -> anyhow::Result<()> {
    let mut document = json!({ key: record(person) });
    let mut line = format!("{} {done}.", person.name);
    if let Some(password) = generated {
        line += &format!(" The password, shown only now, is {password}");
        document["password"] = password.into();
    }
    if let Some(leftovers) = leftovers {
        leftovers.report(&mut document);
    }
    Ok(format.print(&document, &line)?)
}

async fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let listing = async |channel| {
        PeopleClient::new(channel)
            .max_decoding_message_size(MAX_REPLY_BYTES)
            .list_people(Empty {})
            .await
    };
    let people = client.call_service(listing).await?.people;
    let rows: Vec<Value> = people
        .iter()
        .map(if format.is_json() { record } else { row })
        .collect();
    Ok(show::lists::records(
        "people",
        &rows,
        &["name", "state", "by", "sign-ins", "groups", "id"],
        "",
        format,
    )?)
}

fn record(person: &ListedPerson) -> Value {
    let [issuer, subject] =
        [&person.issuer, &person.subject].map(|text| Some(text).filter(|text| !text.is_empty()));
    json!({
        "id": person.id,
        "name": person.name,
        "state": if person.active { "active" } else { "disabled" },
        "issuer": issuer,
        "subject": subject,
        "groups": person.groups,
        "totp": person.totp,
        "sign_ins": person.sign_ins,
    })
}

fn row(person: &ListedPerson) -> Value {
    let by = match (person.issuer.as_str(), person.totp) {
        ("", false) => "password".to_owned(),
        ("", true) => "password and TOTP".to_owned(),
        (issuer, _) => format!("{} at {issuer}", person.subject),
    };
    let mut row = record(person);
    row["by"] = by.into();
    row["groups"] = person.groups.join(",").into();
    row["sign-ins"] = person.sign_ins.to_string().into();
    row
}

pub async fn totp(client: &Client, subcommand: Totp, format: Format) -> anyhow::Result<()> {
    match subcommand {
        Totp::Enrol => enrol(client, format).await,
        Totp::Confirm { code } => confirm(client, TotpCode { code }, format).await,
        Totp::Remove { code } => {
            let code = TotpCode { code };
            client
                .call_service(async |channel| {
                    PeopleClient::new(channel).remove_totp(code.clone()).await
                })
                .await?;
            Ok(format.print(
                &json!({"totp": false}),
                "Signing in now takes only your password.",
            )?)
        }
    }
}

async fn enrol(client: &Client, format: Format) -> anyhow::Result<()> {
    let key = client
        .call_service(async |channel| PeopleClient::new(channel).enrol_totp(Empty {}).await)
        .await?;
    let line = format!(
        "Give your authenticator app the key {}, or the address {}",
        key.secret, key.uri
    );
    format.print(&json!({"secret": key.secret, "uri": key.uri}), &line)?;
    if format.is_json() || !io::stdin().is_terminal() {
        show::note("It counts once you have run `drover totp confirm CODE`.");
        return Ok(());
    }
    show::note("Then type the code that it shows:");
    let code = tokio::task::spawn_blocking(|| io::stdin().lines().next())
        .await?
        .transpose()?;
    confirm(
        client,
        TotpCode {
            code: code.unwrap_or_default(),
        },
        format,
    )
    .await
}

async fn confirm(client: &Client, code: TotpCode, format: Format) -> anyhow::Result<()> {
    client
        .call_service(async |channel| PeopleClient::new(channel).confirm_totp(code.clone()).await)
        .await?;
    Ok(format.print(
        &json!({"totp": true}),
        "Signing in now takes your password and a code.",
    )?)
}

pub async fn recover_owner(home: &Path, from_stdin: bool, format: Format) -> anyhow::Result<()> {
    let in_effect = drover_relay::recover_owner(home, || new_password(from_stdin)).await?;
    let line = match in_effect {
        true => {
            "The owner has the new password and no second factor, and is signed out. Run `drover \
             login`."
        }
        false => {
            "The relay is not running. From its next start, the owner has the new password and no \
             second factor."
        }
    };
    Ok(format.print(
        &json!({"recovered": in_effect, "at_next_start": !in_effect}),
        line,
    )?)
}
