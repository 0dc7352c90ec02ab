//! An operator's rules for a tab's requests.

use drover_engine::{HeldRequest, MockResponse};
use serde::Deserialize;
use serde_json::{Map, Value};
use wildmatch::WildMatch;

/// What becomes of the requests whose address fits a pattern.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    pub pattern: String,
    action: Action,
    #[serde(default)]
    mock_response: Mock,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Action {
    Block,
    Mock,
    Allow,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
struct Mock {
    status: Option<u16>,
    headers: Map<String, Value>,
    body: Value,
}

impl Rule {
    /// Answers one address with an empty page that may do nothing.
    pub fn empty_page(address: &str) -> Self {
        let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
        let headers = Map::from_iter([
            ("content-type".to_owned(), "text/html; charset=utf-8".into()),
            ("content-security-policy".to_owned(), policy.into()),
        ]);
        Self {
            pattern: address.to_owned(),
            action: Action::Mock,
            mock_response: Mock {
                headers,
                ..Mock::default()
            },
        }
    }

    /// A browser would leave a request hanging on an answer that it cannot send.
    pub fn check(&self) -> Result<(), &'static str> {
        let mock = &self.mock_response;
        if mock
            .status
            .is_some_and(|status| !(200..600).contains(&status))
        {
            return Err("a mock's status must be from 200 to 599");
        }
        for (name, value) in &mock.headers {
            if name.parse::<http::HeaderName>().is_err()
                || text_of(value).parse::<http::HeaderValue>().is_err()
            {
                return Err("a mock has a header that HTTP does not allow");
            }
        }
        Ok(())
    }

    pub fn fits(&self, address: &str) -> bool {
        WildMatch::new(&self.pattern).matches(address)
    }

    /// Returns the log's word for what the rule does to a request, unless it lets the request go
    /// on.
    pub fn effect(&self) -> Option<&'static str> {
        match self.action {
            Action::Allow => None,
            Action::Block => Some("blocked"),
            Action::Mock => Some("mocked"),
        }
    }

    /// Ends a request under a rule that has an [effect](Self::effect).
    pub fn settle(&self, request: Box<dyn HeldRequest>) {
        match self.action {
            Action::Mock => request.answer(self.mock_response.to_response()),
            Action::Block | Action::Allow => request.block(),
        }
    }
}

impl Mock {
    fn to_response(&self) -> MockResponse {
        let header = |(name, value): (&String, &Value)| (name.clone(), text_of(value));
        MockResponse {
            status: self.status.unwrap_or(200),
            headers: self.headers.iter().map(header).collect(),
            body: text_of(&self.body),
        }
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
