//! The providers that admins have set up.

use drover_llm::{Preset, SUGGESTED_MODELS, Service};
use drover_proto::{
    ErrorCode,
    v1::{
        CheckProviderRequest, ModelProvider, Problem, ProviderHealth, ProviderList,
        PullModelRequest, PullProgress,
    },
};

use crate::{Actor, Assistant};

const MAX_PROVIDERS: usize = 64;
const MAX_NAME_BYTES: usize = 40;
const MAX_MODEL_BYTES: usize = 200;
const MIN_WINDOW: u32 = 2048;

/// What the vault calls a provider's key.
pub fn key_name(provider: &str) -> String {
    format!("provider_{}", provider.replace('-', "_"))
}

fn unless_empty(given: String, otherwise: &str) -> String {
    if given.trim().is_empty() {
        otherwise.to_owned()
    } else {
        given.trim().to_owned()
    }
}

/// `given` over what there was, or else over its preset.
fn merged(given: ModelProvider, old: Option<&ModelProvider>) -> Result<ModelProvider, Problem> {
    let name = given.name;
    if !(1..=MAX_NAME_BYTES).contains(&name.len())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    {
        return Err(Problem::invalid(format!(
            "a provider's name is 1 to {MAX_NAME_BYTES} of a-z 0-9 -"
        )));
    }
    let by_name = if given.url.is_empty() || Preset::named(&name).is_ok() {
        &name
    } else {
        Preset::COMPATIBLE.name
    };
    let preset = Preset::named(&unless_empty(
        given.kind,
        old.map_or(by_name, |old| &old.kind),
    ))?;
    let fresh = ModelProvider {
        url: preset.url.to_owned(),
        key_env: preset.key_env.to_owned(),
        context_window: preset.context_window,
        ..ModelProvider::default()
    };
    let old = old.filter(|old| old.kind == preset.name).unwrap_or(&fresh);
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
    Ok(provider)
}

impl Assistant {
    pub async fn providers(&self) -> Result<ProviderList, Problem> {
        Ok(ProviderList {
            providers: self.0.store.providers().await?,
            warnings: Vec::new(),
        })
    }

    /// Without a name, the default one.
    pub(crate) async fn provider(&self, name: &str) -> Result<ModelProvider, Problem> {
        let is_it = |it: &ModelProvider| {
            if name.is_empty() {
                it.is_default
            } else {
                it.name.eq_ignore_ascii_case(name)
            }
        };
        let why = match name {
            "" => "the relay has no provider; an admin sets one up with `drover provider set`"
                .to_owned(),
            name => format!("there is no provider `{name:.40}`; `drover provider` lists them"),
        };
        self.0
            .store
            .providers()
            .await?
            .into_iter()
            .find(is_it)
            .ok_or_else(|| Problem::new(ErrorCode::NoMatch, why))
    }

    /// What it would be, once it is set.
    pub async fn merged_provider(
        &self,
        mut given: ModelProvider,
    ) -> Result<ModelProvider, Problem> {
        given.name = given.name.trim().to_ascii_lowercase();
        let old = self
            .0
            .store
            .providers()
            .await?
            .into_iter()
            .find(|old| old.name == given.name);
        merged(given, old.as_ref())
    }

    pub async fn set_provider(
        &self,
        by: &Actor,
        mut provider: ModelProvider,
    ) -> Result<ProviderList, Problem> {
        let mut all = self.0.store.providers().await?;
        all.retain(|other| other.name != provider.name);
        if all.len() >= MAX_PROVIDERS {
            return Err(Problem::invalid(format!(
                "a relay has at most {MAX_PROVIDERS} providers; remove one"
            )));
        }
        provider.is_default |= !all.iter().any(|other| other.is_default);
        all.iter_mut()
            .for_each(|other| other.is_default &= !provider.is_default);
        all.push(provider.clone());
        self.0.store.set_providers(&all).await?;
        self.0.host.audit(
            &by.name,
            "set_provider",
            &provider.name,
            format!("{} at {}", provider.model, provider.url),
        );
        let mut warnings: Vec<String> = self
            .service(&provider)
            .err()
            .map(|problem| problem.message)
            .into_iter()
            .collect();
        if provider.model.is_empty() {
            warnings.push(format!(
                "it has no model yet; `drover provider models {}` lists them",
                provider.name
            ));
        }
        if Preset::named(&provider.kind)?.has_free_tier {
            warnings.push(
                "all that the assistant reads goes to it, and a free tier may train on that"
                    .to_owned(),
            );
        }
        Ok(ProviderList {
            providers: vec![provider],
            warnings,
        })
    }

    pub async fn delete_provider(&self, by: &Actor, name: &str) -> Result<ModelProvider, Problem> {
        let (gone, mut all) = (self.provider(name).await?, self.0.store.providers().await?);
        all.retain(|other| other.name != gone.name);
        all.iter_mut()
            .take(1)
            .for_each(|first| first.is_default |= gone.is_default);
        self.0.store.set_providers(&all).await?;
        self.0
            .host
            .audit(&by.name, "delete_provider", &gone.name, String::new());
        Ok(gone)
    }

    fn key(&self, provider: &ModelProvider) -> Result<String, Problem> {
        let (key, place) = match provider.key_env.as_str() {
            _ if provider.key_in_vault => {
                let kept = self
                    .0
                    .host
                    .secrets()?
                    .into_iter()
                    .rfind(|(name, _)| *name == key_name(&provider.name));
                (kept.map(|(_, key)| key), "the vault".to_owned())
            }
            "" => return Ok(String::new()),
            name => (
                std::env::var(name).ok(),
                format!("the relay's own environment, as {name}"),
            ),
        };
        let why = format!(
            "the key is not in {place}; `drover provider set {} --key-stdin` keeps one in the \
             vault",
            provider.name
        );
        key.map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty())
            .ok_or_else(|| Problem::new(ErrorCode::ProviderAuthFailed, why))
    }

    /// The keys that are not in the vault. A command on the relay's own machine could print them.
    pub(crate) async fn keys_in_environment(&self) -> Result<Vec<(String, String)>, Problem> {
        let named = self
            .0
            .store
            .providers()
            .await?
            .into_iter()
            .filter(|provider| !provider.key_env.is_empty());
        Ok(named
            .filter_map(|provider| Some((key_name(&provider.name), self.key(&provider).ok()?)))
            .collect())
    }

    pub(crate) fn service(&self, provider: &ModelProvider) -> Result<Service, Problem> {
        let service = Service::new(
            Preset::named(&provider.kind)?,
            &provider.url,
            &self.key(provider)?,
        )?;
        Ok(service.with_context_window(provider.context_window))
    }

    pub async fn check_provider(
        &self,
        request: &CheckProviderRequest,
    ) -> Result<ProviderHealth, Problem> {
        let provider = self.provider(&request.name).await?;
        let service = self.service(&provider)?;
        let health = service.health(&provider.model).await;
        let is_ollama = provider.kind == Preset::OLLAMA.name;
        let mut told = ProviderHealth {
            name: provider.name,
            state: health.state.to_owned(),
            message: health.message,
            suggestions: SUGGESTED_MODELS
                .map(String::from)
                .into_iter()
                .filter(|it| is_ollama && !health.models.contains(it))
                .collect(),
            models: health.models,
            latency_ms: health.latency_ms,
            calls_tools: None,
        };
        // A provider may serve an alias that it does not list.
        if request.generate && ["ready", "model_missing"].contains(&health.state) {
            match service.calls_tools(&provider.model).await {
                Ok(calls) => {
                    (told.state, told.message, told.calls_tools) = (
                        "ready".into(),
                        format!("`{}` answers", provider.model),
                        Some(calls),
                    )
                }
                Err(_) if health.state != "ready" => {}
                Err(problem) => {
                    (told.state, told.message) = (
                        drover_llm::Health::state_for(&problem).into(),
                        problem.message,
                    )
                }
            }
        }
        Ok(told)
    }

    pub async fn pull(
        &self,
        request: &PullModelRequest,
        tell: impl FnMut(PullProgress) + Send,
    ) -> Result<(), Problem> {
        let provider = self.provider(&request.provider).await?;
        if provider.kind != Preset::OLLAMA.name {
            return Err(Problem::invalid(format!(
                "only an Ollama downloads models, and `{}` is none",
                provider.name
            )));
        }
        self.service(&provider)?.pull(&request.model, tell).await
    }
}
