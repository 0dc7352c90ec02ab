//! `context`.

use std::path::Path;

use drover_client::sign_in::{Context, Store};
use serde_json::{Value, json};

use crate::show::{self, Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the relays that this home knows
    List,
    /// Send commands to this one from now on
    Use {
        /// A context, from `drover context`
        name: String,
    },
    /// Give one another name
    Rename {
        /// A context, from `drover context`
        name: String,
        /// Its new name
        new_name: String,
    },
    /// Sign out of one, and forget it
    Remove {
        /// A context, from `drover context`
        name: String,
    },
}

pub async fn run(home: &Path, subcommand: Option<Command>, format: Format) -> anyhow::Result<()> {
    let store = Store::new(home);
    let (context, done) = match subcommand.unwrap_or(Command::List) {
        Command::List => return list(&store, format),
        Command::Use { name } => {
            store.use_context(&name).await?;
            (store.context(&name)?, "is current")
        }
        Command::Rename { name, new_name } => {
            store.rename_context(&name, &new_name).await?;
            (store.context(&new_name)?, "has its new name")
        }
        Command::Remove { name } => (remove(&store, &name).await?, "is removed"),
    };
    Ok(format.print(
        &json!({"context": record(&context)}),
        &format!("{} ({}) {done}.", context.name, context.url),
    )?)
}

async fn remove(store: &Store, name: &str) -> anyhow::Result<Context> {
    let mut context = store.context(name)?;
    if let Some(sign_in) = context.sign_in.take()
        && let Err(problem) = drover_client::sign_in::logout_from(store, sign_in).await
    {
        show::warn(&[problem.message]);
    }
    store.remove_context(&context.url).await?;
    Ok(Context {
        is_current: false,
        ..context
    })
}

fn list(store: &Store, format: Format) -> anyhow::Result<()> {
    let mut rows: Vec<Value> = store.contexts()?.iter().map(record).collect();
    if !format.is_json() {
        for row in &mut rows {
            row["current"] = if row["current"] == true { "*" } else { "" }.into();
        }
    }
    let none = "This home knows no relay; `drover login URL` adds one.";
    Ok(show::lists::records(
        "contexts",
        &rows,
        &["current", "name", "relay", "state"],
        none,
        format,
    )?)
}

fn record(context: &Context) -> Value {
    let state = context
        .sign_in
        .as_ref()
        .map_or("signed_out", |sign_in| sign_in.scope.name());
    json!({
        "name": context.name,
        "relay": context.url,
        "current": context.is_current,
        "state": state,
    })
}
