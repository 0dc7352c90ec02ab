//! The fleet at one moment, for readers that must not hold the core while they look through it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use drover_proto::{
    ids::NodeId,
    names,
    v1::{Matches, Node, NodeList, NodeState, Problem},
};

use crate::{
    access::Access,
    fleet::{Member, NodeRecord, NodeView},
    principal::Principal,
    selection::{Selected, Selection},
};

/// Taking one copies a pointer and a state for each node. Checking rights, matching selectors and
/// describing nodes all happen afterwards, and each node is described once for all readers.
pub struct FleetSnapshot {
    now_ms: u64,
    access: Arc<Access>,
    nodes: Vec<Entry>,
    open_jobs: usize,
    /// The place of each node in `nodes`, by its name in lower case.
    by_name: OnceLock<HashMap<String, usize>>,
}

struct Entry {
    member: Arc<Member>,
    state: NodeState,
    description: OnceLock<Arc<Node>>,
}

impl Entry {
    fn view(&self) -> NodeView<'_> {
        NodeView {
            member: &self.member,
            state: self.state,
            earlier: None,
        }
    }
}

impl FleetSnapshot {
    pub(crate) fn new(
        now_ms: u64,
        access: Arc<Access>,
        nodes: impl Iterator<Item = (Arc<Member>, NodeState)>,
        open_jobs: usize,
    ) -> Self {
        let nodes = nodes
            .map(|(member, state)| Entry {
                member,
                state,
                description: OnceLock::new(),
            })
            .collect();
        Self {
            now_ms,
            access,
            nodes,
            open_jobs,
            by_name: OnceLock::new(),
        }
    }

    /// Every node, whoever may see it, in no particular order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeView<'_>> {
        self.nodes.iter().map(Entry::view)
    }

    pub fn open_jobs(&self) -> usize {
        self.open_jobs
    }

    /// The ids of the matches, sorted by name, and warnings.
    pub fn match_nodes(&self, selection: &Selection) -> Result<Matches, Problem> {
        let (nodes, warnings) = self.select(selection)?;
        let ids = nodes
            .iter()
            .map(|node| node.node_id().to_string())
            .collect();
        Ok(Matches { ids, warnings })
    }

    pub fn list_nodes(&self, selection: &Selection) -> Result<NodeList, Problem> {
        let (nodes, warnings) = self.select(selection)?;
        let nodes = nodes.iter().map(|node| self.describe(node)).collect();
        Ok(NodeList { nodes, warnings })
    }

    /// Describes every node that the principal sees.
    pub fn seen_by(&self, principal: &Principal) -> Result<BTreeMap<NodeId, Arc<Node>>, Problem> {
        let rights = self.access.rights(principal, self.now_ms)?;
        let mut seen = BTreeMap::new();
        for entry in &self.nodes {
            if rights.sees(&entry.member.record) {
                let node = entry
                    .description
                    .get_or_init(|| Arc::new(self.describe(&entry.view())));
                seen.insert(entry.member.record.id.clone(), node.clone());
            }
        }
        Ok(seen)
    }

    fn select<'a>(&'a self, selection: &'a Selection) -> Result<Selected<'a>, Problem> {
        let rights = self.access.rights(&selection.principal, self.now_ms)?;
        selection.matches(&rights, self.nodes())
    }

    fn describe(&self, node: &NodeView<'_>) -> Node {
        node.describe(self.now_ms, self.predecessor(&node.member.record))
    }

    fn predecessor(&self, node: &NodeRecord) -> Option<&NodeRecord> {
        let wanted = names::without_suffix(&node.name, &node.id)?;
        let by_name = self.by_name.get_or_init(|| {
            let names = self
                .nodes
                .iter()
                .map(|entry| entry.member.record.name.to_ascii_lowercase());
            names.zip(0..).collect()
        });
        let holder = &self.nodes[*by_name.get(&wanted.to_ascii_lowercase())?].member;
        holder.may_precede(node).then_some(&holder.record)
    }
}
