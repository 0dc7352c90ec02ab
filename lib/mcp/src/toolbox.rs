//! Serves a call for a model that does not stay for the outcome.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use drover_ops::operations::{Call, Params, browser};
use drover_proto::{
    ErrorCode,
    ids::Id,
    v1::{Kind, Problem, ReleaseRequest},
};
use drover_render::{Board, board::open_review};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    Defaults, Fleet, Nearby, Order, Request,
    answer::{Answer, PAGE_BYTES, is_pending},
    catalogue::JOB,
    kelpie::{self, Meaning},
    manual,
    request::MAX_WAIT,
};

/// For a job that has been cancelled to end.
const CANCEL_WAIT: Duration = Duration::from_secs(10);

/// No history has the jobs that went over the LAN, so the latest are kept for a model to page
/// through.
const KEPT_LAN_JOBS: usize = 4;

#[derive(Clone)]
pub struct Toolbox {
    pub fleet: Fleet,
    pub defaults: Defaults,
    /// Where people approve. Unless it is given, the relay is asked.
    console: Option<String>,
    /// The ids of those on which it has tabs of its own.
    devices: Arc<Mutex<BTreeSet<String>>>,
    nearby: Option<Arc<dyn Nearby>>,
    lan_jobs: Arc<Mutex<VecDeque<Arc<Board>>>>,
    /// It has been told the result of a job on servers.
    has_read: Arc<AtomicBool>,
}

impl Toolbox {
    pub fn new(fleet: Fleet, defaults: Defaults, console: Option<String>) -> Self {
        let (devices, lan_jobs, has_read) = Default::default();
        Self {
            fleet,
            defaults,
            console,
            devices,
            nearby: None,
            lan_jobs,
            has_read,
        }
    }

    pub fn with_nearby(self, nearby: Arc<dyn Nearby>) -> Self {
        Self {
            nearby: Some(nearby),
            ..self
        }
    }

    /// Fails only for a tool that there is not. Any other trouble is an answer, which the model can
    /// learn from.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Answer, Problem> {
        let is_kelpies = tool.starts_with("kelpie_");
        let serving = async {
            let meaning = match is_kelpies {
                true => kelpie::read(tool, arguments, &self.defaults)?,
                false => Meaning::Other(Request::read(tool, arguments, &self.defaults)?),
            };
            match meaning {
                Meaning::Known(value) => Ok(kelpie::known(value)),
                Meaning::Other(request) => self.serve(request).await,
                Meaning::OnDevice(order, max_chars) => {
                    let board = self.start(&order).await?;
                    Ok(kelpie::enveloped(
                        &board,
                        max_chars,
                        self.answer(&board, None).await,
                    ))
                }
            }
        };
        match serving.await {
            Ok(answer) => Ok(answer.paged(PAGE_BYTES)),
            Err(problem) if problem.code() == ErrorCode::NoSuchTool => Err(problem),
            Err(problem) if is_kelpies => Ok(kelpie::refusal(&problem)),
            Err(problem) => Ok(Answer::of_problem(&problem)),
        }
    }

    /// The answer is not yet paged.
    pub async fn serve(&self, request: Request) -> Result<Answer, Problem> {
        match request {
            Request::Job(order) => Ok(self.answer(&*self.start(&order).await?, None).await),
            Request::Describe(names) => Ok(Answer::plain(manual::describe(&names))),
            Request::Nodes { selector, offset } => {
                if let Some(nearby) = &self.nearby
                    && let Some(nodes) = nearby.nodes(&selector).await?
                {
                    let mut answer = Answer {
                        offset,
                        ..Answer::of_nodes(&nodes)
                    };
                    answer.head["via"] = "lan".into();
                    answer.head["caution"] =
                        "These are only the paired devices on this network.".into();
                    return Ok(answer);
                }
                Ok(Answer {
                    offset,
                    ..Answer::of_nodes(&self.fleet.nodes(&selector).await?)
                })
            }
            Request::Result {
                job, offset, node, ..
            } if let Some(board) = self.lan_job(&job) => Ok(Answer {
                offset,
                ..self.answer(&board, node.as_deref()).await
            }),
            Request::Result {
                job,
                wait,
                offset,
                node,
                cancel,
            } => {
                if cancel {
                    self.fleet.cancel(&job).await?;
                }
                let wait = if cancel { CANCEL_WAIT } else { wait };
                if !wait.is_zero() {
                    timeout(wait, self.fleet.follow(&job).until(|_| false))
                        .await
                        .unwrap_or(Ok(()))?;
                }
                Ok(Answer {
                    offset,
                    ..self
                        .answer(&self.fleet.snapshot(&job).await?, node.as_deref())
                        .await
                })
            }
        }
    }

    fn lan_job(&self, id: &str) -> Option<Arc<Board>> {
        self.lan_jobs
            .lock()
            .ok()?
            .iter()
            .find(|board| board.id() == id)
            .cloned()
    }

    async fn start(&self, order: &Order) -> Result<Arc<Board>, Problem> {
        if let Some(nearby) = self
            .nearby
            .as_ref()
            .filter(|_| order.call.operation.kind == Kind::Device)
            && let Some(board) = nearby
                .run(order, self.has_read.load(Ordering::Relaxed))
                .await?
                .map(Arc::new)
        {
            if let Ok(mut kept) = self.lan_jobs.lock() {
                kept.push_front(board.clone());
                kept.truncate(KEPT_LAN_JOBS);
            }
            return Ok(board);
        }
        self.submit(order).await.map(Arc::new)
    }

    async fn submit(&self, order: &Order) -> Result<Board, Problem> {
        let id = Id::Job.generate();
        let mut following = self.fleet.submit(&id, order).await?;
        let followed = timeout(MAX_WAIT, following.until(is_pending))
            .await
            .unwrap_or(Ok(()));
        followed.map_err(|it| {
            Problem::new(
                it.code(),
                format!("{it}. The job {id} has started, and {JOB} asks about it"),
            )
        })?;
        self.note_devices(order, &following.board);
        Ok(following.board)
    }

    pub fn note_devices(&self, order: &Order, board: &Board) {
        let review = board.job.as_ref().and_then(|job| job.review.as_ref());
        let is_own = order.call.operation.kind == Kind::Device
            && review.is_none_or(|review| !review.signed_in_tabs);
        if let (true, Ok(mut devices)) = (is_own && !order.signed_in, self.devices.lock()) {
            devices.extend(board.unsorted().map(|result| result.node_id.clone()));
        }
    }

    async fn console(&self) -> String {
        match &self.console {
            Some(known) => known.clone(),
            None => self
                .fleet
                .me()
                .await
                .map(|me| {
                    if self.defaults.is_beside_relay {
                        me.local_console
                    } else {
                        me.public_console
                    }
                })
                .unwrap_or_default(),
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
            let second = if review.is_some_and(|it| !it.policies.is_empty()) {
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

    /// Frees the devices that it has leased. Its tabs stay until the device finds them unused.
    pub async fn release(&self) {
        let request = ReleaseRequest {
            selector: "kind=device".to_owned(),
            force: false,
        };
        if self.devices.lock().is_ok_and(|devices| !devices.is_empty()) {
            drop(self.fleet.rpc().release(request).await);
        }
    }

    /// Also closes its tabs.
    pub async fn leave(&self) {
        if let Some(nearby) = &self.nearby {
            nearby.leave().await;
        }
        let devices = self
            .devices
            .lock()
            .map(|devices| Vec::from_iter(devices.iter().cloned()).join(","))
            .unwrap_or_default();
        if let (false, Ok(call)) = (
            devices.is_empty(),
            Call::new("close-browser", Params::new()),
        ) {
            drop(self.submit(&Order::new(&devices, call)).await);
        }
        self.release().await;
    }
}
