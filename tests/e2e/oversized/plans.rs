//! Plans and job bodies that would take gigabytes to parse.

use std::{fs, time::Instant};

use bytes::Bytes;
use drover_proto::{
    header, ids,
    limits::MAX_FILE_BYTES,
    v1::{
        Body, PlanText, SubmitRequest, WriteUpRequest, operator_client::OperatorClient,
        plans_client::PlansClient,
    },
};
use drover_transport::Transport;
use prost::Message;
use tonic::Request;

use super::{Growth, assert_small, run_measured, strangers::connect};
use crate::harness::Fleet;

const TOO_MANY_TOKENS: &str = "more than 100000 keys, values and separators";

/// Each plan with its name, and what its refusal says. Most have 16 MB.
fn oversized_plans() -> Vec<(&'static str, String, &'static str)> {
    let items = "a,".repeat(8_000_000);
    let alias_levels: String = (1..30)
        .map(|n| format!("k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(9)))
        .collect();
    vec![
        (
            "a long list",
            format!("steps: [{items}]"),
            "a change has 1 to 200 steps",
        ),
        (
            "a long list that could be a key",
            format!("[{items}]"),
            TOO_MANY_TOKENS,
        ),
        (
            "a long list in JSON",
            format!("{{\"steps\": [{items}]}}"),
            TOO_MANY_TOKENS,
        ),
        (
            "many lines",
            "- a\n".repeat(4_000_000),
            "a change has 1 to 200 steps",
        ),
        (
            "many short lists",
            format!("- [{}]\n", "a,".repeat(900)).repeat(9000),
            TOO_MANY_TOKENS,
        ),
        (
            "many empty documents",
            "---\n".repeat(4_000_000),
            TOO_MANY_TOKENS,
        ),
        ("deep brackets", "[".repeat(16_000_000), "it is not YAML"),
        ("deep dashes", "- ".repeat(8_000_000), "nested too deeply"),
        (
            "aliases",
            format!("k0: &k0 [a]\n{alias_levels}"),
            "takes no aliases",
        ),
        (
            "many packages",
            format!("- package: {}", "a ".repeat(1_000_000)),
            "packages",
        ),
        (
            "one file 200 times",
            "- {write: /a, from: big}\n".repeat(200),
            "line 2: `from`: with this file the change is",
        ),
    ]
}

fn signed<T>(fleet: &Fleet, message: T) -> Request<T> {
    let stored: serde_json::Value = fleet.read("home/sign-ins.json").parse().unwrap();
    let mut request = Request::new(message);
    header::set_bearer(
        &mut request,
        stored["relays"][fleet.url()]["tokens"]["access_token"]
            .as_str()
            .unwrap(),
    );
    request
}

#[test]
fn the_cli_refuses_a_plan_as_soon_as_it_passes_a_limit() {
    let fleet = Fleet::start();
    let apply = |plan: &str| run_measured(&mut fleet.cli(&["apply", "all", plan]));
    let (_, usual_mib) = apply(&fleet.plan("- a"));
    fs::write(fleet.path("big"), vec![b'x'; MAX_FILE_BYTES]).unwrap();
    for (what, yaml, refusal) in oversized_plans() {
        let plan = fleet.plan(&yaml);
        let began = Instant::now();
        let (output, peak_mib) = apply(&plan);
        output.exits(2).says(refusal);
        assert_small(what, peak_mib.saturating_sub(usual_mib), began);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_relay_refuses_a_plan_or_a_job_as_soon_as_it_passes_a_limit() {
    let fleet = Fleet::start();
    for (what, yaml, refusal) in oversized_plans() {
        let files = yaml
            .contains("from: big")
            .then(|| ("big".to_owned(), Bytes::from(vec![b'x'; MAX_FILE_BYTES])));
        let plan = PlanText {
            name: "plan".into(),
            text: yaml.into(),
            files: files.into_iter().collect(),
        };
        // A new connection each time shows that a large first call gets past the limits on
        // strangers.
        let mut client = PlansClient::new(connect(&fleet, Transport::Tcp).await);
        let growth = Growth::of(&fleet.relay);
        let status = client.read_plan(signed(&fleet, plan)).await.unwrap_err();
        assert!(status.message().contains(refusal), "{what}: {status}");
        growth.assert_small(what);
    }

    let mut client = PlansClient::new(connect(&fleet, Transport::Tcp).await);
    let jobs = WriteUpRequest {
        jobs: vec![String::new(); 3_000_000],
        ..WriteUpRequest::default()
    };
    let growth = Growth::of(&fleet.relay);
    let status = client.export(signed(&fleet, jobs)).await.unwrap_err();
    assert!(
        status.message().contains("at most 300000 items"),
        "{status}"
    );
    growth.assert_small("a message with millions of items");

    let body = Body {
        operation: "change".into(),
        params: format!("{{\"steps\":[{}0]}}", "0,".repeat(4_000_000)),
    };
    let job = SubmitRequest {
        job: ids::Id::Job.generate(),
        selector: "all".into(),
        body: body.encode_to_vec().into(),
        ..SubmitRequest::default()
    };
    let mut client = OperatorClient::new(connect(&fleet, Transport::Quic).await);
    let growth = Growth::of(&fleet.relay);
    let status = client.submit(signed(&fleet, job)).await.unwrap_err();
    assert!(
        status.message().contains("more than 100000 values"),
        "{status}"
    );
    growth.assert_small("a job with millions of values");
}
