//! What a line that is typed into `chat` does.

use std::{cell::RefCell, path::PathBuf};

use drover_proto::v1::{
    ChatAction, ChatSettings, Conversation, Problem, RespondRequest,
    chat_settings::{Access, Mode},
};

use super::super::{
    attach,
    conversation::{self, Session},
};
use crate::show::chat::{Piece, Tone};

const HELP: [&str; 4] = [
    "/access none|read-only|full   /mode ask|plan|auto   /explain on|off",
    "/provider NAME moves the conversation   /withdraw ends an approved plan",
    "/attach FILE   /stop   /quit   Alt-Enter: a new line   PgUp, PgDn: scroll",
    "Esc ends one action, Ctrl-C the answer, and Ctrl-D leaves it running.",
];

/// What the person has asked for, by a line or by a key.
pub enum Input {
    Say(String),
    Respond(RespondRequest),
    Adjust(ChatSettings),
    Attach(PathBuf),
    Move(String),
    Withdraw,
    Stop,
    Help,
    Quit,
}

pub fn help() -> Vec<Piece> {
    HELP.iter()
        .map(|line| Piece::line(Tone::Soft, line))
        .collect()
}

impl Input {
    pub fn read(typed: &str, question: Option<(u32, &ChatAction)>) -> Result<Self, Problem> {
        let (word, rest) = typed
            .trim()
            .split_once(' ')
            .map_or((typed.trim(), ""), |(word, rest)| (word, rest.trim()));
        let none = ChatSettings::default();
        let word = word.to_lowercase();
        Ok(match (word.as_str(), question) {
            ("/access", _) => Self::Adjust(ChatSettings {
                access: rest.parse::<Access>().map_err(Problem::invalid)?.into(),
                ..none
            }),
            ("/mode", _) => Self::Adjust(ChatSettings {
                mode: rest.parse::<Mode>().map_err(Problem::invalid)?.into(),
                ..none
            }),
            ("/explain", _) => Self::Adjust(ChatSettings {
                explain: Some(!rest.eq_ignore_ascii_case("off")),
                ..none
            }),
            ("/attach", _) => Self::Attach(rest.into()),
            ("/provider", _) => Self::Move(rest.to_owned()),
            ("/withdraw", _) => Self::Withdraw,
            ("/stop", _) => Self::Stop,
            ("/help", _) => Self::Help,
            ("/quit" | "/exit", _) => Self::Quit,
            (_, Some((entry, action))) => Self::Respond(
                conversation::response(entry, action, typed)
                    .ok_or_else(|| Problem::invalid(conversation::choices(action)))?,
            ),
            // A message may well begin with a path.
            (word, _) if word.starts_with('/') && rest.is_empty() => {
                return Err(Problem::invalid("there is no such order; /help lists them"));
            }
            _ => Self::Say(typed.to_owned()),
        })
    }

    /// `attached` is what the next message will say of files. Returns what to show.
    pub async fn run(
        self,
        session: Session<'_>,
        head: &Conversation,
        attached: &RefCell<String>,
    ) -> anyhow::Result<Vec<Piece>> {
        match self {
            Self::Say(text) => {
                let text = text + &attached.borrow();
                session.say(text).await?;
                attached.take();
            }
            Self::Respond(response) => session.respond(response).await?,
            Self::Adjust(settings) => session.adjust(settings).await?,
            Self::Attach(file) => {
                let mention =
                    attach::upload(session, &head.selector, &file, attach::FOLDER).await?;
                *attached.borrow_mut() += &mention;
                return Ok(vec![Piece::line(
                    Tone::Soft,
                    &format!("{} Your next message says so.", mention.trim()),
                )]);
            }
            Self::Move(provider) => session.move_to(provider).await?,
            Self::Withdraw => {
                let plan = head
                    .plan
                    .as_ref()
                    .ok_or_else(|| Problem::invalid("no approved plan has steps left"))?;
                session.withdraw(plan).await?;
            }
            Self::Stop => session.stop().await?,
            Self::Help | Self::Quit => return Ok(help()),
        }
        Ok(Vec::new())
    }
}
