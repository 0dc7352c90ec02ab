//! Connects the authority to the rest of the relay, and makes its first owner.

pub(crate) mod key_file;
mod options;
mod recovery;
mod refusals;
mod voiding;

use std::{
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::Context;
use drover_host::private_file;
use drover_identity::{Authority, Event, OWNER, Scope};
use drover_proto::ids;
use drover_transport::RelayUrl;
pub use options::Options;
pub use recovery::recover_owner;
pub(crate) use recovery::watch_for_recovery;
use refusals::Refusals;
pub(crate) use voiding::Voider;

use crate::{hub::Hub, store::Store};

pub(crate) fn initial_password_path(dir: &Path) -> PathBuf {
    dir.join("initial-password")
}

pub(crate) async fn open(
    dir: &Path,
    relay_id: &str,
    store: &Store,
    hub: Hub,
) -> anyhow::Result<Authority> {
    let path = initial_password_path(dir);
    let authority = Authority::open(
        store.database().clone(),
        relay_id,
        key_file::read_or_create(dir)?,
        {
            let (path, hub, refusals) = (path.clone(), hub.clone(), Refusals::default());
            move |event| note(event, &hub, &path, &refusals)
        },
    )
    .await?;
    if !authority.has_owner().await? {
        let password = match std::env::var("DROVER_OWNER_PASSWORD") {
            Ok(given) => given,
            Err(_) => {
                let generated = ids::secret();
                private_file::write(&path, format!("{generated}\n").as_bytes())?;
                generated
            }
        };
        authority
            .create_owner(&password)
            .await
            .context("cannot make the owner with DROVER_OWNER_PASSWORD")?;
    }
    let people = authority.people().await?;
    hub.with(|state| {
        people
            .into_iter()
            .for_each(|person| state.person_changed(person))
    })?;
    recovery::take_up(dir, async |recovery| {
        authority.recover_owner(&recovery).await
    })
    .await;
    Ok(authority)
}

pub(crate) fn with_provider(
    authority: Authority,
    store: &Store,
    options: &Options,
    public_url: &RelayUrl,
) -> anyhow::Result<Authority> {
    Ok(match options.provider(store.database())? {
        Some(provider) => authority.with_provider(provider, public_url, options.reliance())?,
        None => authority,
    })
}

/// The relay serves whether or not its provider answers, so that those who are signed in can work.
pub(crate) async fn attend_provider(authority: Authority) {
    if let Some((provider, redirect)) = authority.provider().zip(authority.redirect_uri()) {
        tracing::info!(
            "people sign in at {}, which must send them back to {redirect}",
            provider.issuer()
        );
        authority.probe_provider().await;
        if let Some(trouble) = authority.provider_trouble() {
            tracing::warn!("{trouble}");
        }
    }
    authority.keep_vouched().await
}

fn note(event: Event, hub: &Hub, initial_password: &Path, refusals: &Refusals) {
    drop(hub.with(|state| match event {
        Event::SignedIn {
            person,
            sign_in,
            scope,
            how,
            from,
        } => {
            let purpose = if scope == Scope::Operator {
                String::new()
            } else {
                format!(", for a {}", scope.name())
            };
            state.audit(
                &person,
                "sign_in",
                &sign_in,
                format!("by {how}{}{purpose}", origin(from)),
            )
        }
        Event::SignInRefused { name, why, from } => {
            if let Some(remark) = refusals.admit(state.now_ms) {
                tracing::warn!("refused a sign-in as {name}{}: {why}{remark}", origin(from));
                // The name is only what somebody typed, so it is not the actor.
                state.audit(
                    "relay",
                    "refuse_sign_in",
                    &name,
                    format!("{why}{}{remark}", origin(from)),
                );
            }
        }
        Event::SignInEnded {
            person,
            sign_in,
            reason,
        } => {
            state.sign_in_ended(&sign_in);
            state.audit(&person, "sign_out", &sign_in, reason.to_owned());
        }
        // The links of a person's Kelpie apps have the person's id in place of a sign-in's.
        Event::PersonChanged(person) => {
            if !person.active {
                state.sign_in_ended(&person.id);
            }
            state.person_changed(person);
        }
        Event::PersonRemoved(person) => {
            state.sign_in_ended(&person.id);
            state.person_removed(&person);
        }
        Event::Acted {
            actor,
            action,
            person,
            detail,
        } => {
            if person == OWNER && matches!(action, "set_password" | "recover_owner") {
                drop(fs::remove_file(initial_password));
            }
            state.audit(&actor, action, &person, detail);
        }
    }));
}

fn origin(from: Option<IpAddr>) -> String {
    from.map(|address| format!(" from {address}"))
        .unwrap_or_default()
}
