//! The service that carries shells, copies and forwards.

use drover_proto::v1::streams_server::Streams;

use super::Api;

#[tonic::async_trait]
impl Streams for Api {}
