//! `provider`.

use drover_host::output::print_json;
use drover_proto::v1::{
    CheckProviderRequest, Empty, ModelProvider, Name, Problem, ProviderHealth, ProviderList,
    PullModelRequest, SetProviderRequest,
};
use serde_json::{Value, json};

use super::call;
use crate::{
    client::Client,
    commands::secrets::read_value,
    show::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show them
    List,
    /// Set one up, or change it
    #[command(
        visible_alias = "add",
        after_help = "Examples:
  drover provider set anthropic --model MODEL --key-stdin < key.txt
  drover provider set openai --model MODEL            With OPENAI_API_KEY in the relay's environment
  drover provider set ollama --model qwen3:8b --context-window 32768
  drover provider set lab --url http://gpu.lab:8080/v1 --model MODEL

The kinds are anthropic, openai, gemini, groq, openrouter, mistral, ollama and compatible.
Whatever the assistant reads is sent to the provider."
    )]
    Set(Set),
    /// Ask one how it is, and have its model call a tool; that costs a few tokens
    Check {
        /// [default: the default one]
        name: Option<String>,
    },
    /// List one's models
    Models {
        /// [default: the default one]
        name: Option<String>,
    },
    /// Have an Ollama download a model
    Pull {
        /// The provider
        name: String,
        /// As Ollama names it
        model: String,
    },
    /// Remove one, and its key
    #[command(visible_alias = "rm")]
    Remove {
        /// From `drover provider`
        name: String,
    },
}

#[derive(clap::Args)]
pub struct Set {
    /// A kind, or any name together with --kind or --url
    name: String,
    /// Whose dialect and defaults it has [default: its name, or else compatible]
    #[arg(long)]
    kind: Option<String>,
    /// Its address, as the relay reaches it [default: the kind's]
    #[arg(long)]
    url: Option<String>,
    /// From `drover provider models`
    #[arg(long)]
    model: Option<String>,
    /// Read its key from stdin, and keep that in the relay's vault
    #[arg(long)]
    key_stdin: bool,
    /// Its key is in this variable of the relay's environment [default: the kind's, such as
    /// OPENAI_API_KEY]
    #[arg(long, value_name = "NAME", conflicts_with = "key_stdin")]
    key_env: Option<String>,
    /// How many tokens the model holds [default: the least that is usual for the kind]
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u32).range(1..))]
    context_window: Option<u32>,
    /// Send it screenshots
    #[arg(long, value_name = "true|false", num_args = 0..=1, default_missing_value = "true")]
    vision: Option<bool>,
    /// Offer it no tools, so that it only advises
    #[arg(long, value_name = "true|false", num_args = 0..=1, default_missing_value = "true")]
    no_tools: Option<bool>,
    /// Use it for conversations that name none; the first one is that anyway
    #[arg(long)]
    default: bool,
}

/// Returns the exit code.
pub async fn run(
    client: &Client,
    subcommand: Option<Command>,
    format: Format,
) -> anyhow::Result<u8> {
    match subcommand.unwrap_or(Command::List) {
        Command::List => {
            let providers = call(client, async |rpc| rpc.list_providers(Empty {}).await).await?;
            list(&providers, format)?;
        }
        Command::Set(flags) => set(client, flags, format).await?,
        Command::Check { name } => return print_health(&check(client, name, true).await?, format),
        Command::Models { name } => return models(&check(client, name, false).await?, format),
        Command::Pull { name, model } => pull(client, name, model, format).await?,
        Command::Remove { name } => {
            let request = Name { name: name.clone() };
            call(client, async |rpc| {
                rpc.delete_provider(request.clone()).await
            })
            .await?;
            format.print(&json!({ "removed": name }), &format!("Removed {name}."))?;
        }
    }
    Ok(0)
}

async fn set(client: &Client, flags: Set, format: Format) -> anyhow::Result<()> {
    let mut key = String::new();
    if flags.key_stdin {
        key = read_value()?.trim().to_owned();
        anyhow::ensure!(
            !key.is_empty(),
            Problem::invalid("stdin has no key; nothing was changed")
        );
    }
    let provider = ModelProvider {
        name: flags.name,
        kind: flags.kind.unwrap_or_default(),
        url: flags.url.unwrap_or_default(),
        model: flags.model.unwrap_or_default(),
        key_env: flags.key_env.unwrap_or_default(),
        context_window: flags.context_window.unwrap_or(0),
        vision: flags.vision,
        no_tools: flags.no_tools,
        is_default: flags.default,
        key_in_vault: false,
    };
    let request = SetProviderRequest {
        provider: Some(provider),
        key,
    };
    let providers = call(client, async |rpc| rpc.set_provider(request.clone()).await).await?;
    Ok(list(&providers, format)?)
}

/// With `generate` the provider's model is asked to call a tool, which costs tokens.
async fn check(
    client: &Client,
    name: Option<String>,
    generate: bool,
) -> Result<ProviderHealth, Problem> {
    let request = CheckProviderRequest {
        name: name.unwrap_or_default(),
        generate,
    };
    call(client, async |rpc| {
        rpc.check_provider(request.clone()).await
    })
    .await
}

/// Returns the exit code.
fn print_health(health: &ProviderHealth, format: Format) -> anyhow::Result<u8> {
    let tools = match health.calls_tools {
        Some(true) => ", and calls tools",
        Some(false) => ", but called no tool",
        None => "",
    };
    let state = health.state.replace('_', " ");
    let line = format!("{} is {state}: {}{tools}", health.name, health.message);
    format.print(&describe(health), &line)?;
    Ok(u8::from(health.state != "ready"))
}

async fn pull(
    client: &Client,
    provider: String,
    model: String,
    format: Format,
) -> anyhow::Result<()> {
    let request = PullModelRequest { provider, model };
    let mut updates = call(client, async |rpc| rpc.pull_model(request.clone()).await).await?;
    let bar = show::progress::of_bytes(0, 0);
    while let Some(progress) = updates.message().await.map_err(Problem::from)? {
        bar.set_length(progress.total_bytes);
        bar.set_position(progress.done_bytes);
    }
    drop(bar);
    let line = format!(
        "Pulled; `drover provider set {} --model {}` uses it.",
        request.provider, request.model
    );
    Ok(format.print(&json!({ "pulled": request.model }), &line)?)
}

fn list(list: &ProviderList, format: Format) -> std::io::Result<()> {
    let row = |provider: &ModelProvider| {
        json!({
            "name": provider.name,
            "kind": provider.kind,
            "model": provider.model,
            "url": provider.url,
            "key": if provider.key_in_vault { "vault" } else { &provider.key_env },
            "context_window": provider.context_window,
            "vision": provider.vision(),
            "tools": !provider.no_tools(),
            "default": provider.is_default,
        })
    };
    let rows: Vec<Value> = list.providers.iter().map(row).collect();
    let none = "No provider yet; see `drover provider set --help`.";
    show::warn(&list.warnings);
    show::lists::records(
        "providers",
        &rows,
        &["name", "kind", "model", "url", "key", "default"],
        none,
        format,
    )
}

fn describe(health: &ProviderHealth) -> Value {
    json!({
        "name": health.name,
        "state": health.state,
        "message": health.message,
        "models": health.models,
        "latency_ms": health.latency_ms,
        "calls_tools": health.calls_tools,
        "suggestions": health.suggestions,
    })
}

fn models(health: &ProviderHealth, format: Format) -> anyhow::Result<u8> {
    let has_answered = ["ready", "no_model", "model_missing"].contains(&health.state.as_str());
    if format.is_json() {
        print_json(&describe(health))?;
    } else if !has_answered {
        show::note(&health.message);
    } else {
        for model in &health.models {
            format.print(&Value::Null, model)?;
        }
        if !health.suggestions.is_empty() {
            show::note(&format!(
                "These call tools; `drover provider pull {} MODEL` gets one: {}",
                health.name,
                health.suggestions.join(", ")
            ));
        }
    }
    Ok(u8::from(!has_answered))
}
