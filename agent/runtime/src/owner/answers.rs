//! Carries out what a node's owner says about pairing.
//!
//! A device has two lists: the runtime's, of computers that are paired by their keys, and its
//! executor's, of Kelpie's clients. The owner sees them as one.

use drover_proto::v1::{Kind, Problem};
use serde_json::{Value, json};

use crate::{
    handle::NodeHandle,
    lan_audit::AuditAction,
    pairings::{Lasts, Pairings},
};

/// Answers with the requests and the clients as they then are, and with whom the request concerned.
/// What is not for the runtime goes to `executor`.
pub async fn answer_owner(
    node: &NodeHandle,
    request: Value,
    executor: impl Fn(Value) -> Result<Value, Problem>,
) -> Result<Value, Problem> {
    let Some(lan) = &node.lan else {
        return executor(request);
    };
    let pairings = &lan.pairings;
    let order = request["order"].as_str().unwrap_or_default();
    let id = request["id"].as_str().unwrap_or_default().trim();
    if pairings.kind != Kind::Device {
        let concerned = apply(node, pairings, order, id).await?;
        let mut answer = pairings.list();
        if let Some(concerned) = concerned {
            answer["concerned"] = concerned;
        }
        return Ok(answer);
    }

    let list_both =
        || Ok::<_, Problem>(merge(pairings.list(), executor(json!({"order": "list"}))?));
    let is_for_runtime = match order {
        "no" | "once" | "always" => {
            if id.is_empty() && !list_both()?["requests"][1].is_null() {
                return Err(Problem::invalid(
                    "several are asking; name one by its code, or its id from `drover pairing`",
                ));
            }
            pairings.has_request(id)
        }
        "revoke" => !id.is_empty() && pairings.has_pairing(id),
        _ => false,
    };
    let concerned = if is_for_runtime {
        apply(node, pairings, order, id).await?
    } else {
        executor(request.clone())?.get("concerned").cloned()
    };
    let mut answer = list_both()?;
    answer["concerned"] = concerned.into();
    Ok(answer)
}

/// Returns the computer that the order concerned, if it concerned one.
async fn apply(
    node: &NodeHandle,
    pairings: &Pairings,
    order: &str,
    id: &str,
) -> Result<Option<Value>, Problem> {
    let (client, action) = match order {
        "list" => return Ok(None),
        "no" => (pairings.decline(id)?, None),
        _ if id.is_empty() && pairings.kind != Kind::Device => {
            return Err(Problem::invalid(
                "add the code that `drover pair` shows, or to revoke, a name",
            ));
        }
        "once" => (
            pairings.approve(id, Lasts::UntilRestart)?,
            Some(AuditAction::Pair),
        ),
        "always" => (
            pairings.approve(id, Lasts::Always)?,
            Some(AuditAction::Pair),
        ),
        "revoke" => (pairings.revoke(id)?, Some(AuditAction::Unpair)),
        _ => {
            return Err(Problem::invalid(
                "this agent does not know that order; upgrade it",
            ));
        }
    };
    let concerned = client.describe();
    if let Some(action) = action {
        node.audit(action, client).await;
    }
    Ok(Some(concerned))
}

fn merge(mut listing: Value, mut more: Value) -> Value {
    for field in ["requests", "clients"] {
        if let (Value::Array(all), Value::Array(added)) = (&mut listing[field], more[field].take())
        {
            all.extend(added);
        }
    }
    listing
}
