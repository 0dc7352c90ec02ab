//! A fake of UOA's profile for public clients. It refuses whatever the real one is said to, and
//! with as little explanation. An app's connection ticket is simply its holder's id.

use std::{
    collections::BTreeMap,
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use aws_lc_rs::{
    hmac,
    rand::SystemRandom,
    rsa::{KeyPair, KeySize, PublicKeyComponents},
    signature::{KeyPair as _, RSA_PKCS1_SHA256},
};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use drover_proto::{ids, time::unix_ms};
use serde_json::{Value, json};
use url::Url;

use super::http::{self, JSON, Message, Reply};

pub const SECRET: &str = "uoa_sec_test";
pub const KELPIE_APP: &str = "com.unlikeotherai.kelpie";
const BOOKMARKS: &str = "/oauth/me/settings/browser/bookmarks";
const SCOPES: [&str; 6] = [
    "openid",
    "profile",
    "email",
    "settings.read",
    "settings.write",
    "kelpie.connect",
];

pub struct Uoa {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub banned: Vec<String>,
    /// Every request gets this status.
    pub outage: Option<u16>,
    /// The next refresh is carried out and not answered.
    pub loses_a_reply: bool,
    /// Laid over the `header` and the `claims` of each access token.
    pub forgery: Value,
    /// Another app adds this bookmark just before the next write.
    pub interloper: Option<Value>,
    /// A rise ends all of that user's sessions.
    pub epochs: BTreeMap<String, u32>,
    pub bookmarks: BTreeMap<String, Value>,
    /// The registration of each.
    pub clients: BTreeMap<String, Value>,
    pub access_tokens: BTreeMap<String, Session>,
    /// A new one is made when it is next needed.
    pub key: Option<(String, KeyPair)>,
    /// The method, path and status of each request.
    pub log: Vec<String>,
    url: String,
    /// By code, with the query that asked for it.
    codes: BTreeMap<String, (Session, Value)>,
    /// With when it was used, and its successor.
    refresh_tokens: BTreeMap<String, (Session, Option<(Instant, String)>)>,
    /// With the request for it.
    pairing_tickets: BTreeMap<String, (Session, Value)>,
}

#[derive(Clone)]
pub struct Session {
    sub: String,
    client_id: String,
    scope: String,
    epoch: u32,
}

/// An error is only a status.
type Answer<T = Reply> = Result<T, u16>;

impl Uoa {
    pub fn start(relay: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            url: url.clone(),
            ..State::default()
        }));
        let shared = state.clone();
        http::serve_text(listener, move |request| {
            let mut state = shared.lock().unwrap();
            let failed = |status| {
                (
                    status,
                    JSON.to_owned(),
                    json!({"error": "Request failed"}).to_string(),
                )
            };
            let reply = state.answer(&request, relay).unwrap_or_else(failed);
            state.log.push(format!(
                "{} {}",
                request
                    .line
                    .split(['?'])
                    .next()?
                    .trim_end_matches(" HTTP/1.1"),
                reply.0
            ));
            let is_lost = request.body["grant_type"] == "refresh_token"
                && std::mem::take(&mut state.loses_a_reply);
            (!is_lost).then_some(reply)
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// How many lines of the log have this in them.
    pub fn count(&self, text: &str) -> usize {
        self.state()
            .log
            .iter()
            .filter(|line| line.contains(text))
            .count()
    }
}

fn ok(body: Value) -> Answer {
    Ok((200, JSON.to_owned(), body.to_string()))
}

fn need(holds: bool, status: u16) -> Answer<()> {
    holds.then_some(()).ok_or(status)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn has_exactly(body: &Value, keys: &[&str]) -> bool {
    body.as_object().is_some_and(|fields| {
        fields.len() == keys.len() && keys.iter().all(|key| body[key].is_string())
    })
}

impl State {
    fn answer(&mut self, request: &Message, relay: SocketAddr) -> Answer {
        self.outage.map_or(Ok(()), Err)?;
        let url = Url::parse(&format!("{}{}", self.url, request.second_word())).unwrap();
        let query: Value = url.query_pairs().collect();
        let is_json = request.header("content-type") == Some("application/json");
        let body = if is_json { &request.body } else { &Value::Null };
        match (request.line.split(' ').next().unwrap(), url.path()) {
            ("GET", "/.well-known/oauth-authorization-server") => ok(self.metadata()),
            ("GET", "/oauth/jwks.json") => ok(self.keys()),
            ("POST", "/oauth/register") => self.register(body, relay),
            ("GET", "/oauth/authorize") => self.authorise(query),
            ("POST", "/oauth/token") if body["grant_type"] == "authorization_code" => {
                self.exchange(body)
            }
            ("POST", "/oauth/token") if body["grant_type"] == "refresh_token" => self.refresh(body),
            ("POST", "/oauth/token") => Err(400),
            ("GET", "/oauth/me") => {
                let sub = self.bearer(request, "profile")?.sub;
                ok(json!({"sub": sub, "email": format!("{sub}@example.test"), "name": "A Person"}))
            }
            ("GET", BOOKMARKS) => self.setting(&self.bearer(request, "settings.read")?.sub),
            ("PUT", BOOKMARKS) => self.put_setting(request, body),
            ("POST", "/oauth/kelpie/pair") => self.pair(request, body),
            ("POST", "/oauth/kelpie/pair/validate") => self.validate_pairing(request, body),
            ("POST", "/oauth/kelpie/connect/validate") => {
                self.validate_connection(request, &query, relay)
            }
            _ => Err(404),
        }
    }

    fn metadata(&self) -> Value {
        let at = |name| format!("{}/oauth/{name}", self.url);
        json!({
            "issuer": self.url, "authorization_endpoint": at("authorize"), "token_endpoint": at("token"),
            "registration_endpoint": at("register"), "revocation_endpoint": at("revoke"), "jwks_uri": at("jwks.json"),
            "scopes_supported": SCOPES, "code_challenge_methods_supported": ["S256"],
        })
    }

    fn key(&mut self) -> &(String, KeyPair) {
        self.key
            .get_or_insert_with(|| (ids::secret(), KeyPair::generate(KeySize::Rsa2048).unwrap()))
    }

    /// The first key is of another class of token.
    fn keys(&mut self) -> Value {
        let (kid, key) = self.key();
        let PublicKeyComponents::<Vec<u8>> { n, e } = key.public_key().into();
        let entry = |kid: &str, n: &[u8]| json!({"kty": "RSA", "use": "sig", "alg": "RS256", "kid": kid, "n": BASE64URL_NOPAD.encode(n), "e": BASE64URL_NOPAD.encode(&e)});
        json!({"keys": [entry("other", &[0xff; 256]), entry(kid, &n)]})
    }

    fn register(&mut self, body: &Value, relay: SocketAddr) -> Answer {
        let scopes: Vec<&str> = text(&body["scope"]).split(' ').collect();
        need(
            body["redirect_uris"] == json!([format!("https://{relay}/oauth/provider/callback")]),
            400,
        )?;
        need(
            body.get("token_endpoint_auth_method")
                .is_none_or(|method| method == "none"),
            400,
        )?;
        need(
            body.get("app_id")
                .is_none_or(|app| app == KELPIE_APP || app == "test.example.drover"),
            400,
        )?;
        need(scopes.iter().all(|scope| SCOPES.contains(scope)), 400)?;
        need(
            !scopes.contains(&"kelpie.connect") || body["app_id"] == KELPIE_APP,
            400,
        )?;
        let client_id = format!("mcp_{}", ids::secret());
        self.clients.insert(client_id.clone(), body.clone());
        Ok((
            201,
            JSON.to_owned(),
            json!({"client_id": client_id, "scope": body["scope"]}).to_string(),
        ))
    }

    /// Its page sends the same query again, with the account.
    fn authorise(&mut self, query: Value) -> Answer {
        let client = self.clients.get(text(&query["client_id"])).ok_or(400u16)?;
        let registered: Vec<&str> = text(&client["scope"]).split(' ').collect();
        need(
            client["redirect_uris"][0] == query["redirect_uri"] && query["resource"].is_null(),
            400,
        )?;
        need(
            text(&query["scope"])
                .split(' ')
                .all(|scope| registered.contains(&scope)),
            400,
        )?;
        need(
            query["code_challenge_method"] == "S256" && text(&query["code_challenge"]).len() == 43,
            400,
        )?;
        let Some(sub) = query["account"].as_str().map(str::to_owned) else {
            let hidden =
                |(name, value)| format!("<input type=hidden name={name} value='{}'>", text(value));
            let carried: String = query.as_object().unwrap().iter().map(hidden).collect();
            let page = format!(
                "<form>{carried}<label>Account <input \
                 name=account></label><button>Next</button></form>"
            );
            return Ok((200, "content-type: text/html\r\n".to_owned(), page));
        };
        let (code, epoch) = (ids::secret(), *self.epochs.entry(sub.clone()).or_default());
        let [client_id, scope] = ["client_id", "scope"].map(|name| text(&query[name]).to_owned());
        let location = format!(
            "location: {}?code={code}&state={}\r\n",
            text(&query["redirect_uri"]),
            text(&query["state"])
        );
        self.codes.insert(
            code,
            (
                Session {
                    sub,
                    client_id,
                    scope,
                    epoch,
                },
                query,
            ),
        );
        Ok((302, location, String::new()))
    }

    fn exchange(&mut self, body: &Value) -> Answer {
        let verifier = text(&body["code_verifier"]);
        need(
            self.clients.contains_key(text(&body["client_id"]))
                && (43..=128).contains(&verifier.len()),
            400,
        )?;
        let (session, asked) = self.codes.remove(text(&body["code"])).ok_or(401u16)?;
        need(
            asked["code_challenge"] == BASE64URL_NOPAD.encode(&ids::sha256(verifier.as_bytes())),
            401,
        )?;
        need(
            asked["client_id"] == body["client_id"]
                && asked["redirect_uri"] == body["redirect_uri"],
            401,
        )?;
        let is_native = self.clients[&session.client_id]["app_id"].is_string();
        self.tokens(session, is_native.then(ids::secret))
    }

    fn refresh(&mut self, body: &Value) -> Answer {
        need(self.clients.contains_key(text(&body["client_id"])), 400)?;
        let (session, used) = self
            .refresh_tokens
            .get_mut(text(&body["refresh_token"]))
            .ok_or(401u16)?;
        let (session, (at, successor)) = (
            session.clone(),
            used.get_or_insert((Instant::now(), ids::secret())).clone(),
        );
        need(
            body["client_id"] == session.client_id
                && body.get("scope").is_none_or(|it| *it == session.scope),
            400,
        )?;
        // Stricter than the real one, which forgives a repeat even once the successor has been
        // used.
        let is_overtaken = self
            .refresh_tokens
            .get(&successor)
            .is_some_and(|(_, used)| used.is_some());
        if is_overtaken || at.elapsed() > Duration::from_secs(120) {
            *self.epochs.get_mut(&session.sub).unwrap() += 1;
        }
        need(self.is_live(&session), 401)?;
        self.tokens(session, Some(successor))
    }

    fn tokens(&mut self, session: Session, refresh_token: Option<String>) -> Answer {
        let access_token = self.access_token(&session);
        self.access_tokens
            .insert(access_token.clone(), session.clone());
        let mut reply =
            json!({"access_token": access_token, "token_type": "Bearer", "expires_in": 1800});
        if let Some(token) = refresh_token {
            (reply["refresh_token"], reply["refresh_token_expires_in"]) =
                (token.as_str().into(), 2_592_000.into());
            self.refresh_tokens.insert(token, (session, None));
        }
        ok(reply)
    }

    fn access_token(
        &mut self,
        Session {
            sub,
            client_id,
            scope,
            epoch,
        }: &Session,
    ) -> String {
        let (now, url, forgery) = (unix_ms() / 1000, self.url.clone(), self.forgery.clone());
        let (kid, key) = self.key();
        let mut parts = json!({
            "header": {"alg": "RS256", "typ": "at+jwt", "kid": kid},
            "claims": {
                "iss": url, "sub": sub, "aud": url, "iat": now, "exp": now + 1800, "client_id": client_id, "scope": scope,
                "email": format!("{sub}@example.test"), "domain": ids::secret(), "role": "user", "tv": epoch,
                "twofa": false, "token_use": "public_oauth",
            },
        });
        for (part, changes) in forgery.as_object().into_iter().flatten() {
            parts[part]
                .as_object_mut()
                .unwrap()
                .extend(changes.as_object().unwrap().clone());
        }
        let signed = ["header", "claims"]
            .map(|part| BASE64URL_NOPAD.encode(parts[part].to_string().as_bytes()))
            .join(".");
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(
            &RSA_PKCS1_SHA256,
            &SystemRandom::new(),
            signed.as_bytes(),
            &mut signature,
        )
        .unwrap();
        if parts["header"]["alg"] == "HS256" {
            let public = hmac::Key::new(hmac::HMAC_SHA256, key.public_key().as_ref());
            signature = hmac::sign(&public, signed.as_bytes()).as_ref().to_vec();
        }
        format!("{signed}.{}", BASE64URL_NOPAD.encode(&signature))
    }

    fn is_live(&self, session: &Session) -> bool {
        self.epochs[&session.sub] == session.epoch && !self.banned.contains(&session.sub)
    }

    fn bearer(&self, request: &Message, scope: &str) -> Answer<Session> {
        let token = request
            .header("authorization")
            .and_then(|value| value.strip_prefix("Bearer "));
        let session = token
            .and_then(|token| self.access_tokens.get(token))
            .filter(|it| self.is_live(it))
            .ok_or(401u16)?;
        need(
            session.scope.split(' ').any(|granted| granted == scope),
            403,
        )
        .map(|()| session.clone())
    }

    fn etag(&self, sub: &str) -> String {
        format!(
            "\"{}\"",
            HEXLOWER.encode(&ids::sha256(
                json!(self.bookmarks.get(sub)).to_string().as_bytes()
            ))
        )
    }

    fn setting(&self, sub: &str) -> Answer {
        Ok((
            200,
            format!("{JSON}etag: {}\r\n", self.etag(sub)),
            json!({"value": self.bookmarks.get(sub)}).to_string(),
        ))
    }

    fn put_setting(&mut self, request: &Message, body: &Value) -> Answer {
        let sub = self.bearer(request, "settings.write")?.sub;
        if let Some(bookmark) = self.interloper.take() {
            self.bookmarks
                .entry(sub.clone())
                .or_insert(json!([]))
                .as_array_mut()
                .unwrap()
                .push(bookmark);
        }
        let version = request
            .header("if-match")
            .filter(|etag| etag.len() == 66)
            .ok_or(428u16)?;
        need(version == self.etag(&sub), 409)?;
        need(body.to_string().len() <= 64 << 10, 500)?;
        self.bookmarks
            .insert(sub.clone(), body.get("value").ok_or(400u16)?.clone());
        self.setting(&sub)
    }

    fn pair(&mut self, request: &Message, body: &Value) -> Answer {
        let (session, ticket) = (self.bearer(request, "kelpie.connect")?, ids::secret());
        need(
            has_exactly(body, &["challenge", "clientId"]) && text(&body["challenge"]).len() == 43,
            400,
        )?;
        self.pairing_tickets
            .insert(ticket.clone(), (session, body.clone()));
        ok(json!({"pairing_ticket": ticket, "token_type": "Bearer", "expires_in": 120}))
    }

    fn validate_pairing(&self, request: &Message, body: &Value) -> Answer {
        let receiver = self.bearer(request, "profile")?;
        need(
            self.clients
                .get(&receiver.client_id)
                .is_some_and(|client| client["app_id"] == KELPIE_APP),
            403,
        )?;
        need(has_exactly(body, &["challenge", "clientId", "ticket"]), 400)?;
        let holds =
            self.pairing_tickets
                .get(text(&body["ticket"]))
                .is_some_and(|(requester, asked)| {
                    let is_bound = ["challenge", "clientId"]
                        .iter()
                        .all(|name| asked[name] == body[name]);
                    is_bound && requester.sub == receiver.sub && self.is_live(requester)
                });
        ok(if holds {
            json!({"active": true, "expires_at": unix_ms() + 120_000})
        } else {
            json!({"active": false})
        })
    }

    fn validate_connection(&self, request: &Message, query: &Value, relay: SocketAddr) -> Answer {
        let credential =
            HEXLOWER.encode(&ids::sha256(format!("{}{SECRET}", relay.ip()).as_bytes()));
        let sub = text(&request.body["ticket"]).to_owned();
        need(
            *query == json!({"domain": relay.ip()}) && has_exactly(&request.body, &["ticket"]),
            400,
        )?;
        need(
            request.header("authorization") == Some(&format!("Bearer {credential}"))
                && !self.banned.contains(&sub),
            401,
        )?;
        let (aud, exp) = (
            format!("https://{relay}/api/kelpie/connect"),
            unix_ms() / 1000 + 120,
        );
        ok(
            json!({"active": true, "iss": self.url, "sub": sub, "aud": aud, "client_id": "c", "app_id": KELPIE_APP, "exp": exp, "jti": "j"}),
        )
    }
}
