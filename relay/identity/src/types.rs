//! The values that the authority hands to the relay.

use std::time::Duration;

use drover_database as sql;
use serde::{Deserialize, Serialize};

/// This is the name of the first person, who is never removed or disabled.
pub const OWNER: &str = "owner";

/// Somebody who can sign in, or could.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Person {
    pub id: String,
    pub name: String,
    /// These are the groups that their provider last named.
    pub groups: Vec<String>,
    pub active: bool,
}

impl sql::FromRow for Person {
    fn from_row(row: &sql::Row) -> sql::Result<Self> {
        let sql::Json(groups) = row.get("group_names")?;
        Ok(Self {
            id: row.get("id")?,
            name: row.get("name")?,
            groups,
            active: row.get("active")?,
        })
    }
}

/// The bearer of a valid access token.
#[derive(Debug, Clone)]
pub struct Caller {
    pub person_id: String,
    pub name: String,
    pub sign_in: String,
    pub scope: Scope,
}

/// What a sign-in may be used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Operator,
    /// It can only get tickets for a node's link.
    Node,
    /// It belongs to an MCP client, which acts as a model of the person.
    Model,
}

/// What a valid ticket says about a node's link.
#[derive(Debug, Clone)]
pub struct Ticket {
    pub person_id: String,
    pub name: String,
    pub sign_in: String,
    pub remaining: Duration,
}

/// A pair of tokens. It has no `Debug`, to keep them out of logs.
#[derive(Serialize, Deserialize)]
pub struct Grant {
    pub access_token: String,
    pub refresh_token: String,
    /// The access token expires after this long.
    pub expires_in: Duration,
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Node => "node",
            Self::Model => "model",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Operator, Self::Node, Self::Model]
            .into_iter()
            .find(|scope| scope.name() == name)
    }
}
