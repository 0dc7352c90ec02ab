//! Scripts, by DevTools' `Runtime` domain. A realm is what that calls an execution context.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::Deserialize;
use serde_json::{Value, json};

use super::cdp::{self, Session};
use crate::{
    error::{Error, Result},
    event::FileChooser,
    pending::Pending,
    script::{Evaluated, FunctionCall, Handle, Realm},
};

pub const ISOLATED_WORLD: &str = "drover";

pub struct ExecutionContext {
    pub session: Session,
    pub unique_id: String,
}

pub struct InterceptedChooser {
    session: Session,
    takes_several: bool,
    frame_id: Value,
    backend_node_id: Value,
}

struct RemoteHandle {
    session: Session,
    object_id: String,
    /// An object in a group is released with that group, and any other by itself.
    group: Option<ObjectGroup>,
}

/// The page keeps what an evaluation has returned or thrown until this is dropped.
struct ObjectGroup {
    session: Session,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Completion {
    result: RemoteObject,
    exception_details: Option<ExceptionDetails>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RemoteObject {
    #[serde(default)]
    value: Value,
    unserializable_value: Option<String>,
    description: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    subtype: Option<String>,
    object_id: Option<String>,
}

#[derive(Deserialize)]
struct ExceptionDetails {
    text: String,
    exception: Option<RemoteObject>,
}

#[derive(Deserialize)]
struct ResolvedNode {
    object: ResolvedObject,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResolvedObject {
    object_id: String,
}

impl Completion {
    fn returned(self) -> Result<RemoteObject> {
        let Some(details) = self.exception_details else {
            return Ok(self.result);
        };
        Err(Error::ScriptThrew(match details.exception {
            Some(thrown) => thrown
                .description
                .unwrap_or_else(|| thrown.value.to_string()),
            None => details.text,
        }))
    }
}

/// Adds a call to the parameters that say where it is to run. Its arguments may be whole files, so
/// they are moved and not copied.
fn call_params(mut params: Value, call: FunctionCall) -> Value {
    let wrap = |argument| Value::from_iter([("value", argument)]);
    params["functionDeclaration"] = call.declaration.into();
    params["arguments"] = call.arguments.into_iter().map(wrap).collect();
    params["awaitPromise"] = true.into();
    params
}

fn call_for_value(session: &Session, place: Value, call: FunctionCall) -> Pending<Value> {
    let mut params = call_params(place, call);
    params["returnByValue"] = true.into();
    let completion = session.call::<Completion>("Runtime.callFunctionOn", params);
    Pending::new(async move { Ok::<_, Error>(completion.await?.returned()?.value) })
}

impl Realm for ExecutionContext {
    fn id(&self) -> &str {
        &self.unique_id
    }

    fn call(&self, call: FunctionCall) -> Pending<Value> {
        let place = json!({"uniqueContextId": self.unique_id});
        call_for_value(&self.session, place, call)
    }

    fn call_for_node(&self, call: FunctionCall) -> Pending<Option<Box<dyn Handle>>> {
        let params = call_params(json!({"uniqueContextId": self.unique_id}), call);
        let session = self.session.clone();
        let read = move |Completion { result, .. }| {
            // Any other object is released as its handle is dropped.
            let handle = RemoteHandle::boxed(session, result.object_id?, None);
            (result.subtype.as_deref() == Some("node")).then_some(handle)
        };
        self.session.request("Runtime.callFunctionOn", params, read)
    }

    fn evaluate(&self, expression: &str) -> Pending<Evaluated> {
        let group = ObjectGroup::new(self.session.clone());
        let params = json!({
            "expression": expression, "uniqueContextId": self.unique_id, "objectGroup": group.name,
            "awaitPromise": true, "userGesture": true,
        });
        let completion = self.session.call::<Completion>("Runtime.evaluate", params);
        Pending::new(async move { Ok::<_, Error>(evaluated(completion.await?.returned()?, group)) })
    }
}

fn evaluated(remote: RemoteObject, group: ObjectGroup) -> Evaluated {
    match (remote.kind.as_str(), remote.unserializable_value) {
        ("function", _) => Evaluated::Function,
        ("undefined", _) => Evaluated::Undefined,
        ("bigint", Some(digits)) => Evaluated::BigInt(digits.trim_end_matches('n').to_owned()),
        (_, Some(number)) if number == "-0" => Evaluated::Json(0.into()),
        (_, Some(number)) => Evaluated::NonFinite(number),
        (_, None) => match remote.object_id {
            Some(id) => {
                Evaluated::Object(RemoteHandle::boxed(group.session.clone(), id, Some(group)))
            }
            None => Evaluated::Json(remote.value),
        },
    }
}

impl ObjectGroup {
    fn new(session: Session) -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let name = format!("drover-{}", LAST.fetch_add(1, Ordering::Relaxed));
        Self { session, name }
    }
}

impl Drop for ObjectGroup {
    fn drop(&mut self) {
        let params = json!({"objectGroup": self.name});
        self.session.send("Runtime.releaseObjectGroup", params);
    }
}

impl RemoteHandle {
    fn boxed(session: Session, object_id: String, group: Option<ObjectGroup>) -> Box<dyn Handle> {
        Box::new(Self {
            session,
            object_id,
            group,
        })
    }

    fn params(&self) -> Value {
        json!({"objectId": self.object_id})
    }
}

impl Handle for RemoteHandle {
    fn call(&self, call: FunctionCall) -> Pending<Value> {
        call_for_value(&self.session, self.params(), call)
    }

    fn content_frame(&self) -> Pending<Option<String>> {
        let read = |answer: Value| answer["node"]["frameId"].as_str().map(str::to_owned);
        self.session
            .request("DOM.describeNode", self.params(), read)
    }

    fn has_closed_shadow_root(&self) -> Pending<bool> {
        let read = |answer: Value| answer["node"]["shadowRoots"][0]["shadowRootType"] == "closed";
        self.session
            .request("DOM.describeNode", self.params(), read)
    }
}

impl Drop for RemoteHandle {
    fn drop(&mut self) {
        if self.group.is_none() {
            self.session.send("Runtime.releaseObject", self.params());
        }
    }
}

impl InterceptedChooser {
    /// Takes the parameters of `Page.fileChooserOpened`.
    pub fn new(session: &Session, opened: &Value) -> Self {
        Self {
            session: session.clone(),
            takes_several: opened["mode"] == "selectMultiple",
            frame_id: opened["frameId"].clone(),
            backend_node_id: opened["backendNodeId"].clone(),
        }
    }
}

impl FileChooser for InterceptedChooser {
    fn takes_several(&self) -> bool {
        self.takes_several
    }

    fn input(&self) -> Pending<Box<dyn Handle>> {
        let session = self.session.clone();
        // Chromium answers with the world of that name which the frame already has.
        let params = json!({"frameId": self.frame_id, "worldName": ISOLATED_WORLD});
        let world = session.call::<Value>("Page.createIsolatedWorld", params);
        let mut node = json!({"backendNodeId": self.backend_node_id});
        Pending::new(async move {
            node["executionContextId"] = world.await?["executionContextId"].take();
            let ResolvedNode { object } = session.call("DOM.resolveNode", node).await?;
            Ok::<_, cdp::Error>(RemoteHandle::boxed(session, object.object_id, None))
        })
    }
}
