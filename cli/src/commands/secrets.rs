//! `secret` and `vault`.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::ensure;
use drover_client::sign_in::read_password;
use drover_host::output::print_json;
use drover_ops::selector::fold_names;
use drover_proto::{
    text::inert,
    time::iso,
    v1::{
        Empty, Problem, SecretList, SecretRequest, SetSecretRequest, VaultRequest,
        vault_request::Order,
    },
};
use serde_json::{Value, json};

use crate::{
    client::Client,
    show::{self, Format},
};

/// This is well past the longest value, so that the relay names the limit.
const MAX_READ_BYTES: u64 = 16 << 10;

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  drover secret set api_key --nodes 'web-*' < key.txt
  drover file 'web-*' write /etc/app/.env --content 'KEY={{secret:api_key}}'")]
pub enum Secret {
    /// Keep a value, from stdin or the terminal, for {{secret:NAME}}
    Set {
        /// The secret's name
        name: String,
        /// The nodes that may be given it. Names are fixed now; labels must be ones that admins
        /// gave
        #[arg(long, value_name = "SEL")]
        nodes: String,
        /// Make the value up: 32 letters and digits
        #[arg(long)]
        generate: bool,
        /// With --generate: even if one of the nodes has a value of this name already
        #[arg(long, requires = "generate")]
        replace: bool,
    },
    /// List the secrets, without their values
    List,
    /// Print a value
    Reveal(SecretRef),
    /// Forget a secret, or one of its values. Nodes that were given it go on masking it
    Delete(SecretRef),
}

#[derive(clap::Args)]
pub struct SecretRef {
    /// The secret's name
    name: String,
    /// Only the value that this node is given
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node: Option<String>,
    /// Only this value, from `drover secret list`
    #[arg(long, conflicts_with = "node", value_parser = clap::value_parser!(u64).range(1..))]
    id: Option<u64>,
}

#[derive(clap::Subcommand)]
pub enum Vault {
    /// Open it with its passphrase, from stdin or the terminal
    Unlock,
    /// Add a way to open it
    #[command(subcommand)]
    Add(Method),
    /// Remove a way to open it; the last cannot be
    Remove {
        /// As `drover vault` lists it
        method: String,
    },
}

#[derive(clap::Subcommand)]
pub enum Method {
    /// A passphrase, from stdin or the terminal, in place of any other
    Passphrase,
    /// An Ed25519 or RSA key in the relay's SSH agent, which opens it at start
    SshKey {
        /// Its fingerprint or comment [default: the only one]
        key: Option<String>,
    },
    /// The relay's key file, which opens it at start
    KeyFile,
}

impl From<SecretRef> for SecretRequest {
    fn from(which: SecretRef) -> Self {
        Self {
            name: which.name,
            node: which.node.unwrap_or_default(),
            id: which.id.unwrap_or(0),
        }
    }
}

/// A single line loses its end, as `echo` and editors add one. Several lines, such as a key, stay
/// as they are.
pub fn read_value() -> Result<String, Problem> {
    if io::stdin().is_terminal() {
        return read_password(false, "Value: ");
    }
    let mut text = String::new();
    io::stdin()
        .take(MAX_READ_BYTES)
        .read_to_string(&mut text)
        .map_err(|error| Problem::invalid(format!("cannot read the value: {error}")))?;
    let text = text.trim_start_matches('\u{feff}');
    let line = text.trim_matches(['\r', '\n']);
    Ok(if line.contains('\n') { text } else { line }.to_owned())
}

pub async fn secret(client: &Client, command: Secret, format: Format) -> anyhow::Result<()> {
    match command {
        Secret::Set {
            name,
            nodes,
            generate,
            replace,
        } => {
            let value = (!generate).then(read_value).transpose()?;
            let request = SetSecretRequest {
                name,
                selector: nodes,
                value,
                replace,
            };
            set(client, request, format).await?;
        }
        Secret::List => {
            let list = client
                .call(async |rpc| rpc.list_secrets(Empty {}).await)
                .await?;
            show::lists::secrets(&list.secrets, format)?;
        }
        Secret::Reveal(which) => reveal(client, which.into(), format).await?,
        Secret::Delete(which) => {
            let request = SecretRequest::from(which);
            let reply = client
                .call(async |rpc| rpc.delete_secret(request.clone()).await)
                .await?;
            print_deleted(&request.name, &reply, format)?;
        }
    }
    Ok(())
}

async fn set(client: &Client, request: SetSecretRequest, format: Format) -> anyhow::Result<()> {
    let list = client
        .call(async |rpc| rpc.set_secret(request.clone()).await)
        .await?;
    if list.secrets.iter().all(|secret| secret.nodes.is_empty()) {
        let why = "no node is given it yet; only labels from `drover label` or an invitation count";
        show::warn(&[why.to_owned()]);
    }
    note_replaced(&list);
    if format == Format::Json {
        print_json(
            &json!({"secrets": documents(&list.secrets), "replaced": documents(&list.replaced)}),
        )?;
    } else {
        show::lists::secrets(&list.secrets, format)?;
    }
    Ok(())
}

async fn reveal(client: &Client, request: SecretRequest, format: Format) -> anyhow::Result<()> {
    let value = client
        .call(async |rpc| rpc.reveal_secret(request.clone()).await)
        .await?
        .value;
    if format.is_json() {
        print_json(&json!({"name": request.name, "value": value}))?;
    } else if io::stdout().is_terminal() {
        writeln!(io::stdout(), "{}", inert(value.trim_end()))?;
    } else if value.contains('\n') {
        write!(io::stdout(), "{value}")?;
    } else {
        writeln!(io::stdout(), "{value}")?;
    }
    Ok(())
}

/// Says what setting a secret has replaced.
pub fn note_replaced(reply: &SecretList) {
    for old in &reply.replaced {
        let name = &old.name;
        let nodes = &old.selector;
        let by = &old.set_by;
        let at = iso(old.set_unix_ms);
        show::note(&format!(
            "Replaced the value of {name} for {nodes}, which {by} set at {at:.19}Z."
        ));
    }
    show::warn(&reply.warnings);
}

fn documents(secrets: &[drover_proto::v1::Secret]) -> Vec<Value> {
    secrets.iter().map(show::json::secret).collect()
}

fn print_deleted(name: &str, reply: &SecretList, format: Format) -> io::Result<()> {
    show::warn(&reply.warnings);
    let scopes: Vec<&str> = reply
        .secrets
        .iter()
        .map(|secret| secret.selector.as_str())
        .collect();
    let mut line = format!("Deleted {name} for {}.", scopes.join("; "));
    let mut without: Vec<&str> = Vec::new();
    for secret in &reply.secrets {
        without.extend(
            secret
                .nodes
                .iter()
                .filter(|node| !secret.fallback_nodes.contains(node))
                .map(String::as_str),
        );
    }
    if !without.is_empty() {
        line += &format!(" No value is left for {}.", fold_names(without));
    }
    format.print(&json!({"deleted": documents(&reply.secrets)}), &line)
}

pub async fn vault(client: &Client, command: Option<Vault>, format: Format) -> anyhow::Result<()> {
    let from_stdin = !io::stdin().is_terminal();
    let order = match command {
        None => None,
        Some(Vault::Unlock) => Some(Order::Unlock(read_password(from_stdin, "Passphrase: ")?)),
        Some(Vault::Add(Method::Passphrase)) => {
            let passphrase = read_password(from_stdin, "New passphrase: ")?;
            let confirmed = from_stdin || read_password(false, "Again: ")? == passphrase;
            ensure!(
                confirmed,
                Problem::invalid("the two passphrases differ, so nothing was changed; try again")
            );
            Some(Order::AddPassphrase(passphrase))
        }
        Some(Vault::Add(Method::SshKey { key })) => Some(Order::AddSshKey(key.unwrap_or_default())),
        Some(Vault::Add(Method::KeyFile)) => Some(Order::AddKeyFile(Empty {})),
        Some(Vault::Remove { method }) => Some(Order::Remove(method)),
    };
    let state = client
        .call(async |rpc| {
            rpc.vault(VaultRequest {
                order: order.clone(),
            })
            .await
        })
        .await?;
    let line = format!(
        "The vault is {}. It opens with: {}",
        if state.open { "open" } else { "locked" },
        state.methods.join(", ")
    );
    Ok(format.print(
        &json!({"open": state.open, "methods": state.methods}),
        &line,
    )?)
}
