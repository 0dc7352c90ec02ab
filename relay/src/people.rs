//! Connects the authority to the rest of the relay, and makes its first owner.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use drover_identity::{Authority, Event};
use drover_proto::{ids, private_file, text::inert_line};

use crate::{hub::Hub, store::Store};

pub(crate) fn initial_password_path(dir: &Path) -> PathBuf {
    dir.join("initial-password")
}

pub(crate) async fn open(dir: &Path, relay_id: &str, store: &Store, hub: Hub) -> anyhow::Result<Authority> {
    let path = initial_password_path(dir);
    let authority = Authority::open(store.pool().clone(), relay_id, {
        let (path, hub) = (path.clone(), hub.clone());
        move |event| note(event, &hub, &path)
    })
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
        authority.create_owner(&password).await.context("cannot make the owner with DROVER_OWNER_PASSWORD")?;
    }
    let people = authority.people().await?;
    hub.with(|state| people.into_iter().for_each(|person| state.person_changed(person)))?;
    Ok(authority)
}

fn note(event: Event, hub: &Hub, initial_password: &Path) {
    drop(hub.with(|state| match event {
        Event::SignedIn { person } => state.audit(&person, "sign_in", "", String::new()),
        Event::SignInRefused { name } => tracing::warn!("refused a sign-in as {:.80}", inert_line(&name)),
        Event::SignInEnded { person, sign_in, reason } => {
            state.sign_in_ended(&sign_in);
            state.audit(&person, "sign_out", &sign_in, reason.to_owned());
        }
        Event::PersonChanged(person) => state.person_changed(person),
        Event::PersonRemoved(person) => state.person_removed(&person),
        Event::PasswordChanged { person } => {
            drop(fs::remove_file(initial_password));
            state.audit(&person, "set_password", "", String::new());
        }
    }));
}
