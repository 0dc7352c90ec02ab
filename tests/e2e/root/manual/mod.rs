//! The tutorial and the guides, typed into real terminals.
//!
//! A page's `console` blocks are its script. A line such as `web-1$ uptime` is typed into the
//! terminal `web-1`, and the screen must then show the lines that follow it. A block that comes
//! after "Save this as `NAME`" is written to that file. `transcript` says what may differ.

mod guides;
mod page;
mod production;
mod reader;
mod transcript;

use std::fs;

use reader::Reader;

use super::rig::Machine;
use crate::harness::binary;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn every_guide_has_a_test_and_no_command_outside_its_script() {
    let tests = [include_str!("guides.rs"), include_str!("production.rs")].concat();
    for guide in fs::read_dir(format!("{ROOT}/docs/guides")).unwrap() {
        let name = format!("docs/guides/{}", guide.unwrap().file_name().display());
        assert!(tests.contains(&format!("Reader::of(\"{name}\"")), "{name}");
        assert!(!page::steps(&name).is_empty());
    }
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn the_tutorial_and_the_readme_show_what_happens() {
    for page in ["docs/start.md", "README.md"] {
        let machine = Machine::new();
        // This stands for the checkout, with a build that is there already.
        let checkout = machine.path("ada/drover");
        fs::create_dir_all(checkout.join("target")).unwrap();
        let built = binary("drover").parent().unwrap().to_owned();
        std::os::unix::fs::symlink(&built, checkout.join("target/quickstart")).unwrap();
        std::os::unix::fs::symlink(format!("{ROOT}/deploy"), checkout.join("deploy")).unwrap();
        machine.sh("ip link add name eth0 up type bridge; ip link add name wire master eth0 up type veth peer name end; ip link set end up; ip address add 192.168.1.20/24 dev eth0");

        let mut reader = Reader::of(page);
        for name in ["", "first"] {
            reader.open_laptop(name, &machine, "ada");
            reader.prepare(
                name,
                &format!("cd drover; export DROVER_BIN='{}'", built.display()),
            );
        }
        reader.alias(
            &built.canonicalize().unwrap().display().to_string(),
            "/home/ada/drover/target/quickstart",
        );
        if page == "README.md" {
            reader.start("first", "./deploy/quickstart", "Ctrl-C here stops it");
        }
        reader.finish();
    }
}
