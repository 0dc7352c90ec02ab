//! How a program reports that it has failed: the message, and the exit code.

use std::io::{self, Write};

use drover_proto::{ErrorCode, text::inert, v1::Problem};

use crate::output::print_json;

/// Turns any error into a code and a message that has all of its causes.
pub fn problem_of(error: &anyhow::Error) -> Problem {
    Problem::new(
        error
            .downcast_ref::<Problem>()
            .map_or(ErrorCode::Failed, Problem::code),
        format!("{error:#}"),
    )
}

pub fn exit_code(problem: &Problem) -> u8 {
    match problem.code() {
        ErrorCode::Invalid | ErrorCode::ApprovalRequired => 2,
        ErrorCode::NoMatch => 3,
        ErrorCode::NotSignedIn
        | ErrorCode::NotAllowed
        | ErrorCode::BadToken
        | ErrorCode::Revoked
        | ErrorCode::Cloned => 4,
        ErrorCode::Unreachable | ErrorCode::UntrustedRelay | ErrorCode::WrongRelay => 5,
        _ => 1,
    }
}

/// Says what went wrong, and gives the exit code for it.
pub fn fail(error: &anyhow::Error, json: bool) -> u8 {
    let problem = problem_of(error);
    // Whoever closed the pipe, such as `head`, has all that it wanted.
    let is_broken_pipe = error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
    // If the error cannot be printed either, the exit code is all that is left to report it.
    if json {
        let error = serde_json::json!({ "code": problem.code, "message": problem.message });
        let _ = print_json(&serde_json::json!({ "error": error }));
    } else if !is_broken_pipe {
        let _ = writeln!(io::stderr(), "error: {}", inert(&problem.message));
    }
    exit_code(&problem)
}

/// Whether a flag is on the command line, for when that could not be parsed.
pub fn was_given(flag: &str) -> bool {
    std::env::args_os()
        .take_while(|word| word != "--")
        .any(|word| word == flag)
}

/// Prints help or a usage error, and gives the exit code. With `--json` the error is a document
/// like any other.
pub fn fail_usage(error: &clap::Error) -> u8 {
    if error.use_stderr() && (was_given("--json") || was_given("--jsonl")) {
        let text = error.render().to_string();
        let problem = Problem::invalid(text.trim_start_matches("error: ").trim_end());
        return fail(&problem.into(), true);
    }
    // The reader of the help may have closed the pipe, which is no failure.
    let _ = error.print();
    if error.use_stderr() { 2 } else { 0 }
}
