//! What people and the assistant know of each node and of the fleet, as Markdown files on the
//! relay.

mod files;

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use drover_mcp::Fleet;
use drover_proto::{
    ErrorCode,
    text::inert_line,
    time::{iso, unix_ms},
    v1::{ListJobsRequest, MemoryPage, Node, Problem},
};
pub(crate) use files::INDEX;
use files::{MemoryFiles, PageFolder};
use futures_util::future::BoxFuture;

use crate::{
    host::{Actor, Host},
    masks::Masks,
};

/// This page of a node is written from the relay's records, and so cannot be edited.
const SERVER: &str = "server";
const MAX_NOTE_BYTES: usize = 2 << 10;
const RECENT_JOBS: u32 = 30;

/// A copy of the pages that outlives this relay's disk.
pub trait MemoryReplica: Send + Sync {
    /// Returns once the file is stored as it is now, or its removal is.
    fn store(&self, page: PathBuf) -> BoxFuture<'_, Result<(), Problem>>;
}

pub(crate) struct Memory {
    host: Arc<dyn Host>,
    files: MemoryFiles,
    /// Only a relay in a cluster has one.
    replica: OnceLock<Box<dyn MemoryReplica>>,
}

/// A page that the actor has been found to be allowed to write.
struct WritablePage {
    folder: PageFolder,
    name: String,
    /// The audit log names the node's id, or `fleet`.
    subject: String,
}

impl Memory {
    pub(crate) fn new(host: Arc<dyn Host>, dir: PathBuf) -> Self {
        Self {
            host,
            files: MemoryFiles::new(dir),
            replica: OnceLock::new(),
        }
    }

    pub(crate) fn set_replica(&self, replica: Box<dyn MemoryReplica>) {
        self.replica.get_or_init(|| replica);
    }

    /// Returns the pages of a node, or of the fleet for `None`. It checks nobody's rights.
    pub(crate) fn folder(&self, node: Option<&Node>) -> PageFolder {
        self.files.folder(node.map(|node| node.id.as_str()))
    }

    /// The node is looked up through `api`, so a model reads only what is within its limits.
    pub(crate) async fn read(
        &self,
        actor: &Actor,
        api: &Fleet,
        wanted: &MemoryPage,
    ) -> Result<MemoryPage, Problem> {
        let node = find_node(api, &wanted.node).await?;
        let page = files::page_name(&wanted.page)?;
        let folder = self.folder(node.as_ref());
        let text = match &node {
            Some(node) if page == SERVER => {
                server_page(&self.host.operator_api(actor), node).await?
            }
            _ => folder.read(&page)?,
        };
        let mut pages = folder.pages();
        if node.is_some() {
            pages.retain(|page| page != SERVER);
            pages.push(SERVER.to_owned());
        }
        Ok(MemoryPage {
            node: node.map(|node| node.name).unwrap_or_default(),
            page,
            version: files::version(&text),
            text,
            pages,
        })
    }

    /// Replaces a page for a person, and returns it as it then is.
    pub(crate) async fn write(
        &self,
        actor: &Actor,
        wanted: &MemoryPage,
    ) -> Result<MemoryPage, Problem> {
        let api = self.host.operator_api(actor);
        let WritablePage {
            folder,
            name,
            subject,
        } = self.writable(actor, &api, wanted).await?;
        // A locked vault keeps nobody from writing. What the model is sent is masked again.
        let secrets = self.host.secrets().unwrap_or_default();
        let text = Masks::new("", secrets).apply(&wanted.text);
        folder.update(&name, |old| {
            if !wanted.version.is_empty() && wanted.version != files::version(&old) {
                return Err(Problem::new(
                    ErrorCode::Stale,
                    "somebody has changed the page since you read it; read it again",
                ));
            }
            Ok(text)
        })?;
        self.host
            .audit(&actor.name, "memory", &subject, format!("wrote {name}"));
        self.replicate(&folder, &name).await?;
        self.read(actor, &api, wanted).await
    }

    /// Adds the model's line to a page, and links the page from the index.
    pub(crate) async fn add_note(
        &self,
        actor: &Actor,
        api: &Fleet,
        note: &MemoryPage,
    ) -> Result<(), Problem> {
        let words = inert_line(&note.text.split_whitespace().collect::<Vec<_>>().join(" "));
        if !(1..=MAX_NOTE_BYTES).contains(&words.len()) {
            return Err(Problem::invalid("a note is one line of at most 2 KiB"));
        }
        let WritablePage {
            folder,
            name,
            subject,
        } = self.writable(actor, api, note).await?;
        let by = format!("{}/assistant", actor.name);
        folder.append(&name, &format!("- {:.10} {by}: {words}", iso(unix_ms())))?;
        if name != INDEX && !folder.read(INDEX)?.contains(&format!("({name}.md)")) {
            folder.append(INDEX, &format!("- [{name}]({name}.md)"))?;
        }
        self.host
            .audit(&by, "memory", &subject, format!("noted in {name}: {words}"));
        self.replicate(&folder, &name).await?;
        if name != INDEX {
            self.replicate(&folder, INDEX).await?;
        }
        Ok(())
    }

    async fn writable(
        &self,
        actor: &Actor,
        api: &Fleet,
        wanted: &MemoryPage,
    ) -> Result<WritablePage, Problem> {
        let node = find_node(api, &wanted.node).await?;
        let name = files::page_name(&wanted.page)?;
        if node.is_some() && name == SERVER {
            return Err(Problem::invalid(
                "`server` is written from the relay's records; choose another page",
            ));
        }
        let node_id = node.as_ref().map(|node| node.id.as_str());
        if !self.host.may_write_memory(actor, node_id) {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "other people's assistants read memory, so writing it needs the class `change` \
                 there",
            ));
        }
        Ok(WritablePage {
            folder: self.files.folder(node_id),
            name,
            subject: node_id.unwrap_or("fleet").to_owned(),
        })
    }

    async fn replicate(&self, folder: &PageFolder, page: &str) -> Result<(), Problem> {
        match self.replica.get() {
            Some(replica) => replica.store(folder.path(page)?).await,
            None => Ok(()),
        }
    }
}

/// Returns `None` for an empty name, which stands for the fleet.
async fn find_node(api: &Fleet, name_or_id: &str) -> Result<Option<Node>, Problem> {
    if name_or_id.is_empty() {
        // This fails for somebody who may no longer use the relay.
        api.me().await?;
        return Ok(None);
    }
    for node in api.nodes(name_or_id).await? {
        if node.name.eq_ignore_ascii_case(name_or_id.trim()) || node.id == name_or_id {
            return Ok(Some(node));
        }
    }
    Err(Problem::invalid(
        "memory is kept for each node; give one node's name",
    ))
}

/// Writes the page [`SERVER`], with the node's labels and its recent changes.
async fn server_page(api: &Fleet, node: &Node) -> Result<String, Problem> {
    let labels: Vec<String> = node
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let mut lines = vec![
        format!("# {}", node.name),
        String::new(),
        format!("{}; labels: {}", node.os, labels.join(", ")),
    ];
    lines.extend(["", "## Recent changes", ""].map(String::from));

    let request = ListJobsRequest {
        limit: RECENT_JOBS,
        node: node.id.clone(),
        without_looks: true,
        ..Default::default()
    };
    let jobs = api.rpc().list_jobs(request).await?.into_inner().jobs;
    for job in &jobs {
        let Some(rollout) = &job.rollout else {
            continue;
        };
        let result = if rollout.approver.is_empty() {
            "not approved".to_owned()
        } else {
            let counts: Vec<String> = job
                .outcomes
                .iter()
                .map(|(name, count)| format!("{count} {name}"))
                .collect();
            counts.join(", ")
        };
        lines.push(format!(
            "- {:.10} {}: {} ({result}; {})",
            iso(job.created_unix_ms),
            job.operator,
            job.summary,
            job.id
        ));
    }
    Ok(lines.iter().map(|line| inert_line(line) + "\n").collect())
}
