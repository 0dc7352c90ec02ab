//! Fills in and checks a provider's settings.

use drover_llm::Preset;
use drover_proto::v1::{ModelProvider, Problem};

const MAX_NAME_BYTES: usize = 40;
const MAX_MODEL_BYTES: usize = 200;
const MIN_WINDOW: u32 = 2048;

fn unless_empty(given: String, otherwise: &str) -> String {
    if given.trim().is_empty() {
        otherwise.to_owned()
    } else {
        given.trim().to_owned()
    }
}

/// Takes each setting from `given`, or else from the provider as it was, or else from its preset.
pub(super) fn merge(
    given: ModelProvider,
    old: Option<&ModelProvider>,
) -> Result<ModelProvider, Problem> {
    let name = given.name;
    check_name(&name)?;
    let implied_kind = if given.url.is_empty() || Preset::named(&name).is_ok() {
        &name
    } else {
        Preset::COMPATIBLE.name
    };
    let preset = Preset::named(&unless_empty(
        given.kind,
        old.map_or(implied_kind, |old| &old.kind),
    ))?;
    let from_preset = ModelProvider {
        url: preset.url.to_owned(),
        key_env: preset.key_env.to_owned(),
        context_window: preset.context_window,
        ..ModelProvider::default()
    };
    let old = old
        .filter(|old| old.kind == preset.name)
        .unwrap_or(&from_preset);
    let key_in_vault = given.key_in_vault || old.key_in_vault && given.key_env.is_empty();
    let provider = ModelProvider {
        kind: preset.name.to_owned(),
        url: drover_llm::check_url(&unless_empty(given.url, &old.url))?.into(),
        model: unless_empty(given.model, &old.model),
        key_env: if key_in_vault {
            String::new()
        } else {
            unless_empty(given.key_env, &old.key_env)
        },
        context_window: if given.context_window == 0 {
            old.context_window
        } else {
            given.context_window
        },
        vision: given.vision.or(old.vision),
        no_tools: given.no_tools.or(old.no_tools),
        is_default: given.is_default || old.is_default,
        key_in_vault,
        name,
    };
    check_limits(&provider)?;
    Ok(provider)
}

fn check_name(name: &str) -> Result<(), Problem> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    {
        return Err(Problem::invalid(format!(
            "a provider's name is 1 to {MAX_NAME_BYTES} of a-z 0-9 -"
        )));
    }
    Ok(())
}

fn check_limits(provider: &ModelProvider) -> Result<(), Problem> {
    if provider.model.len() > MAX_MODEL_BYTES || provider.context_window < MIN_WINDOW {
        return Err(Problem::invalid(format!(
            "a model's name is short, and its window at least {MIN_WINDOW} tokens"
        )));
    }
    if !provider
        .key_env
        .chars()
        .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    {
        return Err(Problem::invalid(
            "--key-env takes a variable's name, in capitals; give the key itself with --key-stdin",
        ));
    }
    Ok(())
}
