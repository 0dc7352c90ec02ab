use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

const PLAN: &str = "nodes: web-*
batch: 50%
steps:
  - name: site
    write: /etc/site
    mode: 0640
    content: |
      no
      {{secret:db}}
  - package: nginx curl
  - service: nginx
    action: reload
    if_changed: site
  - reboot
";

fn parse(text: &str) -> Result<Plan, String> {
    Plan::parse(text, &|name| Err(format!("cannot use {name}")))
        .map_err(|error| format!("{}: {}", error.line, error.why))
}

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let plan = parse(PLAN).unwrap();
    assert_eq!(
        json!(plan.change.steps),
        json!([
            {"step": "write", "name": "site", "path": "/etc/site", "mode": "0640", "content": "no\n{{secret:db}}\n"},
            {"step": "package", "packages": ["nginx", "curl"]},
            {"step": "service", "service": "nginx", "action": "reload", "if_changed": ["site"]},
            {"step": "reboot"},
        ])
    );
    let shouting = PLAN
        .replace("steps", "Steps")
        .replace("reload", "RELOAD")
        .replace("if_changed", "If-Changed");
    for saved in [
        format!("\u{feff}{}", PLAN.replace('\n', "\r\n")),
        format!("\n---\n{PLAN}\n\n"),
        shouting,
    ] {
        assert_eq!(parse(&saved).unwrap(), plan);
    }
}

#[test]
fn a_mistake_is_named_by_its_line_and_field() {
    for (from, to, expected) in [
        ("0640", "0999", "6: `mode`"),
        ("mode:", "mod:", "6: `write` has no field `mod`"),
        ("/etc/site", "etc/site", "5: `path`"),
        ("/etc/site", "{{node}}", "5: a value that starts with {{"),
        (
            "action: reload",
            "action: bounce",
            "12: `action` must be one of",
        ),
        ("    action: reload\n", "", "11: `action` is required"),
        ("if_changed: site", "if_changed: sight", "13: `if_changed`"),
        ("  - service", "    service", "10: this step is both"),
        ("- package", "- packet", "10: `packet` is no kind of step"),
        ("mode: 0640", "name: again", "6: `name` is given twice"),
        ("mode: 0640", "from: missing", "6: `from`: cannot use"),
        ("50%", "half", "2: `batch`"),
        ("web-*", "\"\"", "1: `nodes`"),
        ("batch: 50%", "version: 2", "2: `version`"),
        ("    mode", "\tmode", "5: from here on it is not YAML"),
    ] {
        let error = parse(&PLAN.replacen(from, to, 1)).unwrap_err();
        assert!(error.starts_with(expected), "{to}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back_as_itself(content in prop_oneof![any::<String>(), "([a:# \t\"'~|-]{0,4}(\n|\r\n|\u{85}|\u{feff}|null)?){0,5}"]) {
        let steps = json!([{"step": "write", "path": "/a", "content": content}, {"step": "reboot"}]);
        let document = json!({"rollback": true, "generate": ["a"], "steps": steps});
        for text in [to_yaml(document.as_object().unwrap()), document.to_string()] {
            prop_assert_eq!(&json!(parse(&text).unwrap().change.steps), &steps, "{}", text);
        }
    }

    #[test]
    fn no_damage_to_a_plan_panics(at in 0..PLAN.len(), cut in 0..6usize, noise in "[-:\\[\\]{}&*!|>%\n \"a]{0,4}") {
        let damaged = format!("{}{noise}{}", &PLAN[..at], &PLAN[(at + cut).min(PLAN.len())..]);
        prop_assert!(parse(&damaged).map_or_else(|error| error.contains(": "), |plan| plan.change.validate().is_ok()));
    }
}
