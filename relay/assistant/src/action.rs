//! Carries out one call of the model, and keeps its card up to date.

use std::time::Instant;

use drover_llm::ToolCall;
use drover_mcp::{
    Following, Order, Request,
    answer::{Answer as Told, PAGE_BYTES, is_pending, text_of},
    catalogue::LOOK_AT,
};
use drover_ops::{
    change::{placeholders, placeholders::Placeholder},
    selector::fold_names,
};
use drover_proto::{
    ErrorCode,
    ids::Id,
    limits::APPROVAL_LIFETIME,
    text::inert,
    time::{millis, rough},
    v1,
    v1::{
        Attachment, ChatAction, Decision, Empty, MemoryPage, Outcome, Problem, SetSecretRequest,
        chat_action::State, chat_entry::Kind, chat_settings::Mode, decision::Verdict,
    },
};
use drover_render::{Board, board::open_review};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    answer::Answer,
    masks, rules,
    tools::{GENERATE, NOTE, PLAN, RECALL},
};

const MAX_SECRET_NAME_BYTES: usize = 48;

/// A call's arguments without its reason, which is no part of what it does.
pub(crate) fn essence(arguments: &Value) -> Value {
    let mut arguments = arguments.clone();
    arguments
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|key, value| key != "reason" && !value.is_null()));
    arguments
}

pub(crate) fn headline(order: &Order, nodes: &str) -> String {
    format!("{} on {nodes:.200}", order.call.summary())
}

pub(crate) fn names_in(board: &Board) -> String {
    fold_names(board.unsorted().map(|result| result.node.as_str()))
}

/// All of a call's parameters, but for the contents of files, which a preview shows.
pub(crate) fn particulars(order: &Order) -> String {
    let mut params = order.call.params.clone();
    let steps = params
        .get_mut("steps")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut);
    steps.for_each(|step| {
        step.retain(|key, _| !["content", "base64", "old", "new"].contains(&key.as_str()))
    });
    let line = |(name, value): (String, Value)| match (name.as_str(), value) {
        ("argv", Value::Array(words)) => format!(
            "$ {}\n",
            words.iter().filter_map(Value::as_str).collect::<String>()
        ),
        ("steps", Value::Array(steps)) => steps.iter().map(step_lines).collect(),
        (_, value) => format!("{name}: {value}\n"),
    };
    inert(&params.into_iter().map(line).collect::<String>())
}

/// A step's kind, and under it a line for each field.
fn step_lines(step: &Value) -> String {
    let mut lines = format!("{}:\n", step["step"].as_str().unwrap_or_default());
    for (name, value) in step
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| *name != "step")
    {
        // Text of several lines keeps its quotes, so that none of it can pass for another field.
        lines += &match value
            .as_str()
            .filter(|text| !text.contains(char::is_control))
        {
            Some(text) => format!("  {name}: {text}\n"),
            None => format!("  {name}: {value}\n"),
        };
    }
    lines
}

/// How a job that has ended reads on its card.
pub(crate) fn state_of(board: &Board) -> State {
    let has = |code: ErrorCode| {
        board
            .unsorted()
            .filter_map(|it| it.report.as_ref()?.error.as_ref())
            .any(|error| error.code() == code)
    };
    match () {
        () if board.count(|outcome| outcome == Outcome::Uncertain) > 0 => State::Uncertain,
        () if board.count(|outcome| !outcome.is_success()) == 0 => State::Done,
        () if board.count(|it| matches!(it, Outcome::Skipped | Outcome::Unchanged))
            == board.nodes()
            && (has(ErrorCode::Denied) || has(ErrorCode::Lapsed)) =>
        {
            State::Denied
        }
        () if has(ErrorCode::Cancelled)
            || has(ErrorCode::Aborted)
            || board.count(|outcome| outcome == Outcome::Cancelled) > 0 =>
        {
            State::Stopped
        }
        () => State::Failed,
    }
}

impl Answer {
    /// Returns pictures for the model. It fails only if the answer cannot go on.
    pub(crate) async fn act(&self, call: &ToolCall) -> Result<Vec<Attachment>, Problem> {
        let (masks, begun) = (self.masks()?, Instant::now());
        let arguments = masks.apply_within(&call.arguments);
        // Providers refuse a history with any other kind of name or id.
        let tidy = |text: &str, otherwise: String| {
            let fits = (1..=64).contains(&text.len())
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            if fits { text.to_owned() } else { otherwise }
        };
        let is_used = self.live.read(|entries| {
            entries
                .iter()
                .filter_map(|it| it.action())
                .any(|it| it.call_id == call.id)
        });
        let tool = tidy(&call.name, "unnamed".to_owned());
        let number = self.live.add(Kind::Action(ChatAction {
            call_id: tidy(
                if is_used { "" } else { &call.id },
                Id::Job.generate().replace('_', ""),
            ),
            arguments: arguments.to_string(),
            reason: format!("{:.500}", arguments["reason"].as_str().unwrap_or_default()),
            headline: tool.clone(),
            tool: tool.clone(),
            ..ChatAction::default()
        }));
        let (state, mut told) = match self.serve(number, &tool, essence(&arguments)).await {
            Ok(served) => served,
            Err(problem) => {
                let state = match problem.code() {
                    ErrorCode::Denied => State::Denied,
                    ErrorCode::Unreachable
                        if self
                            .live
                            .open_action()
                            .is_some_and(|(_, it)| !it.job.is_empty()) =>
                    {
                        State::Uncertain
                    }
                    _ => State::Failed,
                };
                (state, Told::of_problem(&problem))
            }
        };
        let images = Some(std::mem::take(&mut told.images)).filter(|_| self.provider.vision());
        if images.is_none() && told.head.get("images_of").is_some() {
            told.head["images_of"] = "left out, since this model is sent no pictures".into();
        }
        // Masked before it is cut, which could otherwise part a secret.
        let masks = self.masks().unwrap_or(masks);
        let told = Told {
            text: masks.apply(&told.text),
            ..told
        }
        .paged(self.page_bytes());
        self.live.edit_action(number, |action| {
            action.set_state(state);
            action.result = format!("{}\n{}", masks.apply_within(&told.head), told.text);
            action.duration_ms = millis(begun.elapsed());
        });
        self.live.save().await.map(|()| images.unwrap_or_default())
    }

    async fn serve(
        &self,
        number: u32,
        tool: &str,
        arguments: Value,
    ) -> Result<(State, Told), Problem> {
        rules::check(self.live.settings(), tool)?;
        let text = |name: &str| arguments[name].as_str().unwrap_or_default().to_owned();
        let page = MemoryPage {
            node: text("node"),
            page: text("page"),
            text: text("text"),
            ..MemoryPage::default()
        };
        let place = format!(
            "{:.80} {:.40}",
            if page.node.is_empty() {
                "the fleet"
            } else {
                &page.node
            },
            page.page
        );
        let toolbox = self.toolbox();
        let said = match tool {
            PLAN => self.propose(number, &arguments).await?,
            GENERATE => self.generate(number, &text("name")).await?,
            RECALL => {
                self.introduce(number, format!("read the memory of {}", place.trim()), "")
                    .await?;
                let found = self
                    .assistant
                    .recall(&self.actor, &toolbox.fleet, &page)
                    .await?;
                format!("Pages: {}\n\n{}", found.pages.join(" "), found.text)
            }
            NOTE => {
                self.introduce(
                    number,
                    format!("note in the memory of {}", place.trim()),
                    &page.text,
                )
                .await?;
                self.assistant
                    .note(&self.actor, &toolbox.fleet, &page)
                    .await
                    .map(|()| "Noted.".to_owned())?
            }
            _ => {
                return match self.read(tool, &arguments)? {
                    Request::Job(order) => self.run(number, (tool, &arguments), &order).await,
                    other => toolbox.serve(other).await.map(|told| (State::Done, told)),
                };
            }
        };
        Ok((State::Done, Told::plain(said)))
    }

    pub(crate) fn read(&self, tool: &str, arguments: &Value) -> Result<Request, Problem> {
        if let Some(barred) = ["dry_run", "generate"]
            .iter()
            .find(|key| arguments.get(key).is_some())
        {
            return Err(Problem::invalid(format!(
                "leave `{barred}` out; a change is previewed anyway, and {GENERATE} makes secrets"
            )));
        }
        let is_foreign = |it: Placeholder<'_>| matches!(it, Placeholder::Secret(name) if masks::is_foreign(&self.live.id, name));
        let written = arguments.to_string();
        if placeholders::find(&written).any(is_foreign) || written.contains(masks::FOREIGN) {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "that secret belongs to another conversation; generate one of your own",
            ));
        }
        Request::read(tool, arguments.clone(), &self.toolbox().defaults)
    }

    /// For an action that is no job.
    async fn introduce(&self, number: u32, headline: String, preview: &str) -> Result<(), Problem> {
        self.live.edit_action(number, |action| {
            (action.headline, action.preview) = (headline, format!("{preview:.4000}"))
        });
        if self.live.settings().mode() == Mode::Ask {
            self.ask(number).await
        } else {
            Ok(())
        }
    }

    pub(crate) async fn ask(&self, number: u32) -> Result<(), Problem> {
        let told = self.live.ask(number);
        self.live.save().await?;
        let why = match self
            .stop
            .run_until_cancelled(timeout(APPROVAL_LIFETIME, told))
            .await
        {
            Some(Ok(Ok(true))) => {
                self.live
                    .edit_action(number, |action| action.set_state(State::Running));
                return Ok(());
            }
            Some(Err(_)) => format!("nobody approved it within {}", rough(APPROVAL_LIFETIME)),
            _ => "the operator denied it".to_owned(),
        };
        Err(Problem::new(ErrorCode::Denied, why))
    }

    async fn generate(&self, number: u32, name: &str) -> Result<String, Problem> {
        placeholders::check_secret_name(name).map_err(Problem::invalid)?;
        if name.len() > MAX_SECRET_NAME_BYTES {
            return Err(Problem::invalid(format!(
                "shorten the name to {MAX_SECRET_NAME_BYTES} characters"
            )));
        }
        let (name, mut rpc) = (masks::scoped(&self.live.id, name), self.own_fleet().rpc());
        self.live.edit_action(number, |action| {
            action.headline = format!("generate the secret {name}")
        });
        // Asking twice must not replace a password that is in use.
        if !rpc
            .list_secrets(Empty {})
            .await?
            .into_inner()
            .secrets
            .iter()
            .any(|secret| secret.name == name)
        {
            let nodes = self.toolbox().fleet.nodes("all").await?;
            let selector = fold_names(nodes.iter().map(|node| node.name.as_str()));
            rpc.set_secret(SetSecretRequest {
                name: name.clone(),
                selector,
                value: None,
                replace: false,
            })
            .await?;
        }
        Ok(format!(
            "Write {} where it belongs.",
            placeholders::of_secret(&name)
        ))
    }

    /// After an uncertain outcome, the same call is taken only once the model has looked.
    fn check_repeat(&self, tool: &str, arguments: &Value) -> Result<(), Problem> {
        let is_blind = self.live.read(|entries| {
            let actions = entries.iter().rev().filter_map(|entry| entry.action());
            let mut since_look = actions.take_while(|it| {
                it.state() != State::Done || it.tool != LOOK_AT && it.tool != tool
            });
            since_look.any(|it| {
                it.state() == State::Uncertain
                    && it.tool == tool
                    && it
                        .arguments
                        .parse()
                        .is_ok_and(|old| essence(&old) == *arguments)
            })
        });
        let why =
            "the outcome of this very call is uncertain; look at the nodes before you try it again";
        if is_blind {
            Err(Problem::new(ErrorCode::LookFirst, why))
        } else {
            Ok(())
        }
    }

    async fn run(
        &self,
        number: u32,
        (tool, arguments): (&str, &Value),
        order: &Order,
    ) -> Result<(State, Told), Problem> {
        self.live.edit_action(number, |action| {
            (action.headline, action.preview) =
                (headline(order, &order.selector), particulars(order))
        });
        if order.call.mutates() {
            self.check_repeat(tool, arguments)?;
        }
        // Stored first, so that after a crash the job can be asked about.
        let (id, toolbox) = (Id::Job.generate(), self.toolbox());
        self.live
            .edit_action(number, |action| action.job = id.clone());
        self.live.save().await?;
        let submitted = toolbox.fleet.submit(&id, order).await;
        let mut job = submitted.inspect_err(|problem| {
            if problem.code() != ErrorCode::Unreachable {
                self.live.edit_action(number, |action| action.job.clear());
            }
        })?;
        self.follow(&id, &mut job, is_pending).await?;
        if is_pending(&job.board) {
            self.put_to_operator(number, (tool, arguments), order, &job.board)
                .await?;
            self.follow(&id, &mut job, |board| !is_pending(board))
                .await?;
        }
        while !job.board.closed {
            let phase = job.board.activity();
            self.live.edit_action(number, |action| {
                action.set_state(State::Running);
                action.phase = phase.clone();
            });
            self.live.save().await?;
            self.follow(&id, &mut job, |board| board.activity() != phase)
                .await?;
        }
        toolbox.note_devices(order, &job.board);
        let board = &job.board;
        self.live.edit_action(number, |action| {
            (action.headline, action.phase) = (headline(order, &names_in(board)), board.tally());
            action.exit_code = board
                .single()
                .and_then(|result| result.report.as_ref()?.exit_code);
        });
        Ok((state_of(board), Told::of_job(board, None)))
    }

    /// Stopping the answer cancels the job, whose outcome is still waited for.
    pub(crate) async fn follow(
        &self,
        id: &str,
        job: &mut Following,
        holds: impl Fn(&Board) -> bool + Send + Sync,
    ) -> Result<(), Problem> {
        if let Some(followed) = self.stop.run_until_cancelled(job.until(&holds)).await {
            return followed;
        }
        self.own_fleet().cancel(id).await?;
        job.until(|_| false).await
    }

    async fn put_to_operator(
        &self,
        number: u32,
        call: (&str, &Value),
        order: &Order,
        board: &Board,
    ) -> Result<(), Problem> {
        let (review, protected) = (
            board.job.as_ref().and_then(open_review),
            board.rollout.as_ref().is_some_and(|it| it.protected),
        );
        let step = self.planned(call, board);
        let policy = review
            .filter(|review| !review.policies.is_empty())
            .map(|it| it.policies.join(", "));
        let has_command = drover_ops::access::needs(&order.call)
            .iter()
            .any(|need| need.class() == v1::PermissionClass::Command);
        let warnings = [
            has_command.then(|| "Nothing checks what a command does.".to_owned()),
            protected.then(|| "It could cut a node off.".to_owned()),
            review
                .is_some_and(|it| it.signed_in_tabs)
                .then(|| "It reaches the device's own tabs and data.".to_owned()),
            step.err().flatten().map(str::to_owned),
            policy.as_ref().map(|policy| {
                format!("By the policy {policy}, a second person must approve it too.")
            }),
        ];
        let diff = if order.call.is_change() {
            text_of(board, &board.results())
        } else {
            String::new()
        };
        let preview = self
            .masks()?
            .apply(&(particulars(order) + &Told::plain(diff).paged(4 * PAGE_BYTES).text));
        self.live.edit_action(number, |action| {
            (action.headline, action.preview, action.protected) =
                (headline(order, &names_in(board)), preview, protected);
            action.warnings = warnings.into_iter().flatten().collect();
            action.set_state(if step.is_ok() {
                State::Running
            } else {
                State::Asking
            });
        });
        // Access may have been lowered while the job was being previewed.
        let verdict = match (rules::check(self.live.settings(), call.0), step) {
            (Err(_), _) => Some(Verdict::Deny),
            (_, Ok(step)) => Some(self.spend(step, board.id())),
            (_, Err(_)) => None,
        };
        self.live.save().await?;
        let Some(verdict) = verdict else {
            return Ok(());
        };
        let decision = Decision {
            job: board.id().to_owned(),
            verdict: verdict.into(),
            allow_protected: protected,
            ..Decision::default()
        };
        if let Err(refusal) = self.own_fleet().rpc().decide(decision).await {
            self.own_fleet().cancel(board.id()).await?;
            return Err(refusal.into());
        }
        Ok(())
    }
}
