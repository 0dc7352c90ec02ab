//! The OAuth exchanges with a relay, over a connection that has already checked who it is.

use std::{io, pin::Pin, time::Duration};

use drover_proto::{ErrorCode, text::inert_line, time::rough, v1::Problem};
use drover_transport::{Connection, RelayUrl};
use http::{Request, StatusCode, header};
use oauth2::{
    AsyncHttpClient, AuthUrl, AuthorizationCode, ClientId, CsrfToken, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken,
    RequestTokenError, RevocationUrl, TokenResponse, TokenUrl,
    basic::{
        BasicClient, BasicErrorResponse, BasicErrorResponseType, BasicRequestTokenError,
        BasicTokenResponse,
    },
};
use url::{Url, form_urlencoded};

use super::{Scope, Tokens};

const CLIENT_ID: &str = "drover";
pub(super) const CALLBACK_PATH: &str = "/callback";
/// How long one request and its answer may take.
pub(super) const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(25);

type Client = BasicClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointSet, EndpointSet>;

/// One run of the authorisation code flow.
pub(super) struct Flow {
    client: Client,
    /// The relay's sign-in page, with the request in its query.
    pub(super) address: Url,
    pub(super) expected: ExpectedRedirect,
    verifier: PkceCodeVerifier,
}

/// Recognises the redirect that answers one flow.
#[derive(Clone)]
pub(super) struct ExpectedRedirect {
    state: String,
}

impl Flow {
    pub(super) fn start(url: &RelayUrl, scope: Scope, callback_port: u16) -> Result<Self, Problem> {
        let redirect = RedirectUrl::new(format!("http://127.0.0.1:{callback_port}{CALLBACK_PATH}"));
        let client = client(url)?.set_redirect_uri(redirect.map_err(Problem::invalid)?);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let scope = oauth2::Scope::new(scope.name().to_owned());
        let (address, state) = client
            .authorize_url(CsrfToken::new_random)
            .add_scope(scope)
            .set_pkce_challenge(challenge)
            .url();
        Ok(Self {
            client,
            address,
            expected: ExpectedRedirect {
                state: state.into_secret(),
            },
            verifier,
        })
    }

    /// Submits the sign-in page's form as a browser would, and returns the code.
    pub(super) async fn submit(
        &self,
        connection: &Connection,
        typed: [(&str, &str); 3],
    ) -> Result<String, Problem> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.address.query_pairs())
            .extend_pairs(typed)
            .finish();
        let request = Request::post(self.address.path())
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(header::ACCEPT, "application/json")
            .body(form.into_bytes());
        let response = Http(connection)
            .call(request.map_err(Problem::invalid)?)
            .await
            .map_err(no_answer)?;
        if response.status() != StatusCode::SEE_OTHER {
            return Err(match serde_json::from_slice(response.body()) {
                Ok(error) => refused(&error),
                Err(_) => unexpected_answer(&response.status().to_string()),
            });
        }
        let location = response
            .headers()
            .get(header::LOCATION)
            .and_then(|location| location.to_str().ok());
        let answer = location.and_then(|location| self.expected.answer_in(location));
        answer.unwrap_or_else(|| Err(unexpected_answer("a redirect for another sign-in")))
    }

    pub(super) async fn finish(
        self,
        connection: &Connection,
        code: String,
    ) -> Result<Tokens, Problem> {
        let exchange = self
            .client
            .exchange_code(AuthorizationCode::new(code))
            .set_pkce_verifier(self.verifier);
        tokens(
            exchange
                .request_async(&Http(connection))
                .await
                .map_err(failed)?,
        )
    }
}

impl ExpectedRedirect {
    /// The code or the refusal in an address; `None` if it does not answer this flow.
    pub(super) fn answer_in(&self, address: &str) -> Option<Result<String, Problem>> {
        let (_, query) = address
            .trim()
            .split_once('?')
            .filter(|(start, _)| start.ends_with(CALLBACK_PATH))?;
        let field = |name| {
            form_urlencoded::parse(query.as_bytes())
                .find(|(key, _)| key == name)
                .map(|pair| pair.1)
        };
        if field("state")? != self.state {
            return None;
        }
        if let Some(error) = field("error") {
            let code = if error == "temporarily_unavailable" {
                ErrorCode::Unreachable
            } else {
                ErrorCode::NotSignedIn
            };
            let why = inert_line(&field("error_description").unwrap_or(error));
            return Some(Err(Problem::new(
                code,
                format!("the relay refused the sign-in: {why}"),
            )));
        }
        field("code").map(|code| Ok(code.into_owned()))
    }
}

/// Fails with `NOT_SIGNED_IN` only if the relay says that the token will never work.
pub(super) async fn refresh(
    url: &RelayUrl,
    connection: &Connection,
    old: &Tokens,
) -> Result<Tokens, Problem> {
    let token = RefreshToken::new(old.refresh_token.clone());
    tokens(
        client(url)?
            .exchange_refresh_token(&token)
            .request_async(&Http(connection))
            .await
            .map_err(failed)?,
    )
}

/// Whether people sign in somewhere other than at the relay itself.
pub(super) async fn has_provider(connection: &Connection) -> Result<bool, Problem> {
    let request = Request::get("/.well-known/oauth-authorization-server").body(Vec::new());
    let response = Http(connection)
        .call(request.map_err(Problem::invalid)?)
        .await
        .map_err(no_answer)?;
    Ok(serde_json::from_slice::<serde_json::Value>(response.body())
        .is_ok_and(|metadata| metadata["provider"].is_string()))
}

pub(super) async fn revoke(
    url: &RelayUrl,
    connection: &Connection,
    tokens: &Tokens,
) -> Result<(), Problem> {
    let client = client(url)?;
    let request = client.revoke_token(RefreshToken::new(tokens.refresh_token.clone()).into());
    request
        .map_err(Problem::invalid)?
        .request_async(&Http(connection))
        .await
        .map_err(|error| match error {
            RequestTokenError::Request(error) => no_answer(error),
            other => unexpected_answer(&other.to_string()),
        })
}

pub(super) fn endpoint(url: &RelayUrl, name: &str) -> Result<Url, Problem> {
    Url::parse(&format!("{url}/oauth/{name}")).map_err(|error| {
        Problem::invalid(format!(
            "{url} is not a usable address ({error}); check its host"
        ))
    })
}

pub(super) fn client(url: &RelayUrl) -> Result<Client, Problem> {
    let endpoint = |name| endpoint(url, name);
    Ok(BasicClient::new(ClientId::new(CLIENT_ID.to_owned()))
        .set_auth_uri(AuthUrl::from_url(endpoint("authorize")?))
        .set_token_uri(TokenUrl::from_url(endpoint("token")?))
        .set_revocation_url(RevocationUrl::from_url(endpoint("revoke")?)))
}

pub(super) fn failed(error: BasicRequestTokenError<io::Error>) -> Problem {
    match error {
        RequestTokenError::ServerResponse(error) => refused(&error),
        RequestTokenError::Request(error) => no_answer(error),
        other => unexpected_answer(&other.to_string()),
    }
}

pub(super) fn tokens(reply: BasicTokenResponse) -> Result<Tokens, Problem> {
    let (Some(refresh_token), Some(expires_in)) = (reply.refresh_token(), reply.expires_in())
    else {
        return Err(unexpected_answer("no refresh token, or no lifetime"));
    };
    Ok(Tokens::new(
        reply.access_token().secret().clone(),
        refresh_token.secret().clone(),
        expires_in,
    ))
}

fn refused(error: &BasicErrorResponse) -> Problem {
    let code = match error.error() {
        BasicErrorResponseType::InvalidGrant => ErrorCode::NotSignedIn,
        BasicErrorResponseType::Extension(name) if name == "slow_down" => ErrorCode::NotAllowed,
        BasicErrorResponseType::Extension(name) if name == ErrorCode::TotpRequired.as_str() => {
            ErrorCode::TotpRequired
        }
        BasicErrorResponseType::Extension(_) => ErrorCode::Unreachable,
        _ => ErrorCode::Invalid,
    };
    Problem::new(
        code,
        inert_line(
            error
                .error_description()
                .map_or(error.error().as_ref(), String::as_str),
        ),
    )
}

fn no_answer(error: io::Error) -> Problem {
    let cause = inert_line(&error.to_string());
    Problem::new(
        ErrorCode::Unreachable,
        format!("the relay did not answer ({cause}); check the network and try again"),
    )
}

pub(super) fn unexpected_answer(what: &str) -> Problem {
    let what = inert_line(what);
    let message = format!(
        "the relay gave an unexpected answer ({what}); check that the address is a relay's and \
         try again"
    );
    Problem::new(ErrorCode::Unreachable, message)
}

pub(super) struct Http<'a>(pub(crate) &'a Connection);

impl<'c> AsyncHttpClient<'c> for Http<'_> {
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let timed_out =
                |_| io::Error::other(format!("nothing came within {}", rough(EXCHANGE_TIMEOUT)));
            tokio::time::timeout(EXCHANGE_TIMEOUT, self.0.fetch(request))
                .await
                .map_err(timed_out)?
        })
    }
}

/// Asks for the relay's present roots and addresses. Callers go on with those that they know if it
/// gives no usable answer, so every failure is `None`.
pub(super) async fn relay_info(connection: &Connection) -> Option<drover_proto::v1::RelayInfo> {
    let answer = tokio::time::timeout(
        drover_proto::limits::HEARTBEAT,
        connection.get("/bearings", 0),
    )
    .await
    .ok()?
    .ok()?;
    prost::Message::decode(&answer[..]).ok()
}
