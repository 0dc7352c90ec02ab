//! A web server that serves what a test gives it and remembers what it was asked.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    extract::{State, WebSocketUpgrade, ws::Message},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{Html, IntoResponse, Redirect, Response},
    routing::get,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::rig::eventually;

/// A service worker that passes each request on. It has navigations asked for ahead of it, where it
/// is told to.
const PASSING: &str = "onfetch = (it) => it.respondWith(it.preloadResponse.then((early) => early \
                       ?? fetch(it.request)))";
/// A worker of any kind, which evaluates what it is sent and answers on the port that came with
/// that.
const OBEYING: &str =
    "const obey = async ({data, ports}) => ports[0].postMessage(await eval(data));
                       onmessage = obey; onconnect = ({ports}) => (ports[0].onmessage = obey)";

pub struct Site {
    pub address: SocketAddr,
    content: Arc<Mutex<Content>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Default)]
struct Content {
    pages: HashMap<String, String>,
    requests: Vec<String>,
}

impl Site {
    pub async fn start(bind: &str) -> Self {
        let listener = TcpListener::bind(bind).await.unwrap();
        let (address, content) = (listener.local_addr().unwrap(), Arc::default());
        let app = Router::new()
            .route("/shout", get(shout))
            .fallback(answer)
            .with_state(Arc::clone(&content));
        let server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, app).into_future()));
        Self {
            address,
            content,
            _server: server,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.address.port())
    }

    /// Returns the new page's address.
    pub fn page(&self, html: &str) -> String {
        let pages = &mut self.content.lock().unwrap().pages;
        let path = format!("/page/{}", pages.len());
        pages.insert(path.clone(), format!("<!doctype html>{html}"));
        self.url(&path)
    }

    pub fn requests(&self) -> Vec<String> {
        self.content.lock().unwrap().requests.clone()
    }

    /// Serves the same over TLS, with a self-signed certificate, for as long as the task is kept.
    /// Returns its address.
    pub async fn self_signed(&self) -> (String, AbortOnDropHandle<()>) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = rustls::pki_types::PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let config = rustls::ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(
            config
                .with_single_cert(vec![made.cert.der().clone()], key)
                .unwrap(),
        ));
        let (listener, plain) = (
            TcpListener::bind((self.address.ip(), 0)).await.unwrap(),
            self.address,
        );
        let address = format!(
            "https://127.0.0.1:{}",
            listener.local_addr().unwrap().port()
        );
        let serving = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let securing = tls.accept(client);
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(
                        &mut securing.await?,
                        &mut TcpStream::connect(plain).await?,
                    )
                    .await
                });
            }
        });
        (address, AbortOnDropHandle::new(serving))
    }

    pub async fn asked_for(&self, path: &str) {
        eventually(path, async || {
            self.requests().iter().any(|request| request == path)
        })
        .await;
    }
}

async fn answer(
    State(content): State<Arc<Mutex<Content>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let page = {
        let mut content = content.lock().unwrap();
        content.requests.push(uri.to_string());
        content.pages.get(uri.path()).cloned()
    };
    match uri.path() {
        "/hang" => std::future::pending().await,
        "/passing.js" => ([(header::CONTENT_TYPE, "text/javascript")], PASSING).into_response(),
        "/obeying.js" => ([(header::CONTENT_TYPE, "text/javascript")], OBEYING).into_response(),
        "/echo" => body.into_response(),
        "/cookies" => headers
            .get(header::COOKIE)
            .map_or("", |sent| sent.to_str().unwrap())
            .to_owned()
            .into_response(),
        "/missing" => (StatusCode::NOT_FOUND, "missing").into_response(),
        "/failing" => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        "/locked" if !headers.contains_key(header::AUTHORIZATION) => (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Basic realm=staff")],
            "Who?",
        )
            .into_response(),
        "/loop" => Redirect::to("/loop").into_response(),
        "/huge" => vec![0_u8; 31 << 20].into_response(),
        "/empty" => StatusCode::NO_CONTENT.into_response(),
        "/download" => (
            [(header::CONTENT_DISPOSITION, "attachment; filename=a.csv")],
            "a,b",
        )
            .into_response(),
        "/binary" => vec![0_u8, 1, 2, 3].into_response(),
        "/redirect" => Redirect::to(uri.query().unwrap()).into_response(),
        _ => Html(page.unwrap_or_else(|| "<title>Other</title>other".to_owned())).into_response(),
    }
}

/// Answers each message in capitals.
async fn shout(upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async |mut socket| {
        while let Some(Ok(Message::Text(text))) = socket.recv().await {
            drop(socket.send(Message::text(text.to_uppercase())).await);
        }
    })
}
