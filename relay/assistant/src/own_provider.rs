//! Keeps each conversation with its own provider. Its history goes to another only when its person
//! asks.

use drover_proto::{
    ErrorCode,
    v1::{Conversation, ModelProvider, Problem},
};

use crate::{Actor, Assistant, conversation::Live};

/// Stands for a provider that is not known. No real one can have this name.
const UNKNOWN: &str = "(unknown)";

impl Assistant {
    /// Fails if the provider has been removed, or its name now stands for another address.
    pub(crate) async fn provider_of(
        &self,
        conversation: &Conversation,
    ) -> Result<ModelProvider, Problem> {
        let providers = self.0.store.providers().await?;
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
                let why = format!(
                    "the provider `{name}` has a new address, {}, so nothing was sent; `drover \
                     ask {id} --provider {name}` moves this conversation there",
                    provider.url
                );
                Err(Problem::new(ErrorCode::ProviderChanged, why))
            }
            None => {
                let why = format!(
                    "this conversation's provider `{name}` has been removed, so nothing was sent; \
                     `drover ask {id} --provider NAME` moves it to another"
                );
                Err(Problem::new(ErrorCode::NoMatch, why))
            }
        }
    }

    pub(crate) async fn move_conversation(
        &self,
        by: &Actor,
        live: &Live,
        name: &str,
    ) -> Result<(), Problem> {
        let provider = self.provider(name).await?;
        let head = live.head();
        if head.provider == provider.name && head.provider_url == provider.url {
            return Ok(());
        }
        live.move_to(&provider)?;
        let detail = format!(
            "moved from {} to {} at {}",
            head.provider, provider.name, provider.url
        );
        live.notice(format!("The conversation was {detail}."), false);
        self.0
            .host
            .audit(&by.name, "conversation", &live.id, detail);
        Ok(())
    }

    /// Earlier versions stored no address, and no name for the default provider. Such a
    /// conversation is given the provider that its next message would have gone to, before anybody
    /// can change the default.
    pub(crate) async fn record_missing_providers(&self) -> Result<(), Problem> {
        let providers = self.0.store.providers().await?;
        for mut head in self.0.store.all_conversations().await? {
            if !head.provider_url.is_empty() {
                continue;
            }
            let own = providers
                .iter()
                .find(|provider| match head.provider.as_str() {
                    "" => provider.is_default,
                    name => provider.name.eq_ignore_ascii_case(name),
                });
            match own {
                Some(provider) => {
                    head.provider = provider.name.clone();
                    head.provider_url = provider.url.clone();
                }
                None => {
                    if head.provider.is_empty() {
                        head.provider = UNKNOWN.to_owned();
                    }
                    head.provider_url = UNKNOWN.to_owned();
                }
            }
            self.0.store.replace_head(&head).await?;
        }
        Ok(())
    }
}
