//! The two cases in which the proxy reads a browser's requests, and does not just carry them.

use std::{convert::Infallible, io};

use http::{HeaderValue, Request, Response, header};
use hyper::{body::Incoming, client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, sync::Mutex};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Target;

/// A page that the proxy serves itself, over plain HTTP.
pub struct OwnPage {
    pub host: &'static str,
    pub html: Box<dyn Fn() -> String + Send + Sync>,
}

const OWN_PAGE_HEADERS: [(header::HeaderName, &str); 4] = [
    (header::CONTENT_TYPE, "text/html; charset=utf-8"),
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn serve_page(browser: TcpStream, page: &OwnPage) -> io::Result<()> {
    let answer = service_fn(|_| async {
        let mut response = Response::new((page.html)());
        response
            .headers_mut()
            .extend(OWN_PAGE_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
        Ok::<_, Infallible>(response)
    });
    server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(browser), answer)
        .await
        .map_err(io::Error::other)
}

/// Passes requests on to the machine's proxy, each addressed to the target that was checked.
pub async fn forward(
    browser: TcpStream,
    proxy: TcpStream,
    target: &Target,
    credentials: Option<HeaderValue>,
) -> io::Result<()> {
    let mut to_proxy = client::conn::http1::Builder::new();
    let handshake = to_proxy
        .preserve_header_case(true)
        .title_case_headers(true)
        .handshake(TokioIo::new(proxy));
    let (sender, driver) = handshake.await.map_err(io::Error::other)?;
    let sender = Mutex::new(sender);
    let _driver = AbortOnDropHandle::new(tokio::spawn(driver.in_current_span()));
    // An error closes the browser's connection. If the proxy had only closed an idle one, the
    // browser asks again.
    let pass_on = service_fn(|mut request: Request<Incoming>| async {
        let path = request
            .uri()
            .path_and_query()
            .map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("http://{target}{path}").parse()?;
        if let Some(credentials) = credentials.clone() {
            request
                .headers_mut()
                .insert(header::PROXY_AUTHORIZATION, credentials);
        }
        let mut sender = sender.lock().await;
        sender.ready().await?;
        anyhow::Ok(sender.send_request(request).await?)
    });
    let mut from_browser = server::conn::http1::Builder::new();
    from_browser
        .preserve_header_case(true)
        .auto_date_header(false);
    from_browser
        .serve_connection(TokioIo::new(browser), pass_on)
        .await
        .map_err(io::Error::other)
}
