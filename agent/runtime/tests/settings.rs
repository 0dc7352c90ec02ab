//! A node's options, read from a settings file.
#![allow(clippy::unwrap_used)]

use std::ffi::OsString;

use clap::{Args, Command, FromArgMatches};
use drover_host::{HomeOption, config::complete};
use drover_proto::v1::Problem;
use drover_runtime::{Access, Options};

fn parse(file: &str, flags: &[&str]) -> Result<Options, Problem> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("agent.toml"), file).unwrap();
    let mut command = HomeOption::augment_args(Options::augment_args(Command::new("agent")));
    command.build();
    let given: Vec<OsString> = ["agent", "--home", dir.path().to_str().unwrap()]
        .iter()
        .chain(flags)
        .map(Into::into)
        .collect();
    let more = complete(
        "agent",
        &command,
        &command.clone().get_matches_from(&given),
        &[],
    )?;
    Ok(Options::from_arg_matches(&command.get_matches_from([given, more].concat())).unwrap())
}

#[test]
fn a_file_as_people_save_it_gives_the_same_settings() {
    for file in [
        "name = 'web-1'\naccess = 'read-only'\nlabel = ['env=prod']",
        "\u{feff}version = 1\r\n\r\n# a note\r\n  NAME = \"web-1\"\r\nAccess = \
         'Read-Only'\r\nlabel = 'env=prod'\r\n",
        "name = 'web-1'\naccess = 'read-only'\n[label]\nenv = 'prod'\n",
    ] {
        let options = parse(file, &[]).unwrap();
        assert_eq!(
            (options.name.as_deref(), options.access),
            (Some("web-1"), Some(Access::ReadOnly)),
            "{file}"
        );
        assert_eq!(options.labels, [("env".to_owned(), "prod".to_owned())]);
    }
}

#[test]
fn a_flag_replaces_the_files_setting() {
    let options = parse(
        "name = 'a'\nlabel = ['x=1', 'y=2']\naccess = 'full'",
        &["--name", "b", "--label", "z=3"],
    )
    .unwrap();
    assert_eq!(
        (
            options.name.as_deref(),
            options.labels.len(),
            options.access
        ),
        (Some("b"), 1, Some(Access::Full))
    );
}

#[test]
fn an_error_names_its_line() {
    for (line, complaint) in [
        ("nmae = 'a'", "no setting `nmae`"),
        ("new_identity = true", "no setting"),
        ("access = 'some'", "choose one of read-only, full"),
        ("relay = 'http://relay'", "only https"),
        ("relay = ['a', 'b']", "write it like"),
        ("Name = 'b'", "set twice"),
        ("transport = tcp", "write each setting like"),
        ("version = 2", "upgrade it"),
    ] {
        let message = parse(&format!("# settings\nname = 'a'\n{line}\n"), &[])
            .err()
            .unwrap()
            .message;
        assert!(
            message.contains("agent.toml, line 3: ") && message.contains(complaint),
            "{message}"
        );
    }
}
