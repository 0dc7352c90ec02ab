//! A sign-in's questions, asked in the window instead of a terminal.

use drover_client::sign_in::Console;
use drover_proto::v1::Problem;
use drover_runtime::NodeHandle;
use serde::Serialize;
use tokio::sync::watch;

#[derive(Default)]
pub struct Prompts {
    shown: watch::Sender<Prompt>,
    answers: watch::Sender<String>,
}

#[derive(Default, Serialize)]
pub struct Prompt {
    text: String,
    /// This is the kind of field that awaits an answer, if one does.
    field: Option<&'static str>,
}

impl Prompts {
    pub fn subscribe(&self) -> watch::Receiver<Prompt> {
        self.shown.subscribe()
    }

    pub async fn sign_in(&self, node: &NodeHandle) -> Result<(), Problem> {
        self.shown.send_replace(Prompt::default());
        node.sign_in(self).await
    }

    pub fn answer(&self, text: String) {
        self.answers.send_replace(text);
    }

    async fn ask(&self, field: &'static str) -> String {
        let mut answers = self.answers.subscribe();
        self.shown.send_modify(|prompt| prompt.field = Some(field));
        // The sender lives as long as `self` does.
        let _ = answers.changed().await;
        self.shown.send_replace(Prompt::default());
        self.answers.send_replace(String::new())
    }
}

impl Console for Prompts {
    fn is_terminal(&self) -> bool {
        true
    }

    /// The device's own browser is open to automation, so nothing is signed in there.
    fn has_display(&self) -> bool {
        false
    }

    fn say(&self, text: &str) {
        self.shown.send_modify(|prompt| prompt.text += text);
    }

    fn open(&self, address: &str) {
        self.say(address);
    }

    async fn line(&self) -> Option<String> {
        Some(self.ask("text").await.trim().to_owned())
    }

    async fn password(&self, _from_stdin: bool, prompt: String) -> Result<String, Problem> {
        self.say(&prompt);
        Ok(self.ask("password").await)
    }
}
