//! Remembers which models have read from servers, and which origins a person has let each of them
//! open since.
//!
//! A browser can carry what a model has read to any site. So from its first reading on, the model's
//! tabs are held to the approved origins. Both facts are in the database, because a model remembers
//! across a relay's restart.

use std::collections::BTreeSet;

use data_encoding::HEXLOWER;
use drover_database as sql;
use drover_ops::operations::{Call, browser};
use drover_proto::{
    ids,
    v1::{Job, Kind, ModelLimits, Problem},
};
use url::Url;

use super::Operator;
use crate::{hub::unreadable, store::Store};

/// A device takes an empty list of origins for all of them, so this stands for none. The name never
/// resolves.
const NOWHERE: &str = "nowhere.invalid:1";

/// What a model has read, as far as it matters to browsing.
#[derive(Clone, Default)]
pub(super) enum Exposure {
    #[default]
    Nothing,
    Servers {
        approved_origins: BTreeSet<String>,
    },
}

/// The origin that a call tells a tab to load, as `HOST:PORT`. The device refuses whatever else
/// would leave the fence.
fn destination(call: &Call) -> Option<String> {
    let address = match call.operation.name {
        "navigate" | "new-tab" | "download" => call.params.get("url")?,
        "control" => call.params.get("request")?.pointer("/params/url")?,
        _ => return None,
    };
    origin_of(address.as_str()?)
}

/// `None` also for a host that a list of origins would take for a pattern, or for several hosts.
fn origin_of(address: &str) -> Option<String> {
    let url = Url::parse(address)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let host = url.host_str()?;
    let is_plain = host
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-[]:".contains(c))
        && !host.starts_with('.');
    let port = url.port_or_known_default()?;
    is_plain.then(|| format!("{host}:{port}"))
}

/// Where a model's own tabs may go during one job.
pub(super) struct Fence {
    /// Empty if they may go anywhere.
    pub origins: Vec<String>,
    /// The job's own origin, if nobody has approved it yet. It is among the others all the same.
    pub new_origin: Option<String>,
}

impl Exposure {
    pub(super) fn fence(&self, model: &ModelLimits, call: &Call) -> Fence {
        match self {
            Self::Servers { approved_origins } if model.origins.is_empty() => {
                let mut origins = approved_origins.clone();
                let new_origin = destination(call).filter(|origin| !origins.contains(origin));
                origins.extend(new_origin.clone());
                if origins.is_empty() {
                    origins.insert(NOWHERE.to_owned());
                }
                Fence {
                    origins: origins.into_iter().collect(),
                    new_origin,
                }
            }
            _ => Fence {
                origins: model.origins.clone(),
                new_origin: None,
            },
        }
    }
}

impl Operator {
    /// Call it before a job is authorised. It loads what a model has read so far, and records a job
    /// on servers as a reading before any result can exist.
    pub(crate) async fn before_submitting(
        mut self,
        store: &Store,
        call: &Call,
    ) -> Result<Self, Problem> {
        let Some(session) = self.session() else {
            return Ok(self);
        };
        // Before each answer the assistant is given its memory, which holds what it has read from
        // servers.
        let is_assistant = self
            .who
            .model
            .as_ref()
            .is_some_and(|model| model.name == drover_assistant::MODEL_NAME);
        if is_assistant || has_read(store, &session).await.map_err(unreadable)? {
            let approved_origins = approved_origins(store, &session)
                .await
                .map_err(unreadable)?;
            self.exposure = Exposure::Servers { approved_origins };
        } else if call.operation.kind != Kind::Device {
            record_reading(store, &session).await.map_err(unreadable)?;
        }
        Ok(self)
    }

    /// Call it once the job is stored. If the job opens a new origin, its approval will stand for
    /// that origin too.
    pub(crate) async fn after_submitting(
        &self,
        store: &Store,
        job: &str,
        call: &Call,
    ) -> Result<(), Problem> {
        let (Some(model), Some(session)) = (&self.who.model, self.session()) else {
            return Ok(());
        };
        if let Some(origin) = self.exposure.fence(model, call).new_origin {
            let insert = sql::query(
                "INSERT INTO model_origins VALUES ($1, $2, $3, FALSE) ON CONFLICT DO NOTHING",
            );
            let insert = insert
                .bind(job)
                .bind(session.as_str())
                .bind(origin.as_str());
            insert.execute(store.database()).await.map_err(unreadable)?;
        }
        Ok(())
    }

    /// A model may follow the jobs of its person's other sessions, and so read what they have read.
    pub(crate) async fn before_watching(&self, store: &Store, job: &Job) -> Result<(), Problem> {
        let Some(session) = self.session() else {
            return Ok(());
        };
        if job
            .body
            .as_ref()
            .is_some_and(|body| browser::find(&body.operation).is_some())
        {
            return Ok(());
        }
        record_reading(store, &session).await.map_err(unreadable)
    }

    /// `None` for a person. The relay's own `/mcp` keeps no sessions, so there each credential is
    /// one.
    fn session(&self) -> Option<String> {
        let model = self.who.model.as_ref()?;
        let name = if model.session.is_empty() {
            &self.caller.sign_in
        } else {
            &model.session
        };
        Some(HEXLOWER.encode(&ids::sha256(
            format!("{} {name}", self.who.person).as_bytes(),
        )))
    }
}

async fn has_read(store: &Store, session: &str) -> sql::Result<bool> {
    let select =
        sql::query_scalar::<String>("SELECT session FROM model_readers WHERE session = $1");
    Ok(select
        .bind(session)
        .fetch_optional(store.database())
        .await?
        .is_some())
}

async fn record_reading(store: &Store, session: &str) -> sql::Result<()> {
    let insert = sql::query("INSERT INTO model_readers VALUES ($1) ON CONFLICT DO NOTHING");
    insert.bind(session).execute(store.database()).await?;
    Ok(())
}

/// Also settles the requests whose jobs have been decided since the last call.
async fn approved_origins(store: &Store, session: &str) -> sql::Result<BTreeSet<String>> {
    let select = sql::query_as::<(String, String, bool)>(
        "SELECT job, origin, approved FROM model_origins WHERE session = $1",
    );
    let mut origins = BTreeSet::new();
    for (job, origin, approved) in select.bind(session).fetch_all(store.database()).await? {
        if approved || settle(store, &job).await? {
            origins.insert(origin);
        }
    }
    Ok(origins)
}

/// Returns whether the job was approved. The request of one that ended without an approval is
/// forgotten.
async fn settle(store: &Store, id: &str) -> sql::Result<bool> {
    let job = store.job(id).await?.map(|(job, _)| job);
    let is_approved = job
        .as_ref()
        .and_then(|job| job.review.as_ref())
        .is_some_and(|it| !it.approver.is_empty());
    let statement = if is_approved {
        "UPDATE model_origins SET approved = TRUE WHERE job = $1"
    } else if job.is_none_or(|job| job.finished_unix_ms.is_some()) {
        "DELETE FROM model_origins WHERE job = $1"
    } else {
        return Ok(false);
    };
    sql::query(statement)
        .bind(id)
        .execute(store.database())
        .await?;
    Ok(is_approved)
}
