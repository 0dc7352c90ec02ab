//! Serves a call for a model that does not stay for the outcome.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use drover_ops::operations::{
    Call, Params, browser,
    browser::{CloseBrowser, Method as _},
};
use drover_proto::{
    ErrorCode,
    ids::Id,
    v1::{Kind, Problem, ReleaseRequest},
};
use drover_render::{Board, board::open_review};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    answer::{Answer, PAGE_BYTES, is_pending},
    catalogue::JOB,
    fleet::Fleet,
    kelpie::{self, KelpieCall},
    lan::LanDevices,
    manual,
    request::{Defaults, JobRequest, MAX_WAIT, Request},
};

/// How long a job that has been cancelled is given to end.
const CANCEL_WAIT: Duration = Duration::from_secs(10);

/// No history has the jobs that went over the LAN, so the latest are kept for a model to page
/// through.
const MAX_LAN_JOBS: usize = 4;

/// One model's tools. Clones share what is remembered between its calls.
#[derive(Clone)]
pub struct Toolbox {
    pub fleet: Fleet,
    pub defaults: Defaults,
    /// Where people approve. Unless it is given, the relay is asked.
    console: Option<String>,
    /// The ids of the devices on which the model has tabs of its own.
    devices: Arc<Mutex<BTreeSet<String>>>,
    lan: Option<Arc<dyn LanDevices>>,
    lan_jobs: Arc<Mutex<VecDeque<Arc<Board>>>>,
    /// The model has been told the result of a job on servers.
    has_read: Arc<AtomicBool>,
}

impl Toolbox {
    pub fn new(fleet: Fleet, defaults: Defaults, console: Option<String>) -> Self {
        Self {
            fleet,
            defaults,
            console,
            devices: Arc::default(),
            lan: None,
            lan_jobs: Arc::default(),
            has_read: Arc::default(),
        }
    }

    pub fn with_lan(self, lan: Arc<dyn LanDevices>) -> Self {
        Self {
            lan: Some(lan),
            ..self
        }
    }

    /// Fails only for a tool that does not exist. Any other error is an answer, which the model can
    /// learn from.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Answer, Problem> {
        let is_kelpies = tool.starts_with("kelpie_");
        let served = if is_kelpies {
            self.call_kelpie(tool, arguments).await
        } else {
            self.call_own(tool, arguments).await
        };
        match served {
            Ok(answer) => Ok(answer.paged(PAGE_BYTES)),
            Err(problem) if problem.code() == ErrorCode::NoSuchTool => Err(problem),
            Err(problem) if is_kelpies => Ok(kelpie::refusal(&problem)),
            Err(problem) => Ok(Answer::of_problem(&problem)),
        }
    }

    async fn call_own(&self, tool: &str, arguments: Value) -> Result<Answer, Problem> {
        self.serve(Request::read(tool, arguments, &self.defaults)?)
            .await
    }

    async fn call_kelpie(&self, tool: &str, arguments: Value) -> Result<Answer, Problem> {
        match kelpie::read(tool, arguments, &self.defaults)? {
            KelpieCall::Immediate(value) => Ok(kelpie::immediate(value)),
            KelpieCall::Other(request) => self.serve(request).await,
            KelpieCall::OnDevice { request, max_chars } => {
                let board = self.start(&request).await?;
                let usual = self.answer(&board, None).await;
                Ok(kelpie::enveloped(&board, max_chars, usual))
            }
        }
    }

    /// Serves a request. The answer is not yet paged.
    pub async fn serve(&self, request: Request) -> Result<Answer, Problem> {
        match request {
            Request::Job(job) => {
                let board = self.start(&job).await?;
                Ok(self.answer(&board, None).await)
            }
            Request::Describe(names) => Ok(Answer::plain(manual::describe(&names))),
            Request::Nodes {
                selector,
                with_facts,
                offset,
            } => {
                let answer = self.list_nodes(&selector, with_facts).await?;
                Ok(Answer { offset, ..answer })
            }
            Request::Result {
                job,
                wait,
                offset,
                node,
                cancel,
            } => {
                let board = self.find_job(&job, wait, cancel).await?;
                let answer = self.answer(&board, node.as_deref()).await;
                Ok(Answer { offset, ..answer })
            }
        }
    }

    async fn list_nodes(&self, selector: &str, with_facts: bool) -> Result<Answer, Problem> {
        if let Some(lan) = &self.lan
            && let Some(nodes) = lan.nodes(selector).await?
        {
            let mut answer = Answer::of_nodes(&nodes, with_facts);
            answer.head["via"] = "lan".into();
            answer.head["caution"] = "These are only the paired devices on this network.".into();
            return Ok(answer);
        }
        Ok(Answer::of_nodes(
            &self.fleet.nodes(selector).await?,
            with_facts,
        ))
    }

    /// Returns the job as it is once it has ended or `wait` is over.
    async fn find_job(
        &self,
        id: &str,
        mut wait: Duration,
        cancel: bool,
    ) -> Result<Arc<Board>, Problem> {
        if let Some(board) = self.lan_job(id) {
            return Ok(board);
        }
        if cancel {
            self.fleet.cancel(id).await?;
            wait = CANCEL_WAIT;
        }
        if !wait.is_zero()
            && let Ok(followed) = timeout(wait, self.fleet.follow(id).until(|_| false)).await
        {
            followed?;
        }
        self.fleet.snapshot(id).await.map(Arc::new)
    }

    fn lan_job(&self, id: &str) -> Option<Arc<Board>> {
        lock(&self.lan_jobs)
            .iter()
            .find(|board| board.id() == id)
            .cloned()
    }

    async fn start(&self, request: &JobRequest) -> Result<Arc<Board>, Problem> {
        if request.call.operation.kind == Kind::Device
            && let Some(lan) = &self.lan
            && let Some(board) = lan
                .run(request, self.has_read.load(Ordering::Relaxed))
                .await?
        {
            let board = Arc::new(board);
            let mut lan_jobs = lock(&self.lan_jobs);
            lan_jobs.push_front(board.clone());
            lan_jobs.truncate(MAX_LAN_JOBS);
            return Ok(board);
        }
        self.submit(request).await.map(Arc::new)
    }

    async fn submit(&self, request: &JobRequest) -> Result<Board, Problem> {
        let id = Id::Job.generate();
        let mut job = self.fleet.submit(&id, request).await?;
        // A job that outlasts the wait is answered as still running.
        if let Ok(Err(problem)) = timeout(MAX_WAIT, job.until(is_pending)).await {
            return Err(Problem::new(
                problem.code(),
                format!("{problem}. The job {id} has started, and {JOB} asks about it"),
            ));
        }
        self.note_devices(request, &job.board);
        Ok(job.board)
    }

    /// Remembers the devices on which a job has opened tabs of the model's own, for
    /// [`Self::leave`].
    pub fn note_devices(&self, request: &JobRequest, board: &Board) {
        let review = board.job.as_ref().and_then(|job| job.review.as_ref());
        let is_own = request.call.operation.kind == Kind::Device
            && review.is_none_or(|review| !review.signed_in_tabs);
        if is_own && !request.signed_in {
            lock(&self.devices).extend(board.unsorted().map(|result| result.node_id.clone()));
        }
    }

    /// Returns the console's address. If the relay cannot be asked it is empty, so that the model
    /// still learns that its job waits, and the command that approves it.
    async fn console(&self) -> String {
        if let Some(console) = &self.console {
            return console.clone();
        }
        match self.fleet.me().await {
            Ok(me) if self.defaults.is_beside_relay => me.local_console,
            Ok(me) => me.public_console,
            Err(_) => String::new(),
        }
    }

    async fn answer(&self, board: &Board, only: Option<&str>) -> Answer {
        let mut answer = Answer::of_job(board, only);
        self.has_read.fetch_or(
            browser::find(board.operation()).is_none(),
            Ordering::Relaxed,
        );
        if self.lan_job(board.id()).is_some() {
            answer.head["via"] = "lan".into();
        }
        if is_pending(board) {
            let id = board.id();
            let review = board.job.as_ref().and_then(open_review);
            let second = if review.is_some_and(|review| !review.policies.is_empty()) {
                ", and a policy wants a second person too"
            } else {
                ""
            };
            answer.head["link"] =
                format!("{}/jobs/{id}", self.console().await.trim_end_matches('/')).into();
            answer.head["next"] = format!(
                "Nothing has happened yet. A person must approve it at the link, or with `drover \
                 approve {id}`{second}. Tell them so; {JOB} with wait_s then gives the outcome."
            )
            .into();
        } else if !board.closed {
            answer.head["next"] =
                format!("It goes on; {JOB} with wait_s gives the outcome.").into();
        }
        answer
    }

    /// Frees the devices that the model has leased. Its tabs stay until the device finds them
    /// unused.
    pub async fn release(&self) {
        let request = ReleaseRequest {
            selector: "kind=device".to_owned(),
            force: false,
        };
        let has_devices = !lock(&self.devices).is_empty();
        if has_devices {
            // A lease that is not released ends by itself.
            let _ = self.fleet.rpc().release(request).await;
        }
    }

    /// Closes the model's tabs, and frees the devices that it has leased.
    pub async fn leave(&self) {
        if let Some(lan) = &self.lan {
            lan.leave().await;
        }
        let devices = Vec::from_iter(lock(&self.devices).iter().cloned()).join(",");
        if !devices.is_empty()
            && let Ok(call) = Call::new(CloseBrowser::NAME, Params::new())
        {
            // A device closes the tabs by itself once it finds them unused.
            let _ = self.submit(&JobRequest::new(&devices, call)).await;
        }
        self.release().await;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
