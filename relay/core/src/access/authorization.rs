//! On whose authority a job runs.

use std::collections::BTreeMap;

use drover_ops::{access::Permission, operations::Operation, selector::fold_names};
use drover_proto::{
    ids::NodeId,
    v1::{Approval, ModelLimits, Outcome, PermissionClass, Review, Sandbox},
};

use crate::principal::Principal;

/// Whose a job is and what it needs, as it is stored with the job. The tags are a stored format:
/// never reuse one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct JobAuthorization {
    #[prost(message, required, tag = "1")]
    pub principal: Principal,
    /// The job needs all of these on each of its nodes.
    #[prost(message, repeated, tag = "2")]
    pub needs: Vec<Permission>,
    /// The ids of the devices that will load a page for it.
    #[prost(string, repeated, tag = "3")]
    pub verifiers: Vec<String>,
    #[prost(bool, tag = "4")]
    pub interactive: bool,
    /// Stands for its body, its pace and its nodes.
    #[prost(string, tag = "5")]
    pub digest: String,
    /// There is a review only if a policy wants a second person, or a model has proposed it.
    #[prost(message, optional, tag = "6")]
    pub review: Option<Review>,
    /// The policies' webhooks have been told.
    #[prost(bool, tag = "7")]
    pub announced: bool,
    /// It is a model's, and held to the model's own tabs.
    #[prost(bool, tag = "8")]
    pub sandboxed: bool,
    /// None of its nodes is anybody's own, so an admin sees all of it.
    #[prost(bool, tag = "9")]
    pub fleet_only: bool,
    /// It shows only what every user of a node may read. The first release held no job to that.
    #[prost(bool, tag = "20")]
    pub public_only: bool,
    /// The lowest [`drover_ops::revision`] of an agent that may be sent it.
    #[prost(uint32, tag = "21")]
    pub revision: u32,
    /// The tabs to which it is held. The first release did not store them.
    #[prost(message, optional, tag = "30")]
    pub sandbox: Option<Sandbox>,
    /// SQLite notices no flipped bit in a value. The first release did not store this.
    #[prost(bytes, tag = "31")]
    pub body_sha256: Vec<u8>,
    /// The first release kept only the name of the latest approver.
    #[prost(message, repeated, tag = "32")]
    pub approvals: Vec<Approval>,
    /// The id of the lease under which it was submitted, for each node that had one.
    #[prost(btree_map = "string, string", tag = "40")]
    pub leases: BTreeMap<String, String>,
}

/// A job that has not finished.
#[derive(Default)]
pub struct OpenJob {
    pub authorization: JobAuthorization,
    pub operator: String,
    /// It is `None` if the body is damaged.
    pub operation: Option<&'static Operation>,
    pub summary: String,
    /// Each node's name, and its outcome so far.
    pub nodes: BTreeMap<NodeId, (String, Outcome)>,
    /// Its webhooks are being told just now.
    pub announcing: bool,
    /// Its body, as it was read back, is not the one that was submitted.
    pub is_damaged: bool,
    /// Its true body, if that was read from the store and has yet to be unsealed.
    pub sealed_body: Option<Vec<u8>>,
}

impl JobAuthorization {
    /// Whether it is a look whose result may hold what only some users of a node may read.
    pub fn is_private_look(&self) -> bool {
        !self.public_only && self.needs.contains(&Permission::of(PermissionClass::Look))
    }

    /// Whether it did what this model may not; or is another model's, and did what this one would
    /// have to ask for. A person who lets one model read something has not let the others.
    pub fn is_denied_to(&self, model: &ModelLimits) -> bool {
        let is_own = self
            .principal
            .model
            .as_ref()
            .is_some_and(|own| own.is_same_model(model));
        let is_barred =
            |class: PermissionClass| model.denies(class) || !is_own && !model.runs_unasked(class);
        // That a change was protected shows nothing more, and a model's own job can turn out so.
        let mut classes = self
            .needs
            .iter()
            .map(Permission::class)
            .filter(|class| *class != PermissionClass::Protected);
        classes.any(is_barred)
            || !self.public_only && is_barred(PermissionClass::LookPrivate)
            || !is_own && self.review.is_some()
    }

    pub fn open_review(&self) -> Option<&Review> {
        self.review.as_ref().filter(|review| review.is_open())
    }
}

impl OpenJob {
    pub fn names(&self) -> String {
        fold_names(self.nodes.values().map(|(name, _)| name.as_str()))
    }

    pub fn nodes_with(&self, test: fn(Outcome) -> bool) -> impl Iterator<Item = &NodeId> + Clone {
        self.nodes
            .iter()
            .filter(move |(_, (_, outcome))| test(*outcome))
            .map(|(id, _)| id)
    }

    /// Sums up the outcomes, such as `succeeded: web-[1-9]; failed: db`.
    pub fn tally(&self) -> String {
        let with = |wanted: Outcome| {
            let nodes = self
                .nodes
                .values()
                .filter(|(_, outcome)| *outcome == wanted);
            let names = fold_names(nodes.map(|(name, _)| name.as_str()));
            (!names.is_empty()).then(|| format!("{}: {names}", wanted.name()))
        };
        Outcome::ALL
            .into_iter()
            .filter_map(with)
            .collect::<Vec<_>>()
            .join("; ")
    }
}
