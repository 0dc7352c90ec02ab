//! Keeps tokens and passwords out of `ps`, where every user of the machine could read them.

use std::{
    collections::BTreeMap, ffi::OsString, io, os::unix::process::CommandExt, process::Command,
};

use drover_proto::{ErrorCode, v1::Problem};

/// Each flag whose value may hold a secret, and the variable that stands for it.
const FLAGS: [(&str, &str); 5] = [
    ("--join", "DROVER_JOIN"),
    ("--database", "DROVER_DATABASE"),
    ("--nats", "DROVER_NATS"),
    ("--oidc-secret", "DROVER_OIDC_SECRET"),
    ("--uoa-secret", "DROVER_UOA_SECRET"),
];

/// If such a flag was given, starts this program again as the same process, with the value in its
/// environment instead. Only its own user can read that. Call it once the command line is known to
/// be valid, before anything has been done, and only for a command that passes none of its words
/// on.
pub fn hide_secret_flags() -> Result<(), Problem> {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    let (variables, others) = take_secrets(words);
    if variables.is_empty() {
        return Ok(());
    }
    let error: io::Error = match std::env::current_exe() {
        Ok(program) => Command::new(program)
            .arg0(name)
            .args(others)
            .envs(&variables)
            .exec(),
        Err(error) => error,
    };
    let names = Vec::from_iter(variables.into_keys()).join(" and ");
    Err(Problem::new(
        ErrorCode::Failed,
        format!("cannot take a secret off the command line ({error}); set {names} instead"),
    ))
}

/// Returns the variables to set, and the remaining words.
fn take_secrets(
    mut words: impl Iterator<Item = OsString>,
) -> (BTreeMap<&'static str, String>, Vec<OsString>) {
    let mut variables: BTreeMap<&str, String> = BTreeMap::new();
    let mut others = Vec::new();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let (flag, attached) = match text.split_once('=') {
            // `move-database` takes its address without a flag.
            _ if text.starts_with("postgres://") || text.starts_with("postgresql://") => {
                ("--database", Some(text.clone()))
            }
            Some((flag, value)) => (flag, Some(value.to_owned())),
            None => (&*text, None),
        };
        let Some((_, variable)) = FLAGS.iter().find(|(known, _)| *known == flag) else {
            others.push(word);
            continue;
        };
        let value: String = attached.unwrap_or_else(|| {
            words
                .next()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        });
        if value.trim().is_empty() {
            // An empty variable would count as unset, and so hide the mistake.
            others.push(format!("{flag}={value}").into());
        } else if flag == "--nats" {
            // Its variable is a list, so a comma in a password is escaped.
            let address = value.replace(',', "%2C");
            variables
                .entry(variable)
                .and_modify(|list| *list = format!("{list},{address}"))
                .or_insert(address);
        } else {
            variables.insert(variable, value);
        }
    }
    (variables, others)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_become_variables_and_all_else_stays() {
        let line = "relay --nats nats://u:a,b@x --nats-ca ca.pem --nats=nats://y \
                    --oidc-secret=a=b --join=";
        let (variables, others) = take_secrets(line.split(' ').map(OsString::from));
        let expected = [
            ("DROVER_NATS", "nats://u:a%2Cb@x,nats://y".into()),
            ("DROVER_OIDC_SECRET", "a=b".into()),
        ];
        assert_eq!(variables, BTreeMap::from(expected));
        assert_eq!(others, ["relay", "--nats-ca", "ca.pem", "--join="]);

        let (variables, others) = take_secrets(
            ["move-database", "postgres://x?password=a"]
                .into_iter()
                .map(OsString::from),
        );
        assert_eq!(
            (&*variables["DROVER_DATABASE"], others.len()),
            ("postgres://x?password=a", 1)
        );
    }
}
