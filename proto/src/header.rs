//! Names of Drover's own gRPC metadata.

/// A failure has its stable code in this.
pub const CODE: &str = "drover-code";
/// A node's extra streams give the key from its `Welcome` in this.
pub const LINK: &str = "drover-link";
/// A node's `Pipe` or `Carry` gives the number from `OpenPipe` in this.
pub const PIPE: &str = "drover-pipe";
/// An operator's `Pipe` or `Open` gives the job's id in this.
pub const JOB: &str = "drover-job";
/// An operator's `Pipe` or `Open` gives the node's id in this.
pub const NODE: &str = "drover-node";

/// An operator's call may give a `ModelLimits` in base64. The call is then a model's, and held to
/// that.
pub const MODEL: &str = "drover-model-bin";

/// The relay itself sets this on a request that came by plain HTTP, to name its listener.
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
