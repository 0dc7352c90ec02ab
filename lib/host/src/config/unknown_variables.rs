//! `DROVER_*` variables that are none of a role's settings.
//!
//! One that is nearly a setting is refused. Any other is only named in the log, because it may be
//! meant for another role or come from elsewhere: Kubernetes, for one, makes variables from the
//! names of services.

use std::sync::OnceLock;

use drover_proto::v1::Problem;

const PREFIX: &str = "DROVER_";
/// What Drover reads or sets outside its roles' settings, without the prefix.
const NOT_SETTINGS: [&str; 17] = [
    "CONFIG",
    "CONTEXT",
    "FILE",
    "HOME",
    "JOB",
    "LOG",
    "LOG_FORMAT",
    "MCP_KEY",
    "NODE",
    "OWNER_PASSWORD",
    "TOKEN",
    "TRANSPORT",
    "TRIAL",
    "UOA_SECRET",
    "UPDATE_KEY",
    "UPDATE_SOURCE",
    "VIA",
];

/// The unused variables are kept here, because they are found before there is a log to write to.
static UNUSED: OnceLock<Vec<String>> = OnceLock::new();

/// `settings` are the names of the role's own variables.
pub(super) fn check(settings: &[String]) -> Result<(), Problem> {
    let mut unused: Vec<String> = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        let Some(rest) = name.strip_prefix(PREFIX) else {
            continue;
        };
        if value.is_empty() || NOT_SETTINGS.contains(&rest) || settings.contains(&name) {
            continue;
        }
        let upper_case = name.to_ascii_uppercase();
        if let Some(meant) = settings
            .iter()
            .find(|setting| differ_by_one_typo(setting, &upper_case))
        {
            return Err(Problem::invalid(format!(
                "{name} is no setting; rename it to {meant}, or unset it"
            )));
        }
        unused.push(name);
    }
    UNUSED.get_or_init(|| unused);
    Ok(())
}

pub(crate) fn log_unused() {
    for name in UNUSED.get().into_iter().flatten() {
        tracing::warn!(
            "{name} is set, but this command has no such setting; `drover config ROLE` lists them"
        );
    }
}

/// Whether at most one character was added, dropped or changed, or two neighbours were swapped.
fn differ_by_one_typo(one: &str, other: &str) -> bool {
    let same_start = one
        .bytes()
        .zip(other.bytes())
        .take_while(|(a, b)| a == b)
        .count();
    let one = &one.as_bytes()[same_start..];
    let other = &other.as_bytes()[same_start..];
    let same_end = one
        .iter()
        .rev()
        .zip(other.iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    match (
        &one[..one.len() - same_end],
        &other[..other.len() - same_end],
    ) {
        ([] | [_], [] | [_]) => true,
        ([a, b], [c, d]) => a == d && b == c,
        _ => false,
    }
}
