//! What must hold of each parser, whatever it is given. The fuzzer and the tests share these
//! checks.

mod http3;
mod journal;

use drover_kelpie::reply;
use drover_ops::{
    change::Change,
    operations::{Call, browser::control::Request},
    selector::{Candidate, Selector, fold_names},
};
use drover_proto::{
    join::ApiToken,
    names::{check_name, coerce},
    v1::{JoinToken, Outcome},
};
use drover_render::plan::{Plan, to_yaml};
use prost::Message;
use serde_json::{Value, json};

/// Panics at a fault. True if the parser took the input.
pub type Check = fn(&[u8]) -> bool;

/// Each has a folder of that name in `inputs`.
pub const PARSERS: [(&str, Check); 7] = [
    ("selector", selector),
    ("token", token),
    ("journal", journal::check),
    ("plan", plan),
    ("call", call),
    ("kelpie", kelpie),
    ("http3", http3::check),
];

struct Named<'a>(&'a str);

impl Candidate for Named<'_> {
    fn id(&self) -> &str {
        ""
    }

    fn name(&self) -> &str {
        self.0
    }

    fn label(&self, key: &str) -> Option<&str> {
        (key == "env").then_some("prod")
    }
}

/// A selector, and then a name on each line. Letter case never matters, and folded names pick just
/// themselves.
fn selector(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let (written, names) = text.split_once('\n').unwrap_or((&text, ""));
    let names: Vec<String> = names
        .lines()
        .map(coerce)
        .filter(|name| check_name(name).is_ok())
        .collect();
    let picks = |written: &str| {
        let selector: Selector = written.parse().ok()?;
        Some(
            names
                .iter()
                .map(|name| selector.matches(&Named(name)))
                .collect::<Vec<bool>>(),
        )
    };
    assert_eq!(picks(written), picks(&written.to_ascii_uppercase()));
    if let half @ [_, ..] = &names[..names.len() / 2] {
        let folded = fold_names(half.iter().map(String::as_str));
        let among = names
            .iter()
            .map(|name| half.iter().any(|it| it.eq_ignore_ascii_case(name)));
        assert_eq!(picks(&folded), Some(among.collect()), "{folded}");
    }
    picks(written).is_some()
}

/// Text never reads as both kinds of token. The checksum would keep a fuzzer out, so the input is
/// also tried as a body.
fn token(input: &[u8]) -> bool {
    if let Ok(token) = JoinToken::decode(input) {
        assert!(token.to_string().parse::<ApiToken>().is_err());
        assert_eq!(token.to_string().parse(), Ok(token));
    }
    let text = String::from_utf8_lossy(input);
    let kinds = [
        text.parse::<JoinToken>().is_ok(),
        text.parse::<ApiToken>().is_ok(),
    ];
    assert_ne!(kinds, [true, true]);
    kinds.contains(&true)
}

/// A plan that the CLI takes is the same change to a node, and the same once exported and read
/// again.
fn plan(input: &[u8]) -> bool {
    let read =
        |bytes: &[u8]| Plan::read("plan", bytes, &|name| Ok(name.as_bytes().to_vec().into()));
    let Ok(Plan { change, .. }) = read(input) else {
        return false;
    };
    let sent = change
        .to_call()
        .and_then(|call| call.encode())
        .expect("a plan can be sent");
    let received = Call::decode(&sent)
        .and_then(|call| Change::parse(&call))
        .expect("a node takes the plan");
    assert_eq!(received, change);
    let exported = to_yaml(json!(change).as_object().expect("a change is an object"));
    assert_eq!(
        read(exported.as_bytes()).map(|plan| plan.change),
        Ok(change),
        "{exported}"
    );
    true
}

/// A job's body. What the relay authorised and audited is what a node reads.
fn call(input: &[u8]) -> bool {
    let Ok(call) = Call::decode(input) else {
        return false;
    };
    let again = call
        .encode()
        .and_then(|bytes| Call::decode(&bytes))
        .expect("a call can be sent on");
    assert_eq!(
        (again.operation.name, again.mutates()),
        (call.operation.name, call.mutates())
    );
    assert_eq!(again.audit_summary(), call.audit_summary());
    if call.is_change() {
        assert_eq!(Change::parse(&again), Change::parse(&call));
    }
    true
}

/// One of Kelpie's frames, read as an app's reply and as a control request.
fn kelpie(input: &[u8]) -> bool {
    let Ok(frame) = serde_json::from_slice::<Value>(input) else {
        return false;
    };
    let has_failed = frame["success"] == false || frame["ok"] == false;
    assert_eq!(
        reply::read(frame.clone(), true).outcome() == Outcome::Succeeded,
        !has_failed
    );
    assert_ne!(
        reply::read(frame.clone(), false).outcome(),
        Outcome::Succeeded
    );

    let check =
        |request: Value| Request::check(&[("request".to_owned(), request)].into_iter().collect());
    if let Ok(request) = check(frame) {
        let passed_on = check(request.envelope()).expect("another device takes the request");
        assert_eq!(
            (passed_on.method, passed_on.params),
            (request.method, request.params)
        );
    }
    true
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    /// Those named `refused-…` must be refused, and the others taken.
    #[test]
    fn every_kept_input_passes_its_check() {
        for (name, check) in super::PARSERS {
            let folder = fs::read_dir(
                Path::new(env!("CARGO_MANIFEST_DIR"))
                    .join("inputs")
                    .join(name),
            )
            .unwrap();
            for file in folder.map(Result::unwrap) {
                let is_refused = file.file_name().to_string_lossy().starts_with("refused-");
                assert_eq!(
                    check(&fs::read(file.path()).unwrap()),
                    !is_refused,
                    "{}",
                    file.path().display()
                );
            }
        }
    }
}
