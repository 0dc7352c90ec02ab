//! The table of people: finding, adding and reporting them.

use drover_database::{self as sql, Transaction};
use drover_proto::{
    ErrorCode,
    ids::Id,
    names,
    v1::{ListedPerson, Problem},
};

use crate::{
    context::Context,
    errors::database_failed,
    events::Event,
    limits::MAX_PEOPLE,
    types::{OWNER, Person},
};

/// This is the audit log's name for the relay itself.
const RESERVED: &str = "relay";

struct PersonRow {
    person: Person,
    issuer: Option<String>,
    subject: Option<String>,
    totp: bool,
    sign_ins: u32,
}

impl sql::FromRow for PersonRow {
    fn from_row(row: &sql::Row) -> sql::Result<Self> {
        Ok(Self {
            person: Person::from_row(row)?,
            issuer: row.get("issuer")?,
            subject: row.get("subject")?,
            totp: row.get("totp")?,
            sign_ins: row.get("sign_ins")?,
        })
    }
}

pub(crate) async fn has_owner(cx: &Context) -> Result<bool, Problem> {
    Ok(!select(cx, Some(OWNER)).await?.is_empty())
}

pub(crate) async fn all(cx: &Context) -> Result<Vec<Person>, Problem> {
    Ok(select(cx, None)
        .await?
        .into_iter()
        .map(|listed| listed.person)
        .collect())
}

pub(crate) async fn list(cx: &Context) -> Result<Vec<ListedPerson>, Problem> {
    Ok(select(cx, None)
        .await?
        .into_iter()
        .map(ListedPerson::from)
        .collect())
}

/// Reports the person as they are stored now.
pub(crate) async fn report(cx: &Context, id: &str) -> Result<(), Problem> {
    let _reporting = cx.reporting_person.lock().await;
    for listed in select(cx, Some(id)).await? {
        cx.events.report(Event::PersonChanged(listed.person));
    }
    Ok(())
}

pub(crate) async fn find(cx: &Context, name_or_id: &str) -> Result<ListedPerson, Problem> {
    let found = select(cx, Some(&name_or_id.trim().to_ascii_lowercase()))
        .await?
        .pop();
    found.map(ListedPerson::from).ok_or_else(|| {
        Problem::new(
            ErrorCode::NoMatch,
            format!("nobody is named `{name_or_id:.80}`; `drover people` lists everybody"),
        )
    })
}

/// Refuses a person whose provider keeps their password and second factor.
pub(crate) async fn require_local_account(cx: &Context, person_id: &str) -> Result<(), Problem> {
    let select =
        sql::query_as::<(String, Option<String>)>("SELECT name, issuer FROM people WHERE id = $1");
    let (name, issuer) = select
        .bind(person_id)
        .fetch_one(&cx.database)
        .await
        .map_err(database_failed)?;
    match issuer {
        Some(issuer) => Err(Problem::invalid(format!(
            "{name} signs in at {issuer}; change the password and the second factor there"
        ))),
        None => Ok(()),
    }
}

/// Returns everybody, or only the one with this name or id.
async fn select(cx: &Context, name_or_id: Option<&str>) -> Result<Vec<PersonRow>, Problem> {
    let select = sql::query_as(
        "SELECT id, name, group_names, active, issuer, subject,
             EXISTS (SELECT 1 FROM totp_keys WHERE person_id = people.id AND confirmed) AS totp,
             (SELECT COUNT(*) FROM sign_ins
              WHERE person_id = people.id AND ended IS NULL) AS sign_ins
         FROM people WHERE NOT removed AND ($1 IS NULL OR $1 IN (id, name)) ORDER BY name",
    );
    select
        .bind(name_or_id)
        .fetch_all(&cx.database)
        .await
        .map_err(database_failed)
}

impl From<PersonRow> for ListedPerson {
    fn from(row: PersonRow) -> Self {
        Self {
            id: row.person.id,
            name: row.person.name,
            active: row.person.active,
            issuer: row.issuer.unwrap_or_default(),
            subject: row.subject.unwrap_or_default(),
            groups: row.person.groups,
            totp: row.totp,
            sign_ins: row.sign_ins,
        }
    }
}

/// Takes a name in lower case.
pub(crate) fn check_name(name: &str) -> Result<(), Problem> {
    names::check_name(name)?;
    if name == RESERVED || Id::Person.fits(name) {
        return Err(Problem::invalid(format!(
            "`{name}` has another meaning in the audit log; choose another name"
        )));
    }
    Ok(())
}

/// Returns the new id, or `None` if the name is taken.
pub(crate) async fn insert_person(
    db: &mut Transaction,
    name: &str,
    hash: &str,
) -> Result<Option<String>, Problem> {
    let count = sql::query_scalar::<u32>("SELECT COUNT(*) FROM people WHERE NOT removed");
    if count.fetch_one(&mut *db).await.map_err(database_failed)? >= MAX_PEOPLE {
        return Err(Problem::invalid(format!(
            "this relay knows {MAX_PEOPLE} people; an admin must remove some"
        )));
    }
    let insert = sql::query_scalar(
        "INSERT INTO people (id, name, password_hash) VALUES ($1, $2, $3) ON CONFLICT (name) DO \
         NOTHING RETURNING id",
    );
    insert
        .bind(Id::Person.generate())
        .bind(name)
        .bind(hash)
        .fetch_optional(db)
        .await
        .map_err(database_failed)
}

pub(crate) async fn store_password(
    db: &mut Transaction,
    person_id: &str,
    hash: &str,
) -> Result<(), Problem> {
    let update = sql::query("UPDATE people SET password_hash = $2 WHERE id = $1 AND NOT removed");
    update
        .bind(person_id)
        .bind(hash)
        .execute(db)
        .await
        .map_err(database_failed)?;
    Ok(())
}
