//! What an admin does to people, and what the relay does for its owner.

use argon2::password_hash::phc::PasswordHash;
use drover_database::{self as sql, Transaction};
use drover_proto::v1::{ListedPerson, Problem, change_person_request::Act};
use serde::{Deserialize, Serialize};

use crate::{
    context::{Context, run_to_completion},
    end_reason::EndReason,
    errors::database_failed,
    events::Event,
    hashing::Hasher,
    passwords::hash_new_password,
    people::{self, check_name, insert_person, store_password},
    sign_ins::{self, NewSignIn, SignInFilter, end_all},
    tokens,
    totp::forget_totp,
    types::{Grant, OWNER, Person, Scope},
};

/// The owner's next password, in a form that can wait on disk. It is the way back in for whoever
/// can write to the relay's home.
#[derive(Serialize, Deserialize)]
pub struct Recovery {
    password_hash: String,
}

impl Recovery {
    pub async fn new(password: &str) -> Result<Self, Problem> {
        Ok(Self {
            password_hash: hash_new_password(&Hasher::default(), password).await?,
        })
    }
}

pub(crate) async fn recover_owner(cx: &Context, recovery: &Recovery) -> Result<(), Problem> {
    let password_hash = &recovery.password_hash;
    PasswordHash::new(password_hash)
        .map_err(|_| Problem::invalid("it holds no hash of a password"))?;
    let owner = people::find(cx, OWNER).await?.id;
    let mut tx = cx.begin().await?;
    store_password(&mut tx, &owner, password_hash).await?;
    forget_totp(&mut tx, &owner).await?;
    let ended = end_all(
        &mut tx,
        &owner,
        SignInFilter::Operators,
        EndReason::PasswordChanged,
    )
    .await?;
    tx.commit().await.map_err(database_failed)?;
    cx.events
        .acted("relay", "recover_owner", OWNER, "from the relay's own host");
    sign_ins::report_ended(cx, ended, EndReason::PasswordChanged);
    Ok(())
}

pub(crate) async fn create_owner(cx: &Context, password: &str) -> Result<(), Problem> {
    let hash = hash_new_password(&cx.hasher, password).await?;
    store_person(cx, OWNER, &hash).await?;
    Ok(())
}

pub(crate) async fn sign_in_owner(cx: &Context) -> Result<Grant, Problem> {
    let owner = people::find(cx, OWNER).await?;
    let new = NewSignIn::generate(owner.id, Scope::Operator, None, None);
    let mut tx = cx.begin().await?;
    new.store(&mut tx, None, cx.clock.now()).await?;
    tx.commit().await.map_err(database_failed)?;
    tokens::grant_first(
        cx,
        new,
        OWNER.to_owned(),
        "the relay's own home".to_owned(),
        None,
    )
}

pub(crate) async fn add_person(
    cx: &Context,
    actor: &str,
    name: &str,
    password: &str,
) -> Result<ListedPerson, Problem> {
    let name = name.trim().to_ascii_lowercase();
    check_name(&name)?;
    let hash = hash_new_password(&cx.hasher, password).await?;
    let cx = cx.clone();
    let actor = actor.to_owned();
    run_to_completion(async move {
        let id = store_person(&cx, &name, &hash).await?;
        cx.events.acted(&actor, "add_person", &name, &id);
        people::report(&cx, &id).await?;
        people::find(&cx, &id).await
    })
    .await
}

pub(crate) async fn change_person(
    cx: &Context,
    actor: &str,
    name_or_id: &str,
    act: Act,
) -> Result<ListedPerson, Problem> {
    let person = people::find(cx, name_or_id).await?;
    if person.name == OWNER && !matches!(act, Act::Enable(_) | Act::SignOut(_)) {
        let reason = "the owner cannot be removed, disabled or reset from here; on the relay's \
                      host, `drover recover-owner` gives them a new password";
        return Err(Problem::invalid(reason));
    }
    if matches!(act, Act::ResetPassword(_) | Act::ResetTotp(_)) {
        people::require_local_account(cx, &person.id).await?;
    }
    let act = match act {
        Act::ResetPassword(password) => {
            Act::ResetPassword(hash_new_password(&cx.hasher, &password).await?)
        }
        other => other,
    };
    let cx = cx.clone();
    let actor = actor.to_owned();
    run_to_completion(async move { apply(&cx, &actor, person, act).await }).await
}

/// Stores an act, and then reports it. A new password must have been hashed.
async fn apply(
    cx: &Context,
    actor: &str,
    person: ListedPerson,
    act: Act,
) -> Result<ListedPerson, Problem> {
    let mut tx = cx.begin().await?;
    let action = store_act(&mut tx, &person.id, &act).await?;
    let mut to_report = None;
    if let Some((filter, reason)) = sign_ins_ended_by(&act) {
        to_report = Some((end_all(&mut tx, &person.id, filter, reason).await?, reason));
    }
    tx.commit().await.map_err(database_failed)?;

    cx.events.acted(actor, action, &person.name, &person.id);
    if let Some((mut ended, reason)) = to_report {
        // The row of a person who has just been removed no longer has their name.
        for sign_in in &mut ended {
            sign_in.person_name.clone_from(&person.name);
        }
        sign_ins::report_ended(cx, ended, reason);
    }
    if let Act::Remove(_) = act {
        let _reporting = cx.reporting_person.lock().await;
        cx.events.report(Event::PersonRemoved(Person {
            id: person.id.clone(),
            name: person.name.clone(),
            groups: Vec::new(),
            active: false,
        }));
        return Ok(person);
    }
    people::report(cx, &person.id).await?;
    people::find(cx, &person.id).await
}

async fn store_person(cx: &Context, name: &str, password_hash: &str) -> Result<String, Problem> {
    let mut tx = cx.begin().await?;
    let Some(id) = insert_person(&mut tx, name, password_hash).await? else {
        return Err(Problem::invalid(format!(
            "somebody is already named `{name}`; choose another name"
        )));
    };
    tx.commit().await.map_err(database_failed)?;
    Ok(id)
}

fn sign_ins_ended_by(act: &Act) -> Option<(SignInFilter<'static>, EndReason)> {
    match act {
        Act::Disable(_) => Some((SignInFilter::All, EndReason::Disabled)),
        Act::Remove(_) => Some((SignInFilter::All, EndReason::Removed)),
        Act::ResetPassword(_) => Some((SignInFilter::Operators, EndReason::PasswordChanged)),
        Act::SignOut(_) => Some((SignInFilter::All, EndReason::ByAdmin)),
        Act::Enable(_) | Act::ResetTotp(_) => None,
    }
}

/// Returns what the audit log calls the act.
async fn store_act(db: &mut Transaction, id: &str, act: &Act) -> Result<&'static str, Problem> {
    Ok(match act {
        Act::Disable(_) => {
            execute_for_person(db, "UPDATE people SET active = FALSE WHERE id = $1", id).await?;
            "disable_person"
        }
        Act::Enable(_) => {
            execute_for_person(
                db,
                "UPDATE people SET active = TRUE WHERE id = $1 AND NOT removed",
                id,
            )
            .await?;
            "enable_person"
        }
        Act::Remove(_) => {
            let blank = "UPDATE people
                         SET removed = TRUE, active = FALSE, name = '~' || id, password_hash = '',
                             issuer = NULL, subject = NULL, group_names = '[]'
                         WHERE id = $1";
            execute_for_person(db, blank, id).await?;
            execute_for_person(db, "DELETE FROM bookmarks WHERE person_id = $1", id).await?;
            forget_totp(db, id).await?;
            "remove_person"
        }
        Act::ResetPassword(hash) => {
            store_password(db, id, hash).await?;
            "reset_password"
        }
        Act::ResetTotp(_) => {
            forget_totp(db, id).await?;
            "reset_totp"
        }
        Act::SignOut(_) => "end_sign_ins",
    })
}

async fn execute_for_person(
    db: &mut Transaction,
    statement: &'static str,
    id: &str,
) -> Result<(), Problem> {
    sql::query(statement)
        .bind(id)
        .execute(db)
        .await
        .map_err(database_failed)?;
    Ok(())
}
