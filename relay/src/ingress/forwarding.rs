//! A follower's side of what it sends to the leader.

use axum::{body::Body, extract::Request, http::header, response::Response};
use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::{LeaderConnection, OWN_CA_NAME, Peer, Unauthenticated, owner::Reply};
use http_body_util::BodyExt;
use serde_json::Value;

use super::{
    Destination, Ingress, MAX_LEADER_REQUEST_BYTES, origin,
    origin::{PEER, RECOGNISED},
};
use crate::{context::RelayContext, leader::LeaderRequest};

const ATTACH: &str = "/drover.v1.Link/Attach";
/// A call that every kind of credential may make, and that changes nothing.
const WHO_AM_I: &str = "/drover.v1.Operator/WhoAmI";

impl Ingress {
    pub(super) async fn pass_on(
        &self,
        connection: LeaderConnection,
        mut request: Request,
    ) -> Result<Response, Problem> {
        origin::describe_client(&mut request, &self.context)
            .ok_or_else(|| Problem::invalid("the request has no peer"))?;
        let client = request.extensions().get::<Unauthenticated>().cloned();
        let is_link = request.uri().path() == ATTACH;
        if let Some(client) = &client
            && !client.is_authenticated()
            && let Some(question) = question_about_credential(&request, &self.context)
            && self.leader_recognises(question).await?
        {
            client.mark_authenticated();
        }
        let mut response = self.send(connection, request).await?;
        let is_authenticated = response.headers_mut().remove(RECOGNISED).is_some();
        match client {
            Some(client) if is_authenticated => client.mark_authenticated(),
            // A node proves its key within the call. Only one that has is sent anything after the
            // challenge.
            Some(client) if is_link => {
                let mut frames = 0u8;
                let watched = move |frame: http_body::Frame<bytes::Bytes>| {
                    frames = frames.saturating_add(
                        frame.data_ref().is_some_and(|data| !data.is_empty()).into(),
                    );
                    if frames == 2 {
                        client.mark_authenticated();
                    }
                    frame
                };
                response = response.map(|body| Body::new(body.map_frame(watched)));
            }
            _ => {}
        }
        Ok(response)
    }

    async fn leader_recognises(&self, question: Request) -> Result<bool, Problem> {
        match self.destination(true, false).await? {
            Destination::Remote(connection) => Ok(self
                .send(connection, question)
                .await?
                .headers()
                .contains_key(RECOGNISED)),
            Destination::Local(_) => Err(broken("it has taken the lead itself")),
        }
    }

    pub(super) async fn send_leader_request(
        &self,
        connection: LeaderConnection,
        leader_request: &LeaderRequest,
    ) -> Result<Value, Problem> {
        let body = Body::from(serde_json::to_vec(leader_request).map_err(Problem::invalid)?);
        let request = Request::post(format!("https://{OWN_CA_NAME}/errand"))
            .body(body)
            .map_err(Problem::invalid)?;
        let (head, answer) = self.send(connection, request).await?.into_parts();
        let answer = axum::body::to_bytes(answer, MAX_LEADER_REQUEST_BYTES)
            .await
            .map_err(broken)?;
        if !head.status.is_success() {
            let said = String::from_utf8_lossy(&answer);
            let why = format!(
                "the cluster's leader turns this relay away ({said}); if it is of an earlier \
                 release, stop it"
            );
            return Err(Problem::new(ErrorCode::Unreachable, why));
        }
        let reply: Reply<Value> = serde_json::from_slice(&answer).map_err(broken)?;
        reply.map_err(|(code, message)| Problem { code, message })
    }

    async fn send(
        &self,
        connection: LeaderConnection,
        mut request: Request,
    ) -> Result<Response, Problem> {
        request.headers_mut().insert(
            PEER,
            self.context
                .peers
                .own_secret
                .parse()
                .map_err(Problem::invalid)?,
        );
        connection.send(request).await.map_err(broken)
    }
}

/// An empty call with the credential of `request`, if that has one.
///
/// A stranger may send only a small body, and the answer to a large call comes only after all of
/// its body. So the leader is asked about the credential first.
fn question_about_credential(request: &Request, context: &RelayContext) -> Option<Request> {
    let credential = request.headers().get(header::AUTHORIZATION)?;
    let mut question = Request::post(format!("https://{OWN_CA_NAME}{WHO_AM_I}"))
        .header(header::AUTHORIZATION, credential)
        .header(header::CONTENT_TYPE, "application/grpc")
        .extension(*request.extensions().get::<Peer>()?)
        .body(Body::empty())
        .ok()?;
    origin::describe_client(&mut question, context)?;
    Some(question)
}

fn broken(error: impl std::fmt::Display) -> Problem {
    Problem::new(
        ErrorCode::Unreachable,
        format!("the relay has lost its way to the cluster's leader ({error}); try again"),
    )
}
