//! The Tab key, in real shells.

use std::fs;

use crate::harness::{Fleet, Terminal, binary, command, until};

/// `setup` loads the completions.
fn completes_in(shell: &[&str], setup: &str) {
    let fleet = Fleet::start();
    let _agents = [("web-1", "role=web"), ("db-1", "role=db")]
        .map(|(name, label)| fleet.join(name, &["--label", label]));
    let job = fleet.run("db-1", &[], "true").job();
    fs::write(fleet.path("site.yaml"), "").unwrap();
    let path = format!(
        "{}:{}",
        binary("drover").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let mut started = command("setsid");
    started
        .arg("--ctty")
        .args(shell)
        .env("PATH", path)
        .env("HOME", fleet.path(""))
        .env("DROVER_HOME", fleet.path("home"))
        .current_dir(fleet.path(""));
    let terminal = Terminal::start(&mut started, 200, 50);
    terminal.ask(&format!("{setup}; echo set''up"), "setup\r");

    for (number, (keys, expected)) in [
        ("invites rev\t", "invites revoke".to_owned()),
        ("run w\t--time\t", "run web-1 --timeout".to_owned()),
        ("run role=d\t", "run role=db".to_owned()),
        ("nodes web-1,ro\tw\t", "nodes web-1,role=web".to_owned()),
        ("apply role=web si\t", "apply role=web site.yaml".to_owned()),
        ("file w\twr\t", "file web-1 write".to_owned()),
        ("shell d\t", "shell db-1".to_owned()),
        (
            "browser all get-page-t\t",
            "browser all get-page-text".to_owned(),
        ),
        ("job j\t", format!("job {job}")),
        (
            "--home nowhere run ro\t",
            "--home nowhere run ro".to_owned(),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        // Ctrl-A goes to the start of the line, so that it is written down and not run.
        terminal.press(&format!("drover {keys}\x05 >line{number}\x01echo \r"));
        let line = format!("line{number}");
        until("the line is written", || fleet.read(&line).ends_with('\n'));
        assert_eq!(fleet.read(&line), format!("drover {expected}\n"));
    }
}

#[test]
fn bash_completes_nodes_labels_and_jobs() {
    completes_in(&["bash", "--norc"], "source <(drover completions bash)");
}

#[test]
#[ignore = "needs zsh; run ./tests/run"]
fn zsh_completes_nodes_labels_and_jobs() {
    let setup = "bindkey -e; autoload compinit; compinit -u; source <(drover completions zsh)";
    completes_in(&["zsh", "--no-rcs"], setup);
}

#[test]
#[ignore = "needs fish; run ./tests/run"]
fn fish_completes_nodes_labels_and_jobs() {
    let setup = "set fish_autosuggestion_enabled 0; drover completions fish | source";
    completes_in(&["fish", "--no-config"], setup);
}
