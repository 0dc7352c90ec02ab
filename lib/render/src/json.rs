//! The JSON that programs rely on. Fields may be added; none is ever renamed or removed.

use std::path::Path;

use data_encoding::BASE64;
use drover_proto::{
    facts::{Fact, NodeFacts},
    time::iso,
    v1::{Captured, Job, Node, NodeResult, Problem, Review, Rollout, Secret, rollout::Stage},
};
use serde_json::{Value, json};

use crate::board::open_review;

pub fn problem(problem: &Problem) -> Value {
    json!({ "code": problem.code, "message": problem.message })
}

pub fn node(node: &Node) -> Value {
    let unless_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let lease = (node.leased_until_unix_ms > 0)
        .then(|| json!({"by": node.leased_by, "until": iso(node.leased_until_unix_ms)}));
    let facts = NodeFacts::of(node);
    let word = |fact| facts.words(fact).into_iter().next();
    json!({
        "id": node.id,
        "name": node.name,
        "kind": node.kind().name(),
        "state": node.state().name(),
        "transport": unless_empty(&node.transport),
        "labels": node.labels,
        "platform": node.platform,
        "os": node.os,
        "os_version": word(Fact::OsVersion),
        "addresses": facts.words(Fact::Address),
        "linked_from": word(Fact::LinkedFrom),
        "kernel": word(Fact::Kernel),
        "arch": word(Fact::Arch),
        "cores": facts.amount(Fact::Cores),
        "memory_bytes": facts.amount(Fact::Memory),
        "uptime_seconds": facts.uptime_ms.map(|ms| ms / 1000),
        "reboot_required": facts.machine.map(|machine| machine.reboot_required),
        "version": node.version,
        "access": if node.read_only { "read-only" } else { "full" },
        "owner": unless_empty(&node.owner),
        "last_seen": iso(node.last_seen_unix_ms),
        "lease": lease,
        "notes": node.notes.iter().map(problem).collect::<Vec<_>>(),
    })
}

pub fn job(job: &Job) -> Value {
    json!({
        "job": job.id,
        "operator": job.operator,
        "selector": job.selector,
        "summary": job.summary,
        "created": iso(job.created_unix_ms),
        "finished": job.finished_unix_ms.map(iso),
        "cancelled": job.cancelled,
        "paused": is_paused(job),
        "nodes": job.nodes,
        "outcomes": job.outcomes,
        "undone_by": job.undone_by.keys().collect::<Vec<_>>(),
        "rollout": job.rollout.as_ref().map(rollout),
        "review": job.review.as_ref().map(review),
    })
}

/// A job that waits for a review is held too, but nobody has paused it.
fn is_paused(job: &Job) -> bool {
    let is_held = job.paused && job.finished_unix_ms.is_none();
    is_held && open_review(job).is_none()
        || job
            .rollout
            .as_ref()
            .is_some_and(|rollout| rollout.stage() == Stage::Paused)
}

pub fn review(review: &Review) -> Value {
    json!({
        "policies": review.policies,
        "proposed_by_model": review.proposed,
        "digest": review.digest,
        "approver": Some(&review.approver).filter(|name| !name.is_empty()),
    })
}

pub fn rollout(rollout: &Rollout) -> Value {
    json!({
        "stage": rollout.stage().name(),
        "dry_run": rollout.consent.is_some_and(|consent| consent.dry_run),
        "protected": rollout.protected,
        "round": rollout.round + 1,
        "approver": Some(&rollout.approver).filter(|name| !name.is_empty()),
        "lapses": Some(rollout.lapses_unix_ms).filter(|ms| *ms > 0).map(iso),
        "halted": rollout.halted.as_ref().map(problem),
        "verified_from": rollout.devices.values().collect::<Vec<_>>(),
    })
}

pub fn secret(secret: &Secret) -> Value {
    json!({
        "name": secret.name,
        "selector": secret.selector,
        "id": secret.id,
        "nodes": secret.nodes,
        "fallback_nodes": secret.fallback_nodes,
        "set_by": secret.set_by,
        "set": iso(secret.set_unix_ms),
        "generated": secret.generated,
    })
}

/// Fields that do not apply are left out.
pub fn result(result: &NodeResult, file: Option<&Path>) -> Value {
    let report = result.report.clone().unwrap_or_default();
    let mut fields = json!({
        "node": result.node,
        "node_id": result.node_id,
        "outcome": report.outcome().name(),
    });
    if let Some(stdout) = &report.stdout {
        fields["exit_code"] = report.exit_code.into();
        add_stream(&mut fields, "stdout", stdout);
        add_stream(
            &mut fields,
            "stderr",
            &report.stderr.clone().unwrap_or_default(),
        );
        fields["truncated"] = report.is_truncated().into();
    }
    if let Some(signal) = report.signal {
        fields["signal"] = signal.into();
    }
    if let Some(value) = report.whole_value() {
        fields["value"] = value;
    }
    if let Some(file) = file {
        fields["file"] = file.to_string_lossy().into();
    }
    if let Some(error) = &report.error {
        fields["error"] = problem(error);
    }
    if !report.phase.is_empty() {
        fields["phase"] = report.phase.as_str().into();
    }
    if !result.undone_by.is_empty() {
        fields["undone_by"] = result.undone_by.as_str().into();
    }
    if result.late {
        fields["late"] = true.into();
    }
    if report.duration_ms > 0 || report.stdout.is_some() {
        fields["duration_ms"] = report.duration_ms.into();
    }
    fields
}

fn add_stream(fields: &mut Value, name: &str, captured: &Captured) {
    let bytes = [&captured.head[..], &captured.tail].concat();
    fields[name] = String::from_utf8_lossy(&bytes).into();
    if std::str::from_utf8(&bytes).is_err() {
        fields[format!("{name}_base64")] = BASE64.encode(&bytes).into();
    }
    if captured.omitted > 0 {
        fields[format!("{name}_cut")] =
            json!({ "at": captured.head.len(), "bytes": captured.omitted });
    }
}
