//! Puts a simulation into words for a preview.

use drover_platform::packages::{PackageManager, Simulation};
use drover_proto::v1::Problem;

pub(crate) fn diff(simulation: &Simulation) -> String {
    let mut diff = String::new();
    for name in &simulation.removed {
        diff += &format!("-{name}\n");
    }
    for (name, old, new) in &simulation.upgraded {
        diff += &format!("~{name} {old} → {new}\n");
    }
    for name in &simulation.finished {
        diff += &format!("~{name} half set up → installed\n");
    }
    for (name, version) in &simulation.added {
        diff += &format!("+{name} {version}\n");
    }
    diff
}

/// Only an addition can be taken back, since an old version may no longer be had.
pub(crate) fn irreversible_part(simulation: &Simulation) -> Option<String> {
    let upgraded: Vec<String> = simulation.upgraded_names().cloned().collect();
    let mut parts = Vec::new();
    for (what, names) in [
        ("the removal of", &simulation.removed),
        ("the upgrade of", &upgraded),
        ("the setting up of", &simulation.finished),
    ] {
        if !names.is_empty() {
            parts.push(format!("{what} {}", names.join(" ")));
        }
    }
    (!parts.is_empty()).then(|| parts.join(", and "))
}

/// Gives a note for each reason why the manager leaves a newer version out.
pub(crate) fn left_out(
    packages: &dyn PackageManager,
    simulation: &Simulation,
) -> Result<Vec<String>, Problem> {
    if simulation.kept_back.is_empty() {
        return Ok(Vec::new());
    }
    let terms = packages.terms();
    let holds = packages.held()?;
    let (held, others): (Vec<String>, Vec<String>) = simulation
        .kept_back
        .iter()
        .cloned()
        .partition(|name| holds.contains(name));
    let mut notes = Vec::new();
    if !held.is_empty() {
        notes.push(format!(
            "held, and so not upgraded: {}; `{}` releases a package",
            held.join(" "),
            terms.unhold_command
        ));
    }
    if !others.is_empty() {
        notes.push(format!(
            "kept back by {}: {}; upgrade one by name to see what it needs",
            terms.name,
            others.join(" ")
        ));
    }
    Ok(notes)
}
