//! Shells and copies as another user: `nobody`, whom every Debian has.

use std::{fs, os::unix::fs::MetadataExt};

use crate::harness::{Fleet, Process, Terminal, command};

const NOBODY: u32 = 65534;

#[test]
#[ignore = "needs root; run ./tests/run"]
fn another_user_owns_its_terminal_and_its_copies_and_has_only_its_own_rights() {
    assert!(nix::unistd::geteuid().is_root(), "this test needs root");
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut terminal = Terminal::shell(&fleet, "home", &["web", "--user", "nobody"]);
    terminal.ask(
        "echo $(id -un) owns $(stat -c %U $(tty)) >/dev/tty",
        "nobody owns nobody",
    );
    terminal.press("exit 0\r");
    terminal.exits(0);

    let prepare = "chmod 755 .; install -d -o nobody own; install -d shut; echo root >private; \
                   chmod 640 private";
    Process::spawn(
        command("sh")
            .args(["-ec", prepare])
            .current_dir(fleet.path("")),
    )
    .wait()
    .exits(0);
    let remote = |name| format!("web:{}", fleet.path(name).display());
    let cp = |from: &str, to: &str| {
        fleet
            .drover(&["--json", "cp", "--user", "nobody", from, to])
            .verdict()
    };
    assert_eq!(cp("private", &remote("own")), "succeeded");
    let copy = fs::metadata(fleet.path("own/private")).unwrap();
    assert_eq!((copy.uid(), copy.gid()), (NOBODY, NOBODY));
    assert_eq!(cp(&remote("own/private"), "back"), "succeeded");
    assert_eq!(
        [
            cp("private", &remote("shut")),
            cp(&remote("private"), "stolen")
        ],
        ["failed:permission_denied"; 2]
    );

    fs::write(fleet.path("private"), "newer").unwrap();
    fleet.drover(&["cp", "private", &remote("own")]).exits(0);
    assert_eq!(
        (
            fleet.read("own/private"),
            fs::metadata(fleet.path("own/private")).unwrap().uid()
        ),
        ("newer".into(), NOBODY)
    );
}
