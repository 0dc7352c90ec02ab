//! The value of a change's result: what one node would do, or did. Programs rely on its JSON.

use serde::{Deserialize, Serialize};

const UNREADABLE: &str = "the node's account of its steps cannot be read, so they are not shown; \
                          bring the relay and the CLI up to the node's version";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangeReport {
    /// It is false in a preview.
    pub applied: bool,
    /// Some step could cut the node off.
    pub protected: bool,
    pub steps: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What an undo could not take back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remains: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub verified: Vec<Verification>,
}

/// One thing that a step does. A step that touches several things has an entry for each.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// It counts from 1. The change's `check` comes after its last step.
    pub step: usize,
    pub summary: String,
    pub state: State,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    /// Earlier steps decide what it will find, so its approval is bound to its arguments alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub conditional: bool,
    /// What of it cannot be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub irreversible: Option<String>,
    /// The end of what a command, a validator or a service's log said.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub output: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It would be done.
    #[default]
    Planned,
    Unchanged,
    /// Its `when` does not match the node.
    Skipped,
    Done,
    Failed,
    /// It had begun when the node or its agent went down.
    Interrupted,
    Undone,
}

/// What one device saw of a changed node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verification {
    pub device: String,
    pub url: String,
    pub passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl ChangeReport {
    /// A result that has no value reads as an empty report. One that does not decode, as a newer
    /// node's might not, says so and counts as applied, so that an undo does not pass its node
    /// over.
    pub fn read(json: &str) -> Self {
        if json.is_empty() {
            return Self::default();
        }
        serde_json::from_str(json).unwrap_or_else(|_| Self {
            applied: true,
            notes: vec![UNREADABLE.to_owned()],
            ..Self::default()
        })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("it has only text, numbers, flags and lists")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_that_does_not_decode_is_not_taken_for_an_empty_one() {
        assert_eq!(ChangeReport::read(""), ChangeReport::default());
        let newer = ChangeReport::read(r#"{"applied": true, "steps": [{"state": "deferred"}]}"#);
        assert!(newer.applied);
        assert_eq!(newer.notes, [UNREADABLE]);
    }
}
