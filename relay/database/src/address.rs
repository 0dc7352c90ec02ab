//! A PostgreSQL address, with libpq's parameters and environment variables.
//!
//! sqlx ignores the parameters that it does not know, and the variables that it cannot parse. So
//! each is checked here first, and is either honoured or refused.

use std::{collections::BTreeMap, fmt, path::Path, str::FromStr, time::Duration};

use percent_encoding::percent_decode_str;
use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// This stands for `connect_timeout=0`, which means no limit.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);
const ASKS_FOR_TLS: &str =
    "is not supported; give sslmode=verify-full or sslmode=require in its place";
const ONE_HOST: &str = "Drover takes one host; give a name or a proxy that leads to the primary";

enum Support {
    /// sqlx honours it, in an address and in its variable.
    Sqlx,
    /// This module honours it.
    Own,
    /// Only these values describe what Drover does.
    Only(&'static [&'static str]),
    Refused,
}

/// Each parameter is listed with its environment variable. One that has no variable and is refused
/// need not be listed.
const PARAMETERS: &[(&str, Option<&str>, Support)] = &[
    ("host", Some("PGHOST"), Support::Sqlx),
    ("hostaddr", Some("PGHOSTADDR"), Support::Sqlx),
    ("port", Some("PGPORT"), Support::Sqlx),
    ("dbname", Some("PGDATABASE"), Support::Sqlx),
    ("user", Some("PGUSER"), Support::Sqlx),
    ("password", Some("PGPASSWORD"), Support::Sqlx),
    ("options", Some("PGOPTIONS"), Support::Sqlx),
    ("application_name", Some("PGAPPNAME"), Support::Sqlx),
    ("sslcert", Some("PGSSLCERT"), Support::Sqlx),
    ("sslkey", Some("PGSSLKEY"), Support::Sqlx),
    ("sslmode", Some("PGSSLMODE"), Support::Own),
    ("sslrootcert", Some("PGSSLROOTCERT"), Support::Own),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Support::Own),
    ("fallback_application_name", None, Support::Own),
    (
        "target_session_attrs",
        Some("PGTARGETSESSIONATTRS"),
        Support::Only(&["any", "read-write", "primary"]),
    ),
    (
        "channel_binding",
        Some("PGCHANNELBINDING"),
        Support::Only(&["disable", "prefer"]),
    ),
    (
        "gssencmode",
        Some("PGGSSENCMODE"),
        Support::Only(&["disable", "prefer"]),
    ),
    (
        "client_encoding",
        Some("PGCLIENTENCODING"),
        Support::Only(&["UTF8", "UTF-8"]),
    ),
    (
        "sslcompression",
        Some("PGSSLCOMPRESSION"),
        Support::Only(&["0"]),
    ),
    ("sslsni", Some("PGSSLSNI"), Support::Only(&["1"])),
    (
        "sslnegotiation",
        Some("PGSSLNEGOTIATION"),
        Support::Only(&["postgres"]),
    ),
    (
        "sslcertmode",
        Some("PGSSLCERTMODE"),
        Support::Only(&["allow"]),
    ),
    (
        "ssl_min_protocol_version",
        Some("PGSSLMINPROTOCOLVERSION"),
        Support::Only(&["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ),
    (
        "ssl_max_protocol_version",
        Some("PGSSLMAXPROTOCOLVERSION"),
        Support::Only(&["TLSv1.3"]),
    ),
    (
        "load_balance_hosts",
        Some("PGLOADBALANCEHOSTS"),
        Support::Only(&["disable"]),
    ),
    ("service", Some("PGSERVICE"), Support::Refused),
    ("requiressl", Some("PGREQUIRESSL"), Support::Refused),
    ("require_auth", Some("PGREQUIREAUTH"), Support::Refused),
    ("requirepeer", Some("PGREQUIREPEER"), Support::Refused),
    ("sslcrl", Some("PGSSLCRL"), Support::Refused),
    ("sslcrldir", Some("PGSSLCRLDIR"), Support::Refused),
    ("krbsrvname", Some("PGKRBSRVNAME"), Support::Refused),
];

/// A PostgreSQL database. It is shown without its password.
#[derive(Clone)]
pub struct Address {
    pub(crate) options: Box<PgConnectOptions>,
    pub(crate) connect_timeout: Duration,
}

/// The value of each parameter by its name, from the address or else from the environment.
type Settings = BTreeMap<&'static str, String>;
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, &|name| {
            Some(std::env::var_os(name)?.to_string_lossy().into_owned())
        })
    }
}

impl Address {
    fn parse(text: &str, environment: Environment<'_>) -> Result<Self, String> {
        let mut url = parse_url(text.trim())?;
        let mut settings = take_parameters(&mut url)?;
        add_variables(&mut settings, environment)?;

        // PgBouncer refuses a client that sets `extra_float_digits`, and Drover stores no floats.
        let mut options = PgConnectOptions::from_url(&url)
            .map_err(not_an_address)?
            .extra_float_digits(None);
        if !settings.contains_key("application_name") {
            let name = settings
                .get("fallback_application_name")
                .map_or("drover", String::as_str);
            options = options.application_name(name);
        }
        let options = with_tls(options, &settings, environment)?;
        Ok(Self {
            options: Box::new(options),
            connect_timeout: connect_timeout(&settings)?,
        })
    }
}

/// Checks and returns the address's parameters, and leaves in it only those that sqlx honours.
fn take_parameters(url: &mut Url) -> Result<Settings, String> {
    let mut settings = Settings::new();
    let query = url.query().unwrap_or_default().to_owned();
    url.set_query(None);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair
            .split_once('=')
            .ok_or("write each parameter as NAME=VALUE")?;
        // Unlike in a form, a plus sign stands for itself.
        let value = percent_decode_str(value)
            .decode_utf8()
            .map_err(|_| "a parameter's value is not UTF-8")?;
        let Some((name, _, support)) = PARAMETERS.iter().find(|(known, ..)| *known == name) else {
            return Err(unknown_parameter(name));
        };
        check(name, support, &value).map_err(|why| format!("`{name}` {why}"))?;
        if matches!(support, Support::Sqlx) {
            url.query_pairs_mut().append_pair(name, &value);
        }
        settings.insert(name, value.into_owned());
    }
    Ok(settings)
}

/// Fills in, from the environment, the parameters that the address does not give.
fn add_variables(settings: &mut Settings, environment: Environment<'_>) -> Result<(), String> {
    for (name, variable, support) in PARAMETERS {
        if let Some(variable) = variable
            && !settings.contains_key(name)
            && let Some(value) = environment(variable).filter(|value| !value.is_empty())
        {
            check(name, support, &value).map_err(|why| format!("the variable {variable} {why}"))?;
            settings.insert(name, value);
        }
    }
    Ok(())
}

fn not_an_address(why: impl fmt::Display) -> String {
    format!("{why}; write it like postgres://drover@db.example/drover")
}

fn parse_url(text: &str) -> Result<Url, String> {
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    if !["postgres", "postgresql"].contains(&scheme.to_ascii_lowercase().as_str()) {
        return Err(not_an_address("it is not a PostgreSQL address"));
    }
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    if host.contains(',') {
        return Err(ONE_HOST.to_owned());
    }
    if text.contains('#') {
        return Err("write a `#` in the address as %23".to_owned());
    }
    // What follows a `/` or `?` in a password would be taken for the database's name, and shown.
    let parsed = Url::parse(text);
    let is_at_sign_misplaced = match &parsed {
        Ok(url) => url.path().contains('@'),
        Err(_) => rest[authority.len()..].contains('@'),
    };
    if is_at_sign_misplaced {
        return Err(
            "write a `/` in a password as %2F and a `?` as %3F, and an `@` in a database's name \
             as %40"
                .to_owned(),
        );
    }
    parsed.map_err(not_an_address)
}

fn unknown_parameter(name: &str) -> String {
    // What is no plain word may be the rest of a password that had a `?` in it.
    let is_word = name.len() <= 40
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || "_-".contains(c));
    match name {
        "passfile" => {
            "`passfile` is not supported; name the file in the variable PGPASSFILE".to_owned()
        }
        "ssl" => format!("`ssl` {ASKS_FOR_TLS}"),
        _ if PARAMETERS
            .iter()
            .any(|(known, ..)| known.eq_ignore_ascii_case(name)) =>
        {
            format!(
                "write the parameter `{}` in lower case",
                name.to_ascii_lowercase()
            )
        }
        _ if is_word => format!("the parameter `{name}` is not supported; leave it out"),
        _ => "a parameter is not supported; write a `?` in a password as %3F".to_owned(),
    }
}

/// An error follows the setting's name in a sentence, and never repeats its value.
fn check(name: &str, support: &Support, value: &str) -> Result<(), String> {
    match support {
        Support::Refused if name == "requiressl" => Err(ASKS_FOR_TLS.to_owned()),
        Support::Refused => Err("is not supported; leave it out".to_owned()),
        Support::Only(values)
            if !values
                .iter()
                .any(|allowed| allowed.eq_ignore_ascii_case(value)) =>
        {
            Err(format!(
                "is supported only as {}; give that, or leave it out",
                values.join(" or ")
            ))
        }
        _ if ["host", "hostaddr", "port"].contains(&name) && value.contains(',') => {
            Err(format!("is a list: {ONE_HOST}"))
        }
        _ if name == "port" && value.parse::<u16>().is_err() => {
            Err("is no port; give a number".to_owned())
        }
        _ if name == "hostaddr" && value.parse::<std::net::IpAddr>().is_err() => {
            Err("is no IP address; a name goes in `host`".to_owned())
        }
        _ => Ok(()),
    }
}

fn connect_timeout(settings: &Settings) -> Result<Duration, String> {
    let Some(text) = settings.get("connect_timeout") else {
        return Ok(DEFAULT_CONNECT_TIMEOUT);
    };
    match text.trim().parse::<i32>() {
        Ok(..=0) => Ok(NO_TIMEOUT),
        Ok(seconds) => Ok(Duration::from_secs(seconds.unsigned_abs().into())),
        Err(_) => {
            Err("`connect_timeout`, or PGCONNECT_TIMEOUT, is a whole number of seconds".to_owned())
        }
    }
}

/// sqlx trusts the system's roots beside the given one. Without a check of the name, anybody who
/// can get a public certificate would then pass for the server. So wherever libpq verifies the CA,
/// this verifies the name too.
fn with_tls(
    options: PgConnectOptions,
    settings: &Settings,
    environment: Environment<'_>,
) -> Result<PgConnectOptions, String> {
    let given_root = settings.get("sslrootcert").filter(|root| !root.is_empty());
    let default_root = environment("HOME").map(|home| format!("{home}/.postgresql/root.crt"));
    let root = given_root
        .cloned()
        .or(default_root.filter(|path| Path::new(path).exists()));
    let mode = match settings
        .get("sslmode")
        .map(|mode| mode.to_ascii_lowercase())
        .as_deref()
    {
        Some("verify-ca" | "verify-full") => PgSslMode::VerifyFull,
        Some("require") if root.is_some() => PgSslMode::VerifyFull,
        Some("require") => PgSslMode::Require,
        None if given_root.is_some() => PgSslMode::VerifyFull,
        Some("disable" | "allow" | "prefer") if given_root.is_some() => {
            return Err(
                "this `sslmode` would not use `sslrootcert`; give sslmode=verify-full, or no root"
                    .to_owned(),
            );
        }
        Some("disable") => PgSslMode::Disable,
        // sqlx takes `allow` for `disable`, and so could not reach a server that insists on TLS.
        None | Some("allow" | "prefer") => PgSslMode::Prefer,
        Some(_) => {
            return Err(
                "`sslmode`, or PGSSLMODE, is disable, allow, prefer, require, verify-ca or \
                 verify-full"
                    .to_owned(),
            );
        }
    };
    let options = options.ssl_mode(mode);
    Ok(match root.as_deref() {
        // An empty list replaces what sqlx has read from PGSSLROOTCERT.
        None | Some("system") => options.ssl_root_cert_from_pem(Vec::new()),
        Some(pem) if pem.trim_start().starts_with("-----BEGIN") => {
            options.ssl_root_cert_from_pem(pem.into())
        }
        Some(path) if Path::new(path).is_file() => options.ssl_root_cert(path),
        Some(path) => {
            return Err(format!(
                "the root certificate {path} is no file; check `sslrootcert`"
            ));
        }
    })
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self
            .options
            .get_database()
            .unwrap_or(self.options.get_username());
        write!(
            f,
            "{name} at {}:{}",
            self.options.get_host(),
            self.options.get_port()
        )
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_sets_the_timeout_before_the_environment_does() {
        let environment = |name: &str| (name == "PGCONNECT_TIMEOUT").then(|| "7".to_owned());
        for (query, seconds) in [("", 7), ("?connect_timeout=3", 3)] {
            let address = Address::parse(
                &format!("postgres://db.example/drover{query}"),
                &environment,
            )
            .unwrap();
            assert_eq!(address.connect_timeout, Duration::from_secs(seconds));
        }
    }
}
