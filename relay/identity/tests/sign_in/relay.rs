//! An authority on a loopback port, with a clock that tests move.

use std::{
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{
    extract::Request as Incoming,
    http::{Request, Response, header},
    middleware::{Next, from_fn},
};
use drover_database::Database;
use drover_identity::{Authority, Event, Grant, SealingKeys};
use drover_proto::time::millis;
use drover_transport::{Connection, Credentials, Dialer, Listener, OWN_CA_NAME};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::Value;
use tempfile::TempDir;
use tokio::task::JoinSet;
use url::{Url, form_urlencoded};

pub const RELAY_ID: &str = "r_0123456789ab";
pub const PASSWORD: &str = "correct horse & battery";
pub const REDIRECT: &str = "http://127.0.0.1:49152/callback";
/// The pair in RFC 7636, appendix B.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";
/// Years from the clock that clients read, which must not matter.
const START_MS: u64 = 1_000_000_000_000;

pub type Reply = Response<String>;
pub type Fields<'a> = &'a [(&'a str, &'a str)];

pub struct Relay {
    pub authority: Authority,
    pub database: Database,
    pub dialer: Dialer,
    pub connection: Connection,
    pub dir: TempDir,
    seen: Arc<Seen>,
    server: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    elapsed_ms: AtomicU64,
    token_requests: AtomicUsize,
    events: Mutex<Vec<Event>>,
    sealing: OnceLock<SealingKeys>,
}

impl Relay {
    pub async fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let database = database(&dir).await;
        let seen = Arc::default();
        let authority = open(&database, RELAY_ID, &seen).await;
        assert!(!authority.has_owner().await.unwrap());
        authority.create_owner(PASSWORD).await.unwrap();
        let (dialer, server) = serve(&authority, &seen).await;
        Self {
            connection: dialer.connect().await.unwrap(),
            authority,
            database,
            dialer,
            dir,
            seen,
            server,
        }
    }

    /// Keeps only the database and the clock; the port and the CA are new.
    pub async fn restart(&mut self) {
        self.authority = self.reopen_as(RELAY_ID).await;
        (self.dialer, self.server) = serve(&self.authority, &self.seen).await;
        self.connection = self.dialer.connect().await.unwrap();
    }

    pub async fn stop(&mut self) {
        self.server.shutdown().await;
    }

    pub async fn reopen_as(&self, relay_id: &str) -> Authority {
        open(&self.database, relay_id, &self.seen).await
    }

    pub fn advance(&self, by: Duration) {
        self.seen.elapsed_ms.fetch_add(millis(by), SeqCst);
    }

    pub fn now_ms(&self) -> u64 {
        START_MS + self.seen.elapsed_ms.load(SeqCst)
    }

    pub fn token_requests(&self) -> usize {
        self.seen.token_requests.load(SeqCst)
    }

    pub fn events(&self) -> Vec<Event> {
        self.seen.events.lock().unwrap().clone()
    }

    pub fn endings(&self) -> Vec<&'static str> {
        let reason = |event| {
            if let Event::SignInEnded { reason, .. } = event {
                Some(reason)
            } else {
                None
            }
        };
        self.events().into_iter().filter_map(reason).collect()
    }

    pub async fn accepts(&self, access_token: &str) -> bool {
        self.authority.authenticate(access_token).await.is_ok()
    }

    pub async fn get(&self, path: &str) -> Reply {
        fetch(&self.connection, Request::get(path).body(vec![]).unwrap()).await
    }

    pub async fn post(&self, path: &str, form: String) -> Reply {
        post(&self.connection, path, form).await
    }

    /// Submits the sign-in form, right in all but `changes`.
    pub async fn submit(&self, changes: Fields<'_>) -> Reply {
        self.post(
            "/oauth/authorize",
            request(&[&[("user", "owner"), ("password", PASSWORD)], changes].concat()),
        )
        .await
    }

    pub async fn code(&self, changes: Fields<'_>) -> String {
        redirected(&self.submit(changes).await, "code")
    }

    /// A refusal is given as `error: description`.
    pub async fn token(&self, fields: Fields<'_>) -> Result<Grant, String> {
        let reply = self
            .post(
                "/oauth/token",
                encode(&[&[("client_id", "drover")], fields].concat()),
            )
            .await;
        let body: Value = serde_json::from_str(reply.body()).unwrap();
        let text = |name: &str| body[name].as_str().unwrap().to_owned();
        assert_eq!(reply.headers()[header::CACHE_CONTROL], "no-store");
        if !reply.status().is_success() {
            return Err(format!("{}: {}", text("error"), text("error_description")));
        }
        let expires_in = Duration::from_secs(body["expires_in"].as_u64().unwrap());
        Ok(Grant {
            access_token: text("access_token"),
            refresh_token: text("refresh_token"),
            expires_in,
        })
    }

    pub async fn redeem(
        &self,
        code: &str,
        verifier: &str,
        redirect: &str,
    ) -> Result<Grant, String> {
        let grant_type = ("grant_type", "authorization_code");
        self.token(&[
            grant_type,
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect),
        ])
        .await
    }

    pub async fn refresh(&self, token: &str) -> Result<Grant, String> {
        self.token(&[("grant_type", "refresh_token"), ("refresh_token", token)])
            .await
    }
}

/// A sound authorisation request, but for `changes`.
pub fn request(changes: Fields<'_>) -> String {
    let mut fields = std::collections::BTreeMap::from([
        ("response_type", "code"),
        ("client_id", "drover"),
        ("redirect_uri", REDIRECT),
        ("scope", "operator"),
        ("state", "the state"),
        ("code_challenge", CHALLENGE),
        ("code_challenge_method", "S256"),
    ]);
    fields.extend(changes.iter().copied());
    encode(&Vec::from_iter(fields))
}

pub fn encode(fields: Fields<'_>) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields)
        .finish()
}

pub fn location(reply: &Reply) -> Url {
    assert_eq!(reply.status(), 303, "{}", reply.body());
    reply.headers()[header::LOCATION]
        .to_str()
        .unwrap()
        .parse()
        .unwrap()
}

pub fn redirected(reply: &Reply, field: &str) -> String {
    location(reply)
        .query_pairs()
        .find(|(name, _)| name == field)
        .unwrap()
        .1
        .into_owned()
}

#[track_caller]
pub fn assert_invalid_grant(result: Result<Grant, String>, cause: &str) {
    let refusal = result.err().expect("it was granted");
    let is_explained = refusal.contains(cause) && refusal.contains("sign in again");
    assert!(
        refusal.starts_with("invalid_grant") && is_explained,
        "{refusal}"
    );
}

pub async fn post(connection: &Connection, path: &str, form: String) -> Reply {
    let request =
        Request::post(path).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
    fetch(connection, request.body(form.into_bytes()).unwrap()).await
}

async fn fetch(connection: &Connection, request: Request<Vec<u8>>) -> Reply {
    connection
        .fetch(request)
        .await
        .unwrap()
        .map(|body| String::from_utf8(body).unwrap())
}

/// On PostgreSQL when `tests/with-postgres` names a server.
async fn database(dir: &TempDir) -> Database {
    let Ok(server) = std::env::var("DROVER_TEST_POSTGRES") else {
        return Database::sqlite(&dir.path().join("relay.db"))
            .await
            .unwrap();
    };
    let name = format!("t{}", drover_proto::ids::secret());
    let made = std::process::Command::new("psql")
        .args([
            &format!("{server}/postgres"),
            "-qc",
            &format!("CREATE DATABASE {name}"),
        ])
        .status();
    assert!(made.unwrap().success());
    Database::postgres(&format!("{server}/{name}").parse().unwrap())
        .await
        .unwrap()
}

async fn open(database: &Database, relay_id: &str, seen: &Arc<Seen>) -> Authority {
    let (recorder, clock) = (seen.clone(), seen.clone());
    let keys = seen.sealing.get_or_init(SealingKeys::generate).clone();
    let authority = Authority::open(database.clone(), relay_id, keys, move |event| {
        recorder.events.lock().unwrap().push(event)
    });
    authority
        .await
        .unwrap()
        .with_clock(move || START_MS + clock.elapsed_ms.load(SeqCst))
}

async fn serve(authority: &Authority, seen: &Arc<Seen>) -> (Dialer, JoinSet<()>) {
    let seen = seen.clone();
    let router = authority
        .routes()
        .layer(from_fn(move |request: Incoming, next: Next| {
            seen.token_requests
                .fetch_add(usize::from(request.uri().path() == "/oauth/token"), SeqCst);
            next.run(request)
        }));
    let credentials = credentials();
    let listener = Listener::bind("127.0.0.1:0".parse().unwrap())
        .await
        .unwrap();
    let dialer = Dialer::new(listener.address().unwrap().into(), credentials.trust());
    (
        dialer,
        JoinSet::from_iter([listener
            .serve(credentials.into(), &[1; 32], router)
            .unwrap()]),
    )
}

fn credentials() -> Credentials {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "a test CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([OWN_CA_NAME.to_owned()])
        .unwrap()
        .signed_by(&key, &ca)
        .unwrap();
    let chain = vec![leaf.into(), ca.der().clone()];
    Credentials::new(chain, key.serialize_der().try_into().unwrap()).unwrap()
}
