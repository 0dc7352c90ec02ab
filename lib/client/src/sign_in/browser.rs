//! Waiting for a browser to come back from the relay's sign-in page.

use std::{
    convert::Infallible, future::pending, io, net::Ipv4Addr, sync::OnceLock, time::Duration,
};

use drover_proto::{ErrorCode, time::rough, v1::Problem};
use http::{Request, Response, StatusCode, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};

use super::{Console, oauth::ExpectedRedirect};

/// How long a person has to sign in.
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);
/// Browsers open spare connections and leave them silent, so several are served at once.
const MAX_CONNECTIONS: usize = 32;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

type CodeOrRefusal = Result<String, Problem>;

/// The loopback port that the relay sends the browser back to.
pub(super) struct CallbackListener {
    listener: TcpListener,
    pub(super) port: u16,
}

impl CallbackListener {
    pub(super) async fn bind() -> Result<Self, Problem> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .map_err(cannot_listen)?;
        Ok(Self {
            port: listener.local_addr().map_err(cannot_listen)?.port(),
            listener,
        })
    }

    /// Waits for the authorisation code, and closes the port when it returns.
    pub(super) async fn wait(
        self,
        expected: &ExpectedRedirect,
        console: &impl Console,
    ) -> CodeOrRefusal {
        tokio::select! {
            answer = self.redirected(expected) => answer,
            answer = pasted(expected, console), if console.is_terminal() => answer,
            () = tokio::time::sleep(SIGN_IN_TIMEOUT) => Err(Problem::new(
                ErrorCode::NotSignedIn,
                format!("nobody signed in within {}; try again, or use --password-stdin", rough(SIGN_IN_TIMEOUT)),
            )),
        }
    }

    async fn redirected(&self, expected: &ExpectedRedirect) -> CodeOrRefusal {
        let mut requests = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if requests.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => {
                        requests.spawn(serve_request(stream, expected.clone()));
                    }
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => return Err(cannot_listen(error)),
                },
                Some(served) = requests.join_next() => if let Ok(Some(answer)) = served {
                    return answer;
                },
            }
        }
    }
}

/// Serves one request. The answer is given up only after the browser has its page.
async fn serve_request(stream: TcpStream, expected: ExpectedRedirect) -> Option<CodeOrRefusal> {
    let received = OnceLock::new();
    let service = service_fn(|request: Request<Incoming>| {
        let answer = expected.answer_in(&request.uri().to_string());
        let page = page(answer.map(|answer| received.get_or_init(|| answer)));
        async { Ok::<_, Infallible>(page) }
    });
    let serving = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service);
    // A code that arrived is good even if the browser left before the reply.
    let _ = timeout(REQUEST_TIMEOUT, serving).await;
    received.into_inner()
}

fn page(answer: Option<&CodeOrRefusal>) -> Response<String> {
    let (status, text) = match answer {
        Some(Ok(_)) => (
            StatusCode::OK,
            "Drover has your answer. Close this tab and go back to the terminal.\n",
        ),
        Some(Err(_)) => (
            StatusCode::OK,
            "The relay refused the sign-in. The terminal says why.\n",
        ),
        None => (
            StatusCode::NOT_FOUND,
            "This is not the sign-in that Drover is waiting for.\n",
        ),
    };
    let mut response = Response::new(text.to_owned());
    *response.status_mut() = status;
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        header::HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    response
}

/// A browser on another machine cannot reach the port, but its address bar shows the answer.
async fn pasted(expected: &ExpectedRedirect, console: &impl Console) -> CodeOrRefusal {
    console.say("If the browser is on another machine, paste the address that it ends on here: ");
    while let Some(line) = console.line().await {
        match expected.answer_in(&line) {
            Some(answer) => return answer,
            None => console.say(
                "That is not from this sign-in. Paste the whole address, from http://127.0.0.1: ",
            ),
        }
    }
    pending().await
}

fn cannot_listen(error: io::Error) -> Problem {
    Problem::invalid(format!(
        "cannot listen on loopback for the browser ({error}); sign in with --user instead"
    ))
}
