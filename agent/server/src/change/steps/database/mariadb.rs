//! A local MariaDB or MySQL server, as its administrator. Names have been checked to need no
//! escaping.

use drover_platform::{
    program::{Program, is_installed},
    users,
};
use drover_proto::{ErrorCode, v1::Problem};

pub(crate) struct DatabaseState {
    pub database: bool,
    /// This counts its tables, views, routines and events.
    pub objects: u64,
    pub user: bool,
    pub granted: bool,
    /// The user has rights beyond this database.
    pub has_other_rights: bool,
    /// The user's name has an account for a wider host, such as `%`, by which it can sign in from
    /// this machine.
    pub has_wider_account: bool,
    /// Other accounts have rights on this database by its name.
    pub has_other_users: bool,
    socket: String,
}

fn client() -> Result<&'static str, Problem> {
    ["mariadb", "mysql"]
        .into_iter()
        .find(|name| is_installed(name))
        .ok_or_else(|| {
            Problem::new(
                ErrorCode::NoDatabase,
                "MariaDB is not installed; install mariadb-server first",
            )
        })
}

/// SQL goes by stdin, where no other user sees it.
pub(crate) fn execute(sql: &str) -> Result<String, Problem> {
    // Without a mode, backslashes escape as `quote` expects.
    let input = format!("SET SESSION sql_mode = '';\n{sql}\n");
    let ran = Program::new(
        client()?,
        [
            "--batch",
            "--skip-column-names",
            "--default-character-set=utf8mb4",
        ],
    )
    .input(input)
    .run()?;
    if ran.status.success() {
        return Ok(ran.stdout);
    }
    // The client repeats a statement that fails, password and all, ahead of the error.
    let error = ran
        .stderr
        .lines()
        .rfind(|line| line.starts_with("ERROR"))
        .map_or(ran.status.to_string(), str::to_owned);
    let advice = match error.split(' ').nth(1) {
        Some("2002") => "; its server does not run here, so install or start that first",
        Some("1044" | "1045" | "1142" | "1227" | "1698") if !users::is_root() => {
            "; the agent does not run as root, and its user is no administrator of the server"
        }
        Some("1045" | "1698") => {
            "; let root sign in by the socket, or put its password in /root/.my.cnf"
        }
        _ => "",
    };
    Err(Problem::new(
        ErrorCode::DatabaseFailed,
        format!("MariaDB: {error}{advice}"),
    ))
}

/// Fails unless the agent's account may make users and give them rights. It may be able to read,
/// and no more.
pub(crate) fn require_administrator() -> Result<(), Problem> {
    let grants = execute("SHOW GRANTS;")?;
    let has = |right: &str| {
        grants
            .lines()
            .any(|grant| grant.contains(" ON *.* ") && grant.contains(right))
    };
    if (has("ALL PRIVILEGES") || has("CREATE USER")) && grants.contains("WITH GRANT OPTION") {
        return Ok(());
    }
    let account = execute("SELECT CURRENT_USER();")?;
    let why = format!(
        "the agent signs in to MariaDB as {}, who may not make users and grant rights; run the \
         agent as root",
        account.trim()
    );
    Err(Problem::new(ErrorCode::DatabaseRefused, why))
}

/// In a grant `_` matches any character, unless it is escaped.
fn exactly(database: &str) -> String {
    database.replace('_', "\\_")
}

pub(crate) fn quote(text: &str) -> String {
    format!(
        "'{}'",
        text.replace('\\', "\\\\")
            .replace('\'', "\\'")
            .replace('\n', "\\n")
            .replace('\r', "\\r")
    )
}

pub(crate) fn find(database: &str, user: &str) -> Result<DatabaseState, Problem> {
    let pattern = quote(&exactly(database));
    let row = execute(&format!(
        "SELECT (SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = BINARY \
         '{database}'), (SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = \
         BINARY '{database}') + (SELECT COUNT(*) FROM information_schema.routines WHERE \
         routine_schema = BINARY '{database}') + (SELECT COUNT(*) FROM information_schema.events \
         WHERE event_schema = BINARY '{database}'), (SELECT COUNT(*) FROM mysql.user WHERE user = \
         '{user}' AND host = 'localhost'), (SELECT COUNT(*) FROM mysql.db WHERE user = '{user}' \
         AND host = 'localhost' AND db IN ('{database}', {pattern})), (SELECT COUNT(*) FROM \
         mysql.db WHERE user = '{user}' AND host = 'localhost' AND db NOT IN ('{database}', \
         {pattern})) + (SELECT COUNT(*) FROM mysql.tables_priv WHERE user = '{user}' AND host = \
         'localhost') + (SELECT COUNT(*) FROM information_schema.user_privileges WHERE grantee = \
         '''{user}''@''localhost''' AND privilege_type <> 'USAGE'), (SELECT COUNT(*) FROM \
         mysql.user WHERE user = '{user}' AND host <> 'localhost' AND ('localhost' LIKE host OR \
         '127.0.0.1' LIKE host)), (SELECT COUNT(*) FROM mysql.db WHERE db IN ('{database}', \
         {pattern}) AND NOT (user = '{user}' AND host = 'localhost')), @@socket;"
    ))?;
    let cells: Vec<&str> = row.trim_end().split('\t').collect();
    let unreadable = || {
        Problem::new(
            ErrorCode::DatabaseFailed,
            format!("MariaDB gave an answer that is no count: {row}"),
        )
    };
    let count = |at: usize| {
        cells
            .get(at)
            .and_then(|cell| cell.parse::<u64>().ok())
            .ok_or_else(unreadable)
    };
    Ok(DatabaseState {
        database: count(0)? > 0,
        objects: count(1)?,
        user: count(2)? > 0,
        granted: count(3)? > 0,
        has_other_rights: count(4)? > 0,
        has_wider_account: count(5)? > 0,
        has_other_users: count(6)? > 0,
        socket: cells.last().copied().unwrap_or_default().to_owned(),
    })
}

impl DatabaseState {
    /// No option file is read, since root's own could name another user and so always succeed.
    pub(crate) fn signs_in(
        &self,
        user: &str,
        password: &str,
        database: Option<&str>,
    ) -> Result<bool, Problem> {
        let flags = [
            "--no-defaults".to_owned(),
            "--protocol=socket".to_owned(),
            format!("--socket={}", self.socket),
            format!("--user={user}"),
        ];
        let signing_in = Program::new(
            client()?,
            flags
                .into_iter()
                .chain(database.map(|name| format!("--database={name}"))),
        );
        Ok(signing_in
            .env("MYSQL_PWD", password)
            .input("SELECT 1;")
            .run()?
            .status
            .success())
    }
}

pub(crate) struct Statements {
    pub make: String,
    pub take_back: String,
}

pub(crate) fn create_database(database: &str) -> Statements {
    Statements {
        make: format!("CREATE DATABASE `{database}` CHARACTER SET utf8mb4;"),
        take_back: format!("DROP DATABASE IF EXISTS `{database}`;"),
    }
}

pub(crate) fn create_user(user: &str, password: &str) -> Statements {
    Statements {
        make: format!(
            "CREATE USER '{user}'@'localhost' IDENTIFIED BY {};",
            quote(password)
        ),
        take_back: format!("DROP USER IF EXISTS '{user}'@'localhost';"),
    }
}

pub(crate) fn grant(database: &str, user: &str) -> Statements {
    let rights = format!("ALL PRIVILEGES ON `{}`.*", exactly(database));
    Statements {
        make: format!("GRANT {rights} TO '{user}'@'localhost';"),
        take_back: format!("REVOKE {rights} FROM '{user}'@'localhost';"),
    }
}
