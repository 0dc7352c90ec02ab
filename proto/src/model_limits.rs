//! What a model may do, of all that its person may. `drover-ops` checks limits that a caller gives.

use data_encoding::BASE64_NOPAD;
use prost::Message;

use crate::v1::{ModelLimits, PermissionClass, Problem};

/// A model is joined to no stream.
pub const NEVER: [PermissionClass; 3] = [
    PermissionClass::Shell,
    PermissionClass::Copy,
    PermissionClass::Forward,
];

impl ModelLimits {
    /// Looks run, and so does browsing in its own tabs.
    pub fn usual() -> Self {
        Self {
            name: "mcp".to_owned(),
            unasked: vec![PermissionClass::Look.into()],
            browses: true,
            ..Self::default()
        }
    }

    /// These limits take nothing away from any others.
    pub fn widest() -> Self {
        Self {
            unasked: PermissionClass::ALL.map(Into::into).into(),
            ..Self::usual()
        }
    }

    pub fn to_header(&self) -> String {
        BASE64_NOPAD.encode(&self.encode_to_vec())
    }

    /// What both allow. The name is this one's, and the session the other's.
    pub fn and(mut self, other: Self) -> Result<Self, Problem> {
        self.selectors.extend(other.selectors);
        self.denied.extend(other.denied);
        self.unasked.retain(|class| other.unasked.contains(class));
        self.browses &= other.browses;
        self.max_nodes = [self.max_nodes, other.max_nodes]
            .into_iter()
            .filter(|max| *max > 0)
            .min()
            .unwrap_or(0);
        if let Some(beyond) = other
            .origins
            .iter()
            .find(|origin| !covers(&self.origins, origin))
        {
            return Err(Problem::invalid(format!(
                "the credential does not allow the origin {beyond}; leave it out"
            )));
        }
        let origins = if other.origins.is_empty() {
            self.origins
        } else {
            other.origins
        };
        Ok(Self {
            origins,
            session: other.session,
            ..self
        })
    }

    /// Whether the two are one session, or one client that has been started again with the same
    /// bounds.
    pub fn is_same_model(&self, other: &Self) -> bool {
        let bounds = |model: &Self| Self {
            session: String::new(),
            ..model.clone()
        };
        match (self.session.is_empty(), other.session.is_empty()) {
            // The relay's own `/mcp` keeps no sessions, so there each credential is one.
            (true, true) => self.credential == other.credential,
            _ => self.session == other.session || bounds(self) == bounds(other),
        }
    }

    pub fn denies(&self, class: PermissionClass) -> bool {
        NEVER.contains(&class) || self.denied.contains(&class.into())
    }

    pub fn runs_unasked(&self, class: PermissionClass) -> bool {
        self.unasked.contains(&class.into())
    }

    /// Whether a browser method that needs this class waits for nobody. `is_held` says that it
    /// reaches nothing but the model's own tabs, and `is_fenced` that those may reach only some
    /// origins.
    pub fn browses_unasked(&self, class: PermissionClass, is_held: bool, is_fenced: bool) -> bool {
        match class {
            _ if is_fenced && !is_held => false,
            PermissionClass::PageRead | PermissionClass::PageAct if is_held => self.browses,
            // A script could still leak through a name's lookup.
            PermissionClass::PageCookies if is_held => self.browses && !is_fenced,
            // A page can send what is typed into it anywhere.
            PermissionClass::Secrets => {
                self.runs_unasked(class) && self.runs_unasked(PermissionClass::PageAct)
            }
            _ => self.runs_unasked(class),
        }
    }
}

/// Whether a list of checked origins lets `HOST:PORT` be reached. An empty one lets all.
pub fn covers(origins: &[String], place: &str) -> bool {
    let fits = |origin: &String| {
        origin
            .strip_prefix('*')
            .map_or(origin == place, |end| place.ends_with(end))
    };
    origins.is_empty() || origins.iter().any(fits)
}
