//! Connects the authority to the rest of the relay, and makes its first owner.

mod options;
pub(crate) mod recovery;
mod refusals;
mod voiding;

use std::{
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::Context;
use drover_core::commands::{Audit, EndSignIn, LoadPeople, RemovePerson, UpdatePerson};
use drover_host::private_file;
use drover_identity::{Authority, Event, OWNER, Scope};
use drover_proto::ids;
use drover_store::{SharedState, Store, core_person, folder::key_file};
use drover_transport::RelayUrl;
pub use options::Options;
pub use recovery::recover_owner;
use refusals::Refusals;
pub(crate) use voiding::SignInRevoker;

pub(crate) fn initial_password_path(dir: &Path) -> PathBuf {
    dir.join("initial-password")
}

pub(crate) async fn open(
    dir: &Path,
    relay_id: &str,
    store: &Store,
    state: SharedState,
) -> anyhow::Result<Authority> {
    let path = initial_password_path(dir);
    let authority = Authority::open(
        store.database().clone(),
        relay_id,
        key_file::read_or_create(dir)?,
        {
            let path = path.clone();
            let state = state.clone();
            let refusals = Refusals::default();
            move |event| handle_event(event, &state, &path, &refusals)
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
    state.apply(LoadPeople {
        people: people.into_iter().map(core_person).collect(),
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
        Some(provider) => {
            authority.with_provider(provider, public_url, options.recheck_policy())?
        }
        None => authority,
    })
}

/// The relay serves whether or not its provider answers, so that those who are signed in can work.
pub(crate) async fn run_provider_checks(authority: Authority) {
    if let Some((provider, redirect)) = authority.provider().zip(authority.redirect_uri()) {
        tracing::info!(
            "people sign in at {}, which must send them back to {redirect}",
            provider.issuer()
        );
        authority.probe_provider().await;
        if let Some(failure) = authority.provider_warning() {
            tracing::warn!("{failure}");
        }
    }
    authority.run_rechecks().await
}

/// Tells the core what has happened at sign-in.
fn handle_event(event: Event, state: &SharedState, initial_password: &Path, refusals: &Refusals) {
    match event {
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
            let detail = format!("by {how}{}{purpose}", origin(from));
            state.tell(Audit {
                actor: &person,
                action: "sign_in",
                subject: &sign_in,
                detail,
            });
        }
        Event::SignInRefused { name, why, from } => {
            if let Some(remark) = refusals.admit(state.now_ms()) {
                tracing::warn!("refused a sign-in as {name}{}: {why}{remark}", origin(from));
                let detail = format!("{why}{}{remark}", origin(from));
                // The name is only what somebody typed, so it is not the actor.
                state.tell(Audit {
                    actor: "relay",
                    action: "refuse_sign_in",
                    subject: &name,
                    detail,
                });
            }
        }
        Event::SignInEnded {
            person,
            sign_in,
            reason,
        } => state.tell(EndSignIn {
            person: &person,
            sign_in: &sign_in,
            reason,
        }),
        Event::PersonChanged(person) => state.tell(UpdatePerson {
            person: core_person(person),
        }),
        Event::PersonRemoved(person) => state.tell(RemovePerson { id: &person.id }),
        Event::Acted {
            actor,
            action,
            person,
            detail,
        } => {
            if person == OWNER && matches!(action, "set_password" | "recover_owner") {
                // The file is there only until the first change, and its password opens nothing
                // now.
                let _ = fs::remove_file(initial_password);
            }
            state.tell(Audit {
                actor: &actor,
                action,
                subject: &person,
                detail,
            });
        }
    }
}

fn origin(from: Option<IpAddr>) -> String {
    from.map(|address| format!(" from {address}"))
        .unwrap_or_default()
}
