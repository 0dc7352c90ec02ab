//! What nodes say of their machines, and selecting, listing and sorting by it.

use serde_json::Value;

use crate::harness::{Fleet, Process, command};

fn sh(script: &str) -> String {
    let output = Process::spawn(command("sh").args(["-ec", script])).wait();
    output.exits(0).stdout.trim().to_owned()
}

fn names(fleet: &Fleet, words: &[&str]) -> String {
    let listed = fleet.drover(&[&["nodes", "--columns", "name"], words].concat());
    let table = listed.exits(0).stdout;
    table.lines().skip(1).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_node_reports_what_the_systems_own_tools_say_and_that_outlasts_the_relay() {
    let mut fleet = Fleet::start();
    let mut agent = fleet.join("web-1", &[]);
    let node = fleet.node("web-1");
    assert_eq!(node["kernel"], sh("uname -r"));
    assert_eq!(node["arch"], sh("uname -m"));
    assert_eq!(
        node["os_version"].as_str().unwrap_or_default(),
        sh(". /etc/os-release; echo $VERSION_ID")
    );
    let memory = sh("echo $(($(getconf _PHYS_PAGES) * $(getconf PAGE_SIZE)))");
    assert_eq!(node["memory_bytes"].to_string(), memory);
    let cores = node["cores"].as_u64().unwrap();
    assert!((1..=sh("nproc").parse().unwrap()).contains(&cores));
    let uptime: u64 = sh("cut -d. -f1 /proc/uptime").parse().unwrap();
    assert!(node["uptime_seconds"].as_u64().unwrap().abs_diff(uptime) < 60);
    assert!(node["linked_from"].as_str().unwrap().starts_with("127."));

    agent.stop();
    fleet.await_node("web-1", "state", "offline");
    fleet.relay.stop();
    fleet.start_relay();
    let offline = fleet.node("web-1");
    for fact in ["kernel", "addresses", "linked_from", "memory_bytes"] {
        assert_eq!(offline[fact], node[fact]);
    }
    assert_eq!(offline["uptime_seconds"], Value::Null);
    fleet.drover(&["nodes", "uptime>1ms"]).exits(3);
    fleet
        .drover(&["nodes", "uptime>30"])
        .exits(2)
        .says("give a unit");
}

#[test]
fn nodes_are_picked_by_either_value_and_by_facts_and_sorted_by_any_column() {
    let fleet = Fleet::start();
    let _agents = [("a", "role=web"), ("b", "role=db"), ("c", "role=mail")]
        .map(|(name, label)| fleet.join(name, &["--label", label]));
    assert_eq!(names(&fleet, &["role=web|DB"]), "a b");
    assert_eq!(names(&fleet, &["all,role!=web|db"]), "c");
    assert_eq!(names(&fleet, &["--sort", "-label:role"]), "a c b");
    let by_facts = format!(
        "role=db,kernel={},cores>=1,memory>1M,linked_from=127.*",
        sh("uname -r")
    );
    assert_eq!(
        fleet.run(&by_facts, &[], "true").exits(0).outcomes(),
        "b:succeeded"
    );
    fleet.drover(&["nodes", "memory>1000T"]).exits(3);
    let table = fleet
        .drover(&["nodes", "a", "--columns", "name,arch,label:env"])
        .exits(0)
        .stdout;
    let words: Vec<&str> = table.split_whitespace().collect();
    assert_eq!(words, ["NAME", "ARCH", "ENV", "a", &sh("uname -m"), "-"]);
    fleet
        .drover(&["nodes", "--sort", "ram"])
        .exits(2)
        .says("memory");

    // This is what a shell leaves of `all,cores>64` without its quotes.
    fleet
        .run("all,cores", &[], "touch ran")
        .exits(2)
        .says("in quotes");
    assert!(!fleet.path("ran").exists());
}

#[test]
fn no_right_rests_on_a_fact() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web-1", &[]);
    fleet.add_person("ada");
    let by_fact = format!("arch={}", sh("uname -m"));
    for selector in [by_fact.as_str(), "cores>=1"] {
        let granted = fleet.drover(&["grant", "ada", "operator", "--nodes", selector]);
        granted.exits(0).says("does not cover web-1");
        fleet
            .drover_in("ada", &["run", "web-1", "--", "true"])
            .exits(3);
    }
}
