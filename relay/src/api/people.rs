//! The service that manages who may sign in.

use drover_proto::v1::people_server::People;

use super::Api;

#[tonic::async_trait]
impl People for Api {}
