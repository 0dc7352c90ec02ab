//! How each entry of the audit log is bound to all that came before it.

use data_encoding::HEXLOWER;

use crate::{ids, v1::AuditEntry};

/// The action of the entry that records a cut. Its subject is `NUMBER:HASH` of the last entry that
/// was deleted.
pub const CUT_ACTION: &str = "cut_audit";

impl AuditEntry {
    /// The hash that it should have, after an entry with the hash `previous`; for the first, that
    /// is empty.
    pub fn digest(&self, previous: &str) -> String {
        let number = self.number.to_string();
        let at = self.at_unix_ms.to_string();
        let parts = [
            "drover audit v1",
            previous,
            &number,
            &at,
            &self.actor,
            &self.action,
            &self.subject,
            &self.nodes,
            &self.detail,
        ];
        // Each part carries its length, so that no two entries give the same text.
        let text = parts.map(|part| format!("{}:{part},", part.len())).concat();
        HEXLOWER.encode(&ids::sha256(text.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_pinned() {
        let entry = AuditEntry {
            number: 1,
            at_unix_ms: 2,
            actor: "é".into(),
            action: "job".into(),
            ..Default::default()
        };
        assert_eq!(
            entry.digest(""),
            "fd6a1b16b88cd43a84fa89f8dc09a6fef20075a1e41f0d50427d61b93587bb37"
        );
    }
}
