//! What a tab is made to pretend, and what it does by itself.

use std::sync::Arc;

use drover_engine::{Dialog, Permission, Position};

use super::{Rule, Tab};
use crate::error::Result;

#[derive(Clone, Default)]
pub struct Settings {
    pub viewport: Option<Viewport>,
    pub position: Option<Position>,
    pub dialogs: Option<AutoAnswer>,
    pub rules: Arc<[Rule]>,
}

#[derive(Clone)]
pub enum Setting {
    Viewport(Option<Viewport>),
    Position(Option<Position>),
    Dialogs(Option<AutoAnswer>),
    Rules(Arc<[Rule]>),
}

#[derive(Clone, Copy)]
pub struct Viewport {
    /// This is the size before any turn.
    pub size: (u32, u32),
    pub preset: Option<&'static str>,
    /// Once the viewport has been turned, this says whether to landscape.
    pub landscape: Option<bool>,
}

/// How a tab answers dialogs by itself.
#[derive(Clone)]
pub struct AutoAnswer {
    pub accept: bool,
    pub text: Option<String>,
}

impl Viewport {
    pub fn shown(self) -> (u32, u32) {
        let short = self.size.0.min(self.size.1);
        let long = self.size.0.max(self.size.1);
        match self.landscape {
            Some(true) => (long, short),
            Some(false) => (short, long),
            None => self.size,
        }
    }
}

impl Settings {
    pub fn apply(&mut self, setting: Setting) {
        match setting {
            Setting::Viewport(viewport) => self.viewport = viewport,
            Setting::Position(position) => self.position = position,
            Setting::Dialogs(answer) => self.dialogs = answer,
            Setting::Rules(rules) => self.rules = rules,
        }
    }
}

impl Tab {
    /// Gives a new tab its first settings.
    pub fn inherit(&self, settings: &Settings) {
        self.notes().settings = settings.clone();
        if settings.viewport.is_some() {
            self.set(Setting::Viewport(settings.viewport));
        }
        if !settings.rules.is_empty() {
            self.set(Setting::Rules(settings.rules.clone()));
        }
        self.set(Setting::Position(settings.position));
    }

    /// Takes back whatever has been set since the tab had these settings.
    pub fn restore(&self, settings: &Settings) {
        self.set(Setting::Viewport(settings.viewport));
        self.set(Setting::Position(settings.position));
        self.set(Setting::Dialogs(settings.dialogs.clone()));
        self.set(Setting::Rules(settings.rules.clone()));
    }

    pub async fn is_fullscreen(&self) -> Result<bool> {
        Ok(self.driver.is_fullscreen().await?)
    }

    pub async fn set_fullscreen(&self, wanted: bool) -> Result<()> {
        if self.is_fullscreen().await? != wanted {
            self.driver.set_fullscreen(wanted).await?;
        }
        Ok(())
    }

    pub fn set(&self, setting: Setting) {
        // The lock keeps the browser and the notes from taking two settings in different orders.
        let mut notes = self.notes();
        match &setting {
            Setting::Viewport(viewport) => self.driver.set_viewport(viewport.map(Viewport::shown)),
            Setting::Position(position) => {
                if position.is_some() {
                    let store = &self.store;
                    store
                        .browser
                        .grant(store.id.as_ref(), Permission::Geolocation, None)
                        .detach();
                }
                self.driver.set_position(*position);
            }
            Setting::Rules(rules) => self.driver.set_interception(!rules.is_empty()),
            Setting::Dialogs(_) => {}
        }
        notes.settings.apply(setting);
    }

    /// Returns false if the dialog is to stay open.
    pub(super) fn answer_by_itself(&self, dialog: &Dialog) -> bool {
        let Some(AutoAnswer { accept, text }) = self.notes().settings.dialogs.clone() else {
            return false;
        };
        let text = text.as_deref().unwrap_or(&dialog.default_value);
        // A job that navigates is not to be held by "Leave this page?".
        let accept = accept || dialog.kind == "beforeunload";
        self.driver.answer_dialog(accept, Some(text)).detach();
        true
    }
}
