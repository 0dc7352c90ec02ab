//! Finding and reading the parts of a page by what they mean.

use super::prelude::*;

const FOUND: &str = "found, element{tag, text, selector, rect}";

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct FindElement {
    /// Part of its text or name, in any case
    pub text: String,
    /// Only with this role
    pub role: Option<String>,
    /// Only among these
    pub selector: Option<String>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for FindElement {
    const NAME: &str = "find-element";
    const HELP: &str = "Find a visible element by its text";
    const ANSWERS: &str = FOUND;
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct FindButton {
    /// Part of its text or name, in any case
    pub text: String,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for FindButton {
    const NAME: &str = "find-button";
    const HELP: &str = "Find a visible button by its text";
    const ANSWERS: &str = FOUND;
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct FindLink {
    /// Part of its text or name, in any case
    pub text: String,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for FindLink {
    const NAME: &str = "find-link";
    const HELP: &str = "Find a visible link by its text";
    const ANSWERS: &str = FOUND;
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct FindInput {
    /// Part of its label
    pub label: Option<String>,
    /// Part of its placeholder
    pub placeholder: Option<String>,
    /// Its name attribute
    pub name: Option<String>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for FindInput {
    const NAME: &str = "find-input";
    const HELP: &str = "Find a visible field";
    const ANSWERS: &str = "found, element{tag, type, name, selector, rect}";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GetAccessibilityTree {
    /// From this element; body unless given
    pub root: Option<String>,
    #[serde(flatten)]
    pub matching: Matching,
    /// How many levels of roles; 5 unless given
    #[serde(default = "number::<5>")]
    #[schemars(range(min = 0, max = 100))]
    pub max_depth: u64,
    /// Only what can be clicked or filled
    #[serde(default)]
    pub interactable_only: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetAccessibilityTree {
    const NAME: &str = "get-accessibility-tree";
    const HELP: &str = "Read the page as roles and names";
    const ANSWERS: &str = "tree{role, name, value, level, checked, pressed, selected, expanded, \
        disabled, required, focused, children}, nodeCount";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GetVisibleElements {
    /// Only what can be clicked or filled
    #[serde(default)]
    pub interactable_only: bool,
    /// Include their text; true unless given
    #[serde(default = "yes")]
    pub include_text: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetVisibleElements {
    const NAME: &str = "get-visible-elements";
    const HELP: &str = "List up to 200 elements that are in view";
    const ANSWERS: &str = "viewport, elements[{tag, selector, text, rect, role, interactable, \
        type, name, placeholder, value}], count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetPageText {
    /// The main content (the default), all text, or markdown
    #[serde(default)]
    pub mode: TextMode,
    /// Read only this element
    pub selector: Option<String>,
    #[serde(flatten)]
    pub matching: Matching,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetPageText {
    const NAME: &str = "get-page-text";
    const HELP: &str = "Read the text of the page";
    const ANSWERS: &str = "title, byline, content, wordCount, language, excerpt";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetFormState {
    /// Only the forms in, at or around this element
    pub selector: Option<String>,
    #[serde(flatten)]
    pub matching: Matching,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetFormState {
    const NAME: &str = "get-form-state";
    const HELP: &str = "Read forms, their fields and whether they are valid";
    const ANSWERS: &str = "forms[{selector, action, method, fields, isValid, emptyRequired, \
        submitButton}], formCount";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetLinks {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetLinks {
    const NAME: &str = "get-links";
    const HELP: &str = "List up to 200 links";
    const ANSWERS: &str = "links[{href, text}], count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    #[derive(Default)]
    pub enum TextMode {
        #[default]
        Readable = "readable",
        Full = "full",
        Markdown = "markdown",
    }
}
