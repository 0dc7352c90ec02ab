//! What Drover needs of a PostgreSQL server, and what to do about one that lacks it.

use anyhow::{anyhow, ensure};
use sqlx::{Connection, Error, PgConnection, Result, Row};

use crate::address::Address;

const INSUFFICIENT_PRIVILEGE: &str = "42501";

/// Each piece of advice is found by words in an error of rustls, which sqlx passes on inside an I/O
/// error. The first that fits counts.
const CERTIFICATE_ADVICE: [(&str, &str); 3] = [
    (
        "UnsupportedCertVersion",
        "the server's certificate, or `sslcert`, is of X.509 version 1; issue it again with a \
         subjectAltName",
    ),
    (
        "CaUsedAsEndEntity",
        "the server's certificate is marked as a CA's; issue it again with `-addext \
         basicConstraints=CA:FALSE`",
    ),
    (
        "invalid peer certificate",
        "`sslrootcert` must hold the server's CA, and the host must be a name in its certificate \
         (`hostaddr` gives another IP address to connect to)",
    ),
];

/// Reads one value. It prepares no statement, since a pooler in the wrong mode would keep that for
/// its next client.
async fn read_text(connection: &mut PgConnection, statement: &'static str) -> Result<String> {
    sqlx::raw_sql(statement)
        .fetch_all(connection)
        .await?
        .first()
        .ok_or(Error::RowNotFound)?
        .try_get(0)
}

/// Refuses a server, or a pooler before it, that Drover cannot use safely.
pub(crate) async fn check(address: &Address) -> anyhow::Result<()> {
    let mut first = PgConnection::connect_with(&address.options).await?;
    let mut second = PgConnection::connect_with(&address.options).await?;
    let process = "SELECT pg_backend_pid()::text";
    let processes = [
        read_text(&mut first, process).await?,
        read_text(&mut second, process).await?,
        read_text(&mut first, process).await?,
    ];
    ensure!(
        processes[0] != processes[1] && processes[0] == processes[2],
        "a pooler shares its sessions, which must hold locks; set it to session mode, or connect \
         past it"
    );
    let encoding = read_text(&mut first, "SHOW server_encoding").await?;
    // SQL_ASCII converts nothing, so it too keeps any text.
    ensure!(
        ["UTF8", "SQL_ASCII"].contains(&encoding.as_str()),
        "its encoding is {encoding}, which cannot hold every character; make one with `createdb \
         -E UTF8 -T template0`, and bring over what this one has with pg_dump"
    );
    prepare(&mut first).await?;
    second.close().await?;
    Ok(first.close().await?)
}

/// Checks and sets up a session. Call it on each new connection.
pub(crate) async fn prepare(connection: &mut PgConnection) -> Result<()> {
    // This is libpq's `target_session_attrs=read-write`, which a relay needs whatever its address
    // says.
    if read_text(connection, "SHOW transaction_read_only").await? == "on" {
        return Err(Error::Configuration(
            "the server is a standby, or read-only; give the primary's address".into(),
        ));
    }
    // With it off, a crash loses commits that the relay has acknowledged.
    if read_text(connection, "SHOW synchronous_commit").await? == "off" {
        sqlx::raw_sql("SET synchronous_commit = on")
            .execute(connection)
            .await?;
    }
    Ok(())
}

/// Says the cause once, where sqlx repeats it at each level, and adds the next step.
pub(crate) fn explain(error: anyhow::Error) -> anyhow::Error {
    if let Some(server_error) = error
        .chain()
        .find_map(|cause| cause.downcast_ref::<Error>()?.as_database_error())
    {
        let is_not_owner = server_error
            .code()
            .is_some_and(|code| code == INSUFFICIENT_PRIVILEGE);
        let advice = if is_not_owner {
            "; make the role the database's owner"
        } else {
            ""
        };
        return anyhow!("{}{advice}", server_error.message());
    }
    match CERTIFICATE_ADVICE
        .iter()
        .find(|(words, _)| error.to_string().contains(words))
    {
        Some((_, advice)) => anyhow!("{error}; {advice}"),
        None => error,
    }
}
