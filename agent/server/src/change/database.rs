//! A database and the user who owns it.

use drover_ops::change::Entry;
use drover_proto::{ErrorCode, v1::Problem};
use serde::{Deserialize, Serialize};

use super::{
    goal::{Goal, Plan},
    mariadb,
    mariadb::DatabaseState,
    record::UndoAction,
};

#[derive(Clone)]
pub(crate) struct DatabaseGoal {
    pub database: String,
    pub user: String,
    pub password: String,
    /// What stands for the password in previews.
    pub placeholder: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Database,
    User,
    Grant,
}

/// Drops what a [`DatabaseGoal`] made, unless it has been put to use since.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DatabaseReversal {
    database: String,
    user: String,
    made: Vec<Part>,
}

impl Part {
    const ALL: [Self; 3] = [Self::Database, Self::User, Self::Grant];

    fn exists(self, found: &DatabaseState) -> bool {
        [found.database, found.user, found.granted][self as usize]
    }

    /// What dropping it would destroy beside itself.
    fn later_use(self, found: &DatabaseState) -> Option<&'static str> {
        match self {
            Self::Database if found.objects > 0 => Some("it is not empty"),
            Self::Database if found.has_other_users => Some("another user has rights on it"),
            Self::User if found.has_other_rights => Some("it has been given other rights"),
            _ => None,
        }
    }

    fn statements(self, database: &str, user: &str, password: &str) -> [String; 2] {
        match self {
            Self::Database => mariadb::create_database(database),
            Self::User => mariadb::create_user(user, password),
            Self::Grant => mariadb::grant(database, user),
        }
    }
}

fn shown(statements: &[String], sign: char) -> String {
    statements
        .iter()
        .map(|statement| format!("{sign}{statement}\n"))
        .collect()
}

impl DatabaseGoal {
    fn sql(&self, parts: &[Part], password: &str) -> Vec<String> {
        parts
            .iter()
            .map(|part| part.statements(&self.database, &self.user, password)[0].clone())
            .collect()
    }

    pub(crate) fn outline(&self) -> Entry {
        let summary = format!("database {} for {}@localhost", self.database, self.user);
        Entry {
            summary,
            diff: shown(&self.sql(&Part::ALL, &self.placeholder), '+'),
            ..Entry::default()
        }
    }

    pub(crate) fn plan(&self) -> Result<Plan<'_>, Problem> {
        let Self {
            database,
            user,
            password,
            ..
        } = self;
        let (found, entry) = (mariadb::find(database, user)?, self.outline());
        if found.user && !found.signs_in(user, password, None)? {
            let why = format!(
                "the user {user}@localhost exists with another password, which Drover never \
                 changes; set the secret to that one, change it with `ALTER USER`, or name \
                 another user"
            );
            return Err(Problem::new(ErrorCode::DatabaseRefused, why));
        }
        if !found.user && found.has_wider_account {
            let why = format!(
                "{user} has an account for another host, such as {user}@'%', and a new \
                 {user}@localhost would take over its sign-ins from this machine; name another \
                 user with --user"
            );
            return Err(Problem::new(ErrorCode::DatabaseRefused, why));
        }
        if found.database && found.user && found.signs_in(user, password, Some(database))? {
            return Ok(Plan::reached(entry.summary));
        }
        mariadb::require_administrator()?;
        let made: Vec<Part> = Part::ALL
            .into_iter()
            .filter(|part| !part.exists(&found))
            .collect();
        let entry = Entry {
            diff: shown(&self.sql(&made, &self.placeholder), '+'),
            ..entry
        };
        Ok(Plan::to(entry, format!("{made:?}"), move |change| {
            change.add_inverse(UndoAction::Restore(Goal::DatabaseReversal(
                DatabaseReversal {
                    database: database.clone(),
                    user: user.clone(),
                    made: made.clone(),
                },
            )));
            change.enter_phase(&format!("creating the database {database}"))?;
            mariadb::execute(&self.sql(&made, password).join("\n"))?;
            change.took_effect();
            let refused = || {
                Problem::new(
                    ErrorCode::DatabaseFailed,
                    format!("{user}@localhost cannot sign in to {database}"),
                )
            };
            found
                .signs_in(user, password, Some(database))?
                .then_some(())
                .ok_or_else(refused)
        }))
    }
}

impl DatabaseReversal {
    pub(crate) fn outline(&self) -> Entry {
        let drops = self.made.contains(&Part::Database);
        Entry {
            summary: format!(
                "take back database {} for {}@localhost",
                self.database, self.user
            ),
            protected: drops,
            irreversible: Some(
                if drops {
                    "the loss of the database, if it is empty"
                } else {
                    "the loss of the user's rights"
                }
                .to_owned(),
            ),
            ..Entry::default()
        }
    }

    pub(crate) fn plan(&self) -> Result<Plan<'_>, Problem> {
        let (found, entry) = (mariadb::find(&self.database, &self.user)?, self.outline());
        let (mut sql, mut kept) = (Vec::new(), Vec::new());
        for part in self.made.iter().rev().filter(|part| part.exists(&found)) {
            match (part, part.later_use(&found)) {
                (_, None) => sql.push(part.statements(&self.database, &self.user, "")[1].clone()),
                (Part::Database, Some(why)) => {
                    kept.push(format!("the database {}, because {why}", self.database))
                }
                (_, Some(why)) => {
                    kept.push(format!("the user {}@localhost, because {why}", self.user))
                }
            }
        }
        if sql.is_empty() && kept.is_empty() {
            return Ok(Plan::reached(entry.summary));
        }
        mariadb::require_administrator()?;
        let lost = entry.irreversible.clone().unwrap_or_default();
        let notes = kept.iter().map(|what| format!("it keeps {what}")).collect();
        let entry = Entry {
            diff: shown(&sql, '-'),
            notes,
            ..entry
        };
        Ok(Plan::to(entry, format!("{sql:?}"), move |change| {
            for what in &kept {
                change.report_kept(what);
            }
            change.add_inverse(UndoAction::Impossible(lost));
            change.enter_phase(&format!("taking back the database {}", self.database))?;
            mariadb::execute(&sql.join("\n")).map(drop)
        }))
    }
}
