//! Recordings in the database.

use super::cast::Cast;
use crate::store::Store;
use drover_database as sql;

pub(super) struct Recording {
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
    pub(super) async fn begin_recording(&self, job: &str, node: &str) -> sql::Result<()> {
        let insert =
            sql::query("INSERT INTO recordings (job, node) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert
            .bind(job)
            .bind(node)
            .execute(self.database())
            .await
            .map(drop)
    }

    /// Jobs and their nodes.
    pub(super) async fn live_recordings(&self) -> sql::Result<Vec<(String, String)>> {
        sql::query_as("SELECT job, node FROM recordings WHERE live")
            .fetch_all(self.database())
            .await
    }

    pub(super) async fn recording(&self, job: &str) -> sql::Result<Option<Recording>> {
        let select =
            sql::query_as("SELECT taken, bytes, sha256, shortfall FROM recordings WHERE job = $1");
        select.bind(job).fetch_optional(self.database()).await
    }

    /// The lines that begin at this byte.
    pub(super) async fn recorded_lines(
        &self,
        job: &str,
        start: u64,
    ) -> sql::Result<Option<Vec<u8>>> {
        let select =
            sql::query_scalar("SELECT lines FROM recording_pieces WHERE job = $1 AND start = $2");
        select
            .bind(job)
            .bind(start)
            .fetch_optional(self.database())
            .await
    }

    pub(super) async fn extend_recording(
        &self,
        job: &str,
        cast: &mut Cast,
        taken: u64,
    ) -> sql::Result<()> {
        let (lines, mut transaction) = (
            std::mem::take(&mut cast.lines),
            self.database().begin().await?,
        );
        if !lines.is_empty() {
            sql::query(PUT_PIECE)
                .bind(job)
                .bind(cast.start)
                .bind(&lines[..])
                .execute(&mut transaction)
                .await?;
        }
        cast.start += lines.len() as u64;
        let update = sql::query(
            "UPDATE recordings SET taken = $2, bytes = $3, shortfall = $4 WHERE job = $1",
        )
        .bind(job);
        update
            .bind(taken)
            .bind(cast.start)
            .bind(&cast.shortfall)
            .execute(&mut transaction)
            .await?;
        transaction.commit().await
    }

    /// Stores lines that end the recording only until it is next extended.
    pub(super) async fn put_recording_tail(&self, job: &str, cast: &Cast) -> sql::Result<()> {
        sql::query(PUT_PIECE)
            .bind(job)
            .bind(cast.start)
            .bind(&cast.lines[..])
            .execute(self.database())
            .await
            .map(drop)
    }

    pub(super) async fn seal_recording(
        &self,
        job: &str,
        sha256: &str,
        shortfall: &str,
    ) -> sql::Result<()> {
        let update = sql::query("UPDATE recordings SET sha256 = $2, shortfall = $3 WHERE job = $1");
        update
            .bind(job)
            .bind(sha256)
            .bind(shortfall)
            .execute(self.database())
            .await
            .map(drop)
    }

    pub(super) async fn retire_recording(&self, job: &str) -> sql::Result<()> {
        sql::query("UPDATE recordings SET live = FALSE WHERE job = $1")
            .bind(job)
            .execute(self.database())
            .await
            .map(drop)
    }

    /// When the newest of the shells finished whose recordings do not fit in `max_bytes` beside
    /// those of later ones.
    pub(crate) async fn recordings_overflow_ms(&self, max_bytes: u64) -> sql::Result<u64> {
        let select = sql::query_scalar(
            "SELECT coalesce(max(finished_ms), 0) FROM (
                 SELECT finished_ms, sum(bytes) OVER (ORDER BY finished_ms DESC) AS kept
                 FROM recordings JOIN jobs ON job = id WHERE finished_ms IS NOT NULL
             ) AS newest WHERE kept > $1",
        );
        select.bind(max_bytes).fetch_one(self.database()).await
    }
}
