//! `login`, `logout`, `whoami` and `passwd`.

use std::path::Path;

use anyhow::{Context, bail};
use drover_client::sign_in::{LoginOptions, Scope, Store, read_password};
use drover_proto::{
    ErrorCode,
    v1::{Empty, Problem, SetPasswordRequest},
};
use drover_transport::RelayUrl;
use serde_json::json;

use super::leftover_tokens::TokenChoice;
use crate::{
    client::{self, Client},
    show::{self, Format},
};

pub async fn login(
    home: &Path,
    url: Option<RelayUrl>,
    options: &LoginOptions,
    format: Format,
) -> anyhow::Result<()> {
    let store = Store::new(home);
    let url = match url {
        Some(url) => Some(url),
        None => store.last_relay()?,
    };
    let url = url.ok_or_else(|| {
        Problem::invalid("name the relay, as in `drover login https://relay.example:8443`")
    })?;
    drover_client::sign_in::login(
        &store,
        url.clone(),
        client::preference()?,
        Scope::Operator,
        options,
    )
    .await?;
    if let Some(other) = store
        .contexts()?
        .into_iter()
        .find(|context| context.is_current && context.url != url)
    {
        show::note(&format!(
            "Commands without --context still go to {}; `drover context use` switches.",
            other.name
        ));
    }
    let client = Client::signed_in(home)?;
    let shown = whoami(&client, format).await;
    client.close().await;
    shown
}

pub async fn logout(home: &Path, format: Format) -> anyhow::Result<()> {
    let relay = drover_client::sign_in::logout(&Store::new(home)).await?;
    let text = relay.as_ref().map_or("Not signed in.".to_owned(), |relay| {
        format!("Signed out of {relay}.")
    });
    Ok(format.print(&json!({ "signed_out": relay }), &text)?)
}

pub async fn whoami(client: &Client, format: Format) -> anyhow::Result<()> {
    let person = client
        .call(async |rpc| rpc.who_am_i(Empty {}).await)
        .await?;
    let relay = client.relay();
    let transport = client.connection().await?.transport().name();
    let document = json!({
        "name": person.name,
        "id": person.id,
        "relay": relay,
        "transport": transport,
        "roles": person.roles,
        "groups": person.groups,
    });
    let roles = match person.roles.join("; ") {
        none if none.is_empty() => {
            format!(
                "You have no role yet; an admin gives one with `drover grant {} ROLE`",
                person.name
            )
        }
        roles => format!("Roles: {roles}"),
    };
    Ok(format.print(
        &document,
        &format!(
            "Signed in to {relay} as {}, over {transport}. {roles}.",
            person.name
        ),
    )?)
}

pub fn new_password(from_stdin: bool) -> Result<String, Problem> {
    let password = read_password(from_stdin, "New password: ")?;
    if !from_stdin && read_password(false, "Again: ")? != password {
        return Err(Problem::invalid(
            "the two passwords differ, so nothing was changed; try again",
        ));
    }
    Ok(password)
}

#[derive(clap::Args)]
pub struct Passwd {
    /// Read the current password from the first line of stdin, and the new one from the second
    #[arg(long)]
    password_stdin: bool,
    /// The code from your authenticator app, if you have a second factor
    #[arg(long, value_name = "CODE")]
    totp: Option<String>,
    #[command(flatten)]
    tokens: TokenChoice,
}

pub async fn passwd(client: &Client, args: Passwd, format: Format) -> anyhow::Result<()> {
    let me = client
        .call(async |rpc| rpc.who_am_i(Empty {}).await)
        .await?;
    let current = read_password(args.password_stdin, "Current password: ")?;
    let password = match new_password(args.password_stdin) {
        Err(_) if args.password_stdin => {
            bail!(Problem::invalid(
                "stdin must have two lines: the current password, and then the new one"
            ))
        }
        read => read?,
    };
    let mut request = SetPasswordRequest {
        password,
        current,
        totp: args.totp.unwrap_or_default(),
    };
    match set_password(client, &request).await {
        Err(problem) if problem.code() == ErrorCode::TotpRequired && !args.password_stdin => {
            request.totp = read_password(false, "Code from your authenticator app: ")?;
            set_password(client, &request).await?;
        }
        changed => changed?,
    }
    let mut document = json!({ "changed": true });
    let leftovers = args.tokens.settle(client, &me.id, format).await;
    leftovers
        .context("the password is changed, but your tokens are as they were")?
        .report(&mut document);
    Ok(format.print(
        &document,
        "Password changed. Your other sign-ins have ended.",
    )?)
}

async fn set_password(client: &Client, request: &SetPasswordRequest) -> Result<(), Problem> {
    client
        .call(async |rpc| rpc.set_password(request.clone()).await)
        .await?;
    Ok(())
}
