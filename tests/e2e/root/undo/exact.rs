//! Generated plans fail at a random step, on a host that has data of its own, and leave that host
//! as it was.
//!
//! `DROVER_UNDO_SEED` and `DROVER_UNDO_PLANS` choose other plans, or more of them.

use std::{collections::BTreeSet, path::Path};

use fastrand::Rng;
use serde_json::{Value, json};

use super::snapshot::{Camera, Snapshot};
use crate::{
    harness::Output,
    root::rig::{Host, Site},
};

const FILES: [&str; 5] = [
    "app.conf",
    "app.conf",
    "windows.conf",
    "private.conf",
    "link",
];
const SERVICES: [&str; 4] = ["store", "app", "idle", "linked"];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} is not a number"))
    })
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn generated_plans_are_undone_exactly() {
    let (seed, plans) = (
        setting("DROVER_UNDO_SEED", 1),
        setting("DROVER_UNDO_PLANS", 6),
    );
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.write("/root/host-data", include_str!("host-data.sh"));
    host.sh("sh -e /root/host-data");
    let (mut rng, mut camera) = (Rng::with_seed(seed), Camera::default());

    // To start `app` also starts `store`, which then has to be started anew on its old file.
    let started_by_another = json!({"steps": [
        {"step": "service", "service": "store", "action": "stop"},
        {"step": "write", "path": "/srv/data/app.conf", "content": "setting = new\n"},
        {"step": "service", "service": "app", "action": "start"},
    ], "check": "false"});
    let mut applied = 0;
    for number in 0..=plans {
        let plan = if number == 0 {
            started_by_another.clone()
        } else {
            generate(&mut rng, number)
        };
        let before = camera.snapshot(&host);
        let result = apply_and_undo(&site, &plan).result();
        let mut faults = compare(&before, &camera.snapshot(&host), &result["value"]);
        faults.extend(stale_services(&host));
        if result["value"].get("remains").is_some() || result["outcome"] == "uncertain" {
            faults.push("the undo did not finish".to_owned());
        }
        assert!(
            faults.is_empty(),
            "seed {seed}, plan {number}: {faults:#?}\n{plan}\n{result}"
        );
        applied += u64::from(number > 0 && result["value"]["applied"] == true);
        // What a start has left running would hide the same from the next plan.
        host.sh("systemctl stop helper");
    }
    assert!(
        applied * 2 > plans,
        "only {applied} of {plans} plans got past their preview"
    );
}

/// A plan that has no failing step is undone by a job of its own.
fn apply_and_undo(site: &Site, plan: &Value) -> Output {
    let applied = site.fleet.change(&[
        "apply",
        "web",
        &site.fleet.plan(&plan.to_string()),
        "--allow-protected",
    ]);
    if applied.verdict() != "succeeded" {
        return applied;
    }
    site.fleet
        .change(&["job", &applied.job(), "--undo", "--allow-protected"])
        .exits(0)
}

fn generate(rng: &mut Rng, number: u64) -> Value {
    let mut steps: Vec<Value> = (0..rng.usize(4..9))
        .flat_map(|at| steps_of(rng, &format!("{number}-{at}")))
        .collect();
    let failing = match rng.u8(..7) {
        0 => json!({"step": "run", "command": "false", "undo": "true"}),
        1 => json!({"step": "package", "packages": ["faulty"]}),
        2 => json!({"step": "service", "service": "broken", "action": "start"}),
        3 => {
            json!({"step": "write", "path": "/srv/data/app.conf", "content": "bad", "validate": "false"})
        }
        4 => return json!({"steps": steps, "check": "false"}),
        _ => return json!({"steps": steps}),
    };
    steps.insert(rng.usize(2..=steps.len()), failing);
    json!({"steps": steps})
}

/// `fresh` is a word that no other step has.
fn steps_of(rng: &mut Rng, fresh: &str) -> Vec<Value> {
    let mut pick = |words: &[&'static str]| words[rng.usize(..words.len())];
    let data = |name: &str| format!("/srv/data/{name}");
    let kinds = [
        "write",
        "write",
        "new",
        "append",
        "edit",
        "mode",
        "folder",
        "filled",
        "link",
        "remove",
        "package",
        "package",
        "run state",
        "run state",
        "run state",
        "boot state",
    ];
    let step = match pick(&kinds) {
        "write" => {
            json!({"step": "write", "path": data(pick(&FILES)), "content": format!("setting = old\n# {fresh}\n")})
        }
        "new" => {
            let folder = pick(&[
                "/etc",
                "/opt/tool",
                "/srv/data/tree/deep",
                "/var/lib/daemon",
            ]);
            json!({"step": "write", "path": format!("{folder}/{fresh}"), "content": fresh})
        }
        "append" => {
            json!({"step": "append", "path": data(pick(&FILES)), "line": format!("# {fresh}")})
        }
        "edit" => {
            json!({"step": "edit", "path": data(pick(&FILES)), "old": "= old", "new": "= new"})
        }
        "mode" => {
            let path = data(pick(&["private.conf", "tree", "tree/deep", "tree/file"]));
            json!({"step": "permissions", "path": path, "mode": pick(&["0700", "0755"]), "owner": pick(&["root", "backup"])})
        }
        "folder" => {
            json!({"step": "folder", "path": data(&format!("{}/{fresh}/inner", pick(&["empty", "tree"])))})
        }
        "filled" => {
            let folder = format!("/srv/{fresh}");
            let run = json!({"step": "run", "command": format!("touch {folder}/unpacked"), "undo": "true"});
            return vec![json!({"step": "folder", "path": folder}), run];
        }
        "link" => {
            json!({"step": "link", "path": data(pick(&["link", "tree/dangling", "new-link"])), "target": "windows.conf"})
        }
        "remove" => {
            json!({"step": "remove", "path": data(pick(&["tree", "empty", "link", "private.conf"])), "recursive": true})
        }
        "package" => json!({"step": "package", "packages": [pick(&["daemon", "tool"])]}),
        "run state" => match (
            pick(&SERVICES),
            pick(&["start", "stop", "restart", "reload"]),
        ) {
            ("idle", "reload" | "stop") => {
                json!({"step": "service", "service": "idle", "action": "start"})
            }
            (service, action) => json!({"step": "service", "service": service, "action": action}),
        },
        _ => {
            json!({"step": "service", "service": pick(&SERVICES), "action": pick(&["enable", "disable"])})
        }
    };
    vec![step]
}

/// All that was there must be as it was, and the result's notes must name all that is new.
fn compare(before: &Snapshot, after: &Snapshot, account: &Value) -> Vec<String> {
    let notes = account["notes"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let named: BTreeSet<&str> = notes
        .filter(|note| note.starts_with("kept: "))
        .flat_map(|note| note.split([' ', ',']))
        .collect();
    let mut faults = Vec::new();
    for (thing, was) in before
        .iter()
        .filter(|(thing, was)| after.get(*thing) != Some(*was))
    {
        faults.push(format!(
            "{thing:?} was {was:?}, and is {:?}",
            after.get(thing)
        ));
    }
    for (kind, name) in after.keys().filter(|thing| !before.contains_key(*thing)) {
        // A folder's name stands for all that it holds.
        let is_named = Path::new(name).ancestors().any(|it| {
            it.to_str()
                .is_some_and(|it| !it.is_empty() && named.contains(it))
        });
        if !is_named || *kind == "package" {
            faults.push(format!(
                "the {kind} {name} is new, and the result does not say so"
            ));
        }
    }
    faults
}

/// The services that run on a configuration which is no longer the file's.
fn stale_services(host: &Host) -> Vec<String> {
    let stale = host.sh("for unit in store app linked; do cmp -s /run/loaded/$unit \
                         /srv/data/app.conf || echo $unit; done");
    stale
        .stdout
        .lines()
        .map(|unit| format!("{unit} still runs on the change's configuration"))
        .collect()
}
