//! The schema of Kelpie's browser-control protocol, version 1.

use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Map, Value, json};

use crate::operations::Params;

pub const VERSION: u8 = 1;

#[derive(Debug, Clone, Copy)]
enum Rule {
    /// Its length, in UTF-16 units as JavaScript counts.
    Text(usize, usize),
    Integer(f64, f64),
    Number(f64, f64),
    Flag,
    Choice(&'static [&'static str]),
    Object,
    Fields(&'static [Field]),
    List(&'static Rule, usize, usize),
    Either(&'static [Rule]),
}

/// A key, its rule, and whether it is required.
type Field = (&'static str, Rule, bool);

const ENVELOPE: &[Field] = &[
    ("version", Rule::Integer(1.0, 1.0), true),
    ("method", Rule::Text(1, 256), true),
    ("tabId", Rule::Text(1, 256), false),
    ("params", Rule::Object, false),
];
const TIMEOUT: Field = ("timeoutMs", Rule::Integer(0.0, 120_000.0), false);
const REF: Field = ("ref", Rule::Text(1, 1024), true);
const TEXT: Field = ("text", Rule::Text(0, 65_536), true);
const KEY: Field = ("key", Rule::Text(1, 100), true);
const DELTA: Rule = Rule::Number(-100_000.0, 100_000.0);
const SNAPSHOT: &[Field] = &[
    ("maxElements", Rule::Integer(1.0, 1000.0), false),
    ("maxChars", Rule::Integer(256.0, 100_000.0), false),
];
const SCREENSHOT: &[Field] = &[
    ("fullPage", Rule::Flag, false),
    ("format", Rule::Choice(&["png", "jpeg"]), false),
    ("quality", Rule::Integer(0.0, 100.0), false),
];

const WORDS: Rule = Rule::Text(0, 4096);
const MATCHER: Rule = Rule::Either(&[
    WORDS,
    Rule::Fields(&[("source", WORDS, true), ("flags", Rule::Text(0, 8), false)]),
]);
const EXACT: Field = ("exact", Rule::Flag, false);
const fn kind(names: &'static [&'static str]) -> Field {
    ("kind", Rule::Choice(names), true)
}
const STEP: Rule = Rule::Either(&[
    Rule::Fields(&[
        kind(&["role"]),
        ("role", Rule::Text(1, 256), true),
        ("name", MATCHER, false),
        EXACT,
    ]),
    Rule::Fields(&[
        kind(&["label", "text", "placeholder", "testId"]),
        ("value", MATCHER, true),
        EXACT,
    ]),
    Rule::Fields(&[kind(&["css", "frame"]), ("value", WORDS, true), EXACT]),
    Rule::Fields(&[
        kind(&["nth"]),
        ("index", Rule::Integer(-1.0, 100_000.0), true),
    ]),
    Rule::Fields(&[
        kind(&["filter"]),
        ("hasText", MATCHER, false),
        ("visible", Rule::Flag, false),
    ]),
]);
const LOCATOR: Field = ("locator", Rule::List(&STEP, 1, 16), true);
const LOCATE: &[Field] = &[LOCATOR, TIMEOUT];
const CLICK: &[Field] = &[
    LOCATOR,
    TIMEOUT,
    ("button", Rule::Choice(&["left", "right", "middle"]), false),
    (
        "modifiers",
        Rule::List(
            &Rule::Choice(&["Alt", "Control", "ControlOrMeta", "Meta", "Shift"]),
            0,
            5,
        ),
        false,
    ),
];
const OPTION: Rule = Rule::Either(&[
    WORDS,
    Rule::Fields(&[
        ("value", WORDS, false),
        ("label", WORDS, false),
        ("index", Rule::Integer(0.0, 100_000.0), false),
    ]),
]);
const STATES: Rule = Rule::Choice(&["attached", "detached", "visible", "hidden"]);

/// Each method, whether it mutates, and its parameters. The first four need no tab.
const METHODS: &[(&str, bool, &[Field])] = &[
    ("capabilities", false, &[]),
    ("documentation", false, &[]),
    ("tabs.list", false, &[]),
    ("tabs.new", true, &[("url", Rule::Text(0, 8192), false)]),
    ("tabs.select", true, &[]),
    ("tabs.close", true, &[]),
    (
        "tab.goto",
        true,
        &[("url", Rule::Text(1, 8192), true), TIMEOUT],
    ),
    ("tab.back", true, &[TIMEOUT]),
    ("tab.forward", true, &[TIMEOUT]),
    ("tab.reload", true, &[TIMEOUT]),
    ("tab.url", false, &[]),
    ("tab.title", false, &[]),
    ("tab.snapshot", false, SNAPSHOT),
    ("tab.click", true, &[REF]),
    ("tab.type", true, &[REF, TEXT]),
    ("tab.screenshot", false, SCREENSHOT),
    ("page.press", true, &[KEY]),
    (
        "page.scroll",
        true,
        &[("deltaX", DELTA, false), ("deltaY", DELTA, true)],
    ),
    ("locator.click", true, CLICK),
    ("locator.dblclick", true, CLICK),
    (
        "locator.fill",
        true,
        &[LOCATOR, TIMEOUT, ("value", Rule::Text(0, 65_536), true)],
    ),
    ("locator.type", true, &[LOCATOR, TIMEOUT, TEXT]),
    ("locator.press", true, &[LOCATOR, TIMEOUT, KEY]),
    ("locator.check", true, LOCATE),
    ("locator.uncheck", true, LOCATE),
    (
        "locator.selectOption",
        true,
        &[
            LOCATOR,
            TIMEOUT,
            (
                "value",
                Rule::Either(&[OPTION, Rule::List(&OPTION, 0, 100)]),
                true,
            ),
        ],
    ),
    ("locator.innerText", false, LOCATE),
    ("locator.textContent", false, LOCATE),
    (
        "locator.getAttribute",
        false,
        &[LOCATOR, TIMEOUT, ("name", Rule::Text(1, 256), true)],
    ),
    ("locator.count", false, LOCATE),
    ("locator.isVisible", false, LOCATE),
    ("locator.isEnabled", false, LOCATE),
    (
        "locator.waitFor",
        false,
        &[LOCATOR, TIMEOUT, ("state", STATES, false)],
    ),
];
const UNBOUND: usize = 4;

/// A request that fits the schema.
#[derive(Debug, Clone)]
pub struct Request {
    pub method: &'static str,
    pub tab_id: Option<String>,
    pub params: Map<String, Value>,
}

pub fn method_names() -> Vec<&'static str> {
    METHODS.iter().map(|(name, ..)| *name).collect()
}

/// Any name but that of a known read counts as a mutation.
pub(super) fn mutates(params: &Params) -> bool {
    let method = params
        .get("request")
        .and_then(|request| request.get("method"))
        .and_then(Value::as_str);
    !METHODS
        .iter()
        .any(|(name, mutates, _)| Some(*name) == method && !mutates)
}

pub fn success(value: Value) -> Value {
    // Inside the macro, the value would be copied whole.
    let mut reply = json!({"version": VERSION, "ok": true});
    reply["value"] = value;
    reply
}

pub fn failure(code: ErrorCode, message: &str, may_have_completed: bool) -> Value {
    let error = json!({"code": code, "message": message, "mayHaveCompleted": may_have_completed});
    json!({"version": VERSION, "ok": false, "error": error})
}

impl Request {
    /// Checks the parameters of a `control` call, strictly and in the protocol's order.
    pub fn check(call: &Params) -> Result<Self, Problem> {
        let envelope = call.get("request").unwrap_or(&Value::Null);
        check_fields(
            envelope
                .as_object()
                .ok_or_else(|| invalid("the request must be a JSON object"))?,
            ENVELOPE,
        )?;
        let name = envelope["method"].as_str().unwrap_or_default();
        let unknown = || {
            invalid(format!(
                "there is no method {name:?}; `capabilities` lists them"
            ))
        };
        let (method, _, rules) = METHODS
            .iter()
            .find(|(known, ..)| *known == name)
            .ok_or_else(unknown)?;
        let params = envelope["params"].as_object().cloned().unwrap_or_default();
        check_fields(&params, rules)?;
        let tab_id = call
            .get("tabId")
            .unwrap_or(&envelope["tabId"])
            .as_str()
            .map(str::to_owned);
        let request = Self {
            method,
            tab_id,
            params,
        };
        if request.tab_id.is_none() && request.needs_tab() {
            return Err(Problem::new(
                ErrorCode::BrowserTabRequired,
                format!("`{name}` needs a `tabId`; `--tab active` will do"),
            ));
        }
        Ok(request)
    }

    pub fn needs_tab(&self) -> bool {
        METHODS[..UNBOUND]
            .iter()
            .all(|(name, ..)| *name != self.method)
    }

    /// As it is sent to another device.
    pub fn envelope(&self) -> Value {
        let mut envelope =
            json!({"version": VERSION, "method": self.method, "params": self.params});
        if let Some(tab) = self.tab_id.as_ref().filter(|_| self.needs_tab()) {
            envelope["tabId"] = tab.as_str().into();
        }
        envelope
    }
}

impl Rule {
    fn fits(self, value: &Value) -> bool {
        let within = |min, max| value.as_f64().filter(|number| (min..=max).contains(number));
        match self {
            Self::Text(min, max) => value
                .as_str()
                .is_some_and(|text| (min..=max).contains(&text.encode_utf16().count())),
            Self::Integer(min, max) => within(min, max).is_some_and(|number| number.fract() == 0.0),
            Self::Number(min, max) => within(min, max).is_some(),
            Self::Flag => value.is_boolean(),
            Self::Choice(choices) => value.as_str().is_some_and(|text| choices.contains(&text)),
            Self::Object => value.is_object(),
            Self::Fields(fields) => value
                .as_object()
                .is_some_and(|given| check_fields(given, fields).is_ok()),
            Self::List(rule, min, max) => value.as_array().is_some_and(|items| {
                (min..=max).contains(&items.len()) && items.iter().all(|item| rule.fits(item))
            }),
            Self::Either(rules) => rules.iter().any(|rule| rule.fits(value)),
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Text(min, max) => format!("text of {min} to {max} characters"),
            Self::Integer(min, max) if min == max => min.to_string(),
            Self::Integer(min, max) => format!("a whole number from {min} to {max}"),
            Self::Number(min, max) => format!("a number from {min} to {max}"),
            Self::Flag => "true or false".to_owned(),
            Self::Choice(choices) => choices.join(" or "),
            Self::Object => "an object".to_owned(),
            Self::List(rule, min, max) => {
                format!("a list of {min} to {max} items, each {}", rule.describe())
            }
            Self::Fields(_) | Self::Either(_) => "in a form that `documentation` shows".to_owned(),
        }
    }
}

fn check_fields(given: &Map<String, Value>, fields: &[Field]) -> Result<(), Problem> {
    if let Some(extra) = given
        .keys()
        .find(|key| fields.iter().all(|(name, ..)| name != key))
    {
        return Err(invalid(format!(
            "the key {:?} has no meaning here; leave it out",
            format!("{extra:.100}")
        )));
    }
    match fields.iter().find(|(name, rule, required)| {
        given
            .get(*name)
            .map_or(*required, |value| !rule.fits(value))
    }) {
        Some((name, rule, _)) => Err(invalid(format!("`{name}` must be {}", rule.describe()))),
        None => Ok(()),
    }
}

fn invalid(message: impl std::fmt::Display) -> Problem {
    Problem::new(ErrorCode::BrowserInvalidArguments, message)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn call(request: Value) -> Params {
        Params::from_iter([("request".to_owned(), request)])
    }

    fn verdict(request: Value) -> String {
        Request::check(&call(request)).map_or_else(|problem| problem.code, |_| "ok".to_owned())
    }

    fn envelope(method: &str, params: Value) -> Value {
        json!({"version": 1, "method": method, "tabId": "t", "params": params})
    }

    #[test]
    fn a_request_mutates_unless_its_method_is_a_known_read() {
        assert!(!mutates(&call(json!({"method": "tab.snapshot"}))));
        for request in [
            json!({"method": "tab.click"}),
            json!({"method": "tab.levitate"}),
            json!({}),
        ] {
            assert!(mutates(&call(request)));
        }
    }

    #[test]
    fn errors_come_in_the_protocols_order() {
        let cases = [
            (
                json!({"version": 2, "method": "tabs.list"}),
                "INVALID_ARGUMENTS",
            ),
            (
                json!({"version": 1, "method": "locator.levitate"}),
                "INVALID_ARGUMENTS",
            ),
            (
                json!({"version": 1, "method": "tab.goto"}),
                "INVALID_ARGUMENTS",
            ),
            (
                json!({"version": 1, "method": "tabs.list", "params": null}),
                "INVALID_ARGUMENTS",
            ),
            (
                envelope("locator.count", json!({"locator": []})),
                "INVALID_ARGUMENTS",
            ),
            (
                json!({"version": 1, "method": "tab.back", "params": {"timeoutMs": 0}}),
                "TAB_REQUIRED",
            ),
            (json!({"version": 1, "method": "tabs.new"}), "ok"),
        ];
        for (request, code) in cases {
            assert_eq!(verdict(request.clone()), code, "{request}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_unknown_key_is_refused_at_any_depth(
            place in select(vec!["", "/params", "/params/locator/0", "/params/locator/0/name"]), key in "x\\PC{0,8}",
        ) {
            let step = json!({"kind": "role", "role": "button", "name": {"source": "a", "flags": "i"}});
            let mut request = envelope("locator.click", json!({"locator": [step]}));
            prop_assert_eq!(verdict(request.clone()), "ok");
            request.pointer_mut(place).unwrap()[&key] = json!(1);
            prop_assert_eq!(verdict(request), "INVALID_ARGUMENTS");
        }

        #[test]
        fn text_is_measured_as_javascript_does(narrow in 0..=60usize, wide in 0..=40usize) {
            let key = "é".repeat(narrow) + &"😀".repeat(wide);
            let expected = if (1..=100).contains(&(narrow + 2 * wide)) { "ok" } else { "INVALID_ARGUMENTS" };
            prop_assert_eq!(verdict(envelope("page.press", json!({"key": key}))), expected);
        }
    }
}
