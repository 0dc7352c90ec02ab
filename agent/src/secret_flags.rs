//! Keeps a join token out of `ps`, where every user of the machine could read it.

use std::{ffi::OsString, io, os::unix::process::CommandExt, process::Command};

use drover_proto::v1::Problem;

const FLAG: &str = "--join";
const VARIABLE: &str = "DROVER_JOIN";

/// If `--join TOKEN` was given, starts this program again as the same process, with the token in its environment
/// instead. Only its own user can read that. Call it for a command that takes the flag, before anything has been done.
pub fn hide_join_token() -> Result<(), Problem> {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    let (Some(token), others) = take_token(words) else { return Ok(()) };
    let error: io::Error = match std::env::current_exe() {
        Ok(program) => Command::new(program).arg0(name).args(others).env(VARIABLE, token).exec(),
        Err(error) => error,
    };
    Err(Problem::new("failed", format!("cannot take the token off the command line ({error}); give it as {VARIABLE}")))
}

/// An empty token is left where it is, so that it is reported as a mistake.
fn take_token(mut words: impl Iterator<Item = OsString>) -> (Option<OsString>, Vec<OsString>) {
    let (mut token, mut others) = (None, Vec::new());
    while let Some(word) = words.next() {
        if word == FLAG {
            token = words.next();
        } else if let Some(value) = word.to_str().and_then(|word| word.strip_prefix(FLAG)?.strip_prefix('=')) {
            token = Some(value.into());
        } else {
            others.push(word);
        }
    }
    (token.filter(|token| !token.is_empty()), others)
}
