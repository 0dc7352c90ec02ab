//! Names of Drover's own gRPC metadata.

/// On a failure: its stable code.
pub const CODE: &str = "drover-code";
/// On a node's extra streams: the key from its `Welcome`.
pub const LINK: &str = "drover-link";
/// On a node's `Pipe` or `Carry`: the number from `OpenPipe`.
pub const PIPE: &str = "drover-pipe";
/// On an operator's `Pipe` or `Open`: the job's id.
pub const JOB: &str = "drover-job";
/// On an operator's `Pipe` or `Open`: the node's id.
pub const NODE: &str = "drover-node";

/// On an operator's call: a `ModelLimits` in base64. The call is then a model's, and held to that.
pub const MODEL: &str = "drover-model-bin";

/// Set by the relay itself, on a request that came by plain HTTP: which listener it came by.
pub const LISTENER: &str = "drover-listener";

/// Adds a header. A value that no header can hold is left out, and the relay then refuses the call.
pub fn set<T>(request: &mut tonic::Request<T>, name: &'static str, value: &str) {
    if let Ok(value) = value.parse() {
        request.metadata_mut().insert(name, value);
    }
}

/// A header's value, or the empty string.
pub fn get<'a, T>(request: &'a tonic::Request<T>, name: &str) -> &'a str {
    request
        .metadata()
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

pub fn set_bearer<T>(request: &mut tonic::Request<T>, access_token: &str) {
    set(request, "authorization", &format!("Bearer {access_token}"));
}
