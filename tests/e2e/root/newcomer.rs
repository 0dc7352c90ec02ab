//! A new user's first fleet.

use super::rig::{Machine, Site, needs};

fn walled_machine(site: &Site) -> Machine {
    let machine = site.machine();
    machine.firewall("input", "ct state established,related accept; drop");
    machine
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn twenty_servers_behind_firewalls_give_a_laptop_one_folded_answer() {
    needs("ss");
    let site = Site::start();
    let token = site.fleet.invite(&["--uses", "20", "--label", "env=prod"]);
    let names: Vec<_> = (1..=20).map(|number| format!("web-{number:02}")).collect();
    let machines: Vec<_> = names.iter().map(|_| walled_machine(&site)).collect();
    let join = |(name, machine): (&String, &Machine)| {
        machine.cover(
            "/etc/os-release",
            if name == "web-07" {
                "VERSION_ID=11\n"
            } else {
                "VERSION_ID=12\n"
            },
        );
        site.start_agent(&machine.prefix(), name, &["--join", &token])
    };
    let _agents: Vec<_> = names.iter().zip(&machines).map(join).collect();
    let _not_in_production = site.join(&site.relay, "web-staging", &[]);

    let laptop = walled_machine(&site);
    site.login(&laptop.prefix()).exits(0);
    let listed = site
        .drover(&laptop.prefix(), &["--json", "nodes", "env=prod"])
        .exits(0)
        .json();
    assert_eq!(listed["nodes"].as_array().unwrap().len(), 20);
    for (node, name) in listed["nodes"].as_array().unwrap().iter().zip(&names) {
        assert!(
            node["name"] == *name && node["state"] == "ready" && node["transport"] == "quic",
            "{node}"
        );
    }
    let answer = site
        .drover(
            &laptop.prefix(),
            &["run", "web-*,env=prod", "--", "cat", "/etc/os-release"],
        )
        .exits(0);
    assert_eq!(
        answer.stdout,
        "web-[01-06,08-20] (19)\n  VERSION_ID=12\nweb-07 (1)\n  VERSION_ID=11\n"
    );

    let listeners = |machine: &Machine| {
        machine
            .sh("ss --no-header --listening --tcp --numeric")
            .stdout
    };
    assert!(listeners(&site.relay).contains(":8443"));
    assert_eq!(machines.iter().map(listeners).collect::<String>(), "");
}
