//! The requests that are made without the library.

use reqwest::{RequestBuilder, Response};

use crate::error::ProviderError;

const MAX_ERROR_BYTES: usize = 64 << 10;

/// Any status but success is a failure, in the provider's own words.
pub(crate) async fn send(request: RequestBuilder) -> Result<Response, ProviderError> {
    let mut response = request
        .send()
        .await
        .map_err(|error| ProviderError::from_transport(&error))?;
    if response.status().is_success() {
        return Ok(response);
    }
    let body = read_body(&mut response, MAX_ERROR_BYTES).await?;
    Err(ProviderError::from_status(
        response.status(),
        &String::from_utf8_lossy(&body),
        response.headers(),
    ))
}

/// What follows the first `limit` bytes is left unread.
pub(crate) async fn read_body(
    response: &mut Response,
    limit: usize,
) -> Result<Vec<u8>, ProviderError> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| ProviderError::from_transport(&error))?
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(limit);
    Ok(body)
}
