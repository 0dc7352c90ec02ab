//! Says whose tokens are, from their ID token and the provider's user info.

use openidconnect::{
    AdditionalClaims, ClaimsVerificationError, ClientId, EndUserEmail, IdToken, IdTokenClaims,
    Nonce, OAuth2TokenResponse, UserInfoClaims, UserInfoError,
    core::{
        CoreGenderClaim, CoreIdToken, CoreIdTokenVerifier, CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm, CoreProviderMetadata, CoreTokenResponse,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Oidc;
use crate::providers::{
    admission::GOOGLE,
    error::ProviderError,
    types::{EmailStatus, Identity, ProviderTokens},
};

type Claims = IdTokenClaims<ExtraClaims, CoreGenderClaim>;

/// The claims that the standard does not name.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct ExtraClaims {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl AdditionalClaims for ExtraClaims {}

#[derive(Clone, Copy)]
struct Email<'a> {
    text: &'a str,
    /// This is `None` if the provider does not say.
    is_verified: Option<bool>,
}

impl<'a> Email<'a> {
    fn new(claim: Option<&'a EndUserEmail>, is_verified: Option<bool>) -> Option<Self> {
        Some(Self {
            text: claim?.as_str(),
            is_verified,
        })
    }
}

impl Oidc {
    /// Groups come from the ID token, or from the user info if that has none. A refresh need not
    /// bring an ID token (OpenID Connect Core, 12.2).
    pub(in crate::providers) async fn identify(
        &self,
        tokens: &ProviderTokens,
        nonce: Option<&str>,
    ) -> Result<Identity, ProviderError> {
        let reply = tokens.reply.as_deref().ok_or_else(no_id_token)?;
        let claims = match reply.extra_fields().id_token() {
            Some(token) => Some(self.verify(token, nonce).await?),
            None if nonce.is_some() => return Err(no_id_token()),
            None => None,
        };
        let in_token = claims
            .as_ref()
            .and_then(|claims| self.groups(claims.additional_claims()));
        let lacks_address = claims.as_ref().and_then(Claims::email).is_none();
        let needs_info =
            in_token.is_none() || lacks_address && !self.admission().domains.is_empty();
        let info = if needs_info {
            self.user_info(reply, claims.as_ref()).await?
        } else {
            None
        };
        let claims = claims.as_ref();
        let info = info.as_ref();
        let subject = claims
            .map(Claims::subject)
            .or(info.map(UserInfoClaims::subject))
            .ok_or_else(no_id_token)?;
        let user = claims
            .and_then(Claims::preferred_username)
            .or(info.and_then(UserInfoClaims::preferred_username));
        // An address and the claim that it is verified must come from the same source.
        let email =
            match claims.and_then(|claims| Email::new(claims.email(), claims.email_verified())) {
                Some(email) => Some(email),
                None => info.and_then(|info| Email::new(info.email(), info.email_verified())),
            };
        let address = self.email_status(email, claims);
        let own_email = email
            .filter(|_| address != EmailStatus::Unverified)
            .map(|email| email.text);
        Ok(Identity {
            subject: subject.to_string(),
            nickname: user
                .map(|name| name.as_str())
                .or(own_email)
                .map(str::to_owned),
            email: address,
            groups: in_token
                .or_else(|| self.groups(info?.additional_claims()))
                .unwrap_or_default(),
        })
    }

    fn email_status(&self, email: Option<Email<'_>>, claims: Option<&Claims>) -> EmailStatus {
        let Some(email) = email else {
            return EmailStatus::Unknown;
        };
        let domain = match email.is_verified {
            Some(false) => return EmailStatus::Unverified,
            // A personal Google account can have any address, and keeps it after its owner has left
            // that domain. Only `hd` shows that the domain manages the account.
            Some(true) if self.issuer() == GOOGLE => {
                claims.and_then(|claims| claims.additional_claims().claims.get("hd")?.as_str())
            }
            Some(true) => email.text.rsplit_once('@').map(|(_, domain)| domain),
            None => None,
        };
        domain.map_or(EmailStatus::Unknown, |domain| EmailStatus::Verified {
            domain: domain.to_ascii_lowercase(),
        })
    }

    /// A signature that fails may be by a key that is newer than those in hand.
    async fn verify(
        &self,
        token: &CoreIdToken,
        nonce: Option<&str>,
    ) -> Result<Claims, ProviderError> {
        let checked = match self.check(token, nonce, &*self.discover(false).await?) {
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                self.check(token, nonce, &*self.discover(true).await?)
            }
            checked => checked,
        };
        checked.map_err(|error| {
            ProviderError::unavailable("sent an ID token that does not hold", &error)
        })
    }

    /// Checks the token as a public client would, so that none which is signed with the shared
    /// secret is accepted.
    fn check(
        &self,
        token: &CoreIdToken,
        nonce: Option<&str>,
        metadata: &CoreProviderMetadata,
    ) -> Result<Claims, ClaimsVerificationError> {
        let client_id = ClientId::new(self.settings.client_id.clone());
        let verifier = CoreIdTokenVerifier::new_public_client(
            client_id,
            self.issuer.clone(),
            metadata.jwks().clone(),
        )
        .set_allowed_algs(metadata.id_token_signing_alg_values_supported().clone());
        let token: IdToken<
            ExtraClaims,
            CoreGenderClaim,
            CoreJweContentEncryptionAlgorithm,
            CoreJwsSigningAlgorithm,
        > = token
            .to_string()
            .parse()
            .map_err(|error| ClaimsVerificationError::Other(format!("{error}")))?;
        token.into_claims(&verifier, |found: Option<&Nonce>| {
            let fits = nonce.is_none() || nonce == found.map(|found| found.secret().as_str());
            if !fits {
                return Err("it is from another sign-in".to_owned());
            }
            Ok(())
        })
    }

    /// Returns `None` if the provider has no user info for this client.
    async fn user_info(
        &self,
        reply: &CoreTokenResponse,
        claims: Option<&Claims>,
    ) -> Result<Option<UserInfoClaims<ExtraClaims, CoreGenderClaim>>, ProviderError> {
        let client = self.client(&*self.discover(false).await?);
        let subject = claims.map(|claims| claims.subject().clone());
        let Ok(request) = client.user_info(reply.access_token().clone(), subject) else {
            return Ok(None);
        };
        match request.request_async(&self.http).await {
            Err(UserInfoError::Response(status, ..)) if matches!(status.as_u16(), 401 | 403) => {
                Ok(None)
            }
            info => info
                .map(Some)
                .map_err(|error| ProviderError::unavailable("gave no user info", &error)),
        }
    }

    /// The claim's name may have dots of its own, or be a path with dots between its steps.
    fn groups(&self, extra: &ExtraClaims) -> Option<Vec<String>> {
        let claims = &extra.claims;
        let name = &self.settings.groups_claim;
        let by_path = || {
            let mut steps = name.split('.');
            let first = claims.get(steps.next()?)?;
            steps.try_fold(first, |value, step| value.get(step))
        };
        match claims.get(name).or_else(by_path)? {
            Value::Array(groups) => Some(
                groups
                    .iter()
                    .filter_map(Value::as_str)
                    .map(str::to_owned)
                    .collect(),
            ),
            other => other.as_str().map(|group| vec![group.to_owned()]),
        }
    }
}

fn no_id_token() -> ProviderError {
    ProviderError::Unavailable("sent no ID token".to_owned())
}
