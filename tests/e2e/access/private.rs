//! What a viewer may read on a node, and what nobody may.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use super::Team;

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Makes a file on `web-1` that holds `text of NAME`, and returns its path.
fn make(team: &Team, name: &str, mode: u32) -> String {
    let path = team.servers.file(1, name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("text of {name}\n")).unwrap();
    chmod(&path, mode);
    path.display().to_string()
}

/// A viewer and an operator, with a folder on `web-1` that every user can reach.
fn viewer_and_operator() -> Team {
    let team = Team::start(&["vic viewer", "ada operator"]);
    for folder in ["", "disks", "disks/web-1"] {
        chmod(&team.path(folder), 0o755);
    }
    team
}

#[test]
fn a_viewer_reads_only_what_every_user_may() {
    let team = viewer_and_operator();
    let path = |name: &str| team.servers.file(1, name).display().to_string();
    let look =
        |who: &str, what: &str, path: &str| team.by(who, &format!("look web-1 {what} {path}"));
    let public = make(&team, "public", 0o644);
    let private = [
        make(&team, "owners", 0o600),
        make(&team, "groups", 0o640),
        make(&team, "all-but-the-group", 0o604),
        make(&team, "closed/inner/open", 0o644),
        path("to-owners"),
        path("closed/to-public"),
        path("closed/../public"),
        format!("/proc/{}/maps", team.servers.agents[0].pid()),
    ];
    symlink("owners", path("to-owners")).unwrap();
    symlink("../public", path("closed/to-public")).unwrap();
    chmod(path("closed").as_ref(), 0o750);
    for file in &private {
        assert_eq!(
            look("vic", "file", file).says("look-private").verdict(),
            "refused:private",
            "{file}"
        );
        assert_eq!(look("ada", "file", file).verdict(), "succeeded", "{file}");
    }
    for (what, name) in [
        ("folder", "closed"),
        ("folder", "closed/inner"),
        ("file", "closed/absent"),
    ] {
        assert_eq!(
            look("vic", what, &path(name)).verdict(),
            "refused:private",
            "{name}"
        );
    }
    for (what, path) in [
        ("file", &*public),
        ("file", "/proc/mounts"),
        ("folder", &path("")),
        ("folder", "/"),
    ] {
        assert_eq!(look("vic", what, path).verdict(), "succeeded", "{path}");
    }
    assert_eq!(
        look("vic", "file", &path("absent/too")).verdict(),
        "failed:not_found"
    );
    team.by("vic", "look web-1 logs")
        .exits(4)
        .says("look-private");

    let job = look("ada", "file", &private[0])
        .says("text of owners")
        .job();
    team.by("vic", &format!("job {job}")).exits(3);
    team.admin("role set reader --allow look-private").exits(0);
    team.admin("grant vic reader").exits(0);
    team.by("vic", &format!("job {job}"))
        .exits(0)
        .says("text of owners");
    look("vic", "file", &private[0]).exits(0);

    // A policy on the class holds up only the looks that ask for it.
    team.admin("policy set closed --on look-private --nodes env=prod")
        .exits(0);
    look("ada", "file", &public).exits(0);
    assert_eq!(
        look("ada", "file", &private[0]).verdict(),
        "refused:private"
    );
    let asked = look("ada", "file", &format!("{} --private --detach", private[0])).job();
    team.admin(&format!("approve {asked}")).exits(0);
    team.by("ada", &format!("job {asked} --wait"))
        .exits(0)
        .says("text of owners");
}

#[test]
fn drift_and_backups_show_a_viewer_nothing_private() {
    let team = viewer_and_operator();
    for (name, mode) in [
        ("public", 0o644),
        ("owners", 0o600),
        ("opened", 0o600),
        ("closed/hidden-name", 0o644),
    ] {
        let path = make(&team, name, mode);
        team.admin(&format!(
            "file web-1 append {path} --line 'old {name}' --yes"
        ))
        .exits(0);
        fs::write(&path, format!("new {name}\n")).unwrap();
    }
    chmod(&team.servers.file(1, "closed"), 0o700);
    chmod(&team.servers.file(1, "opened"), 0o644);
    team.by("ada", "drift web-1")
        .says("+new owners")
        .says("-old opened")
        .says("+new closed/hidden-name");
    team.by("ada", "look web-1 backups").says("hidden-name");

    let drift = team
        .by("vic", "drift web-1")
        .says("+new public")
        .says("(in a private folder)");
    assert_eq!(
        drift.result()["value"]["drift"].as_array().unwrap().len(),
        4
    );
    let shown = drift.stdout + &team.by("vic", "look web-1 backups").says("/public").stdout;
    for hidden in ["new owners", "old owners", "old opened", "hidden-name"] {
        assert!(!shown.contains(hidden), "{hidden} in {shown}");
    }
}

#[test]
fn drift_does_not_show_what_a_file_held_while_it_was_private() {
    let team = viewer_and_operator();
    let path = make(&team, "closed/file", 0o644);
    chmod(&team.servers.file(1, "closed"), 0o700);
    team.admin(&format!(
        "file web-1 write {path} --content was-private --yes"
    ))
    .exits(0);
    fs::write(&path, "clean").unwrap();
    chmod(&team.servers.file(1, "closed"), 0o755);
    team.by("ada", "drift web-1").says("-was-private");
    assert!(
        !team
            .by("vic", "drift web-1")
            .says("(in a private folder)")
            .stdout
            .contains("was-private")
    );
}

#[test]
fn a_preview_shows_a_private_file_neither_to_a_model_nor_past_a_policy() {
    let team = viewer_and_operator();
    let path = make(&team, "settings", 0o600);
    team.admin(&format!(
        "file web-1 write {path} --content 'code=hunter2\n' --yes"
    ))
    .exits(0);
    fs::write(&path, "code=hunter3\n").unwrap();
    let previews = |who: &str| {
        let changes = [
            format!("file web-1 append {path} --line more"),
            format!("file web-1 write {path} --content more"),
            format!("file web-1 edit {path} --old absent --new code"),
            format!("file web-1 edit {path} --old code --new more"),
            format!("file web-1 restore {path}"),
            format!("file web-1 remove {path}"),
            "drift web-1 --put-back".to_owned(),
            "drift web-1 --accept".to_owned(),
        ];
        changes.map(|change| team.by(who, &format!("{change} --dry-run")))
    };
    let assert_blind = |who: &str| {
        for (number, preview) in previews(who).iter().enumerate() {
            // The outcome must not tell what the file holds either.
            let expected = if number < 6 {
                "succeeded"
            } else {
                "refused:private"
            };
            assert!(
                preview.verdict() == expected && !preview.stdout.contains("hunter"),
                "{}",
                preview.stdout
            );
        }
    };
    assert!(
        previews("ada")
            .iter()
            .all(|preview| preview.stdout.contains("hunter"))
    );
    let model = team.token("ada", "--role operator --for-model");
    assert_blind(&model);

    let job = team
        .by(
            &model,
            &format!("file web-1 append {path} --line more --yes --detach"),
        )
        .job();
    assert!(
        !team
            .by("ada", &format!("approve {job}"))
            .exits(0)
            .stdout
            .contains("hunter")
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), "code=hunter3\nmore\n");

    // Whether a name exists in a private folder, and where a link there leads, are private too.
    let hidden = make(&team, "closed/name", 0o644);
    symlink(&hidden, team.servers.file(1, "closed/link")).unwrap();
    chmod(&team.servers.file(1, "closed"), 0o700);
    let plan = team.plan(&format!("- run: 'true'\n  creates: {hidden}\n"));
    assert_eq!(
        team.by(&model, &format!("apply web-1 {plan} --dry-run"))
            .verdict(),
        "succeeded"
    );
    let link = team.servers.file(1, "closed/link").display().to_string();
    let through = team.by(
        &model,
        &format!("file web-1 write {link} --content x --dry-run"),
    );
    assert!(
        through.verdict() == "refused:private" && !through.stdout.contains("closed/name"),
        "{}",
        through.stdout
    );

    // What is approved is the file that the preview named.
    let (current, other) = (team.servers.file(1, "current"), make(&team, "other", 0o600));
    symlink(&path, &current).unwrap();
    let job = team
        .by(
            &model,
            &format!(
                "file web-1 write {} --content x --yes --detach",
                current.display()
            ),
        )
        .job();
    crate::harness::until("it is previewed", || {
        team.by("ada", &format!("job {job}")).json()["rollout"]["stage"] == "pending"
    });
    fs::remove_file(&current).unwrap();
    symlink(&other, &current).unwrap();
    assert_eq!(
        team.by("ada", &format!("approve {job}")).verdict(),
        "refused:stale_preview"
    );

    fs::write(&path, "code=hunter3\n").unwrap();
    team.admin("policy set reading --on look-private --nodes web-1")
        .exits(0);
    assert_blind("ada");
}

#[test]
fn drovers_own_files_in_any_home_are_refused_to_every_role() {
    let team = Team::start(&["ada viewer"]);
    let own = [
        "home/relay/vault.key",
        "home/relay/ca.pem",
        "ada/sign-ins.json",
        "web-2/server/node.json",
    ];
    fs::write(
        team.path("home/relay/initial-password"),
        "the owner's password\n",
    )
    .unwrap();
    symlink(team.path("ada/sign-ins.json"), team.path("harmless")).unwrap();
    for name in own.into_iter().chain([
        "home/relay/initial-password",
        "home/relay/relay.db",
        "harmless",
    ]) {
        let path = team.path(name).display().to_string();
        assert_eq!(
            team.admin(&format!("look web-1 file {path}")).verdict(),
            "refused:own_data",
            "{name}"
        );
        let preview = team.admin(&format!("file web-1 write {path} --content x --dry-run"));
        assert_eq!(preview.verdict(), "refused:own_data", "{name}");
    }

    fs::write(
        team.path("history"),
        format!("drover-agent --join {} --name a\n", team.invite(&[])),
    )
    .unwrap();
    fs::copy(
        team.path("home/relay/initial-password"),
        team.path("initial-password"),
    )
    .unwrap();
    for name in ["history", "initial-password"] {
        let looked = team.admin(&format!("look web-1 file {}", team.path(name).display()));
        assert_eq!(looked.verdict(), "refused:secret_file", "{name}");
    }
    // Another program's file of the same name is not Drover's.
    let other = make(&team, "server/node.json", 0o644);
    team.admin(&format!("look web-1 file {other}")).exits(0);
}
