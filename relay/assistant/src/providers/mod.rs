//! The providers that admins have set up.

mod settings;

use std::sync::Arc;

use drover_llm::{Health, Preset, SUGGESTED_MODELS, Service};
use drover_proto::{
    ErrorCode,
    v1::{
        CheckProviderRequest, Conversation, ModelProvider, Problem, ProviderHealth, ProviderList,
        PullModelRequest, PullProgress,
    },
};

use crate::{
    host::{Actor, Host},
    store::Store,
};

const MAX_PROVIDERS: usize = 64;

/// Returns the vault's name for a provider's key.
pub fn key_name(provider: &str) -> String {
    format!("provider_{}", provider.replace('-', "_"))
}

#[derive(Clone)]
pub(crate) struct Providers {
    host: Arc<dyn Host>,
    store: Store,
}

impl Providers {
    pub(crate) fn new(host: Arc<dyn Host>, store: Store) -> Self {
        Self { host, store }
    }

    /// An empty name finds the default provider.
    pub(crate) async fn find(&self, name: &str) -> Result<ModelProvider, Problem> {
        let mut providers = self.store.providers().await?.into_iter();
        if name.is_empty() {
            return providers
                .find(|provider| provider.is_default)
                .ok_or_else(|| {
                    Problem::new(
                        ErrorCode::NoMatch,
                        "the relay has no provider; an admin sets one up with \
                         `drover provider set`",
                    )
                });
        }
        providers
            .find(|provider| provider.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                Problem::new(
                    ErrorCode::NoMatch,
                    format!("there is no provider `{name:.40}`; `drover provider` lists them"),
                )
            })
    }

    /// Returns the conversation's own provider. It fails if that has been removed, or its name now
    /// stands for another address, since a history goes elsewhere only when its person asks.
    pub(crate) async fn for_conversation(
        &self,
        conversation: &Conversation,
    ) -> Result<ModelProvider, Problem> {
        let providers = self.store.providers().await?;
        let Conversation {
            id,
            provider: name,
            provider_url,
            ..
        } = conversation;
        match providers
            .into_iter()
            .find(|provider| provider.name == *name)
        {
            Some(provider) if provider.url == *provider_url => Ok(provider),
            Some(provider) => {
                let message = format!(
                    "the provider `{name}` has a new address, {}, so nothing was sent; `drover \
                     ask {id} --provider {name}` moves this conversation there",
                    provider.url
                );
                Err(Problem::new(ErrorCode::ProviderChanged, message))
            }
            None => {
                let message = format!(
                    "this conversation's provider `{name}` has been removed, so nothing was sent; \
                     `drover ask {id} --provider NAME` moves it to another"
                );
                Err(Problem::new(ErrorCode::NoMatch, message))
            }
        }
    }

    pub(crate) async fn merge(&self, mut given: ModelProvider) -> Result<ModelProvider, Problem> {
        given.name = given.name.trim().to_ascii_lowercase();
        let old = self
            .store
            .providers()
            .await?
            .into_iter()
            .find(|old| old.name == given.name);
        settings::merge(given, old.as_ref())
    }

    pub(crate) async fn set(
        &self,
        by: &Actor,
        mut provider: ModelProvider,
    ) -> Result<ProviderList, Problem> {
        let mut all = self.store.providers().await?;
        all.retain(|other| other.name != provider.name);
        if all.len() >= MAX_PROVIDERS {
            return Err(Problem::invalid(format!(
                "a relay has at most {MAX_PROVIDERS} providers; remove one"
            )));
        }
        provider.is_default |= !all.iter().any(|other| other.is_default);
        if provider.is_default {
            for other in &mut all {
                other.is_default = false;
            }
        }
        all.push(provider.clone());
        self.store.set_providers(&all).await?;
        self.host.audit(
            &by.name,
            "set_provider",
            &provider.name,
            format!("{} at {}", provider.model, provider.url),
        );
        let warnings = self.warnings_about(&provider)?;
        Ok(ProviderList {
            providers: vec![provider],
            warnings,
        })
    }

    fn warnings_about(&self, provider: &ModelProvider) -> Result<Vec<String>, Problem> {
        let mut warnings = Vec::new();
        if let Err(problem) = self.service(provider) {
            warnings.push(problem.message);
        }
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
        Ok(warnings)
    }

    pub(crate) async fn delete(&self, by: &Actor, name: &str) -> Result<ModelProvider, Problem> {
        let deleted = self.find(name).await?;
        let mut all = self.store.providers().await?;
        all.retain(|other| other.name != deleted.name);
        if deleted.is_default
            && let Some(first) = all.first_mut()
        {
            first.is_default = true;
        }
        self.store.set_providers(&all).await?;
        self.host
            .audit(&by.name, "delete_provider", &deleted.name, String::new());
        Ok(deleted)
    }

    /// Returns an empty key for a provider that needs none.
    fn key(&self, provider: &ModelProvider) -> Result<String, Problem> {
        let key = if provider.key_in_vault {
            let wanted = key_name(&provider.name);
            let newest = self
                .host
                .secrets()?
                .into_iter()
                .rfind(|(name, _)| *name == wanted);
            newest.map(|(_, key)| key)
        } else if provider.key_env.is_empty() {
            return Ok(String::new());
        } else {
            std::env::var(&provider.key_env).ok()
        };
        match key.as_deref().map(str::trim) {
            None | Some("") => Err(missing_key(provider)),
            Some(key) => Ok(key.to_owned()),
        }
    }

    /// Returns the name and value of each key that is not in the vault. They must be masked too,
    /// since a command on the relay's own machine could print them.
    pub(crate) async fn keys_in_environment(&self) -> Result<Vec<(String, String)>, Problem> {
        let mut keys = Vec::new();
        for provider in self.store.providers().await? {
            // A key that is missing needs no mask.
            if !provider.key_env.is_empty()
                && let Ok(key) = self.key(&provider)
            {
                keys.push((key_name(&provider.name), key));
            }
        }
        Ok(keys)
    }

    pub(crate) fn service(&self, provider: &ModelProvider) -> Result<Service, Problem> {
        let service = Service::new(
            Preset::named(&provider.kind)?,
            &provider.url,
            &self.key(provider)?,
        )?;
        Ok(service.with_context_window(provider.context_window))
    }

    pub(crate) async fn check(
        &self,
        request: &CheckProviderRequest,
    ) -> Result<ProviderHealth, Problem> {
        let provider = self.find(&request.name).await?;
        let service = self.service(&provider)?;
        let health = service.health(&provider.model).await;
        let mut suggestions = Vec::new();
        if provider.kind == Preset::OLLAMA.name {
            suggestions.extend(SUGGESTED_MODELS.map(String::from));
            suggestions.retain(|model| !health.models.contains(model));
        }
        let mut report = ProviderHealth {
            name: provider.name,
            state: health.state.to_owned(),
            message: health.message,
            suggestions,
            models: health.models,
            latency_ms: health.latency_ms,
            calls_tools: None,
        };
        // A provider may serve an alias that it does not list.
        if request.generate && ["ready", "model_missing"].contains(&health.state) {
            match service.calls_tools(&provider.model).await {
                Ok(calls_tools) => {
                    report.state = "ready".into();
                    report.message = format!("`{}` answers", provider.model);
                    report.calls_tools = Some(calls_tools);
                }
                // That the model is missing says more than this error would.
                Err(_) if health.state != "ready" => {}
                Err(problem) => {
                    report.state = Health::state_for(&problem).into();
                    report.message = problem.message;
                }
            }
        }
        Ok(report)
    }

    pub(crate) async fn pull(
        &self,
        request: &PullModelRequest,
        on_progress: impl FnMut(PullProgress) + Send,
    ) -> Result<(), Problem> {
        let provider = self.find(&request.provider).await?;
        if provider.kind != Preset::OLLAMA.name {
            return Err(Problem::invalid(format!(
                "only an Ollama downloads models, and `{}` is none",
                provider.name
            )));
        }
        self.service(&provider)?
            .pull(&request.model, on_progress)
            .await
    }
}

fn missing_key(provider: &ModelProvider) -> Problem {
    let place = if provider.key_in_vault {
        "the vault".to_owned()
    } else {
        format!("the relay's own environment, as {}", provider.key_env)
    };
    let message = format!(
        "the key is not in {place}; `drover provider set {} --key-stdin` keeps one in the vault",
        provider.name
    );
    Problem::new(ErrorCode::ProviderAuthFailed, message)
}
