//! Running scripts in a document.

use serde_json::Value;

use crate::pending::Pending;

/// Each document has one realm for each of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum World {
    /// The page's own scripts run here.
    Page,
    /// The preload script runs here. The page cannot see into this world, nor change what its
    /// built-in functions do.
    Isolated,
}

/// A global scope of one document. A script runs in that document or not at all.
pub trait Realm: Send + Sync {
    /// No other realm ever has this id.
    fn id(&self) -> &str;

    /// Returns the function's value as JSON. A promise is waited for.
    fn call(&self, call: FunctionCall) -> Pending<Value>;

    /// Returns the function's value if that is a node. If it is not, or the function throws, there
    /// is none.
    fn call_for_node(&self, call: FunctionCall) -> Pending<Option<Box<dyn Handle>>>;

    /// Evaluates an expression as if a person's gesture had led to it. A promise is waited for.
    fn evaluate(&self, expression: &str) -> Pending<Evaluated>;
}

/// Keeps an object of a page alive until it is dropped.
pub trait Handle: Send + Sync {
    /// Calls a function with the object as `this`, and returns its value as JSON.
    fn call(&self, call: FunctionCall) -> Pending<Value>;

    /// Returns the id of the frame that this element holds, if it holds one.
    fn content_frame(&self) -> Pending<Option<String>>;

    /// Whether this element has a shadow root that no script can enter.
    fn has_closed_shadow_root(&self) -> Pending<bool>;
}

pub struct FunctionCall {
    /// JavaScript that evaluates to the function.
    pub declaration: String,
    /// These travel as data, never as source.
    pub arguments: Vec<Value>,
}

/// The value of an expression.
pub enum Evaluated {
    /// Null, a boolean, a string or a finite number.
    Json(Value),
    Undefined,
    /// It holds the digits.
    BigInt(String),
    /// `NaN`, `Infinity` or `-Infinity`.
    NonFinite(String),
    Function,
    Object(Box<dyn Handle>),
}
