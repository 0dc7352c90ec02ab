//! Which command a call becomes. An app drops its link over anything that it does not know, so all
//! else is refused here.

use drover_ops::operations::{
    Call,
    browser::{ACTIVE_TAB, control},
};
use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Value, json};

const LEGACY: &str = "browser.control";
const CONTROL: &str = "browser.control.v1";
const PRESENT: &str = "browser.present.v1";
const EXTRACT: &str = "page.extract";

/// The browser methods that have a command on this link.
pub const METHODS: [&str; 21] = [
    "back",
    "click",
    "close-tab",
    "control",
    "extract",
    "fill",
    "find-button",
    "find-element",
    "find-link",
    "forward",
    "get-current-url",
    "get-page-text",
    "get-tabs",
    "navigate",
    "new-tab",
    "present",
    "press-key",
    "reload",
    "screenshot",
    "scroll",
    "switch-tab",
];
const CONTROL_METHODS: &[&str] = &[
    "capabilities",
    "documentation",
    "tabs.list",
    "tabs.new",
    "tabs.select",
    "tabs.close",
    "tab.goto",
    "tab.snapshot",
    "tab.screenshot",
    "tab.click",
    "tab.type",
    "page.press",
    "page.scroll",
];
const MAX_URL_BYTES: usize = 8000;
const MAX_SELECTOR_UNITS: usize = 2000;
const MAX_TEXT_UNITS: usize = 12_000;
const MAX_SCROLL: f64 = 10_000.0;

pub struct Command {
    pub operation: &'static str,
    pub input: Value,
    /// The tab that it must be pinned to, if it is bound to one.
    pub tab: Option<String>,
    document: Option<String>,
}

/// A tab, and the document that it shows.
pub struct Pin {
    pub tab_id: String,
    pub version: String,
}

fn unsupported(why: impl std::fmt::Display) -> Problem {
    Problem::new(ErrorCode::Unsupported, why)
}

fn request(method: &str, params: Value) -> Value {
    json!({"request": {"version": control::VERSION, "method": method, "params": params}})
}

impl Command {
    /// Asks for the tabs and their pins.
    pub fn listing(capabilities: &[String]) -> Self {
        let is_legacy = capabilities.iter().any(|own| own == LEGACY);
        let (operation, input) = if is_legacy {
            ("tabs", json!({}))
        } else {
            ("control", request("tabs.list", json!({})))
        };
        Self {
            operation,
            input,
            tab: None,
            document: None,
        }
    }

    pub fn of(call: &Call, capabilities: &[String], platform: &str) -> Result<Self, Problem> {
        let name = call.operation.name;
        let Translation {
            operation,
            input,
            takes,
            tab,
        } = translate(call, capabilities)?;
        check_served(name, operation, &input, capabilities, platform)?;
        let is_served = |key: &&String| {
            takes.contains(&key.as_str())
                || ["tabId", "document", "timeout"].contains(&key.as_str())
        };
        if let Some(extra) = call.params.keys().find(|key| !is_served(key)) {
            return Err(unsupported(format!(
                "over its account link the app's `{name}` has no `{extra}`; leave it out"
            )));
        }
        let tab =
            tab.filter(|_| !["get-tabs", "get-current-url", "new-tab", "present"].contains(&name));
        let document = call
            .params
            .get("document")
            .and_then(Value::as_str)
            .map(str::to_owned);
        Ok(Self {
            operation,
            input,
            tab,
            document,
        })
    }

    /// Finds the command's tab in what [`Self::listing`] gave.
    pub fn pin(&self, listing: &Value) -> Result<Pin, Problem> {
        let tabs = super::results::tabs(listing);
        let wanted = self.tab.as_deref().unwrap_or_default();
        let is_wanted = |tab: &&Value| match &self.document {
            Some(document) => {
                tab["document"] == *document && (wanted == ACTIVE_TAB || tab["id"] == wanted)
            }
            None => {
                tab["id"] == wanted
                    || wanted.eq_ignore_ascii_case(ACTIVE_TAB) && tab["active"] == true
            }
        };
        let text = |value: &Value| {
            value
                .as_str()
                .filter(|text| (1..=256).contains(&text.len()))
                .map(str::to_owned)
        };
        let pin = tabs.iter().find(is_wanted).and_then(|tab| {
            Some(Pin {
                tab_id: text(&tab["id"])?,
                version: text(&tab["document"])?,
            })
        });
        pin.ok_or_else(|| match self.document {
            Some(_) => Problem::new(
                ErrorCode::BrowserStaleDocument,
                "the document that this job is pinned to is gone; look at the page again",
            ),
            None => Problem::new(
                ErrorCode::BrowserTabNotFound,
                "the app has no such tab with a loaded page; `get-tabs` lists them",
            ),
        })
    }

    /// The frame's own fields. Those of an unbound command are there, and null.
    pub fn fields(&self, pin: Option<&Pin>) -> Value {
        let mut input = self.input.clone();
        if let (Some(pin), "control") = (pin, self.operation) {
            input["request"]["tabId"] = pin.tab_id.as_str().into();
        }
        let (tab_id, version) = pin.map(|pin| (&pin.tab_id, &pin.version)).unzip();
        json!({"operation": self.operation, "tabId": tab_id, "tabVersion": version, "input": input})
    }
}

/// What a call becomes, before anybody has asked whether the app serves that.
struct Translation {
    operation: &'static str,
    input: Value,
    /// The parameters of the call that it has taken up.
    takes: &'static [&'static str],
    tab: Option<String>,
}

fn translate(call: &Call, capabilities: &[String]) -> Result<Translation, Problem> {
    let name = call.operation.name;
    let has = |capability: &str| capabilities.iter().any(|own| own == capability);
    let text = |key: &str| call.params.get(key).and_then(Value::as_str);
    let mut tab = Some(text("tabId").unwrap_or(ACTIVE_TAB).to_owned());
    let (operation, input, takes): (_, _, &'static [&'static str]) = match name {
        "control" => {
            let checked = control::Request::check(&call.params)?;
            tab = checked.tab_id.clone().filter(|_| checked.needs_tab());
            (
                "control",
                request(checked.method, checked.params.into()),
                &["request"],
            )
        }
        "navigate" if has(LEGACY) => ("navigate", json!({"url": address(text("url"))?}), &["url"]),
        "navigate" => (
            "control",
            request("tab.goto", json!({"url": address(text("url"))?})),
            &["url"],
        ),
        "new-tab" if has(LEGACY) => ("open", json!({"url": address(text("url"))?}), &["url"]),
        "new-tab" => (
            "control",
            request("tabs.new", json!({"url": address(text("url"))?})),
            &["url"],
        ),
        "back" | "forward" | "reload" => (name, json!({}), &[]),
        "get-tabs" | "get-current-url" => {
            let listing = Command::listing(capabilities);
            (listing.operation, listing.input, &[])
        }
        "switch-tab" => ("control", request("tabs.select", json!({})), &[]),
        "close-tab" => ("control", request("tabs.close", json!({})), &[]),
        "press-key" => (
            "control",
            request("page.press", json!({"key": bounded(text("key"), 1, 100)?})),
            &["key"],
        ),
        "click" => (
            "click",
            json!({"selector": bounded(text("selector"), 1, MAX_SELECTOR_UNITS)?}),
            &["selector"],
        ),
        "fill" => {
            let selector = bounded(text("selector"), 1, MAX_SELECTOR_UNITS)?;
            (
                "type",
                json!({"selector": selector, "text": bounded(text("value"), 0, MAX_TEXT_UNITS)?}),
                &["selector", "value"],
            )
        }
        "scroll" => {
            let [x, y] = ["deltaX", "deltaY"]
                .map(|key| call.params.get(key).and_then(Value::as_f64).unwrap_or(0.0));
            if x.abs().max(y.abs()) > MAX_SCROLL {
                return Err(unsupported(format!(
                    "the app scrolls at most {MAX_SCROLL} pixels at a time"
                )));
            }
            (
                "scroll",
                json!({"deltaX": x as i64, "deltaY": y as i64}),
                &["deltaX", "deltaY"],
            )
        }
        "screenshot" if has(CONTROL) => ("control", request("tab.screenshot", json!({})), &[]),
        "screenshot" => ("snapshot", json!({"includeScreenshot": true}), &[]),
        "get-page-text" => ("snapshot", json!({}), &[]),
        "find-element" | "find-button" | "find-link" => ("snapshot", json!({}), &["text"]),
        "present" => ("present", json!({}), &[]),
        "extract" => {
            let limit = call
                .params
                .get("maxOutputCharacters")
                .cloned()
                .unwrap_or(4000.into());
            let input = json!({"question": bounded(text("question"), 1, 2000)?, "maxOutputCharacters": limit});
            ("extract", input, &["question", "maxOutputCharacters"])
        }
        _ => {
            return Err(unsupported(format!(
                "Kelpie's account link has nothing like `{name}`; bridge the app over its LAN \
                     instead"
            )));
        }
    };
    Ok(Translation {
        operation,
        input,
        takes,
        tab,
    })
}

/// `name` is that of the call which the operation and its input stand for.
fn check_served(
    name: &str,
    operation: &str,
    input: &Value,
    capabilities: &[String],
    platform: &str,
) -> Result<(), Problem> {
    let has = |capability: &str| capabilities.iter().any(|own| own == capability);
    let needs = match operation {
        "control" => CONTROL,
        "present" => PRESENT,
        "extract" => EXTRACT,
        _ => LEGACY,
    };
    let method = input["request"]["method"].as_str();
    let is_apple = ["ios", "macos"].contains(&platform);
    if !has(needs)
        || method.is_some_and(|method| {
            !CONTROL_METHODS.contains(&method) || is_apple && method == "page.press"
        })
    {
        return Err(unsupported(format!(
            "this app does not serve `{}` over its account link",
            method.unwrap_or(name)
        )));
    }
    Ok(())
}

fn address(url: Option<&str>) -> Result<&str, Problem> {
    let is_plain = |url: &url::Url| {
        ["http", "https"].contains(&url.scheme())
            && url.username().is_empty()
            && url.password().is_none()
    };
    let fits = |url: &&str| {
        url.len() <= MAX_URL_BYTES && url::Url::parse(url).is_ok_and(|url| is_plain(&url))
    };
    url.filter(fits).ok_or_else(|| {
        Problem::new(
            ErrorCode::BrowserInvalidUrl,
            "give a `url` that starts with http:// or https:// and has no password",
        )
    })
}

fn bounded(text: Option<&str>, min: usize, max: usize) -> Result<&str, Problem> {
    let fits = |text: &&str| (min..=max).contains(&text.encode_utf16().count());
    text.filter(fits).ok_or_else(|| {
        Problem::new(
            ErrorCode::BrowserInvalidParams,
            format!("the app takes {min} to {max} characters there"),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_listed_methods_are_those_that_have_a_command() {
        for operation in drover_ops::operations::browser::methods() {
            let call = Call {
                operation,
                params: Default::default(),
            };
            let has_none =
                translate(&call, &[]).is_err_and(|why| why.message.contains("nothing like"));
            assert_eq!(
                METHODS.contains(&operation.name),
                !has_none,
                "{}",
                operation.name
            );
        }
    }
}
