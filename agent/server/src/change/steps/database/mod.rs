//! A database and the user who owns it.

mod mariadb;

use drover_ops::change::{Entry, steps::Database};
use drover_proto::{ErrorCode, v1::Problem};
use mariadb::{DatabaseState, Statements};

use crate::{
    change::{
        context::{Goal, Goals, Plan, Request, Scope, Step, StepExecutor},
        record::{DatabasePart, DatabaseReversal, StoredGoal, UndoAction},
    },
    task::Task,
};

struct DatabaseGoal {
    database: String,
    user: String,
    password: String,
    /// What stands for the password in previews.
    placeholder: String,
}

impl DatabasePart {
    const ALL: [Self; 3] = [Self::Database, Self::User, Self::Grant];

    fn exists(self, found: &DatabaseState) -> bool {
        match self {
            Self::Database => found.database,
            Self::User => found.user,
            Self::Grant => found.granted,
        }
    }

    /// Says what dropping it would destroy beside itself.
    fn later_use(self, found: &DatabaseState) -> Option<&'static str> {
        match self {
            Self::Database if found.objects > 0 => Some("it is not empty"),
            Self::Database if found.has_other_users => Some("another user has rights on it"),
            Self::User if found.has_other_rights => Some("it has been given other rights"),
            _ => None,
        }
    }

    fn statements(self, database: &str, user: &str, password: &str) -> Statements {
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

impl StepExecutor for Database {
    fn goals(&self, request: &Request<'_>, step: &Step) -> Result<Goals, Problem> {
        Ok(vec![Box::new(DatabaseGoal {
            database: self.database.clone(),
            user: self.user.clone(),
            password: request.fill(step, &self.password)?,
            placeholder: self.password.clone(),
        })])
    }

    fn may_show_private(&self) -> bool {
        false
    }
}

impl Goal for DatabaseGoal {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let Self {
            database,
            user,
            password,
            ..
        } = self;
        let found = mariadb::find(database, user)?;
        let entry = self.outline(task);
        self.check_account(&found)?;
        if found.database && found.user && found.signs_in(user, password, Some(database))? {
            return Ok(Plan::reached(entry.summary));
        }
        mariadb::require_administrator()?;
        let made: Vec<DatabasePart> = DatabasePart::ALL
            .into_iter()
            .filter(|part| !part.exists(&found))
            .collect();
        let entry = Entry {
            diff: shown(&self.sql(&made, &self.placeholder), '+'),
            ..entry
        };
        Ok(Plan::to(entry, format!("{made:?}"), move |change| {
            change.add_inverse(UndoAction::Restore(StoredGoal::DatabaseReversal(
                DatabaseReversal {
                    database: database.clone(),
                    user: user.clone(),
                    made: made.clone(),
                },
            )));
            change.enter_phase(&format!("creating the database {database}"))?;
            mariadb::execute(&self.sql(&made, password).join("\n"))?;
            change.took_effect();
            if !found.signs_in(user, password, Some(database))? {
                let why = format!("{user}@localhost cannot sign in to {database}");
                return Err(Problem::new(ErrorCode::DatabaseFailed, why));
            }
            Ok(())
        }))
    }

    fn outline(&self, _task: &Task) -> Entry {
        let summary = format!("database {} for {}@localhost", self.database, self.user);
        Entry {
            summary,
            diff: shown(&self.sql(&DatabasePart::ALL, &self.placeholder), '+'),
            ..Entry::default()
        }
    }

    fn scope(&self) -> Scope {
        Scope::System
    }
}

impl DatabaseGoal {
    /// Refuses to take over an account that exists already.
    fn check_account(&self, found: &DatabaseState) -> Result<(), Problem> {
        let Self { user, password, .. } = self;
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
        Ok(())
    }

    fn sql(&self, parts: &[DatabasePart], password: &str) -> Vec<String> {
        parts
            .iter()
            .map(|part| part.statements(&self.database, &self.user, password).make)
            .collect()
    }
}

impl Goal for DatabaseReversal {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let found = mariadb::find(&self.database, &self.user)?;
        let entry = self.outline(task);
        let mut sql = Vec::new();
        let mut kept = Vec::new();
        for part in self.made.iter().rev().filter(|part| part.exists(&found)) {
            match (part, part.later_use(&found)) {
                (_, None) => sql.push(part.statements(&self.database, &self.user, "").take_back),
                (DatabasePart::Database, Some(why)) => {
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

    fn outline(&self, _task: &Task) -> Entry {
        let drops = self.made.contains(&DatabasePart::Database);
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

    fn scope(&self) -> Scope {
        Scope::System
    }
}
