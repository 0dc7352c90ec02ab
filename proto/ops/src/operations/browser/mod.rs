//! The operations that a device serves, under Kelpie's method and parameter names.

/// The parameters of a method that works in one document of one tab.
macro_rules! in_page {
    ($($param:expr),* $(,)?) => { &[$($param,)* super::TIMEOUT, super::TAB, super::DOCUMENT] };
}

/// The same for a method that first waits for its element.
macro_rules! on_element {
    ($($param:expr),* $(,)?) => { &[$($param,)* super::ELEMENT_TIMEOUT, super::TAB, super::DOCUMENT] };
}

mod acting;
mod ai;
pub mod control;
mod elsewhere;
mod logs;
pub mod mcp;
mod presenting;
mod reading;
pub mod reply;
pub mod sandbox;
pub mod secrets;
mod shell;
mod stores;

use drover_proto::v1::Kind;

use super::{Call, Operation, Param, Params, Shape};

/// The longest `timeout` of a browser method.
pub const MAX_TIMEOUT_MS: i64 = 120_000;
/// As a `tabId`, it names whichever tab is active on each device.
pub const ACTIVE_TAB: &str = "active";

/// A device adds this parameter to a call that comes by Kelpie's own protocol, whose contract has
/// looser rules for selectors. Drover's client sets it to false there, and so keeps Drover's rules.
pub const KELPIE_MATCHING: &str = "kelpie";

/// The label of a device that is one of Kelpie's apps, and so cannot [`VERIFY`].
pub const KELPIE_APP: (&str, &str) = ("app", "kelpie");

pub(super) const TAB: Param = text("tabId", "Act on this tab: its id, its name, or `active`");
pub(super) const DOCUMENT: Param = text(
    "document",
    "Act only on this document, as named by an earlier reply; refuse if it is gone",
);
pub(super) const TIMEOUT: Param = integer(
    "timeout",
    1,
    MAX_TIMEOUT_MS,
    "Give up after this many milliseconds; 10000 unless given",
);
const ELEMENT_TIMEOUT: Param = integer(
    "timeout",
    0,
    MAX_TIMEOUT_MS,
    "Wait this many milliseconds for the element to be there and usable; 2000 unless given",
);
const SELECTOR: Param = text(
    "selector",
    "CSS, or the element's whole text, label or name",
)
.needed();
const NTH: Param = integer(
    "nth",
    0,
    999,
    "Which of several visible matches, counting from 0",
);
const PARTIAL: Param = flag("partial", "A part of the text will do");
const ASK_FIRST: Param = flag(
    "askFirst",
    "If the page warns before it is left, leave that dialog for `handle-dialog`",
);
/// For a setting, which otherwise holds for the whole device.
const ONLY_TAB: Param = text(
    "tabId",
    "Only for this tab, instead of for all tabs and new ones",
);

pub struct Group {
    pub title: &'static str,
    pub methods: &'static [Method],
}

pub struct Method {
    pub operation: Operation,
    /// The fields of its reply, besides `success`.
    pub answers: &'static str,
}

/// What a Drover device serves.
pub static GROUPS: &[&Group] = &[
    &acting::NAVIGATION,
    &acting::INTERACTION,
    &acting::SCROLLING,
    &reading::DOM,
    &reading::SEMANTIC,
    &reading::SCREENSHOTS,
    &shell::TABS,
    &shell::FRAMES_AND_DIALOGS,
    &stores::COOKIES,
    &stores::STORAGE,
    &stores::PLACES,
    &logs::CONSOLE,
    &logs::NETWORK,
    &shell::VIEWPORT,
    &presenting::OVERLAYS,
    &presenting::SCRIPTS,
    &shell::DEVICE,
    &ai::GROUP,
];

/// What only Kelpie's own apps can do.
pub static ELSEWHERE: &Group = &elsewhere::GROUP;

/// Drover's own, and no method of Kelpie's: it is how a rollout sees a site.
pub static VERIFY: Operation = Operation {
    name: "verify",
    kind: Kind::Device,
    mutates: |_| true,
    help: "Load a page afresh in a tab of its own, and fail unless it answers well",
    params: &[
        text("url", "The whole address").needed(),
        text("text", "Text that the page must show"),
    ],
};

pub fn takes_selectors(operation: &Operation) -> bool {
    operation
        .params
        .iter()
        .any(|param| ["selector", "hostSelector", "root", "actions"].contains(&param.name))
}

/// A call that says whether a part of a text will do is matched by Drover's rules, whoever makes
/// it.
pub fn with_kelpie_matching(mut call: Call) -> Call {
    if takes_selectors(call.operation) && !call.params.contains_key(PARTIAL.name) {
        call.params.insert(KELPIE_MATCHING.to_owned(), true.into());
    }
    call
}

pub fn served() -> impl Iterator<Item = &'static Operation> {
    GROUPS.iter().flat_map(|group| group.operations())
}

/// Every method that some kind of device serves.
pub fn methods() -> impl Iterator<Item = &'static Operation> {
    served().chain(ELSEWHERE.operations())
}

/// Whether it is served by a device's own model, or sets that up.
pub fn is_ai(name: &str) -> bool {
    ai::GROUP
        .operations()
        .any(|operation| operation.name == name)
}

pub fn find(name: &str) -> Option<&'static Operation> {
    methods().find(|operation| operation.name == name)
}

impl Group {
    pub fn operations(&self) -> impl Iterator<Item = &'static Operation> + use<> {
        self.methods.iter().map(|method| &method.operation)
    }
}

const fn method(
    name: &'static str,
    mutates: fn(&Params) -> bool,
    help: &'static str,
    params: &'static [Param],
    answers: &'static str,
) -> Method {
    Method {
        operation: Operation {
            name,
            kind: Kind::Device,
            mutates,
            help,
            params,
        },
        answers,
    }
}

const fn read(
    name: &'static str,
    help: &'static str,
    params: &'static [Param],
    answers: &'static str,
) -> Method {
    method(name, |_| false, help, params, answers)
}

const fn act(
    name: &'static str,
    help: &'static str,
    params: &'static [Param],
    answers: &'static str,
) -> Method {
    method(name, |_| true, help, params, answers)
}

const fn text(name: &'static str, help: &'static str) -> Param {
    Param::optional(name, Shape::Text, help)
}

const fn flag(name: &'static str, help: &'static str) -> Param {
    Param::optional(name, Shape::Flag, help)
}

const fn integer(name: &'static str, min: i64, max: i64, help: &'static str) -> Param {
    Param::optional(name, Shape::Integer { min, max }, help)
}

const fn number(name: &'static str, min: f64, max: f64, help: &'static str) -> Param {
    Param::optional(name, Shape::Number { min, max }, help)
}

const fn pixels(name: &'static str, help: &'static str) -> Param {
    number(name, -10_000_000.0, 10_000_000.0, help)
}

const fn choice(name: &'static str, choices: &'static [&'static str], help: &'static str) -> Param {
    Param::optional(name, Shape::Choice(choices), help)
}

const fn object(name: &'static str, help: &'static str) -> Param {
    Param::optional(name, Shape::Object, help)
}

const fn objects(name: &'static str, max: usize, help: &'static str) -> Param {
    Param::optional(name, Shape::Objects { max }, help)
}
