//! Carries out one call of the model, and keeps its card up to date.

use std::time::Instant;

use drover_llm::ToolCall;
use drover_mcp::{Request, answer::Answer as ToolOutput};
use drover_ops::{
    change::placeholders::{self, Placeholder},
    selector::fold_names,
};
use drover_proto::{
    ErrorCode,
    ids::Id,
    limits::APPROVAL_LIFETIME,
    time::{millis, rough},
    v1::{
        Attachment, ChatAction, Empty, MemoryPage, Problem, SetSecretRequest, chat_action::State,
        chat_entry::Kind, chat_settings::Mode,
    },
};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    Turn,
    call::{Action, without_reason},
};
use crate::{
    cards, masks, rules,
    tool_names::{GENERATE_SECRET, MEMORY_NOTE, MEMORY_READ, PROPOSE_PLAN},
};

const MAX_SECRET_NAME_BYTES: usize = 48;

impl Turn {
    /// Returns pictures for the model. A call that fails is a result for the model too, so this
    /// fails only if the turn cannot go on.
    pub(super) async fn carry_out(&self, call: &ToolCall) -> Result<Vec<Attachment>, Problem> {
        let masks = self.masks()?;
        let started = Instant::now();
        let action = self.add_card(call, &masks.apply_within(&call.arguments));
        let (state, mut output) = match self.run_tool(&action).await {
            Ok(ended) => ended,
            Err(problem) => (self.state_after(&problem), ToolOutput::of_problem(&problem)),
        };

        let mut images = std::mem::take(&mut output.images);
        if !self.provider.vision() {
            images.clear();
            if let Some(images_of) = output.head.get_mut("images_of") {
                *images_of = "left out, since this model is sent no pictures".into();
            }
        }
        // The call may have made a secret. If the vault has been locked meanwhile, the old masks
        // serve.
        let masks = self.masks().unwrap_or(masks);
        let result = cards::result_text(output, &masks, self.max_result_bytes());
        self.live.edit_action(action.number, |card| {
            card.set_state(state);
            card.result = result;
            card.duration_ms = millis(started.elapsed());
        });
        self.live.save().await?;
        Ok(images)
    }

    /// `arguments` are the call's, masked.
    fn add_card(&self, call: &ToolCall, arguments: &Value) -> Action {
        let tool = if is_plain_name(&call.name) {
            &call.name
        } else {
            "unnamed"
        };
        let is_id_used = self.live.has_action(|action| action.call_id == call.id);
        let call_id = if is_plain_name(&call.id) && !is_id_used {
            call.id.clone()
        } else {
            Id::Job.generate().replace('_', "")
        };
        let number = self.live.add(Kind::Action(ChatAction {
            call_id,
            arguments: arguments.to_string(),
            reason: format!("{:.500}", arguments["reason"].as_str().unwrap_or_default()),
            headline: tool.to_owned(),
            tool: tool.to_owned(),
            ..ChatAction::default()
        }));
        Action {
            number,
            tool: tool.to_owned(),
            arguments: without_reason(arguments),
        }
    }

    fn state_after(&self, problem: &Problem) -> State {
        let has_job = self
            .live
            .open_action()
            .is_some_and(|(_, action)| !action.job.is_empty());
        match problem.code() {
            ErrorCode::Denied => State::Denied,
            // The job may be running all the same.
            ErrorCode::Unreachable if has_job => State::Uncertain,
            _ => State::Failed,
        }
    }

    async fn run_tool(&self, action: &Action) -> Result<(State, ToolOutput), Problem> {
        rules::check(self.live.settings(), &action.tool)?;
        let text = match action.tool.as_str() {
            PROPOSE_PLAN => self.propose_plan(action).await?,
            GENERATE_SECRET => self.generate_secret(action).await?,
            MEMORY_READ => self.read_memory(action).await?,
            MEMORY_NOTE => self.note_in_memory(action).await?,
            _ => {
                let toolbox = self.toolbox();
                return match self.parse_request(&action.tool, &action.arguments)? {
                    Request::Job(job_request) => self.run_job(action, &job_request).await,
                    other => Ok((State::Done, toolbox.serve(other).await?)),
                };
            }
        };
        Ok((State::Done, ToolOutput::plain(text)))
    }

    /// Reads a call of one of the fleet's tools.
    pub(super) fn parse_request(&self, tool: &str, arguments: &Value) -> Result<Request, Problem> {
        for barred in ["dry_run", "generate"] {
            if arguments.get(barred).is_some() {
                return Err(Problem::invalid(format!(
                    "leave `{barred}` out; a change is previewed anyway, and {GENERATE_SECRET} \
                     makes secrets"
                )));
            }
        }
        let is_foreign = |placeholder: Placeholder<'_>| match placeholder {
            Placeholder::Secret(name) => masks::is_foreign(&self.live.id, name),
            _ => false,
        };
        let written = arguments.to_string();
        if placeholders::find(&written).any(is_foreign) || written.contains(masks::FOREIGN) {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "that secret belongs to another conversation; generate one of your own",
            ));
        }
        Request::read(tool, arguments.clone(), &self.toolbox.defaults)
    }

    async fn read_memory(&self, action: &Action) -> Result<String, Problem> {
        let page = memory_page(action);
        let api = self.toolbox().fleet;
        let headline = format!("read the memory of {}", describe_page(&page));
        self.show_and_maybe_ask(action.number, headline, "").await?;
        let found = self.memory.read(&self.actor, &api, &page).await?;
        Ok(format!(
            "Pages: {}\n\n{}",
            found.pages.join(" "),
            found.text
        ))
    }

    async fn note_in_memory(&self, action: &Action) -> Result<String, Problem> {
        let page = memory_page(action);
        let api = self.toolbox().fleet;
        let headline = format!("note in the memory of {}", describe_page(&page));
        self.show_and_maybe_ask(action.number, headline, &page.text)
            .await?;
        self.memory.add_note(&self.actor, &api, &page).await?;
        Ok("Noted.".to_owned())
    }

    /// Fills in the card of an action that is no job, and asks the person if the mode says so.
    async fn show_and_maybe_ask(
        &self,
        number: u32,
        headline: String,
        preview: &str,
    ) -> Result<(), Problem> {
        self.live.edit_action(number, |card| {
            card.headline = headline;
            card.preview = format!("{preview:.4000}");
        });
        if self.live.settings().mode() == Mode::Ask {
            self.wait_for_approval(number).await?;
        }
        Ok(())
    }

    /// Asks the person about an action that is no job. Anything but a yes in time is an error.
    pub(super) async fn wait_for_approval(&self, number: u32) -> Result<(), Problem> {
        let answer = self.live.ask(number);
        self.live.save().await?;
        let waiting = timeout(APPROVAL_LIFETIME, answer);
        let reason = match self.stop.run_until_cancelled(waiting).await {
            Some(Ok(Ok(true))) => {
                self.live
                    .edit_action(number, |card| card.set_state(State::Running));
                return Ok(());
            }
            Some(Err(_)) => format!("nobody approved it within {}", rough(APPROVAL_LIFETIME)),
            _ => "the operator denied it".to_owned(),
        };
        Err(Problem::new(ErrorCode::Denied, reason))
    }

    async fn generate_secret(&self, action: &Action) -> Result<String, Problem> {
        let name = action.text("name");
        placeholders::check_secret_name(name).map_err(Problem::invalid)?;
        if name.len() > MAX_SECRET_NAME_BYTES {
            return Err(Problem::invalid(format!(
                "shorten the name to {MAX_SECRET_NAME_BYTES} characters"
            )));
        }
        let name = masks::scoped(&self.live.id, name);
        self.live.edit_action(action.number, |card| {
            card.headline = format!("generate the secret {name}")
        });

        let mut rpc = self.operator_api().rpc();
        let secrets = rpc.list_secrets(Empty {}).await?.into_inner().secrets;
        // Asking twice must not replace a password that is in use.
        if !secrets.iter().any(|secret| secret.name == name) {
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
}

/// Providers refuse a history in which a tool's name or a call's id is anything else.
fn is_plain_name(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn memory_page(action: &Action) -> MemoryPage {
    MemoryPage {
        node: action.text("node").to_owned(),
        page: action.text("page").to_owned(),
        text: action.text("text").to_owned(),
        ..MemoryPage::default()
    }
}

fn describe_page(page: &MemoryPage) -> String {
    let node = if page.node.is_empty() {
        "the fleet"
    } else {
        &page.node
    };
    format!("{node:.80} {:.40}", page.page).trim().to_owned()
}
