use std::collections::BTreeSet;

use drover_proto::v1::Kind;

use super::*;
use crate::access;

fn call(name: &str, params: Value) -> Result<Call, Problem> {
    Call::new(name, params.as_object().unwrap().clone())
}

#[test]
fn what_this_version_does_not_know_is_unsupported() {
    assert_eq!(call("levitate", json!({})).unwrap_err().code, "unsupported");
    assert_eq!(
        call("run", json!({"argv": ["id"], "group": "adm"}))
            .unwrap_err()
            .code,
        "unsupported"
    );
}

#[test]
fn a_parameter_of_the_wrong_shape_is_named() {
    assert_eq!(
        call("run", json!({"argv": "id"})).unwrap_err().message,
        "`argv` must be a list of texts"
    );
}

#[test]
fn names_are_unique() {
    let names: BTreeSet<_> = all().map(|operation| operation.name).collect();
    assert_eq!(names.len(), all().count());
}

/// The lowest and the highest value of a shape.
fn extremes(param: &Param) -> [Value; 2] {
    match param.shape {
        Shape::Text if param.name == "address" => [json!("a:1"), json!("[::1]:65535")],
        Shape::Text => [json!("a"), json!("b")],
        Shape::Flag => [json!(false), json!(true)],
        Shape::Integer { min, max } => [json!(min), json!(max)],
        Shape::Number { min, max } => [json!(min), json!(max)],
        Shape::Choice(choices) => [json!(choices.first()), json!(choices.last())],
        Shape::TextList => [json!([]), json!(["a"])],
        Shape::Duration => [json!("1s"), json!("1h")],
        Shape::Object => [json!({}), json!({"a": 1})],
        Shape::Steps | Shape::Objects { .. } => [json!([]), json!([{"a": 1}])],
    }
}

/// Calls with only what is required, with every parameter at its lowest, and at its highest.
fn sample_calls(operation: &'static Operation) -> [Call; 3] {
    [(false, 0), (true, 0), (true, 1)].map(|(with_optional, extreme)| {
        let params = operation
            .params
            .iter()
            .filter(|param| param.required || with_optional)
            .map(|param| (param.name.to_owned(), extremes(param)[extreme].clone()));
        Call::checked(operation, params.collect()).unwrap()
    })
}

#[test]
fn whatever_passes_the_checks_is_read_as_its_type() {
    for call in all().flat_map(sample_calls) {
        let on_server = ServerOperation::from_call(&call).map(drop);
        let on_device = DeviceOperation::from_call(&call).map(drop);
        let (own, other) = match call.operation.kind {
            Kind::Device => (on_device, on_server),
            _ => (on_server, on_device),
        };
        assert_eq!(own, Ok(()), "{call:?}");
        assert_eq!(other.unwrap_err().code, "unsupported");
    }
}

#[test]
fn a_typed_call_has_its_defaults_and_the_wire_does_not() {
    let given = json!({"selector": "#name", "value": "Ada", "tabId": "t"});
    let call = browser::with_kelpie_matching(call("fill", given).unwrap());
    let Ok(BrowserMethod::Fill(fill)) = BrowserMethod::from_call(&call) else {
        panic!("it is not read as `fill`");
    };
    assert_eq!(fill.mode, browser::FillMode::Instant);
    assert_eq!((fill.delay, fill.page.timeout), (50, 2000));
    assert_eq!(fill.page.place.tab.tab_id.as_deref(), Some("t"));
    assert!(fill.element.matching.kelpie_matching);
    assert!(
        call.params
            .keys()
            .eq(["selector", "value", "tabId", "kelpie"])
    );
}

#[test]
fn a_server_knows_the_names_of_what_a_device_serves() {
    for operation in all() {
        let name = operation.name;
        let found = lookup_on_server(name)
            .map(|found| found.name)
            .map_err(|problem| problem.message);
        match operation.kind {
            Kind::Device => assert_eq!(
                found,
                Err(format!(
                    "`{name}` is for a device, and this node is a server"
                ))
            ),
            _ => assert_eq!(found, Ok(name)),
        }
    }
    assert_eq!(lookup_on_server("levitate").err(), lookup("levitate").err());
}

#[test]
fn what_is_hidden_is_a_parameter() {
    for operation in all() {
        for hidden in operation.hides {
            let name = match hidden {
                Hidden::Param(name) | Hidden::FromSummary(name) => name,
                Hidden::Typed(path) => path.split('/').next().unwrap(),
                Hidden::EnvSecrets => "env",
                Hidden::CookieValues => "cookies",
                Hidden::InSteps => "actions",
                Hidden::EnteredSecrets | Hidden::CookiesInResult | Hidden::TrafficInResult => {
                    continue;
                }
            };
            assert!(
                operation.params.named(name).is_some(),
                "{} {name}",
                operation.name
            );
        }
    }
}

fn rules_row(operation: &'static Operation) -> String {
    // A rule that depends on the parameters shows each of its outcomes.
    let outcomes = |rule: fn(&Call) -> String| {
        let mut outcomes = sample_calls(operation).each_ref().map(rule).to_vec();
        outcomes.dedup();
        outcomes.join(" or ")
    };
    let effect = outcomes(|call| if call.mutates() { "mutates" } else { "reads" }.to_owned());
    let permissions = outcomes(|call| {
        let classes: BTreeSet<_> = access::needs(call)
            .iter()
            .map(|need| need.class())
            .collect();
        classes
            .iter()
            .map(|class| class.name())
            .collect::<Vec<_>>()
            .join("+")
    });
    let scope = format!("{:?}", operation.model_scope);
    let hides: Vec<String> = operation
        .hides
        .iter()
        .map(|hidden| format!("{hidden:?}"))
        .collect();
    let row = format!(
        "{:27} {effect:16} {permissions:34} {scope:20} {}",
        operation.name,
        hides.join(", ")
    );
    format!("{}\n", row.trim_end())
}

/// A change to who may do what shows as a line of `rules.txt` in a review.
#[test]
fn the_reference_table_of_rules_is_current() {
    let heading = format!(
        "{:27} {:16} {:34} {:20} HIDES\n",
        "OPERATION", "EFFECT", "PERMISSIONS", "MODEL SCOPE"
    );
    let table = heading + &all().map(rules_row).collect::<String>();
    reference::assert_current("src/operations/rules.txt", &table);
}
