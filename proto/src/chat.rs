//! Words and rules of the assistant's conversations, which the relay and its clients share.

use std::str::FromStr;

use crate::v1::{
    ChatAction, ChatEntry, ChatSettings,
    chat_action::State,
    chat_entry::Kind,
    chat_settings::{Access, Mode},
};

macro_rules! named {
    ($($kind:ident, $prefix:literal, $all:literal;)*) => {$(
        impl $kind {
            pub fn name(self) -> String {
                self.as_str_name().trim_start_matches($prefix).to_ascii_lowercase().replace('_', "-")
            }
        }

        impl FromStr for $kind {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, &'static str> {
                let name = format!("{}{}", $prefix, text.trim().to_ascii_uppercase().replace('-', "_"));
                Self::from_str_name(&name).filter(|_| !name.ends_with("UNSPECIFIED")).ok_or($all)
            }
        }
    )*};
}

named! {
    Access, "ACCESS_", "give none, read-only or full";
    Mode, "MODE_", "give ask, plan or auto";
    State, "STATE_", "that is no state of an action";
}

impl ChatSettings {
    pub const FIRST: Self = Self {
        access: Access::ReadOnly as i32,
        mode: Mode::Ask as i32,
        explain: Some(false),
    };

    pub fn with(self, change: Self) -> Self {
        Self {
            access: if change.access() == Access::Unspecified {
                self.access
            } else {
                change.access
            },
            mode: if change.mode() == Mode::Unspecified {
                self.mode
            } else {
                change.mode
            },
            explain: change.explain.or(self.explain),
        }
    }

    /// Gives a text such as `full access, plan mode`.
    pub fn describe(self) -> String {
        match self.access() {
            Access::None => "no access".to_owned(),
            access => format!("{} access, {} mode", access.name(), self.mode().name()),
        }
    }
}

impl ChatAction {
    pub fn is_open(&self) -> bool {
        matches!(self.state(), State::Running | State::Asking)
    }
}

impl ChatEntry {
    pub fn action(&self) -> Option<&ChatAction> {
        if let Some(Kind::Action(action)) = &self.kind {
            Some(action)
        } else {
            None
        }
    }

    /// Whether more of it is to come.
    pub fn is_open(&self) -> bool {
        self.action().is_some_and(ChatAction::is_open)
            || matches!(&self.kind, Some(Kind::Answer(it)) if it.streaming)
    }
}
