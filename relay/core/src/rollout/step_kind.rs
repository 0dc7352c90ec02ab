//! The four steps that a change has for each node, and how they are numbered.

/// The numbers are a stored format.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum StepKind {
    Preview = 0,
    Apply = 1,
    Verify = 2,
    Undo = 3,
}

const STEP_KINDS: [StepKind; 4] = [
    StepKind::Preview,
    StepKind::Apply,
    StepKind::Verify,
    StepKind::Undo,
];

/// The position of the node that a step is for, and which part of its change it is.
pub(super) fn locate(step: u32) -> (u32, StepKind) {
    ((step - 1) / 4, STEP_KINDS[(step - 1) as usize % 4])
}
