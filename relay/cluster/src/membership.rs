//! Which relays there are, and which one leads. PostgreSQL's clock alone judges how long either
//! lasts.

use std::time::Duration;

use drover_database::{self as sql, Database};
use drover_transport::RelayUrl;

/// How long a leader that has gone silent keeps the lead.
pub(crate) const TERM: Duration = Duration::from_secs(6);
/// How long nodes go on being told of a relay that has gone silent, and so how long one can be down
/// and still be known.
const REMEMBERED: Duration = Duration::from_secs(3600);
const MAX_RELAYS: u32 = 32;

pub(crate) struct Membership {
    database: Database,
    /// Each process has a new id.
    id: String,
    urls: [String; 2],
}

impl Membership {
    pub(crate) fn new(database: Database, id: String, public: &RelayUrl, peer: &RelayUrl) -> Self {
        Self {
            database,
            id,
            urls: [public, peer].map(ToString::to_string),
        }
    }

    /// Returns the public addresses of all.
    pub(crate) async fn check_in(&self) -> sql::Result<Vec<RelayUrl>> {
        let upsert = sql::query(
            "INSERT INTO members VALUES ($1, $2, $3, now() + $4 * interval '1 second')
             ON CONFLICT (id) DO UPDATE SET until = excluded.until",
        );
        upsert
            .bind(&self.id)
            .bind(&self.urls[0])
            .bind(&self.urls[1])
            .bind(REMEMBERED.as_secs())
            .execute(&self.database)
            .await?;
        let select = sql::query_scalar(
            "SELECT public_url FROM members WHERE until > now() GROUP BY 1 ORDER BY max(until) \
             DESC LIMIT $1",
        );
        let mut relays =
            RelayUrl::from_wire(&select.bind(MAX_RELAYS).fetch_all(&self.database).await?);
        relays.sort();
        Ok(relays)
    }

    /// Begins a new epoch, if nobody else leads.
    pub(crate) async fn claim(&self) -> sql::Result<Option<i64>> {
        let claim = sql::query_scalar(
            "WITH forgotten AS (DELETE FROM members WHERE until < now())
             UPDATE leadership SET epoch = epoch + 1, member = $1, until = now() + $2 * interval '1 second'
             WHERE until < now() OR member = $1 RETURNING epoch",
        );
        claim
            .bind(&self.id)
            .bind(TERM.as_secs())
            .fetch_optional(&self.database)
            .await
    }

    pub(crate) async fn renew(&self, epoch: i64) -> sql::Result<bool> {
        let renew = sql::query(
            "UPDATE leadership SET until = now() + $2 * interval '1 second' WHERE epoch = $1",
        );
        Ok(renew
            .bind(epoch)
            .bind(TERM.as_secs())
            .execute(&self.database)
            .await?
            == 1)
    }

    /// The leader's epoch, and where the others reach it.
    pub(crate) async fn leader(&self) -> sql::Result<Option<(i64, RelayUrl)>> {
        let select = sql::query_as::<(i64, String)>(
            "SELECT epoch, peer_url FROM leadership JOIN members ON id = member",
        );
        Ok(select
            .fetch_optional(&self.database)
            .await?
            .and_then(|(epoch, url)| Some((epoch, url.parse().ok()?))))
    }

    /// Its row stays, since a relay that stops is mostly about to start again.
    pub(crate) async fn leave(&self) -> sql::Result<()> {
        let resign =
            sql::query("UPDATE leadership SET member = '', until = '-infinity' WHERE member = $1");
        resign
            .bind(&self.id)
            .execute(&self.database)
            .await
            .map(drop)
    }
}
