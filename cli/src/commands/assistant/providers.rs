//! `provider`.

use drover_host::process::print_json;
use drover_proto::v1::{
    CheckProviderRequest, Empty, ModelProvider, Name, ProviderHealth, ProviderList,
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
pub enum Order {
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
pub async fn run(client: &Client, order: Option<Order>, format: Format) -> anyhow::Result<u8> {
    let check = async |name: Option<String>, generate| {
        let request = CheckProviderRequest {
            name: name.unwrap_or_default(),
            generate,
        };
        call(client, async |rpc| {
            rpc.check_provider(request.clone()).await
        })
        .await
    };
    match order.unwrap_or(Order::List) {
        Order::List => list(
            &call(client, async |rpc| rpc.list_providers(Empty {}).await).await?,
            format,
        )?,
        Order::Set(given) => {
            let key = given
                .key_stdin
                .then(read_value)
                .transpose()?
                .map(|key| key.trim().to_owned());
            anyhow::ensure!(
                key.as_deref() != Some(""),
                drover_proto::v1::Problem::invalid("stdin has no key; nothing was changed")
            );
            let provider = ModelProvider {
                name: given.name,
                kind: given.kind.unwrap_or_default(),
                url: given.url.unwrap_or_default(),
                model: given.model.unwrap_or_default(),
                key_env: given.key_env.unwrap_or_default(),
                context_window: given.context_window.unwrap_or(0),
                vision: given.vision,
                no_tools: given.no_tools,
                is_default: given.default,
                key_in_vault: false,
            };
            let request = SetProviderRequest {
                provider: Some(provider),
                key: key.unwrap_or_default(),
            };
            list(
                &call(client, async |rpc| rpc.set_provider(request.clone()).await).await?,
                format,
            )?;
        }
        Order::Check { name } => {
            let health = check(name, true).await?;
            let tools = health.calls_tools.map_or("", |calls| {
                if calls {
                    ", and calls tools"
                } else {
                    ", but called no tool"
                }
            });
            let line = format!(
                "{} is {}: {}{tools}",
                health.name,
                health.state.replace('_', " "),
                health.message
            );
            format.print(&describe(&health), &line)?;
            return Ok(u8::from(health.state != "ready"));
        }
        Order::Models { name } => return models(&check(name, false).await?, format),
        Order::Pull { name, model } => {
            let request = PullModelRequest {
                provider: name,
                model,
            };
            let mut news = call(client, async |rpc| rpc.pull_model(request.clone()).await).await?;
            let bar = show::progress::of_bytes(0, 0);
            while let Some(progress) = news
                .message()
                .await
                .map_err(drover_proto::v1::Problem::from)?
            {
                bar.set_length(progress.total_bytes);
                bar.set_position(progress.done_bytes);
            }
            drop(bar);
            let line = format!(
                "Pulled; `drover provider set {} --model {}` uses it.",
                request.provider, request.model
            );
            format.print(&json!({ "pulled": request.model }), &line)?;
        }
        Order::Remove { name } => {
            call(client, async |rpc| {
                rpc.delete_provider(Name { name: name.clone() }).await
            })
            .await?;
            format.print(&json!({ "removed": name }), &format!("Removed {name}."))?;
        }
    }
    Ok(0)
}

fn list(list: &ProviderList, format: Format) -> std::io::Result<()> {
    let row = |it: &ModelProvider| {
        json!({
            "name": it.name, "kind": it.kind, "model": it.model, "url": it.url,
            "key": if it.key_in_vault { "vault" } else { &it.key_env }, "context_window": it.context_window,
            "vision": it.vision(), "tools": !it.no_tools(), "default": it.is_default,
        })
    };
    let (rows, none): (Vec<Value>, _) = (
        list.providers.iter().map(row).collect(),
        "No provider yet; see `drover provider set --help`.",
    );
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
        "name": health.name, "state": health.state, "message": health.message, "models": health.models,
        "latency_ms": health.latency_ms, "calls_tools": health.calls_tools, "suggestions": health.suggestions,
    })
}

fn models(health: &ProviderHealth, format: Format) -> anyhow::Result<u8> {
    let has_answered = ["ready", "no_model", "model_missing"].contains(&health.state.as_str());
    if format.is_json() {
        print_json(&describe(health))?;
    } else if !has_answered {
        show::note(&health.message);
    } else {
        health
            .models
            .iter()
            .try_for_each(|model| format.print(&Value::Null, model))?;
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
