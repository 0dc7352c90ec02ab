//! Reads what `apt-get --simulate` prints.

use drover_proto::v1::Problem;

use crate::{packages::Simulation, program::Finished};

/// Reads `Inst NAME [OLD] (NEW …)`, `Remv NAME [OLD]`, `Conf NAME (NEW …)` and the lists of
/// what is left out.
pub(crate) fn parse(printed: &str) -> Simulation {
    let mut simulation = Simulation::default();
    let mut unpacked = Vec::new();
    let bare = |word: &str| word.trim_matches(['[', ']', '(', ')']).to_owned();
    for line in printed.lines() {
        match line.split(' ').collect::<Vec<_>>().as_slice() {
            ["Inst", name, old, new, ..] if old.starts_with('[') => {
                unpacked.push(*name);
                simulation.upgraded.push((bare(name), bare(old), bare(new)));
            }
            ["Inst", name, new, ..] => {
                unpacked.push(*name);
                simulation.added.push((bare(name), bare(new)));
            }
            ["Conf", name, ..] if !unpacked.contains(name) => simulation.finished.push(bare(name)),
            ["Remv" | "Purg", name, ..] => simulation.removed.push(bare(name)),
            _ => {}
        }
    }
    for heading in [
        "The following packages have been kept back:",
        "The following upgrades have been deferred due to phasing:",
    ] {
        simulation.kept_back.extend(listed_under(printed, heading));
    }
    simulation.added.sort();
    simulation.upgraded.sort();
    simulation.removed.sort();
    simulation.finished.sort();
    simulation
}

/// Says why a simulation failed. `list_held` is asked only if held packages may be the cause.
pub(crate) fn explain_refusal(
    ran: &Finished,
    list_held: impl FnOnce() -> Result<Vec<String>, Problem>,
) -> Result<String, Problem> {
    let held = listed_under(&ran.stdout, "The following held packages will be changed:").join(" ");
    if !held.is_empty() {
        return Ok(format!(
            "{held} is held, so apt will not change it; release it first with `apt-mark unhold \
             {held}`"
        ));
    }
    let unmet = listed_under(
        &ran.stdout,
        "The following packages have unmet dependencies:",
    )
    .join(" ");
    if unmet.is_empty() {
        return Ok(format!("apt-get: {}", ran.error_summary()));
    }
    let mut why = format!("apt cannot meet these dependencies: {unmet}");
    let held = list_held()?.join(" ");
    if !held.is_empty() {
        why += &format!("; these packages are held: {held}");
    }
    Ok(why)
}

/// The words in the indented lines that follow `heading`.
fn listed_under(printed: &str, heading: &str) -> Vec<String> {
    let after = printed.lines().skip_while(|line| *line != heading).skip(1);
    after
        .take_while(|line| line.starts_with(' '))
        .flat_map(str::split_whitespace)
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_simulation_tells_additions_upgrades_removals_and_what_is_left_out_apart() {
        let printed = "The following packages have been kept back:\n  held one\n  more\nThe \
                       following packages will be upgraded:\n  lib\nRemv old [1.0] \
                       [dependant:amd64 ]\nInst lib [1:2-1] (1:2-2 Debian:12/stable \
                       [amd64])\nInst new (3.0 Debian:12/stable [all]) []\nConf new (3.0 \
                       Debian:12/stable [all])\nConf half (1 Debian:12/stable [all])\n";
        let expected = Simulation {
            added: vec![("new".into(), "3.0".into())],
            upgraded: vec![("lib".into(), "1:2-1".into(), "1:2-2".into())],
            removed: vec!["old".into()],
            finished: vec!["half".into()],
            kept_back: vec!["held".into(), "one".into(), "more".into()],
        };
        assert_eq!(parse(printed), expected);
    }
}
