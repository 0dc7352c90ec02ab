//! Who is known, and what admins do to them.

use drover_database::{self as sql, Transaction};
use drover_proto::{
    ErrorCode,
    ids::Id,
    names,
    v1::{ListedPerson, Problem, change_person_request::Act},
};

use crate::{
    Authority, Event, Grant, OWNER, Person, Scope,
    limits::MAX_PEOPLE,
    passwords::{hash_new, store_password},
    sign_ins::{Ending, NewSignIn, Reach, end_all},
    store_failed, to_the_end,
    totp::forget_totp,
};

/// The audit log's name for the relay itself.
const RESERVED: &str = "relay";

struct Listed {
    person: Person,
    issuer: Option<String>,
    subject: Option<String>,
    totp: bool,
    sign_ins: u32,
}

impl sql::FromRow for Listed {
    fn from_row(row: &sql::Row) -> sql::Result<Self> {
        let (person, issuer, subject) = (
            Person::from_row(row)?,
            row.get("issuer")?,
            row.get("subject")?,
        );
        Ok(Self {
            person,
            issuer,
            subject,
            totp: row.get("totp")?,
            sign_ins: row.get("sign_ins")?,
        })
    }
}

impl Authority {
    pub async fn has_owner(&self) -> Result<bool, Problem> {
        Ok(!self.listed(Some(OWNER)).await?.is_empty())
    }

    pub async fn people(&self) -> Result<Vec<Person>, Problem> {
        Ok(self
            .listed(None)
            .await?
            .into_iter()
            .map(|listed| listed.person)
            .collect())
    }

    pub async fn list_people(&self) -> Result<Vec<ListedPerson>, Problem> {
        Ok(self
            .listed(None)
            .await?
            .into_iter()
            .map(ListedPerson::from)
            .collect())
    }

    /// Makes the first person, named `owner`.
    pub async fn create_owner(&self, password: &str) -> Result<(), Problem> {
        self.store_person(OWNER, &hash_new(&self.hasher, password).await?)
            .await
            .map(drop)
    }

    /// Asks for no password: it is for the process that holds the relay's database anyway.
    pub async fn sign_in_owner(&self) -> Result<Grant, Problem> {
        let new = NewSignIn::generate(self.find(OWNER).await?.id, Scope::Operator, None, None);
        let mut tx = self.begin().await?;
        new.store(&mut tx, None, self.now()).await?;
        tx.commit().await.map_err(store_failed)?;
        self.signed_in(
            new,
            OWNER.to_owned(),
            "the relay's own home".to_owned(),
            None,
        )
    }

    pub async fn add_person(
        &self,
        actor: &str,
        name: &str,
        password: &str,
    ) -> Result<ListedPerson, Problem> {
        let name = name.trim().to_ascii_lowercase();
        check_name(&name)?;
        let (this, actor, hash) = (
            self.clone(),
            actor.to_owned(),
            hash_new(&self.hasher, password).await?,
        );
        to_the_end(async move {
            let id = this.store_person(&name, &hash).await?;
            this.acted(&actor, "add_person", &name, &id);
            this.announce(&id).await?;
            this.find(&id).await
        })
        .await
    }

    /// Returns the person as they now are, or as they were until they were removed.
    pub async fn change_person(
        &self,
        actor: &str,
        name_or_id: &str,
        act: Act,
    ) -> Result<ListedPerson, Problem> {
        let person = self.find(name_or_id).await?;
        if person.name == OWNER && !matches!(act, Act::Enable(_) | Act::SignOut(_)) {
            let why = "the owner cannot be removed, disabled or reset from here; on the relay's \
                       host, `drover recover-owner` gives them a new password";
            return Err(Problem::invalid(why));
        }
        if matches!(act, Act::ResetPassword(_) | Act::ResetTotp(_)) {
            self.need_password(&person.id).await?;
        }
        let act = match act {
            Act::ResetPassword(password) => {
                Act::ResetPassword(hash_new(&self.hasher, &password).await?)
            }
            other => other,
        };
        let (this, actor) = (self.clone(), actor.to_owned());
        to_the_end(async move { this.carry_out(&actor, person, act).await }).await
    }

    /// Reports the person as they are stored now.
    pub(crate) async fn announce(&self, id: &str) -> Result<(), Problem> {
        let _turn = self.announcing.lock().await;
        for listed in self.listed(Some(id)).await? {
            (self.on_event)(Event::PersonChanged(listed.person));
        }
        Ok(())
    }

    pub async fn find(&self, name_or_id: &str) -> Result<ListedPerson, Problem> {
        let found = self
            .listed(Some(&name_or_id.trim().to_ascii_lowercase()))
            .await?
            .pop();
        found.map(ListedPerson::from).ok_or_else(|| {
            Problem::new(
                ErrorCode::NoMatch,
                format!("nobody is named `{name_or_id:.80}`; `drover people` lists everybody"),
            )
        })
    }

    /// A new password comes hashed.
    async fn carry_out(
        &self,
        actor: &str,
        person: ListedPerson,
        act: Act,
    ) -> Result<ListedPerson, Problem> {
        let mut tx = self.begin().await?;
        let (action, ending) = store_act(&mut tx, &person.id, &act).await?;
        let ended = match ending {
            Some((reach, ending)) => {
                Some((end_all(&mut tx, &person.id, reach, ending).await?, ending))
            }
            None => None,
        };
        tx.commit().await.map_err(store_failed)?;
        self.acted(actor, action, &person.name, &person.id);
        if let Some((ended, ending)) = ended {
            self.report_ended(
                ended
                    .into_iter()
                    .map(|(id, _)| (id, person.name.clone()))
                    .collect(),
                ending,
            );
        }
        if let Act::Remove(_) = act {
            let (_turn, ListedPerson { id, name, .. }) =
                (self.announcing.lock().await, person.clone());
            (self.on_event)(Event::PersonRemoved(Person {
                id,
                name,
                groups: Vec::new(),
                active: false,
            }));
            return Ok(person);
        }
        self.announce(&person.id).await?;
        self.find(&person.id).await
    }

    async fn store_person(&self, name: &str, password_hash: &str) -> Result<String, Problem> {
        let mut tx = self.begin().await?;
        let taken = || {
            Problem::invalid(format!(
                "somebody is already named `{name}`; choose another name"
            ))
        };
        let id = insert_person(&mut tx, name, password_hash)
            .await?
            .ok_or_else(taken)?;
        tx.commit().await.map(|()| id).map_err(store_failed)
    }

    async fn listed(&self, name_or_id: Option<&str>) -> Result<Vec<Listed>, Problem> {
        let select = sql::query_as(
            "SELECT id, name, group_names, active, issuer, subject,
                    EXISTS (SELECT 1 FROM totp_keys WHERE person_id = people.id AND confirmed) AS totp,
                    (SELECT COUNT(*) FROM sign_ins WHERE person_id = people.id AND ended IS NULL) AS sign_ins
             FROM people WHERE NOT removed AND ($1 IS NULL OR $1 IN (id, name)) ORDER BY name",
        );
        select
            .bind(name_or_id)
            .fetch_all(&self.database)
            .await
            .map_err(store_failed)
    }
}

impl From<Listed> for ListedPerson {
    fn from(
        Listed {
            person,
            issuer,
            subject,
            totp,
            sign_ins,
        }: Listed,
    ) -> Self {
        let Person {
            id,
            name,
            groups,
            active,
        } = person;
        let (issuer, subject) = (issuer.unwrap_or_default(), subject.unwrap_or_default());
        Self {
            id,
            name,
            active,
            issuer,
            subject,
            groups,
            totp,
            sign_ins,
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
    if count.fetch_one(&mut *db).await.map_err(store_failed)? >= MAX_PEOPLE {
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
        .map_err(store_failed)
}

/// Returns what the audit log calls it, and the sign-ins that it ends.
async fn store_act(
    db: &mut Transaction,
    id: &str,
    act: &Act,
) -> Result<(&'static str, Option<(Reach<'static>, Ending)>), Problem> {
    Ok(match act {
        Act::Disable(_) => {
            write(db, "UPDATE people SET active = FALSE WHERE id = $1", id).await?;
            ("disable_person", Some((Reach::All, Ending::Disabled)))
        }
        Act::Enable(_) => {
            write(
                db,
                "UPDATE people SET active = TRUE WHERE id = $1 AND NOT removed",
                id,
            )
            .await?;
            ("enable_person", None)
        }
        Act::Remove(_) => {
            let blank = "UPDATE people SET removed = TRUE, active = FALSE, name = '~' || id, password_hash = '',
                         issuer = NULL, subject = NULL, group_names = '[]' WHERE id = $1";
            write(db, blank, id).await?;
            write(db, "DELETE FROM bookmarks WHERE person_id = $1", id).await?;
            forget_totp(db, id).await?;
            ("remove_person", Some((Reach::All, Ending::Removed)))
        }
        Act::ResetPassword(hash) => {
            store_password(db, id, hash).await?;
            (
                "reset_password",
                Some((Reach::OperatorsBut(""), Ending::PasswordChanged)),
            )
        }
        Act::ResetTotp(_) => {
            forget_totp(db, id).await?;
            ("reset_totp", None)
        }
        Act::SignOut(_) => ("end_sign_ins", Some((Reach::All, Ending::ByAdmin))),
    })
}

async fn write(db: &mut Transaction, statement: &'static str, id: &str) -> Result<(), Problem> {
    sql::query(statement)
        .bind(id)
        .execute(db)
        .await
        .map(drop)
        .map_err(store_failed)
}
