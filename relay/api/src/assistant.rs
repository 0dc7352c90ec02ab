//! The service for conversations, providers and memory.

use drover_assistant::{Actor, key_name};
use drover_core::{CallCondition, commands::SetProviderKey};
use drover_proto::v1::{
    AdjustRequest, CheckProviderRequest, Conversation, ConversationList, ConversationUpdate, Empty,
    MemoryPage, ModelProvider, Name, ProviderHealth, ProviderList, PullModelRequest, PullProgress,
    RespondRequest, SayRequest, SetProviderRequest, assistant_server::Assistant,
};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, codegen::BoxStream};

use crate::{
    auth::Authenticated,
    services::{Api, Reply},
};

fn actor_of(operator: &Authenticated) -> Actor {
    Actor {
        person: operator.principal().person.clone(),
        token: operator.principal().token.clone().unwrap_or_default(),
        name: operator.name().to_owned(),
    }
}

fn actor<T>(request: &Request<T>) -> Result<Actor, drover_proto::v1::Problem> {
    Authenticated::with_role(request).map(|operator| actor_of(&operator))
}

#[tonic::async_trait]
impl Assistant for Api {
    type FollowConversationStream = BoxStream<ConversationUpdate>;
    type PullModelStream = BoxStream<PullProgress>;

    async fn start_conversation(&self, request: Request<Conversation>) -> Reply<Conversation> {
        Ok(self
            .assistant
            .start(&actor(&request)?, request.into_inner())
            .await?
            .into())
    }

    async fn list_conversations(&self, request: Request<Empty>) -> Reply<ConversationList> {
        Ok(ConversationList {
            conversations: self.assistant.list(&actor(&request)?).await?,
        }
        .into())
    }

    async fn follow_conversation(
        &self,
        request: Request<Name>,
    ) -> Reply<Self::FollowConversationStream> {
        let operator = Authenticated::with_role(&request)?;
        operator.while_allowed(&self.state, CallCondition::HasRole)?;
        let updates = self
            .assistant
            .follow(&actor_of(&operator), &request.get_ref().name)
            .await?;
        Ok(tonic::Response::new(updates.map(Ok).boxed()))
    }

    async fn say(&self, request: Request<SayRequest>) -> Reply<Empty> {
        Ok(self
            .assistant
            .say(&actor(&request)?, request.into_inner())
            .await
            .map(|()| Empty {})?
            .into())
    }

    async fn adjust(&self, request: Request<AdjustRequest>) -> Reply<Empty> {
        Ok(self
            .assistant
            .adjust(&actor(&request)?, request.into_inner())
            .await
            .map(|()| Empty {})?
            .into())
    }

    async fn respond(&self, request: Request<RespondRequest>) -> Reply<Empty> {
        Ok(self
            .assistant
            .respond(&actor(&request)?, request.into_inner())
            .await
            .map(|()| Empty {})?
            .into())
    }

    async fn stop_answer(&self, request: Request<Name>) -> Reply<Empty> {
        Ok(self
            .assistant
            .stop(&actor(&request)?, &request.get_ref().name)
            .await
            .map(|()| Empty {})?
            .into())
    }

    async fn delete_conversation(&self, request: Request<Name>) -> Reply<Empty> {
        Ok(self
            .assistant
            .delete(&actor(&request)?, &request.get_ref().name)
            .await
            .map(|()| Empty {})?
            .into())
    }

    async fn list_providers(&self, request: Request<Empty>) -> Reply<ProviderList> {
        Authenticated::with_role(&request)?;
        Ok(self.assistant.providers().await?.into())
    }

    async fn set_provider(&self, request: Request<SetProviderRequest>) -> Reply<ProviderList> {
        let by = actor_of(&Authenticated::admin(&request)?);
        let SetProviderRequest { provider, key } = request.into_inner();
        let given = ModelProvider {
            key_in_vault: !key.is_empty(),
            ..provider.unwrap_or_default()
        };
        let provider = self.assistant.merged_provider(given).await?;
        if !key.is_empty() || !provider.key_in_vault {
            let name = key_name(&provider.name);
            let key = Some(key).filter(|key| !key.is_empty());
            self.state
                .commit(SetProviderKey {
                    actor: &by.name,
                    name: &name,
                    key,
                })
                .await?;
        }
        Ok(self.assistant.set_provider(&by, provider).await?.into())
    }

    async fn delete_provider(&self, request: Request<Name>) -> Reply<ProviderList> {
        let by = actor_of(&Authenticated::admin(&request)?);
        let gone = self
            .assistant
            .delete_provider(&by, &request.get_ref().name)
            .await?;
        self.state
            .commit(SetProviderKey {
                actor: &by.name,
                name: &key_name(&gone.name),
                key: None,
            })
            .await?;
        Ok(ProviderList {
            providers: vec![gone],
            warnings: Vec::new(),
        }
        .into())
    }

    async fn check_provider(
        &self,
        request: Request<CheckProviderRequest>,
    ) -> Reply<ProviderHealth> {
        Authenticated::with_role(&request)?;
        Ok(self
            .assistant
            .check_provider(request.get_ref())
            .await?
            .into())
    }

    async fn pull_model(&self, request: Request<PullModelRequest>) -> Reply<Self::PullModelStream> {
        let operator = Authenticated::admin(&request)?;
        let request = request.into_inner();
        operator.while_allowed(&self.state, CallCondition::IsAdmin)?;
        let assistant = self.assistant.clone();
        let (sender, receiver) = mpsc::channel(8);
        let pulling = async move {
            assistant
                .pull(&request, move |progress| {
                    // A reader that is behind misses only a step of the progress bar.
                    let _ = sender.try_send(Ok(progress));
                })
                .await
        };
        let failure = pulling
            .map(|pulled| stream::iter(pulled.err().map(|problem| Err(problem.into()))))
            .flatten_stream();
        Ok(tonic::Response::new(
            stream::select(ReceiverStream::new(receiver), failure).boxed(),
        ))
    }

    async fn read_memory(&self, request: Request<MemoryPage>) -> Reply<MemoryPage> {
        Ok(self
            .assistant
            .read_memory(&actor(&request)?, request.get_ref())
            .await?
            .into())
    }

    async fn write_memory(&self, request: Request<MemoryPage>) -> Reply<MemoryPage> {
        Ok(self
            .assistant
            .write_memory(&actor(&request)?, request.get_ref())
            .await?
            .into())
    }
}
