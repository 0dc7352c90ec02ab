//! Names for a home's relays.

use std::sync::OnceLock;

use drover_proto::{names, v1::Problem};
use drover_transport::RelayUrl;

use super::{Store, contents::Contents};
use crate::sign_in::SignIn;

static CHOSEN: OnceLock<String> = OnceLock::new();

/// One of a home's relays.
pub struct Context {
    pub name: String,
    pub url: RelayUrl,
    pub sign_in: Option<SignIn>,
    /// Commands that name no context go to it.
    pub is_current: bool,
}

/// Has every store of this process use that context instead of its current one. Only the first call
/// counts.
pub fn choose_context(name: &str) {
    CHOSEN.get_or_init(|| name.trim().to_owned());
}

pub(super) fn chosen() -> Option<String> {
    CHOSEN.get().filter(|name| !name.is_empty()).cloned()
}

impl Store {
    pub fn contexts(&self) -> Result<Vec<Context>, Problem> {
        let contents = self.read()?;
        Ok(contents
            .relays
            .keys()
            .map(|url| contents.context(url))
            .collect())
    }

    pub fn context(&self, name: &str) -> Result<Context, Problem> {
        let contents = self.read()?;
        Ok(contents.context(&contents.named(name)?))
    }

    pub async fn use_context(&self, name: &str) -> Result<(), Problem> {
        self.change(|contents| {
            contents.current = Some(contents.named(name)?);
            Ok(())
        })
        .await?
    }

    pub async fn rename_context(&self, name: &str, new_name: &str) -> Result<(), Problem> {
        self.change(|contents| {
            let url = contents.named(name)?;
            contents.check_name(new_name, &url)?;
            contents.set_name(&url, new_name);
            Ok(())
        })
        .await?
    }

    /// Forgets the relay and its trust. No other becomes current, so that no command goes astray.
    pub async fn remove_context(&self, url: &RelayUrl) -> Result<(), Problem> {
        self.change(|contents| {
            contents.relays.remove(url);
            contents.current.take_if(|current| current == url);
        })
        .await
    }

    /// Refuses a login that would give the chosen name to a second relay, or a second name to this
    /// one.
    pub(in crate::sign_in) fn check_context(&self, url: &RelayUrl) -> Result<(), Problem> {
        let contents = self.read()?;
        let Some(name) = &self.context else {
            return Ok(());
        };
        if contents.named(name).as_ref() == Ok(url) {
            return Ok(());
        }
        match contents
            .relays
            .get(url)
            .and_then(|entry| entry.name.as_ref())
        {
            Some(old) => Err(Problem::invalid(format!(
                "{url} is the context `{old}`; `drover context rename` changes that"
            ))),
            None => contents.check_name(name, url),
        }
    }

    pub(super) fn relay_in_use(&self, contents: &Contents) -> Result<Option<RelayUrl>, Problem> {
        match &self.context {
            Some(name) => contents.named(name).map(Some),
            None => Ok(contents.current.clone()),
        }
    }
}

impl Contents {
    /// As [`Self::insert`], but a current relay stays current.
    pub(super) fn insert_as(&mut self, name: &str, sign_in: SignIn) -> Option<SignIn> {
        let url = sign_in.url.clone();
        let current = self.current.clone();
        let replaced = self.insert(sign_in);
        self.current = current.or(Some(url.clone()));
        if self.check_name(name, &url).is_ok() {
            self.set_name(&url, name);
        }
        replaced
    }

    pub(super) fn set_name(&mut self, url: &RelayUrl, name: &str) {
        self.relays
            .entry(url.clone())
            .and_modify(|entry| entry.name = Some(name.to_owned()));
    }

    fn context(&self, url: &RelayUrl) -> Context {
        let is_current = self.current.as_ref() == Some(url);
        Context {
            name: self.name_of(url),
            url: url.clone(),
            sign_in: self.sign_in(url),
            is_current,
        }
    }

    /// A relay that was given no name goes by its host, or by its address if that would be
    /// ambiguous.
    fn name_of(&self, url: &RelayUrl) -> String {
        let given = |url| self.relays.get(url).and_then(|entry| entry.name.clone());
        let clashes = |other| {
            other != url
                && given(other)
                    .unwrap_or(other.host().into())
                    .eq_ignore_ascii_case(url.host())
        };
        given(url).unwrap_or_else(|| {
            if self.relays.keys().any(clashes) {
                url.to_string()
            } else {
                url.host().into()
            }
        })
    }

    fn named(&self, name: &str) -> Result<RelayUrl, Problem> {
        let fits = |url: &&RelayUrl| {
            [self.name_of(url), url.to_string()]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name))
        };
        self.relays.keys().find(fits).cloned().ok_or_else(|| {
            Problem::invalid(format!(
                "there is no context `{name:.80}`; `drover context` lists them, and `drover login \
                 URL --context NAME` makes one"
            ))
        })
    }

    fn check_name(&self, name: &str, url: &RelayUrl) -> Result<(), Problem> {
        match self.named(name) {
            Ok(other) if other != *url => Err(Problem::invalid(format!(
                "the context `{name}` is {other}; choose another name, or remove that one"
            ))),
            _ => names::check_name(name),
        }
    }
}
