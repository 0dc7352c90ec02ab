//! The relay's authority: who people are, and the tokens that say so.
//!
//! A password, or a provider's word, buys an authorisation code. The code and its PKCE verifier buy
//! a *sign-in*, and a sign-in is carried on by rotating refresh tokens. Access tokens and node
//! tickets name their sign-in and are checked against it, so ending one takes effect at once.

mod bookmarks;
mod codes;
mod devices;
mod guesses;
mod hashing;
mod keys;
pub mod limits;
mod links;
mod oauth;
mod pairing;
mod passwords;
mod people;
pub mod providers;
mod recovery;
mod refresh;
mod sealing;
mod sign_ins;
mod tokens;
mod totp;
mod vouching;
mod waiting;

use std::{net::IpAddr, sync::Arc, time::Duration};

use drover_database::{self as sql, Database, Transaction};
use drover_proto::{
    ErrorCode, names,
    time::{millis, unix_ms},
    v1::Problem,
};
pub use oauth::origin_of;
pub use recovery::Recovery;
pub use sealing::SealingKeys;
use serde::{Deserialize, Serialize};
pub use vouching::Reliance;

use crate::{
    devices::DeviceRequest, guesses::Allowances, hashing::Hasher, keys::Keys, vouching::Federation,
    waiting::Waiting,
};

/// Clones share everything.
#[derive(Clone)]
pub struct Authority {
    database: Database,
    keys: Arc<std::sync::RwLock<Arc<Keys>>>,
    sealing: Arc<SealingKeys>,
    hasher: Hasher,
    allowances: Arc<Allowances>,
    /// Held from reading a person to reporting them, so that no older state is reported after a
    /// newer.
    announcing: Arc<tokio::sync::Mutex<()>>,
    /// By user code.
    devices: Arc<Waiting<DeviceRequest>>,
    confirmations: Arc<Waiting<oauth::Confirmation>>,
    /// Those who have given the right password, and have yet to give the right one-time code.
    awaiting_code: Arc<Waiting<passwords::RightPassword>>,
    federation: Option<Arc<Federation>>,
    /// Whether a redirect address is the console's.
    is_console: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// Where an MCP client may be besides loopback.
    mcp_callbacks: Arc<[String]>,
    on_event: Arc<dyn Fn(Event) + Send + Sync>,
    clock: Arc<dyn Fn() -> u64 + Send + Sync>,
    /// False for a while after the clock has jumped ahead.
    is_clock_sound: Arc<dyn Fn() -> bool + Send + Sync>,
}

/// The first person, who is never removed or disabled.
pub const OWNER: &str = "owner";

/// Somebody who can sign in, or could.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Person {
    pub id: String,
    pub name: String,
    /// As their provider last named them.
    pub groups: Vec<String>,
    pub active: bool,
}

impl sql::FromRow for Person {
    fn from_row(row: &sql::Row) -> sql::Result<Self> {
        let sql::Json(groups) = row.get("group_names")?;
        Ok(Self {
            id: row.get("id")?,
            name: row.get("name")?,
            groups,
            active: row.get("active")?,
        })
    }
}

/// The bearer of a valid access token.
#[derive(Debug, Clone)]
pub struct Caller {
    pub person_id: String,
    pub name: String,
    pub sign_in: String,
    pub scope: Scope,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Operator,
    /// Good only for tickets.
    Node,
    /// An MCP client's, which acts as a model of the person.
    Model,
}

/// What a valid ticket says about a node's link.
#[derive(Debug, Clone)]
pub struct Ticket {
    pub person_id: String,
    pub name: String,
    pub sign_in: String,
    pub remaining: Duration,
}

/// A pair of tokens. It has no `Debug`, to keep them out of logs.
#[derive(Serialize, Deserialize)]
pub struct Grant {
    pub access_token: String,
    pub refresh_token: String,
    /// The life of the access token.
    pub expires_in: Duration,
}

/// For the audit log, reported once it is stored. `person` is a name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    SignedIn {
        person: String,
        sign_in: String,
        scope: Scope,
        /// Such as `a password`.
        how: String,
        from: Option<IpAddr>,
    },
    /// `name` is what was typed, fitted to the alphabet and length of names.
    SignInRefused {
        name: String,
        why: &'static str,
        from: Option<IpAddr>,
    },
    SignInEnded {
        person: String,
        sign_in: String,
        reason: &'static str,
    },
    /// Something was done to a person, by an admin or by themselves.
    Acted {
        actor: String,
        action: &'static str,
        person: String,
        detail: String,
    },
    /// Comes before any token for the person as they now are.
    PersonChanged(Person),
    PersonRemoved(Person),
}

impl Authority {
    /// Expects the migrations to have run. Makes and stores its signing key on first use.
    pub async fn open(
        database: Database,
        relay_id: &str,
        sealing: SealingKeys,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, Problem> {
        sealing::seal_clear_values(&database, &sealing)
            .await
            .map_err(store_failed)?;
        links::void_unused(&database).await.map_err(store_failed)?;
        Ok(Self {
            keys: Arc::new(Arc::new(Keys::load(&database, relay_id, &sealing).await?).into()),
            sealing: Arc::new(sealing),
            database,
            hasher: Hasher::default(),
            allowances: Arc::default(),
            announcing: Arc::default(),
            devices: Arc::default(),
            confirmations: Arc::default(),
            awaiting_code: Arc::default(),
            federation: None,
            is_console: Arc::new(|_| false),
            mcp_callbacks: Arc::default(),
            on_event: Arc::new(on_event),
            clock: Arc::new(unix_ms),
            is_clock_sound: Arc::new(|| true),
        })
    }

    /// A cluster's other relays need them for when they lead.
    pub fn sealing_keys(&self) -> &SealingKeys {
        &self.sealing
    }

    pub fn with_mcp_callbacks(self, addresses: Vec<String>) -> Self {
        Self {
            mcp_callbacks: addresses.into(),
            ..self
        }
    }

    /// Lets codes go to the redirect addresses that `is_console` accepts, besides a terminal's own.
    pub fn with_console(self, is_console: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self {
            is_console: Arc::new(is_console),
            ..self
        }
    }

    /// While `is_sound` says no, a sign-in that seems to have expired is refused, but not ended.
    pub fn with_clock_check(self, is_sound: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self {
            is_clock_sound: Arc::new(is_sound),
            ..self
        }
    }

    /// Takes the time, in Unix milliseconds, from `clock`, so that tests need not sleep.
    #[doc(hidden)]
    pub fn with_clock(self, clock: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self {
            clock: Arc::new(clock),
            ..self
        }
    }

    /// Drops the rows that have expired. Nothing relies on it to refuse them.
    pub async fn prune(&self) -> Result<(), Problem> {
        self.prune_codes().await?;
        self.prune_spent_tokens().await?;
        self.prune_sign_ins().await
    }

    fn acted(&self, actor: &str, action: &'static str, person: &str, detail: impl Into<String>) {
        (self.on_event)(Event::Acted {
            actor: actor.into(),
            action,
            person: person.into(),
            detail: detail.into(),
        });
    }

    fn refused(&self, name: &str, why: &'static str, from: Option<IpAddr>) {
        (self.on_event)(Event::SignInRefused {
            name: names::coerce(name),
            why,
            from,
        });
    }

    fn now(&self) -> i64 {
        (self.clock)() as i64
    }

    fn ago(&self, duration: Duration) -> i64 {
        self.now() - millis(duration) as i64
    }

    async fn begin(&self) -> Result<Transaction, Problem> {
        self.database.begin().await.map_err(store_failed)
    }
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Node => "node",
            Self::Model => "model",
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Self::Operator, Self::Node, Self::Model]
            .into_iter()
            .find(|scope| scope.name() == name)
    }
}

/// The cause goes only to the log, since the caller may be anybody.
fn store_failed(error: sql::Error) -> Problem {
    tracing::error!(%error, "the authority cannot use the database");
    Problem::new(
        ErrorCode::Unreachable,
        "the relay cannot use its database just now; try again, or see the relay's log",
    )
}

fn not_signed_in(cause: &str) -> Problem {
    Problem::new(
        ErrorCode::NotSignedIn,
        format!("{cause}; sign in again with `drover login`"),
    )
}

/// Goes on even if the caller hangs up, so that what has been stored is also reported.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Problem>> + Send + 'static,
) -> Result<T, Problem> {
    tokio::spawn(work)
        .await
        .map_err(|_| Problem::new(ErrorCode::Unreachable, "the relay is stopping; try again"))?
}
