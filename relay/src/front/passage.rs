//! A follower's side of what it sends to the leader.

use axum::{body::Body, extract::Request, response::Response};
use drover_proto::{code, v1::Problem};
use drover_transport::{OWN_CA_NAME, Passage, Stranger, owner::Reply};
use http_body_util::BodyExt;
use serde_json::Value;

use super::{
    Front, MAX_ERRAND_BYTES,
    origin::{self, PEER, RECOGNISED},
};
use crate::core::Errand;

const ATTACH: &str = "/drover.v1.Link/Attach";

impl Front {
    pub(super) async fn pass_on(&self, passage: Passage, mut request: Request) -> Result<Response, Problem> {
        origin::describe_client(&mut request, &self.common)
            .ok_or_else(|| Problem::invalid("the request has no peer"))?;
        let (stranger, is_link) = (request.extensions().get::<Stranger>().cloned(), request.uri().path() == ATTACH);
        let mut response = self.send(passage, request).await?;
        let is_recognised = response.headers_mut().remove(RECOGNISED).is_some();
        match stranger {
            Some(stranger) if is_recognised => stranger.recognise(),
            // A node proves its key within the call. Only one that has is sent anything after the challenge.
            Some(stranger) if is_link => {
                let mut frames = 0u8;
                let watched = move |frame: http_body::Frame<bytes::Bytes>| {
                    frames = frames.saturating_add(frame.data_ref().is_some_and(|data| !data.is_empty()).into());
                    if frames == 2 {
                        stranger.recognise();
                    }
                    frame
                };
                response = response.map(|body| Body::new(body.map_frame(watched)));
            }
            _ => {}
        }
        Ok(response)
    }

    pub(super) async fn send_errand(&self, passage: Passage, errand: &Errand) -> Result<Value, Problem> {
        let body = Body::from(serde_json::to_vec(errand).map_err(Problem::invalid)?);
        let request = Request::post(format!("https://{OWN_CA_NAME}/errand")).body(body).map_err(Problem::invalid)?;
        let answer = axum::body::to_bytes(self.send(passage, request).await?.into_body(), MAX_ERRAND_BYTES).await;
        let reply: Reply<Value> = serde_json::from_slice(&answer.map_err(broken)?).map_err(broken)?;
        reply.map_err(|(code, message)| Problem { code, message })
    }

    async fn send(&self, passage: Passage, mut request: Request) -> Result<Response, Problem> {
        request.headers_mut().insert(PEER, self.common.face.peer_secret().parse().map_err(Problem::invalid)?);
        passage.send(request).await.map_err(broken)
    }
}

fn broken(error: impl std::fmt::Display) -> Problem {
    Problem::new(code::UNREACHABLE, format!("the relay has lost its way to the cluster's leader ({error}); try again"))
}
