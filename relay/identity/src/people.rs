//! People and their passwords.

use std::net::IpAddr;

use drover_proto::{code, ids::Id, names, v1::Problem};
use sqlx::SqliteConnection;

use crate::{
    Authority, Caller, Event, Grant, Scope,
    limits::{MAX_PASSWORD_CHARS, MIN_PASSWORD_CHARS},
    sign_ins::{Ending, NewSignIn},
    store_failed,
};

const OWNER: &str = "owner";

#[derive(sqlx::FromRow)]
pub(crate) struct Person {
    pub(crate) id: String,
    pub(crate) password_hash: String,
}

impl Authority {
    pub async fn has_owner(&self) -> Result<bool, Problem> {
        Ok(self.person(OWNER).await?.is_some())
    }

    pub async fn people(&self) -> Result<Vec<crate::Person>, Problem> {
        let select = sqlx::query_as("SELECT id, name, group_names, active FROM people ORDER BY name");
        select.fetch_all(&self.pool).await.map_err(store_failed)
    }

    /// Makes the first person, named `owner`.
    pub async fn create_owner(&self, password: &str) -> Result<(), Problem> {
        let hash = self.hash_new(password).await?;
        let insert =
            sqlx::query("INSERT INTO people (id, name, password_hash) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let inserted = insert.bind(Id::Person.generate()).bind(OWNER).bind(hash).execute(&self.pool).await;
        match inserted.map_err(store_failed)?.rows_affected() {
            0 => Err(Problem::invalid("this relay has an owner already; change the password with `drover passwd`")),
            _ => Ok(()),
        }
    }

    /// Asks for no password: it is for the process that holds the relay's database anyway.
    pub async fn sign_in_owner(&self) -> Result<Grant, Problem> {
        let owner = self.person(OWNER).await?;
        let owner = owner.ok_or_else(|| Problem::invalid("this relay has no owner yet; start it once to make one"))?;
        let new = NewSignIn::generate();
        let mut db = self.pool.acquire().await.map_err(store_failed)?;
        new.store(&mut db, &owner.id, Scope::Operator.name(), self.now()).await?;
        self.signed_in(new, OWNER.to_owned())
    }

    /// Also ends the person's other operator sign-ins. Node-only sign-ins go on.
    pub async fn set_password(&self, caller: &Caller, password: &str) -> Result<(), Problem> {
        if caller.scope != Scope::Operator {
            let message = "a node's sign-in cannot change a password; run `drover login` first";
            return Err(Problem::new(code::NOT_ALLOWED, message));
        }
        let hash = self.hash_new(password).await?;
        let mut tx = self.begin().await?;
        let ended = replace_password(&mut tx, caller, &hash).await.map_err(store_failed)?;
        tx.commit().await.map_err(store_failed)?;
        (self.on_event)(Event::PasswordChanged { person: caller.name.clone() });
        self.report_ended(ended.into_iter().map(|id| (id, caller.name.clone())).collect(), Ending::PasswordChanged);
        Ok(())
    }

    /// An unknown name costs the same work, and gets the same answer, as a wrong password.
    pub(crate) async fn check_password(
        &self,
        name: &str,
        password: &str,
        from: Option<IpAddr>,
    ) -> Result<Person, Problem> {
        let name = name.trim().to_ascii_lowercase();
        let person = self.person(&name).await?;
        let turn = self.hasher.turn().await?;
        // Counted in advance, so that guesses sent together cannot overdraw; and only once it is
        // their turn, so that many right passwords sent together are not taken for guesses.
        let guess = self.guesses.take(from, self.now())?;
        let right = turn.verify(password, person.as_ref().map(|person| person.password_hash.clone())).await?;
        let Some(person) = person.filter(|_| right) else {
            (self.on_event)(Event::SignInRefused { name: names::coerce(&name) });
            return Err(wrong_password());
        };
        self.guesses.give_back(guess);
        Ok(person)
    }

    async fn person(&self, name: &str) -> Result<Option<Person>, Problem> {
        let select = sqlx::query_as("SELECT id, password_hash FROM people WHERE name = $1");
        select.bind(name).fetch_optional(&self.pool).await.map_err(store_failed)
    }

    async fn hash_new(&self, password: &str) -> Result<String, Problem> {
        if !(MIN_PASSWORD_CHARS..=MAX_PASSWORD_CHARS).contains(&password.chars().count()) {
            return Err(Problem::invalid(format!(
                "a password must have {MIN_PASSWORD_CHARS} to {MAX_PASSWORD_CHARS} characters; choose another"
            )));
        }
        if password.contains(char::is_control) {
            return Err(Problem::invalid(
                "the password has a line break or another control character, which no prompt would take; remove it",
            ));
        }
        self.hasher.turn().await?.hash(password).await
    }
}

pub(crate) fn wrong_password() -> Problem {
    Problem::new(code::NOT_SIGNED_IN, "the user name or the password is wrong; check both and try again")
}

/// Returns the sign-ins that it ended.
async fn replace_password(db: &mut SqliteConnection, caller: &Caller, hash: &str) -> sqlx::Result<Vec<String>> {
    let person = &caller.person_id;
    sqlx::query("UPDATE people SET password_hash = $2 WHERE id = $1").bind(person).bind(hash).execute(&mut *db).await?;
    // The old password bought these.
    let unspent = sqlx::query("DELETE FROM authorisation_codes WHERE person_id = $1 AND NOT spent");
    unspent.bind(person).execute(&mut *db).await?;
    let others = sqlx::query_scalar(
        "UPDATE sign_ins SET ended = $3
         WHERE person_id = $1 AND id <> $2 AND scope = 'operator' AND ended IS NULL RETURNING id",
    );
    others.bind(person).bind(&caller.sign_in).bind(Ending::PasswordChanged.name()).fetch_all(db).await
}
