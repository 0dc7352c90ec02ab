use drover_proto::operations::Call;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::request::{Request, method_names};

/// For each method: its required parameters, and whether the protocol says that it mutates.
fn examples() -> Vec<(&'static str, Value, bool)> {
    let reads =
        ["capabilities", "documentation", "tabs.list", "tab.url", "tab.title", "tab.snapshot", "tab.screenshot"];
    let changes = ["tabs.new", "tabs.select", "tabs.close", "tab.back", "tab.forward", "tab.reload"];
    let mut all = vec![
        ("tab.goto", json!({"url": "http://a/"}), true),
        ("tab.click", json!({"ref": "r"}), true),
        ("tab.type", json!({"ref": "r", "text": ""}), true),
        ("page.press", json!({"key": "a"}), true),
        ("page.scroll", json!({"deltaY": -0.5}), true),
    ];
    all.extend(reads.map(|name| (name, json!({}), false)));
    all.extend(changes.map(|name| (name, json!({}), true)));
    all
}

fn envelope(method: &str, params: Value) -> Value {
    json!({"version": 1, "method": method, "tabId": "t", "params": params})
}

fn verdict(envelope: &Value) -> String {
    Request::check(envelope, None).map_or_else(|fault| fault.code().to_owned(), |_| "ok".to_owned())
}

#[test]
fn the_catalogue_the_schema_and_the_help_agree_on_every_method() {
    assert_eq!(examples().len(), method_names().len());
    for (method, params, mutates) in examples() {
        let request = envelope(method, params);
        assert_eq!(verdict(&request), "ok", "{method}");
        let call = Call::new("control", [("request".to_owned(), request)].into_iter().collect()).unwrap();
        assert_eq!(call.mutates(), mutates, "{method}");
        assert!(include_str!("documentation.txt").contains(&format!("\n{method} ")), "{method}");
    }
}

#[test]
fn errors_come_in_the_protocols_order() {
    let cases = [
        (json!({"version": 2, "method": "locator.click"}), "INVALID_ARGUMENTS"),
        (json!({"version": 1, "method": "locator.levitate"}), "INVALID_ARGUMENTS"),
        (json!({"version": 1, "method": "tab.goto"}), "INVALID_ARGUMENTS"),
        (json!({"version": 1, "method": "tabs.list", "params": null}), "INVALID_ARGUMENTS"),
        (json!({"version": 1, "method": "locator.click"}), "UNSUPPORTED"),
        (json!({"version": 1, "method": "tab.back", "params": {"timeoutMs": 0}}), "TAB_REQUIRED"),
        (json!({"version": 1, "method": "tabs.new"}), "ok"),
    ];
    for (request, code) in cases {
        assert_eq!(verdict(&request), code, "{request}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_unknown_key_is_refused_at_any_depth(example in select(examples()), key in "x\\PC{0,8}", nested: bool) {
        let mut request = envelope(example.0, example.1);
        *(if nested { &mut request["params"][&key] } else { &mut request[&key] }) = json!(1);
        prop_assert_eq!(verdict(&request), "INVALID_ARGUMENTS");
    }

    #[test]
    fn a_timeout_is_served_unsupported_or_invalid_by_its_range(
        edge in select(vec![0, 30_000, 120_000]), offset in -3..=3, whole: bool,
    ) {
        let ms: i32 = edge + offset;
        let expected = match ms {
            1..=30_000 if whole => "ok",
            0..=120_000 if whole => "UNSUPPORTED",
            _ => "INVALID_ARGUMENTS",
        };
        let given = f64::from(ms) + if whole { 0.0 } else { 0.5 };
        prop_assert_eq!(verdict(&envelope("tab.reload", json!({"timeoutMs": given}))), expected);
    }

    #[test]
    fn text_is_measured_as_javascript_does(narrow in 0..=60usize, wide in 0..=40usize) {
        let key = "é".repeat(narrow) + &"😀".repeat(wide);
        let expected = if (1..=100).contains(&(narrow + 2 * wide)) { "ok" } else { "INVALID_ARGUMENTS" };
        prop_assert_eq!(verdict(&envelope("page.press", json!({"key": key}))), expected);
    }
}
