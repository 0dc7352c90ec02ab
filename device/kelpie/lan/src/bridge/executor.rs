//! The executor that stands for one app.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use drover_host::mutex::lock;
use drover_ops::operations::{
    Call, Lookup,
    browser::{KELPIE_APP, secrets, secrets::KnownSecrets},
};
use drover_proto::{
    ErrorCode,
    time::millis,
    v1::{Kind, Outcome, Problem, Report},
};
use drover_runtime::{Attempt, Context, Executor, NodeHandle};
use futures_util::future::BoxFuture;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

use super::admission::{self, Admission};
use crate::client::{Client, Contact, Device};

/// How often an app is asked whether it is there.
const CHECK: Duration = Duration::from_secs(5);
/// The wait before a person who left the prompt unanswered is asked again.
const ASK_AGAIN: Duration = Duration::from_secs(600);
/// An app cannot be made to stop, so a cancelled job waits this long for its answer.
const CANCEL_GRACE: Duration = Duration::from_secs(3);

pub struct Options {
    pub client: Arc<Client>,
    pub app: watch::Receiver<Device>,
    /// The app's own home, which has its latest description and its admission.
    pub home: PathBuf,
}

#[derive(Clone)]
pub struct AppExecutor(Arc<Shared>);

struct Shared {
    options: Options,
    absence: watch::Sender<Option<Problem>>,
    /// A job that finds the app gone asks by this for a check at once.
    check_now: Notify,
    secrets: Mutex<KnownSecrets>,
}

fn away(code: ErrorCode, why: &str) -> Option<Problem> {
    Some(Problem::new(code, why))
}

fn call_without_params(method: &str) -> Result<Call, Problem> {
    Call::new(method, Default::default())
}

impl Executor for AppExecutor {
    const KIND: Kind = Kind::Device;
    const LOOKUP: Lookup = drover_ops::operations::lookup;
    type Options = Options;

    async fn open(options: Options, _context: Context) -> anyhow::Result<Self> {
        let absence = watch::Sender::new(away(ErrorCode::Offline, "the bridge is looking for it"));
        Ok(Self(Arc::new(Shared {
            options,
            absence,
            check_now: Notify::new(),
            secrets: Mutex::default(),
        })))
    }

    fn capacity(&self) -> u32 {
        1
    }

    fn operations(&self) -> Vec<&'static str> {
        // Only the app knows which of these it lacks.
        drover_ops::operations::browser::methods()
            .map(|method| method.name)
            .collect()
    }

    fn labels(&self) -> BTreeMap<String, String> {
        [(KELPIE_APP.0.to_owned(), KELPIE_APP.1.to_owned())].into()
    }

    fn platform(&self) -> Option<String> {
        Some(self.0.options.app.borrow().platform.clone())
    }

    fn absence(&self) -> watch::Receiver<Option<Problem>> {
        self.0.absence.subscribe()
    }

    async fn serve(self: Arc<Self>, _node: NodeHandle) -> anyhow::Result<()> {
        let mut app = self.0.options.app.clone();
        let mut saved = None;
        // This is `None` once the app's owner has said no.
        let mut ask_from = Some(Instant::now());
        loop {
            let device = app.borrow_and_update().clone();
            if saved.as_ref() != Some(&device) {
                admission::remember(&self.0.options.home, &device)?;
                saved = Some(device.clone());
            }
            let absence = match self.0.check(&device).await {
                Ok(()) => None,
                Err(problem) if problem.code() == ErrorCode::NeedsPairing => {
                    self.0.pair(&device, &mut ask_from).await
                }
                Err(problem) if problem.code() == ErrorCode::Offline => {
                    away(ErrorCode::Offline, "asleep, or not on the bridge's network")
                }
                Err(problem) => Some(problem),
            };
            self.0.set_absence(absence);
            tokio::select! {
                () = sleep(CHECK) => {}
                Ok(()) = app.changed() => {}
                () = self.0.check_now.notified() => {}
            }
        }
    }

    fn start(&self, attempt: Attempt, call: Call) -> BoxFuture<'static, Report> {
        let shared = self.0.clone();
        Box::pin(async move { shared.execute(attempt, call).await })
    }
}

impl Shared {
    async fn execute(&self, attempt: Attempt, mut call: Call) -> Report {
        if call.is_stream() {
            let why = "a Kelpie app has no live view; take a screenshot instead";
            return Report::because(Outcome::Refused, ErrorCode::Unsupported, why);
        }
        let begun = Instant::now();
        let device = self.options.app.borrow().clone();
        let has_secrets = !secrets::named_secrets(&call).is_empty();
        let filled = lock(&self.secrets).fill(&mut call, attempt.node_context.as_deref());
        let reached = self.reach(&device, has_secrets).await;
        let report = match filled.and(reached) {
            Ok(_) if attempt.cancel.is_cancelled() => Report::because(
                Outcome::Cancelled,
                ErrorCode::Cancelled,
                "nothing was sent to the app",
            ),
            Ok(contact) => self.forward(&contact, &call, &attempt).await,
            Err(problem) => Report::with_problem(Outcome::Refused, problem),
        };
        if let Some(error) = &report.error
            && matches!(
                error.code(),
                ErrorCode::Offline | ErrorCode::NeedsPairing | ErrorCode::NoAnswer
            )
        {
            self.check_now.notify_one();
        }
        // The relay did deliver it, to the bridge.
        let outcome = match report.outcome() {
            Outcome::Undelivered => Outcome::Refused,
            outcome => outcome,
        };
        Report {
            outcome: outcome.into(),
            duration_ms: millis(begun.elapsed()),
            ..lock(&self.secrets).seal_from_app(&call, report)
        }
    }

    fn set_absence(&self, absence: Option<Problem>) {
        if self
            .absence
            .send_if_modified(|old| std::mem::replace(old, absence.clone()) != *old)
        {
            match absence {
                None => tracing::info!("ready"),
                Some(problem) => {
                    tracing::info!("{}", drover_proto::text::inert_line(&problem.message))
                }
            }
        }
    }

    async fn reach(&self, device: &Device, with_secrets: bool) -> Result<Contact, Problem> {
        let contact = self.options.client.reach(device).await?;
        let address = contact.address.ip();
        if with_secrets
            && !Admission::read(&self.options.home)?
                .is_some_and(|it| it.secrets_at.contains(&address))
        {
            let why = format!(
                "nothing was sent: a secret crosses the LAN in the clear, and nobody has allowed \
                 that for this app at {address}; on the bridge's machine, run `drover bridge \
                 admit {} --secrets`",
                device.name
            );
            return Err(Problem::new(ErrorCode::SecretsNotAllowed, why));
        }
        Ok(contact)
    }

    /// Whether the app is there, and still takes the bridge's token.
    async fn check(&self, device: &Device) -> Result<(), Problem> {
        let client = &self.options.client;
        let report = client
            .call(
                &client.reach(device).await?,
                &call_without_params("get-capabilities")?,
            )
            .await;
        report
            .error
            .filter(|error| [ErrorCode::NeedsPairing, ErrorCode::Offline].contains(&error.code()))
            .map_or(Ok(()), Err)
    }

    /// Returns why the app is still away, if it is.
    async fn pair(&self, device: &Device, ask_from: &mut Option<Instant>) -> Option<Problem> {
        let client = &self.options.client;
        if ask_from.is_some_and(|from| from <= Instant::now()) {
            let waiting = |name: &str| {
                self.set_absence(away(
                    ErrorCode::NeedsPairing,
                    &format!("needs pairing: approve {name} on it"),
                ))
            };
            let paired = match client.find(device).await {
                Ok(contact) => client.pair(contact, Some(&waiting)).await,
                Err(problem) => Err(problem),
            };
            match paired {
                Ok(_) => return None,
                Err(problem) if problem.code() == ErrorCode::Offline => {
                    return away(
                        ErrorCode::NeedsPairing,
                        "needs pairing, and has gone to sleep",
                    );
                }
                Err(problem) if problem.code() == ErrorCode::PairDenied => *ask_from = None,
                Err(_) => *ask_from = Some(Instant::now() + ASK_AGAIN),
            }
        }
        match ask_from {
            Some(_) => away(
                ErrorCode::NeedsPairing,
                "needs pairing: nobody approved, and it is asked again every 10 minutes",
            ),
            None => away(
                ErrorCode::NeedsPairing,
                "needs pairing: its owner said no; restart the bridge to ask again",
            ),
        }
    }

    async fn forward(&self, contact: &Contact, call: &Call, attempt: &Attempt) -> Report {
        let client = &self.options.client;
        let giving_up = async {
            attempt.cancel.cancelled().await;
            if let ("play-script", Ok(abort)) =
                (call.operation.name, call_without_params("abort-script"))
            {
                client.call(contact, &abort).await;
            }
            sleep(CANCEL_GRACE).await;
        };
        tokio::select! {
            report = client.call(contact, call) => report,
            () = giving_up => match call.mutates() {
                true => Report::uncertain("sent", ErrorCode::Cancelled, "the app cannot be made to stop, and has not answered; look at it"),
                false => Report::because(Outcome::Cancelled, ErrorCode::Cancelled, "the job was cancelled"),
            },
        }
    }
}
