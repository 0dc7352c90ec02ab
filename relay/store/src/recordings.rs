//! Recordings in the database.

use drover_database as sql;
use drover_proto::ids::{JobId, NodeId};

use crate::{restore::id_in, store::Store};

pub struct Recording {
    pub taken: i64,
    pub bytes: i64,
    pub sha256: String,
    pub shortfall: String,
}

const PUT_PIECE: &str = "INSERT INTO recording_pieces VALUES ($1, $2, $3) ON CONFLICT (job, \
                         start) DO UPDATE SET lines = excluded.lines";

sql::from_row!(Recording {
    taken,
    bytes,
    sha256,
    shortfall
});

impl Store {
    pub async fn begin_recording(&self, job: &JobId, node: &NodeId) -> sql::Result<()> {
        let insert =
            sql::query("INSERT INTO recordings (job, node) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert
            .bind(job.as_str())
            .bind(node.as_str())
            .execute(self.database())
            .await
            .map(drop)
    }

    /// The job and the node of each recording that is still being made.
    pub async fn live_recordings(&self) -> sql::Result<Vec<(JobId, NodeId)>> {
        sql::query("SELECT job, node FROM recordings WHERE live")
            .try_map(|row| Ok((id_in(row, "job")?, id_in(row, "node")?)))
            .fetch_all(self.database())
            .await
    }

    pub async fn recording(&self, job: &JobId) -> sql::Result<Option<Recording>> {
        let select =
            sql::query_as("SELECT taken, bytes, sha256, shortfall FROM recordings WHERE job = $1");
        select
            .bind(job.as_str())
            .fetch_optional(self.database())
            .await
    }

    /// The lines that begin at this byte.
    pub async fn recorded_lines(&self, job: &JobId, start: u64) -> sql::Result<Option<Vec<u8>>> {
        let select =
            sql::query_scalar("SELECT lines FROM recording_pieces WHERE job = $1 AND start = $2");
        select
            .bind(job.as_str())
            .bind(start)
            .fetch_optional(self.database())
            .await
    }

    /// Adds the lines that begin at the byte `start`. `taken` is how many of the node's parts are
    /// then stored.
    pub async fn extend_recording(
        &self,
        job: &JobId,
        start: u64,
        lines: &[u8],
        taken: u64,
        shortfall: &str,
    ) -> sql::Result<()> {
        let mut transaction = self.database().begin().await?;
        if !lines.is_empty() {
            sql::query(PUT_PIECE)
                .bind(job.as_str())
                .bind(start)
                .bind(lines)
                .execute(&mut transaction)
                .await?;
        }
        sql::query("UPDATE recordings SET taken = $2, bytes = $3, shortfall = $4 WHERE job = $1")
            .bind(job.as_str())
            .bind(taken)
            .bind(start + lines.len() as u64)
            .bind(shortfall)
            .execute(&mut transaction)
            .await?;
        transaction.commit().await
    }

    /// Stores lines that end the recording only until it is next extended.
    pub async fn put_recording_tail(
        &self,
        job: &JobId,
        start: u64,
        lines: &[u8],
    ) -> sql::Result<()> {
        sql::query(PUT_PIECE)
            .bind(job.as_str())
            .bind(start)
            .bind(lines)
            .execute(self.database())
            .await
            .map(drop)
    }

    pub async fn seal_recording(
        &self,
        job: &JobId,
        sha256: &str,
        shortfall: &str,
    ) -> sql::Result<()> {
        let update = sql::query("UPDATE recordings SET sha256 = $2, shortfall = $3 WHERE job = $1");
        update
            .bind(job.as_str())
            .bind(sha256)
            .bind(shortfall)
            .execute(self.database())
            .await
            .map(drop)
    }

    pub async fn retire_recording(&self, job: &JobId) -> sql::Result<()> {
        sql::query("UPDATE recordings SET live = FALSE WHERE job = $1")
            .bind(job.as_str())
            .execute(self.database())
            .await
            .map(drop)
    }

    /// When the newest of the shells finished whose recordings do not fit in `max_bytes` beside
    /// those of later ones.
    pub async fn recordings_overflow_ms(&self, max_bytes: u64) -> sql::Result<u64> {
        let select = sql::query_scalar(
            "SELECT coalesce(max(finished_ms), 0) FROM (
                 SELECT finished_ms, sum(bytes) OVER (ORDER BY finished_ms DESC) AS kept
                 FROM recordings JOIN jobs ON job = id WHERE finished_ms IS NOT NULL
             ) AS newest WHERE kept > $1",
        );
        select.bind(max_bytes).fetch_one(self.database()).await
    }
}
