//! Which models have read from servers, and which origins a person has let each of them open since.
//! Both are stored, because a model remembers across a restart of the relay.

use std::collections::BTreeSet;

use drover_database as sql;
use drover_proto::ids::JobId;

use crate::store::Store;

impl Store {
    pub async fn has_read(&self, session: &str) -> sql::Result<bool> {
        let select =
            sql::query_scalar::<String>("SELECT session FROM model_readers WHERE session = $1");
        Ok(select
            .bind(session)
            .fetch_optional(&self.database)
            .await?
            .is_some())
    }

    pub async fn record_reading(&self, session: &str) -> sql::Result<()> {
        let insert = sql::query("INSERT INTO model_readers VALUES ($1) ON CONFLICT DO NOTHING");
        insert.bind(session).execute(&self.database).await?;
        Ok(())
    }

    /// Also settles the requests whose jobs have been decided since the last call.
    pub async fn approved_origins(&self, session: &str) -> sql::Result<BTreeSet<String>> {
        let select = sql::query_as::<(String, String, bool)>(
            "SELECT job, origin, approved FROM model_origins WHERE session = $1",
        );
        let mut origins = BTreeSet::new();
        for (job, origin, approved) in select.bind(session).fetch_all(&self.database).await? {
            if approved || self.settle(&job.into()).await? {
                origins.insert(origin);
            }
        }
        Ok(origins)
    }

    /// Returns whether the job was approved. The request of one that ended without an approval is
    /// forgotten.
    async fn settle(&self, id: &JobId) -> sql::Result<bool> {
        let job = self.job(id).await?.map(|(job, _)| job);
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
            .bind(id.as_str())
            .execute(&self.database)
            .await?;
        Ok(is_approved)
    }

    /// Records that the approval of this job will stand for the origin too.
    pub async fn request_origin(
        &self,
        job: &JobId,
        session: &str,
        origin: &str,
    ) -> sql::Result<()> {
        sql::query("INSERT INTO model_origins VALUES ($1, $2, $3, FALSE) ON CONFLICT DO NOTHING")
            .bind(job.as_str())
            .bind(session)
            .bind(origin)
            .execute(&self.database)
            .await?;
        Ok(())
    }
}
