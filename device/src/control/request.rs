//! Checks a browser-control v1 request, strictly and in the protocol's order.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{
    fault::{Fault, Result, code, quoted},
    job::Address,
    limits::DEFAULT_TIMEOUT,
};

/// The schema allows more, but a device takes no longer than a Kelpie client waits.
const MAX_SERVED_TIMEOUT_MS: f64 = 30_000.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    Capabilities,
    Documentation,
    ListTabs,
    NewTab,
    SelectTab,
    CloseTab,
    Goto,
    Back,
    Forward,
    Reload,
    Url,
    Title,
    Snapshot,
    Click,
    Type,
    Screenshot,
    Press,
    Scroll,
}

#[derive(Debug, Clone, Copy)]
enum Rule {
    /// Its length, in UTF-16 units as JavaScript counts.
    Text(usize, usize),
    Integer(f64, f64),
    Number(f64, f64),
    Flag,
    Choice(&'static [&'static str]),
    Object,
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
const DELTA: Rule = Rule::Number(-100_000.0, 100_000.0);
const SNAPSHOT: &[Field] =
    &[("maxElements", Rule::Integer(1.0, 1000.0), false), ("maxChars", Rule::Integer(256.0, 100_000.0), false)];
const SCREENSHOT: &[Field] = &[
    ("fullPage", Rule::Flag, false),
    ("format", Rule::Choice(&["png", "jpeg"]), false),
    ("quality", Rule::Integer(0.0, 100.0), false),
];

const METHODS: &[(&str, Method, &[Field])] = &[
    ("capabilities", Method::Capabilities, &[]),
    ("documentation", Method::Documentation, &[]),
    ("tabs.list", Method::ListTabs, &[]),
    ("tabs.new", Method::NewTab, &[("url", Rule::Text(0, 8192), false)]),
    ("tabs.select", Method::SelectTab, &[]),
    ("tabs.close", Method::CloseTab, &[]),
    ("tab.goto", Method::Goto, &[("url", Rule::Text(1, 8192), true), TIMEOUT]),
    ("tab.back", Method::Back, &[TIMEOUT]),
    ("tab.forward", Method::Forward, &[TIMEOUT]),
    ("tab.reload", Method::Reload, &[TIMEOUT]),
    ("tab.url", Method::Url, &[]),
    ("tab.title", Method::Title, &[]),
    ("tab.snapshot", Method::Snapshot, SNAPSHOT),
    ("tab.click", Method::Click, &[REF]),
    ("tab.type", Method::Type, &[REF, ("text", Rule::Text(0, 65_536), true)]),
    ("tab.screenshot", Method::Screenshot, SCREENSHOT),
    ("page.press", Method::Press, &[("key", Rule::Text(1, 100), true)]),
    ("page.scroll", Method::Scroll, &[("deltaX", DELTA, false), ("deltaY", DELTA, true)]),
];

/// The protocol knows these as `locator.*`, and no device serves them.
const LOCATORS: &[&str] = &[
    "click",
    "dblclick",
    "fill",
    "type",
    "press",
    "check",
    "uncheck",
    "selectOption",
    "innerText",
    "textContent",
    "getAttribute",
    "count",
    "isVisible",
    "isEnabled",
    "waitFor",
];

#[derive(Debug)]
pub struct Request {
    pub method: Method,
    pub address: Address,
    pub timeout: Duration,
    params: Map<String, Value>,
}

pub fn method_names() -> Vec<&'static str> {
    METHODS.iter().map(|(name, ..)| *name).collect()
}

impl Request {
    pub fn check(envelope: &Value, document: Option<&str>) -> Result<Self> {
        let fields = envelope.as_object().ok_or_else(|| invalid("the request must be a JSON object"))?;
        check_fields(fields, ENVELOPE)?;
        let name = envelope["method"].as_str().unwrap_or_default();
        let (_, method, rules) = METHODS.iter().find(|(known, ..)| *known == name).ok_or_else(|| unknown(name))?;
        let params = envelope["params"].as_object().cloned().unwrap_or_default();
        check_fields(&params, rules)?;
        let tab_id = envelope["tabId"].as_str().map(str::to_owned);
        if tab_id.is_none() && method.needs_tab() {
            return Err(Fault::declined(code::TAB_REQUIRED, format!("`{name}` needs a `tabId`; `tabs.list` has them")));
        }
        let address = Address { tab_id, document: document.map(str::to_owned) };
        Ok(Self { method: *method, address, timeout: served_timeout(&params)?, params })
    }

    /// A parameter, which has passed its rule if it is there.
    pub fn param<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.params.get(name)?).ok()
    }

    pub fn text(&self, name: &str) -> &str {
        self.params.get(name).and_then(Value::as_str).unwrap_or_default()
    }
}

impl Method {
    fn needs_tab(self) -> bool {
        !matches!(self, Self::Capabilities | Self::Documentation | Self::ListTabs | Self::NewTab)
    }
}

impl Rule {
    fn fits(self, value: &Value) -> bool {
        let within = |min, max| value.as_f64().filter(|number| (min..=max).contains(number));
        match self {
            Self::Text(min, max) => {
                value.as_str().is_some_and(|text| (min..=max).contains(&text.encode_utf16().count()))
            }
            Self::Integer(min, max) => within(min, max).is_some_and(|number| number.fract() == 0.0),
            Self::Number(min, max) => within(min, max).is_some(),
            Self::Flag => value.is_boolean(),
            Self::Choice(choices) => value.as_str().is_some_and(|text| choices.contains(&text)),
            Self::Object => value.is_object(),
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
        }
    }
}

fn check_fields(given: &Map<String, Value>, fields: &[Field]) -> Result<()> {
    if let Some(extra) = given.keys().find(|key| fields.iter().all(|(name, ..)| name != key)) {
        return Err(invalid(format!("the key {:?} has no meaning here; leave it out", quoted(extra))));
    }
    match fields.iter().find(|(name, rule, required)| given.get(*name).map_or(*required, |value| !rule.fits(value))) {
        Some((name, rule, _)) => Err(invalid(format!("`{name}` must be {}", rule.describe()))),
        None => Ok(()),
    }
}

fn served_timeout(params: &Map<String, Value>) -> Result<Duration> {
    match params.get("timeoutMs").and_then(Value::as_f64) {
        None => Ok(DEFAULT_TIMEOUT),
        Some(ms @ 1.0..=MAX_SERVED_TIMEOUT_MS) => Ok(Duration::from_millis(ms as u64)),
        Some(_) => {
            Err(Fault::declined(code::UNSUPPORTED, format!("give a `timeoutMs` from 1 to {MAX_SERVED_TIMEOUT_MS}")))
        }
    }
}

fn unknown(name: &str) -> Fault {
    if name.strip_prefix("locator.").is_some_and(|action| LOCATORS.contains(&action)) {
        return Fault::declined(code::UNSUPPORTED, "this device has no locators; use the refs of `tab.snapshot`");
    }
    invalid(format!("there is no method {name:?}; `capabilities` lists them"))
}

fn invalid(message: impl ToString) -> Fault {
    Fault::declined(code::INVALID_ARGUMENTS, message)
}
