//! Conversations and providers in the relay's database.

use drover_database::{self as sql, Database};
use drover_proto::{
    ErrorCode,
    time::unix_ms,
    v1::{ChatEntry, Conversation, ModelProvider, Problem},
};
use prost::Message;
use tokio::sync::watch;

use crate::host::Actor;

const MAX_LISTED: u32 = 200;

#[derive(Clone)]
pub(crate) struct Store {
    database: Database,
    /// This is signalled after each save, so that open pages ask for their lists again.
    saved: watch::Sender<()>,
}

pub(crate) struct StoredConversation {
    pub person: String,
    pub token: String,
    pub answering: Option<Actor>,
    pub head: Conversation,
    pub entries: Vec<ChatEntry>,
}

fn database_failed(error: impl std::fmt::Display) -> Problem {
    tracing::error!("the assistant cannot use the database: {error}");
    Problem::new(
        ErrorCode::Unreachable,
        "the relay cannot use its database just now; check its disk and its log",
    )
}

fn decode<M: Message + Default>(rows: sql::Result<Vec<Vec<u8>>>) -> Result<Vec<M>, Problem> {
    rows.map_err(database_failed)?
        .iter()
        .map(|bytes| M::decode(&**bytes).map_err(database_failed))
        .collect()
}

impl Store {
    pub(crate) fn new(database: Database, saved: watch::Sender<()>) -> Self {
        Self { database, saved }
    }

    /// Returns false, and stores nothing, if there is a conversation with this id already.
    pub(crate) async fn add(&self, by: &Actor, head: &Conversation) -> Result<bool, Problem> {
        let head = Conversation {
            updated_unix_ms: unix_ms(),
            ..head.clone()
        };
        let insert = sql::query(
            "INSERT INTO conversations VALUES ($1, $2, $3, $4, NULL, $5) ON CONFLICT DO NOTHING",
        );
        let inserted = insert
            .bind(&head.id)
            .bind(&by.person)
            .bind(&by.token)
            .bind(head.updated_unix_ms)
            .bind(head.encode_to_vec())
            .execute(&self.database)
            .await
            .map_err(database_failed)?;
        Ok(inserted > 0)
    }

    pub(crate) async fn conversation(
        &self,
        id: &str,
    ) -> Result<Option<StoredConversation>, Problem> {
        let select = sql::query_as(
            "SELECT person, token, answering, message FROM conversations WHERE id = $1",
        );
        let row: Option<(String, String, Option<String>, Vec<u8>)> = select
            .bind(id)
            .fetch_optional(&self.database)
            .await
            .map_err(database_failed)?;
        let Some((person, token, answering, head)) = row else {
            return Ok(None);
        };
        let select = sql::query_scalar(
            "SELECT message FROM chat_entries WHERE conversation = $1 ORDER BY number",
        );
        Ok(Some(StoredConversation {
            person,
            token,
            answering: answering
                .as_deref()
                .map(serde_json::from_str)
                .transpose()
                .map_err(database_failed)?,
            head: Conversation::decode(&*head).map_err(database_failed)?,
            entries: decode(select.bind(id).fetch_all(&self.database).await)?,
        }))
    }

    pub(crate) async fn conversations(&self, owner: &Actor) -> Result<Vec<Conversation>, Problem> {
        let select = sql::query_scalar(
            "SELECT message FROM conversations WHERE person = $1 AND $2 IN ('', token) ORDER BY \
             updated_ms DESC LIMIT $3",
        );
        decode(
            select
                .bind(&owner.person)
                .bind(&owner.token)
                .bind(MAX_LISTED)
                .fetch_all(&self.database)
                .await,
        )
    }

    pub(crate) async fn all_conversations(&self) -> Result<Vec<Conversation>, Problem> {
        decode(
            sql::query_scalar("SELECT message FROM conversations")
                .fetch_all(&self.database)
                .await,
        )
    }

    /// Use it only for a conversation that is not in memory. It does not count as activity.
    pub(crate) async fn replace_head(&self, head: &Conversation) -> Result<(), Problem> {
        let update = sql::query("UPDATE conversations SET message = $2 WHERE id = $1");
        update
            .bind(&head.id)
            .bind(head.encode_to_vec())
            .execute(&self.database)
            .await
            .map_err(database_failed)?;
        Ok(())
    }

    /// Returns the ids of the conversations that are stored as being answered.
    pub(crate) async fn interrupted(&self) -> Result<Vec<String>, Problem> {
        sql::query_scalar("SELECT id FROM conversations WHERE answering IS NOT NULL")
            .fetch_all(&self.database)
            .await
            .map_err(database_failed)
    }

    pub(crate) async fn save(
        &self,
        head: &Conversation,
        answering: Option<&Actor>,
        entries: &[ChatEntry],
    ) -> Result<(), Problem> {
        let answering = answering
            .map(serde_json::to_string)
            .transpose()
            .map_err(database_failed)?;
        let saving = async {
            let mut tx = self.database.begin().await?;
            let update = sql::query(
                "UPDATE conversations SET updated_ms = $2, answering = $3, message = $4 WHERE id \
                 = $1",
            );
            let update = update
                .bind(&head.id)
                .bind(head.updated_unix_ms)
                .bind(answering);
            update.bind(head.encode_to_vec()).execute(&mut tx).await?;
            for entry in entries {
                let upsert = sql::query(
                    "INSERT INTO chat_entries VALUES ($1, $2, $3) ON CONFLICT (conversation, \
                     number) DO UPDATE SET message = $3",
                );
                upsert
                    .bind(&head.id)
                    .bind(entry.number)
                    .bind(entry.encode_to_vec())
                    .execute(&mut tx)
                    .await?;
            }
            tx.commit().await
        };
        saving.await.map_err(database_failed)?;
        self.saved.send_replace(());
        Ok(())
    }

    pub(crate) async fn delete(&self, id: &str) -> Result<(), Problem> {
        sql::query("DELETE FROM conversations WHERE id = $1")
            .bind(id)
            .execute(&self.database)
            .await
            .map_err(database_failed)?;
        Ok(())
    }

    pub(crate) async fn prune(&self, before_ms: u64) -> Result<(), Problem> {
        let delete =
            sql::query("DELETE FROM conversations WHERE updated_ms < $1 AND answering IS NULL");
        delete
            .bind(before_ms)
            .execute(&self.database)
            .await
            .map_err(database_failed)?;
        Ok(())
    }

    pub(crate) async fn providers(&self) -> Result<Vec<ModelProvider>, Problem> {
        decode(
            sql::query_scalar("SELECT message FROM model_providers ORDER BY name")
                .fetch_all(&self.database)
                .await,
        )
    }

    pub(crate) async fn set_providers(&self, providers: &[ModelProvider]) -> Result<(), Problem> {
        let saving = async {
            let mut tx = self.database.begin().await?;
            sql::query("DELETE FROM model_providers")
                .execute(&mut tx)
                .await?;
            for provider in providers {
                let insert =
                    sql::query("INSERT INTO model_providers VALUES ($1, $2)").bind(&provider.name);
                insert
                    .bind(provider.encode_to_vec())
                    .execute(&mut tx)
                    .await?;
            }
            tx.commit().await
        };
        saving.await.map_err(database_failed)
    }
}
