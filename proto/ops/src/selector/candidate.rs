//! What a selector can see of a node.

use drover_proto::facts::NodeFacts;

pub trait Candidate {
    fn id(&self) -> &str;
    fn name(&self) -> &str;
    /// The value of a label, built-in ones included. `job` has a value only if the node was
    /// part of the job that the selector picks from, and `outcome` is its outcome there.
    fn label(&self, key: &str) -> Option<&str>;

    /// A node says these of itself, so a candidate on which rights rest must give none.
    fn facts(&self) -> NodeFacts<'_> {
        NodeFacts::default()
    }
}
