//! What people and the assistant know of each node and of the fleet, as Markdown files on the
//! relay.

mod shelf;

use std::path::PathBuf;

use drover_mcp::Fleet;
use drover_proto::{
    ErrorCode,
    text::inert_line,
    time::{iso, unix_ms},
    v1::{ListJobsRequest, MemoryPage, Node, Problem},
};
use futures_util::future::BoxFuture;
pub(crate) use shelf::{Book, INDEX, Shelf};

use crate::{Actor, Assistant, masks::Masks};

/// A node's page that is written from the relay's records, and so cannot be edited.
const SERVER: &str = "server";
const MAX_NOTE_BYTES: usize = 2 << 10;
const RECENT_JOBS: u32 = 30;

/// A copy of the pages that outlives this relay's disk.
pub trait MemoryReplica: Send + Sync {
    /// Returns once the file is stored as it is now, or its removal is.
    fn store(&self, page: PathBuf) -> BoxFuture<'_, Result<(), Problem>>;
}

/// `None` is the fleet. `fleet` decides which nodes there are.
async fn subject(fleet: &Fleet, node: &str) -> Result<Option<Node>, Problem> {
    if node.is_empty() {
        return fleet.me().await.map(|_| None);
    }
    let is_it = |found: &Node| found.name.eq_ignore_ascii_case(node.trim()) || found.id == node;
    let one = || Problem::invalid("memory is kept for each node; give one node's name");
    fleet
        .nodes(node)
        .await?
        .into_iter()
        .find(is_it)
        .map(Some)
        .ok_or_else(one)
}

async fn records(fleet: &Fleet, node: &Node) -> Result<String, Problem> {
    let request = ListJobsRequest {
        limit: RECENT_JOBS,
        node: node.id.clone(),
        without_looks: true,
        ..Default::default()
    };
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
    for job in fleet
        .rpc()
        .list_jobs(request)
        .await?
        .into_inner()
        .jobs
        .iter()
        .filter(|job| job.rollout.is_some())
    {
        let outcomes: Vec<String> = job
            .outcomes
            .iter()
            .map(|(name, count)| format!("{count} {name}"))
            .collect();
        let what = if job
            .rollout
            .as_ref()
            .is_some_and(|it| it.approver.is_empty())
        {
            "not approved".to_owned()
        } else {
            outcomes.join(", ")
        };
        lines.push(format!(
            "- {:.10} {}: {} ({what}; {})",
            iso(job.created_unix_ms),
            job.operator,
            job.summary,
            job.id
        ));
    }
    Ok(lines.iter().map(|line| inert_line(line) + "\n").collect())
}

impl Assistant {
    /// From now on, no write to memory is acknowledged until the replica has it.
    pub fn replicate_memory(&self, replica: impl MemoryReplica + 'static) {
        self.0.memory_replica.get_or_init(|| Box::new(replica));
    }

    async fn replicate(&self, book: &Book, page: &str) -> Result<(), Problem> {
        match self.0.memory_replica.get() {
            Some(replica) => replica.store(book.path(page)?).await,
            None => Ok(()),
        }
    }

    fn book(&self, node: Option<&Node>) -> Book {
        self.0.memory.book(node.map(|node| node.id.as_str()))
    }

    pub async fn read_memory(
        &self,
        actor: &Actor,
        wanted: &MemoryPage,
    ) -> Result<MemoryPage, Problem> {
        self.recall(actor, &self.fleet(actor, None), wanted).await
    }

    /// `within` finds the node, and may be a model's.
    pub(crate) async fn recall(
        &self,
        actor: &Actor,
        within: &Fleet,
        wanted: &MemoryPage,
    ) -> Result<MemoryPage, Problem> {
        let (node, page) = (
            subject(within, &wanted.node).await?,
            shelf::page_name(&wanted.page)?,
        );
        let book = self.book(node.as_ref());
        let text = match &node {
            Some(node) if page == SERVER => records(&self.fleet(actor, None), node).await?,
            _ => book.read(&page)?,
        };
        let mut pages = book.pages();
        pages.retain(|page| node.is_none() || page != SERVER);
        pages.extend(node.as_ref().map(|_| SERVER.to_owned()));
        Ok(MemoryPage {
            node: node.map(|node| node.name).unwrap_or_default(),
            page,
            version: shelf::version(&text),
            text,
            pages,
        })
    }

    async fn writable(
        &self,
        actor: &Actor,
        within: &Fleet,
        wanted: &MemoryPage,
    ) -> Result<(Book, String, String), Problem> {
        let (node, page) = (
            subject(within, &wanted.node).await?,
            shelf::page_name(&wanted.page)?,
        );
        if node.is_some() && page == SERVER {
            return Err(Problem::invalid(
                "`server` is written from the relay's records; choose another page",
            ));
        }
        if !self
            .0
            .host
            .may_teach(actor, node.as_ref().map(|node| node.id.as_str()))
        {
            let why = "other people's assistants read memory, so writing it needs the class \
                       `change` there";
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        Ok((
            self.book(node.as_ref()),
            page,
            node.map_or("fleet".to_owned(), |node| node.id),
        ))
    }

    pub async fn write_memory(
        &self,
        actor: &Actor,
        wanted: &MemoryPage,
    ) -> Result<MemoryPage, Problem> {
        let (book, page, subject) = self
            .writable(actor, &self.fleet(actor, None), wanted)
            .await?;
        // A locked vault keeps nobody from writing. What the model is sent is masked again.
        let text = Masks::new("", self.0.host.secrets().unwrap_or_default()).apply(&wanted.text);
        book.update(&page, |old| {
            match wanted.version.is_empty() || wanted.version == shelf::version(&old) {
                true => Ok(text),
                false => Err(Problem::new(
                    ErrorCode::Stale,
                    "somebody has changed the page since you read it; read it again",
                )),
            }
        })?;
        self.0
            .host
            .audit(&actor.name, "memory", &subject, format!("wrote {page}"));
        self.replicate(&book, &page).await?;
        self.read_memory(actor, wanted).await
    }

    pub(crate) async fn note(
        &self,
        actor: &Actor,
        within: &Fleet,
        note: &MemoryPage,
    ) -> Result<(), Problem> {
        let words = inert_line(&note.text.split_whitespace().collect::<Vec<_>>().join(" "));
        if !(1..=MAX_NOTE_BYTES).contains(&words.len()) {
            return Err(Problem::invalid("a note is one line of at most 2 KiB"));
        }
        let ((book, page, subject), by) = (
            self.writable(actor, within, note).await?,
            format!("{}/assistant", actor.name),
        );
        book.append(&page, &format!("- {:.10} {by}: {words}", iso(unix_ms())))?;
        if page != INDEX && !book.read(INDEX)?.contains(&format!("({page}.md)")) {
            book.append(INDEX, &format!("- [{page}]({page}.md)"))?;
        }
        self.0
            .host
            .audit(&by, "memory", &subject, format!("noted in {page}: {words}"));
        self.replicate(&book, &page).await?;
        if page != INDEX {
            self.replicate(&book, INDEX).await?;
        }
        Ok(())
    }
}
