//! Tests that need root: firewalls, full disks, wrong clocks, other users and systemd.
//!
//! All of that is set up inside namespaces that the test makes, with no route out of them.

mod rig;

mod addresses;
mod by_hand;
mod cgroups;
mod clocks;
mod daemons;
mod disks;
mod facts;
mod files;
mod firewalls;
mod foresight;
mod interruptions;
mod kills;
mod lan;
mod lockout;
mod manual;
mod newcomer;
mod on_call;
mod other_systems;
mod packages;
mod proxies;
mod services;
mod systemd;
mod true_reports;
mod undo;
mod users;
mod validators;
mod wordpress;
