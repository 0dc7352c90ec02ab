//! A look whose answers are large and nearly all alike.

use super::run_measured;
use crate::harness::Servers;

const NODES: usize = 20;

#[test]
fn the_memory_for_a_look_follows_what_is_distinct() {
    let servers = Servers::start(NODES);
    let fleet = &servers.fleet;
    let first = fleet.drover(&["--json", "nodes"]).json()["nodes"][0]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    let look = |format: &[&str], selector: &str| {
        let (output, peak_mib) =
            run_measured(&mut fleet.cli(&[format, &["look", selector, "software"]].concat()));
        (output.exits(0), peak_mib)
    };

    let ((one, one_mib), (all, all_mib)) = (look(&[], &first), look(&[], "all"));
    assert!(
        one.stdout.lines().count() > 300,
        "this test needs a machine with hundreds of packages"
    );
    assert_eq!(all.stdout.lines().count(), one.stdout.lines().count());
    println!("as a table: {one_mib} MiB for 1 node, {all_mib} MiB for {NODES}");
    assert!(
        all_mib < one_mib + 5,
        "{one_mib} MiB for 1 node, {all_mib} MiB for {NODES}"
    );

    let ((one, one_mib), (all, all_mib)) = (look(&["--json"], &first), look(&["--json"], "all"));
    let (expected, document) = (one.result(), all.json());
    let results = document["results"].as_array().unwrap();
    assert!(
        results.len() == NODES
            && results
                .iter()
                .all(|result| result["value"] == expected["value"])
    );
    println!("as JSON: {one_mib} MiB for 1 node, {all_mib} MiB for {NODES}");
    assert!(
        all_mib < one_mib + 5,
        "{one_mib} MiB for 1 node, {all_mib} MiB for {NODES}"
    );
}
