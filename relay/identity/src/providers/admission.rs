//! Which accounts at an OpenID Connect provider may sign in.
//!
//! A person has no rights until they are granted some, but they do take a name, and grants are made
//! by name.

use drover_proto::{ErrorCode, v1::Problem};

use super::types::{EmailStatus, Identity};

pub(super) const GOOGLE: &str = "https://accounts.google.com";

/// Anybody can make an account at these, so having one shows nothing.
const OPEN_TO_ALL: [&str; 4] = [
    GOOGLE,
    "https://appleid.apple.com",
    "https://gitlab.com",
    // This is the tenant of Microsoft's personal accounts.
    "https://login.microsoftonline.com/9188040d-6c67-4c5b-b112-36a304b66dad/v2.0",
];

/// An account must fit one domain or one group. With neither, the provider is taken to be the
/// organisation's own.
#[derive(Default)]
pub struct AdmissionRules {
    /// Domains are in lower case.
    pub domains: Vec<String>,
    pub groups: Vec<String>,
}

impl AdmissionRules {
    pub(super) fn check(
        &self,
        issuer: &str,
        identity: &Identity,
        is_new: bool,
    ) -> Result<(), Problem> {
        let refuse = |reason: &str| Err(Problem::new(ErrorCode::NotSignedIn, reason));
        if !self.domains.is_empty() || !self.groups.is_empty() {
            let is_in_group = identity
                .groups
                .iter()
                .any(|group| self.groups.contains(group));
            if self.allows_domain(&identity.email) || is_in_group {
                return Ok(());
            }
            return refuse(
                "this account has no verified address in a domain that the relay allows, and is \
                 in no group that it allows; use another account, or ask the relay's admin",
            );
        }
        if is_new && OPEN_TO_ALL.contains(&issuer) {
            return refuse(
                "anybody can have an account at this provider, so the relay admits nobody new \
                 until its admin sets --oidc-allow-domain or --oidc-allow-group",
            );
        }
        if is_new && identity.email == EmailStatus::Unverified && identity.groups.is_empty() {
            return refuse(
                "this account's email address is not verified, and it is in no group; verify the \
                 address at the provider",
            );
        }
        Ok(())
    }

    fn allows_domain(&self, address: &EmailStatus) -> bool {
        matches!(address, EmailStatus::Verified { domain } if self.domains.contains(domain))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_that_is_open_to_all_admits_newcomers_only_by_a_rule() {
        let from = |domain: &str| Identity {
            email: EmailStatus::Verified {
                domain: domain.into(),
            },
            ..Identity::default()
        };
        let no_rule = AdmissionRules::default();
        assert!(
            no_rule
                .check(GOOGLE, &from("example.test"), true)
                .unwrap_err()
                .message
                .contains("--oidc-allow-domain")
        );
        assert!(no_rule.check(GOOGLE, &from("example.test"), false).is_ok());

        let by_domain = AdmissionRules {
            domains: vec!["example.test".into()],
            groups: Vec::new(),
        };
        assert!(by_domain.check(GOOGLE, &from("example.test"), true).is_ok());
        assert!(
            by_domain
                .check(GOOGLE, &from("notexample.test"), true)
                .is_err()
        );
    }
}
