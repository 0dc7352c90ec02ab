//! The client's `login`, in a terminal and with a browser.

use std::{sync::Mutex, time::Duration};

use drover_client::sign_in::{Console, LoginOptions, Scope, SignIn, Store, login_on, logout};
use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::{Fingerprint, Preference, Transport, Trust};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::{SetOnce, mpsc},
};
use url::Url;

use crate::{
    device_codes::answer,
    relay::{PASSWORD, Relay, encode, location},
    store::{home, token},
    totp::{enrol_owner, shown},
};

/// A person who types what the test gives them.
struct Person {
    at_terminal: bool,
    has_display: bool,
    keyboard: mpsc::UnboundedSender<String>,
    typed: tokio::sync::Mutex<mpsc::UnboundedReceiver<String>>,
    told: Mutex<String>,
    opened: SetOnce<Url>,
}

impl Person {
    fn typing(lines: &[&str]) -> Self {
        let (keyboard, typed) = mpsc::unbounded_channel();
        lines
            .iter()
            .for_each(|&line| keyboard.send(line.to_owned()).unwrap());
        Self {
            at_terminal: true,
            has_display: true,
            keyboard,
            typed: typed.into(),
            told: Mutex::default(),
            opened: SetOnce::new(),
        }
    }

    fn piping(password: &str) -> Self {
        Self {
            at_terminal: false,
            ..Self::typing(&[password])
        }
    }

    fn was_told(&self, text: &str) -> bool {
        self.told.lock().unwrap().contains(text)
    }

    async fn log_in(
        &self,
        relay: &Relay,
        store: &Store,
        scope: Scope,
        how: &LoginOptions,
    ) -> Result<SignIn, Problem> {
        let login = login_on(
            self,
            store,
            relay.dialer.url.clone(),
            Preference::Auto,
            scope,
            how,
        );
        tokio::time::timeout(Duration::from_secs(60), login)
            .await
            .expect("it waits for more than the person typed")
    }

    /// Sends the fields of the page that was opened, as a browser would, and returns where that
    /// leads.
    async fn fill_in_page(&self, relay: &Relay) -> Url {
        let page = relay
            .get(&self.opened.wait().await[url::Position::BeforePath..])
            .await
            .into_body();
        let hidden = page
            .split(r#"<input type="hidden" name=""#)
            .skip(1)
            .map(|rest| {
                let (name, rest) = rest.split_once(r#"" value=""#).unwrap();
                (name, rest.split_once('"').unwrap().0)
            });
        let fields: Vec<_> = hidden
            .chain([("user", "owner"), ("password", PASSWORD)])
            .collect();
        location(&relay.post("/oauth/authorize", encode(&fields)).await)
    }
}

impl Console for Person {
    fn is_terminal(&self) -> bool {
        self.at_terminal
    }

    fn has_display(&self) -> bool {
        self.has_display
    }

    fn say(&self, text: &str) {
        self.told.lock().unwrap().push_str(text);
    }

    fn open(&self, address: &str) {
        self.opened.set(address.parse().unwrap()).unwrap();
    }

    async fn line(&self) -> Option<String> {
        self.typed.lock().await.recv().await
    }

    async fn password(&self, _: bool, _: String) -> Result<String, Problem> {
        Ok(self.line().await.unwrap())
    }
}

fn scripted(relay: &Relay) -> LoginOptions {
    LoginOptions {
        fingerprint: Some(relay.dialer.trust.pins[0]),
        password_stdin: true,
        ..LoginOptions::default()
    }
}

fn with_browser(relay: &Relay) -> LoginOptions {
    LoginOptions {
        browser: true,
        password_stdin: false,
        ..scripted(relay)
    }
}

async fn status_of(port: u16, path: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").as_bytes())
        .await
        .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    reply.split(' ').nth(1).unwrap().to_owned()
}

#[tokio::test]
async fn a_terminal_confirms_the_ca_once_and_allows_for_a_typo() {
    let relay = Relay::start().await;
    let store = Store::new(&home(&relay));
    let person = Person::typing(&["y", "", "a typo", "owner", PASSWORD]);
    let sign_in = person
        .log_in(&relay, &store, Scope::Operator, &LoginOptions::default())
        .await
        .unwrap();
    assert!(
        person.was_told(&relay.dialer.trust.pins[0].to_string())
            && person.was_told("the password is wrong")
    );
    assert_eq!(sign_in.trust, relay.dialer.trust);
    assert!(relay.accepts(&token(&relay, &store).await.unwrap()).await);

    logout(&store).await.unwrap();
    let person = Person::typing(&["", PASSWORD]);
    person
        .log_in(&relay, &store, Scope::Operator, &LoginOptions::default())
        .await
        .unwrap();
    assert!(!person.was_told("fingerprint"));
}

#[tokio::test]
async fn a_login_ends_the_one_it_replaces_but_a_failed_one_does_not() {
    let relay = Relay::start().await;
    let (store, how) = (Store::new(&home(&relay)), scripted(&relay));
    Person::piping(PASSWORD)
        .log_in(&relay, &store, Scope::Operator, &how)
        .await
        .unwrap();
    let first = token(&relay, &store).await.unwrap();

    let refused = Person::piping("not the password")
        .log_in(&relay, &store, Scope::Operator, &how)
        .await;
    assert_eq!(refused.unwrap_err().code(), ErrorCode::NotSignedIn);
    assert!(token(&relay, &store).await.unwrap() == first && relay.accepts(&first).await);

    let (url, over_tcp) = (relay.dialer.url.clone(), Preference::Only(Transport::Tcp));
    login_on(
        &Person::piping(PASSWORD),
        &store,
        url,
        over_tcp,
        Scope::Operator,
        &how,
    )
    .await
    .unwrap();
    assert!(
        !relay.accepts(&first).await && relay.accepts(&token(&relay, &store).await.unwrap()).await
    );
}

#[tokio::test]
async fn a_nodes_sign_in_becomes_current_only_if_none_is() {
    let (first, second) = (Relay::start().await, Relay::start().await);
    let store = Store::new(&home(&first));
    for (relay, scope, current) in [
        (&first, Scope::Node, &first),
        (&second, Scope::Node, &first),
        (&second, Scope::Operator, &second),
    ] {
        Person::piping(PASSWORD)
            .log_in(relay, &store, scope, &scripted(relay))
            .await
            .unwrap();
        assert_eq!(store.current().unwrap().url, current.dialer.url);
    }
    let node = store
        .access_token(
            &store.get(&first.dialer.url).unwrap().unwrap(),
            &first.connection,
        )
        .await
        .unwrap();
    assert_eq!(
        first.authority.authenticate(&node).await.unwrap().scope,
        drover_identity::Scope::Node
    );
}

#[tokio::test]
async fn an_unknown_ca_needs_a_yes_or_the_right_flag() {
    let relay = Relay::start().await;
    let store = Store::new(&home(&relay));
    let flag = format!("--ca-fingerprint {}", relay.dialer.trust.pins[0]);
    for person in [
        Person::piping("y"),
        Person::typing(&[""]),
        Person::typing(&["no"]),
    ] {
        let problem = person
            .log_in(&relay, &store, Scope::Operator, &LoginOptions::default())
            .await
            .unwrap_err();
        assert!(
            problem.code == "untrusted_relay" && problem.message.ends_with(&flag),
            "{problem}"
        );
    }
    let wrong = LoginOptions {
        fingerprint: Some(Fingerprint([1; 32])),
        ..LoginOptions::default()
    };
    let problem = Person::typing(&["y"])
        .log_in(&relay, &store, Scope::Operator, &wrong)
        .await
        .unwrap_err();
    assert_eq!(problem.code, "untrusted_relay");
    assert_eq!(store.last_relay().unwrap(), None);
}

#[tokio::test]
async fn a_changed_ca_is_never_offered_at_a_prompt() {
    let relay = Relay::start().await;
    let store = Store::new(&home(&relay));
    for earlier in [
        Trust::default(),
        Trust {
            pins: vec![Fingerprint([1; 32])],
        },
    ] {
        store
            .adopt(
                relay.dialer.url.clone(),
                earlier,
                "a".into(),
                "r".into(),
                Duration::ZERO,
            )
            .await
            .unwrap();
        let person = Person::typing(&["y", "", PASSWORD]);
        let problem = person
            .log_in(&relay, &store, Scope::Operator, &LoginOptions::default())
            .await
            .unwrap_err();
        assert!(
            problem.code == "untrusted_relay" && problem.message.contains("has changed"),
            "{problem}"
        );
    }
    assert!(
        Person::piping(PASSWORD)
            .log_in(&relay, &store, Scope::Operator, &scripted(&relay))
            .await
            .is_ok()
    );
}

#[tokio::test]
async fn a_browser_comes_back_to_the_port_past_stray_requests() {
    let relay = Relay::start().await;
    let (store, how, person) = (
        Store::new(&home(&relay)),
        with_browser(&relay),
        Person::piping("unread"),
    );
    let browser = async {
        let answer = person.fill_in_page(&relay).await;
        let port = answer.port().unwrap();
        let silent = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        for stray in [
            "/favicon.ico",
            "/callback",
            "/callback?code=x&state=wrong",
            "/callback?error=access_denied",
        ] {
            assert_eq!(status_of(port, stray).await, "404");
        }
        assert_eq!(
            status_of(port, &answer[url::Position::BeforePath..]).await,
            "200"
        );
        silent
    };
    let (signed_in, _silent) = tokio::join!(
        person.log_in(&relay, &store, Scope::Operator, &how),
        browser
    );
    signed_in.unwrap();
    assert!(person.was_told(person.opened.wait().await.as_str()));
    assert!(relay.accepts(&token(&relay, &store).await.unwrap()).await);
}

#[tokio::test]
async fn a_browser_elsewhere_is_answered_by_pasting() {
    let relay = Relay::start().await;
    let (store, how) = (Store::new(&home(&relay)), with_browser(&relay));
    let person = Person::typing(&["http://127.0.0.1:9/callback?code=x&state=wrong"]);
    let pasting = async {
        person
            .keyboard
            .send(person.fill_in_page(&relay).await.into())
            .unwrap()
    };
    tokio::join!(
        person.log_in(&relay, &store, Scope::Operator, &how),
        pasting
    )
    .0
    .unwrap();
    assert!(person.was_told("not from this sign-in"));
    assert!(relay.accepts(&token(&relay, &store).await.unwrap()).await);
}

#[tokio::test]
async fn a_refusal_cannot_act_in_the_terminal() {
    let relay = Relay::start().await;
    let (store, how, person) = (
        Store::new(&home(&relay)),
        with_browser(&relay),
        Person::typing(&[]),
    );
    let refusing = async {
        let state = person
            .opened
            .wait()
            .await
            .query_pairs()
            .find(|(name, _)| name == "state")
            .unwrap()
            .1;
        let query = encode(&[
            ("state", &state),
            ("error", "access_denied"),
            ("error_description", "\u{1b}[2J\nno"),
        ]);
        person
            .keyboard
            .send(format!("http://127.0.0.1:9/callback?{query}"))
            .unwrap();
    };
    let problem = tokio::join!(
        person.log_in(&relay, &store, Scope::Operator, &how),
        refusing
    )
    .0
    .unwrap_err();
    assert!(problem.message.ends_with(r"\x1b[2J\nno"), "{problem}");
}

#[tokio::test]
async fn a_terminal_without_a_display_offers_a_code_and_a_prompt_and_takes_either() {
    let relay = Relay::start().await;
    let (store, how) = (
        Store::new(&home(&relay)),
        LoginOptions {
            password_stdin: false,
            ..scripted(&relay)
        },
    );
    let person = Person {
        has_display: false,
        ..Person::typing(&[])
    };
    let elsewhere = async {
        while !person.was_told("Or sign in here") {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let code = person
            .told
            .lock()
            .unwrap()
            .split_once("the code ")
            .unwrap()
            .1[..9]
            .to_owned();
        assert_eq!(answer(&relay, &code, &[]).await.status(), 200);
    };
    tokio::join!(
        person.log_in(&relay, &store, Scope::Operator, &how),
        elsewhere
    )
    .0
    .unwrap();

    let (_, secret) = enrol_owner(&relay).await;
    relay.advance(Duration::from_secs(30));
    let person = Person {
        has_display: false,
        ..Person::typing(&["", PASSWORD, &shown(&relay, &secret)])
    };
    person
        .log_in(&relay, &store, Scope::Operator, &how)
        .await
        .unwrap();
    assert!(
        person.was_told("One-time code")
            && relay.accepts(&token(&relay, &store).await.unwrap()).await
    );
}
