//! The schema of Kelpie's browser-control protocol, version 1.

use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Map, Value, json};

use crate::operations::{Params, ParamsExt};

pub const VERSION: u8 = 1;

#[derive(Debug, Clone, Copy)]
enum Rule {
    /// The bounds are on its length, in UTF-16 units as JavaScript counts.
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

#[derive(Debug)]
struct Field {
    name: &'static str,
    rule: Rule,
    is_required: bool,
}

const fn required(name: &'static str, rule: Rule) -> Field {
    Field {
        name,
        rule,
        is_required: true,
    }
}

const fn optional(name: &'static str, rule: Rule) -> Field {
    Field {
        name,
        rule,
        is_required: false,
    }
}

struct ControlMethod {
    name: &'static str,
    mutates: bool,
    params: &'static [Field],
}

const fn reading(name: &'static str, params: &'static [Field]) -> ControlMethod {
    ControlMethod {
        name,
        mutates: false,
        params,
    }
}

const fn mutating(name: &'static str, params: &'static [Field]) -> ControlMethod {
    ControlMethod {
        name,
        mutates: true,
        params,
    }
}

const ENVELOPE: &[Field] = &[
    required("version", Rule::Integer(1.0, 1.0)),
    required("method", Rule::Text(1, 256)),
    optional("tabId", Rule::Text(1, 256)),
    optional("params", Rule::Object),
];
const TIMEOUT: Field = optional("timeoutMs", Rule::Integer(0.0, 120_000.0));
const REF: Field = required("ref", Rule::Text(1, 1024));
const TEXT: Field = required("text", Rule::Text(0, 65_536));
const KEY: Field = required("key", Rule::Text(1, 100));
const DELTA: Rule = Rule::Number(-100_000.0, 100_000.0);
const SNAPSHOT: &[Field] = &[
    optional("maxElements", Rule::Integer(1.0, 1000.0)),
    optional("maxChars", Rule::Integer(256.0, 100_000.0)),
];
const SCREENSHOT: &[Field] = &[
    optional("fullPage", Rule::Flag),
    optional("format", Rule::Choice(&["png", "jpeg"])),
    optional("quality", Rule::Integer(0.0, 100.0)),
];

const WORDS: Rule = Rule::Text(0, 4096);
const MATCHER: Rule = Rule::Either(&[
    WORDS,
    Rule::Fields(&[
        required("source", WORDS),
        optional("flags", Rule::Text(0, 8)),
    ]),
]);
const EXACT: Field = optional("exact", Rule::Flag);
const fn kind(names: &'static [&'static str]) -> Field {
    required("kind", Rule::Choice(names))
}
const STEP: Rule = Rule::Either(&[
    Rule::Fields(&[
        kind(&["role"]),
        required("role", Rule::Text(1, 256)),
        optional("name", MATCHER),
        EXACT,
    ]),
    Rule::Fields(&[
        kind(&["label", "text", "placeholder", "testId"]),
        required("value", MATCHER),
        EXACT,
    ]),
    Rule::Fields(&[kind(&["css", "frame"]), required("value", WORDS), EXACT]),
    Rule::Fields(&[
        kind(&["nth"]),
        required("index", Rule::Integer(-1.0, 100_000.0)),
    ]),
    Rule::Fields(&[
        kind(&["filter"]),
        optional("hasText", MATCHER),
        optional("visible", Rule::Flag),
    ]),
]);
const LOCATOR: Field = required("locator", Rule::List(&STEP, 1, 16));
const LOCATE: &[Field] = &[LOCATOR, TIMEOUT];
const CLICK: &[Field] = &[
    LOCATOR,
    TIMEOUT,
    optional("button", Rule::Choice(&["left", "right", "middle"])),
    optional(
        "modifiers",
        Rule::List(
            &Rule::Choice(&["Alt", "Control", "ControlOrMeta", "Meta", "Shift"]),
            0,
            5,
        ),
    ),
];
const OPTION: Rule = Rule::Either(&[
    WORDS,
    Rule::Fields(&[
        optional("value", WORDS),
        optional("label", WORDS),
        optional("index", Rule::Integer(0.0, 100_000.0)),
    ]),
]);
const STATES: Rule = Rule::Choice(&["attached", "detached", "visible", "hidden"]);

const METHODS: &[ControlMethod] = &[
    reading("capabilities", &[]),
    reading("documentation", &[]),
    reading("tabs.list", &[]),
    mutating("tabs.new", &[optional("url", Rule::Text(0, 8192))]),
    mutating("tabs.select", &[]),
    mutating("tabs.close", &[]),
    mutating("tab.goto", &[required("url", Rule::Text(1, 8192)), TIMEOUT]),
    mutating("tab.back", &[TIMEOUT]),
    mutating("tab.forward", &[TIMEOUT]),
    mutating("tab.reload", &[TIMEOUT]),
    reading("tab.url", &[]),
    reading("tab.title", &[]),
    reading("tab.snapshot", SNAPSHOT),
    mutating("tab.click", &[REF]),
    mutating("tab.type", &[REF, TEXT]),
    reading("tab.screenshot", SCREENSHOT),
    mutating("page.press", &[KEY]),
    mutating(
        "page.scroll",
        &[optional("deltaX", DELTA), required("deltaY", DELTA)],
    ),
    mutating("locator.click", CLICK),
    mutating("locator.dblclick", CLICK),
    mutating(
        "locator.fill",
        &[LOCATOR, TIMEOUT, required("value", Rule::Text(0, 65_536))],
    ),
    mutating("locator.type", &[LOCATOR, TIMEOUT, TEXT]),
    mutating("locator.press", &[LOCATOR, TIMEOUT, KEY]),
    mutating("locator.check", LOCATE),
    mutating("locator.uncheck", LOCATE),
    mutating(
        "locator.selectOption",
        &[
            LOCATOR,
            TIMEOUT,
            required(
                "value",
                Rule::Either(&[OPTION, Rule::List(&OPTION, 0, 100)]),
            ),
        ],
    ),
    reading("locator.innerText", LOCATE),
    reading("locator.textContent", LOCATE),
    reading(
        "locator.getAttribute",
        &[LOCATOR, TIMEOUT, required("name", Rule::Text(1, 256))],
    ),
    reading("locator.count", LOCATE),
    reading("locator.isVisible", LOCATE),
    reading("locator.isEnabled", LOCATE),
    reading(
        "locator.waitFor",
        &[LOCATOR, TIMEOUT, optional("state", STATES)],
    ),
];
const METHODS_WITHOUT_TAB: [&str; 4] = ["capabilities", "documentation", "tabs.list", "tabs.new"];

/// A request that fits the schema.
#[derive(Debug, Clone)]
pub struct Request {
    pub method: &'static str,
    pub tab_id: Option<String>,
    pub params: Map<String, Value>,
}

pub fn method_names() -> Vec<&'static str> {
    METHODS.iter().map(|method| method.name).collect()
}

/// Any name but that of a known read counts as a mutation.
pub(super) fn mutates(params: &Params) -> bool {
    let method = params
        .get("request")
        .and_then(|request| request.get("method"))
        .and_then(Value::as_str);
    method.and_then(find).is_none_or(|method| method.mutates)
}

fn find(name: &str) -> Option<&'static ControlMethod> {
    METHODS.iter().find(|method| method.name == name)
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
        let Some(Value::Object(envelope)) = call.get("request") else {
            return Err(invalid("the request must be a JSON object"));
        };
        check_fields(envelope, ENVELOPE)?;
        let name = envelope.text("method");
        let Some(method) = find(name) else {
            return Err(invalid(format!(
                "there is no method {name:?}; `capabilities` lists them"
            )));
        };
        let params = match envelope.get("params") {
            Some(Value::Object(params)) => params.clone(),
            _ => Params::new(),
        };
        check_fields(&params, method.params)?;
        let tab_id = call.get("tabId").or(envelope.get("tabId"));
        let request = Self {
            method: method.name,
            tab_id: tab_id.and_then(Value::as_str).map(str::to_owned),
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
        !METHODS_WITHOUT_TAB.contains(&self.method)
    }

    /// Gives the request as it is sent to another device.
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
        .find(|key| fields.iter().all(|field| field.name != *key))
    {
        return Err(invalid(format!(
            "the key {:?} has no meaning here; leave it out",
            format!("{extra:.100}")
        )));
    }
    for field in fields {
        let is_wrong = match given.get(field.name) {
            Some(value) => !field.rule.fits(value),
            None => field.is_required,
        };
        if is_wrong {
            return Err(invalid(format!(
                "`{}` must be {}",
                field.name,
                field.rule.describe()
            )));
        }
    }
    Ok(())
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
