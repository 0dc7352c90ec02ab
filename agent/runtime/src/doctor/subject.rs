//! What `doctor` examines: a relay's address, and the credential to try there.

use std::path::Path;

use aws_lc_rs::signature::KeyPair;
use bytes::Bytes;
use drover_client::sign_in::{SignIn, Store};
use drover_proto::{
    ErrorCode, header,
    join::ApiToken,
    v1::{
        CheckRequest, Empty, JoinToken, Kind, Problem, link_client::LinkClient,
        operator_client::OperatorClient,
    },
};
use drover_transport::{Connection, RelayUrl, Trust};

use crate::enrolment::Enrolment;

pub(super) struct Subject {
    pub title: String,
    pub url: RelayUrl,
    pub trust: Trust,
    pub credential: Credential,
    pub is_node_here: bool,
}

pub(super) enum Credential {
    None,
    SignIn(Store, Box<SignIn>),
    Token(String),
    Node(CheckRequest),
}

/// Finds the join token if one is given, or else the home's sign-in and its nodes. With `url`, only
/// that relay is examined.
pub(super) fn find(
    home: &Path,
    url: Option<RelayUrl>,
    join: Option<&str>,
) -> anyhow::Result<Vec<Subject>> {
    if let Some(token) = join {
        return Ok(vec![Subject::of_join_token(token.parse()?, url)?]);
    }
    let mut subjects = Vec::new();
    match std::env::var("DROVER_TOKEN") {
        Ok(token) => subjects.push(Subject::of_api_token(&token, url.clone())?),
        Err(_) => subjects.extend(Subject::of_sign_in(home, url.as_ref())?),
    }
    for kind in [Kind::Server, Kind::Device] {
        if let Some(node) = Enrolment::load(&home.join(kind.name()))?
            && url.as_ref().is_none_or(|url| *url == node.relay)
        {
            subjects.push(Subject::of_node(kind, node)?);
        }
    }
    if subjects.is_empty() {
        let Some(url) = url else {
            anyhow::bail!(Problem::invalid(format!(
                "{} has no sign-in and no node; give a relay's address, --join TOKEN, or another \
                 --home",
                home.display()
            )));
        };
        subjects.push(Subject::new(
            "The way to the relay",
            url,
            Trust::default(),
            Credential::None,
        ));
    }
    Ok(subjects)
}

impl Subject {
    fn new(title: &str, url: RelayUrl, trust: Trust, credential: Credential) -> Self {
        Self {
            title: title.to_owned(),
            url,
            trust,
            credential,
            is_node_here: false,
        }
    }

    fn of_join_token(token: JoinToken, url: Option<RelayUrl>) -> Result<Self, Problem> {
        let url = given_or(url, &token.relay_url)?;
        let trust = Trust::from_wire(&token.pins);
        let check = CheckRequest {
            relay_id: token.relay_id,
            join_secret: token.secret,
            ..CheckRequest::default()
        };
        Ok(Self::new(
            "The join token",
            url,
            trust,
            Credential::Node(check),
        ))
    }

    fn of_api_token(text: &str, url: Option<RelayUrl>) -> Result<Self, Problem> {
        let token: ApiToken = text
            .parse()
            .map_err(|why| Problem::new(ErrorCode::NotSignedIn, format!("DROVER_TOKEN: {why}")))?;
        let usual = std::env::var("DROVER_RELAY").unwrap_or(token.0.relay_url.clone());
        let url = given_or(url, &usual)?;
        let trust = Trust::from_wire(&token.0.pins);
        Ok(Self::new(
            "DROVER_TOKEN",
            url,
            trust,
            Credential::Token(token.to_string()),
        ))
    }

    fn of_sign_in(home: &Path, url: Option<&RelayUrl>) -> Result<Option<Self>, Problem> {
        let store = Store::new(home);
        let sign_in = match url {
            Some(url) => store.get(url)?,
            None => match store.current() {
                Ok(sign_in) => Some(sign_in),
                Err(problem) if problem.code() == ErrorCode::NotSignedIn => None,
                Err(problem) => return Err(problem),
            },
        };
        let Some(sign_in) = sign_in else {
            return Ok(None);
        };
        let url = sign_in.url.clone();
        let trust = sign_in.trust.clone();
        let credential = Credential::SignIn(store, Box::new(sign_in));
        Ok(Some(Self::new(
            "This home's sign-in",
            url,
            trust,
            credential,
        )))
    }

    fn of_node(kind: Kind, node: Enrolment) -> anyhow::Result<Self> {
        let check = CheckRequest {
            public_key: Bytes::copy_from_slice(node.key()?.public_key().as_ref()),
            // An empty id fits any relay.
            relay_id: node.relay_id.unwrap_or_default(),
            ..CheckRequest::default()
        };
        Ok(Self {
            title: format!("This home's {}", kind.name()),
            url: node.relay,
            trust: node.trust,
            credential: Credential::Node(check),
            is_node_here: true,
        })
    }
}

fn given_or(given: Option<RelayUrl>, usual: &str) -> Result<RelayUrl, Problem> {
    match given {
        Some(url) => Ok(url),
        None => usual.parse().map_err(Problem::invalid),
    }
}

impl Credential {
    /// Shows the credential to the relay, and says what that made of it.
    pub(super) async fn present(&self, connection: &Connection) -> Option<Result<String, Problem>> {
        Some(match self {
            Self::None => return None,
            Self::Token(token) => check_operator(connection, token).await,
            Self::SignIn(store, sign_in) => match store.access_token(sign_in, connection).await {
                Ok(token) => check_operator(connection, &token).await,
                Err(problem) => Err(problem),
            },
            Self::Node(check) => check_node(connection, check).await,
        })
    }
}

async fn check_operator(connection: &Connection, token: &str) -> Result<String, Problem> {
    let mut request = tonic::Request::new(Empty {});
    header::set_bearer(&mut request, token);
    let mut client = OperatorClient::new(connection.clone());
    let me = client.who_am_i(request).await?.into_inner();
    if me.roles.is_empty() {
        let why = format!(
            "{0} is signed in, but has no role; ask an admin to run `drover grant {0} ROLE`",
            me.name
        );
        return Err(Problem::new(ErrorCode::NotAllowed, why));
    }
    Ok(format!("signed in as {}", me.name))
}

async fn check_node(connection: &Connection, check: &CheckRequest) -> Result<String, Problem> {
    LinkClient::new(connection.clone())
        .check(check.clone())
        .await?;
    let message = if check.join_secret.is_empty() {
        "the relay knows this node's key"
    } else {
        "the relay would take it"
    };
    Ok(message.to_owned())
}
