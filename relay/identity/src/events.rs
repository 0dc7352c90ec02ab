//! What the authority tells the relay, for the audit log and for its table of rights.

use std::{net::IpAddr, sync::Arc};

use drover_proto::names;

use crate::types::{Person, Scope};

/// Something that has happened. It is reported only once it is stored. `person` is always a name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    SignedIn {
        person: String,
        sign_in: String,
        scope: Scope,
        /// This says how they showed who they are, such as `a password`.
        how: String,
        from: Option<IpAddr>,
    },
    /// `name` is what was typed, fitted to the alphabet and length of names.
    SignInRefused {
        name: String,
        why: &'static str,
        from: Option<IpAddr>,
    },
    SignInEnded {
        person: String,
        sign_in: String,
        reason: &'static str,
    },
    /// Something was done to a person, by an admin or by themselves.
    Acted {
        actor: String,
        action: &'static str,
        person: String,
        detail: String,
    },
    /// It is reported before any token is issued for the person as they now are.
    PersonChanged(Person),
    PersonRemoved(Person),
}

#[derive(Clone)]
pub(crate) struct Events(Arc<dyn Fn(Event) + Send + Sync>);

impl Events {
    pub(crate) fn new(on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(on_event))
    }

    pub(crate) fn report(&self, event: Event) {
        (self.0)(event);
    }

    pub(crate) fn acted(
        &self,
        actor: &str,
        action: &'static str,
        person: &str,
        detail: impl Into<String>,
    ) {
        self.report(Event::Acted {
            actor: actor.into(),
            action,
            person: person.into(),
            detail: detail.into(),
        });
    }

    pub(crate) fn refused(&self, name: &str, reason: &'static str, from: Option<IpAddr>) {
        self.report(Event::SignInRefused {
            name: names::coerce(name),
            why: reason,
            from,
        });
    }
}
