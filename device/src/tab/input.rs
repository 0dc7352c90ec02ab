//! Mouse and keyboard input that the page cannot tell from a person's.

use std::time::Duration;

use drover_engine::{Input, MouseAction, MouseButton, MouseEvent, Point};
use drover_proto::v1::gesture::Mouse;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{Key, Page};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Click {
    pub button: MouseButton,
    pub count: u8,
    pub modifiers: u8,
}

impl Click {
    pub const PLAIN: Self = Self {
        button: MouseButton::Left,
        count: 1,
        modifiers: 0,
    };
}

impl Page {
    pub async fn hover(&self, at: Point) -> Result<()> {
        let event = MouseEvent {
            action: MouseAction::Move,
            at,
            button: None,
            buttons: 0,
            click_count: 0,
            modifiers: 0,
        };
        self.dispatch(&[Input::Mouse(event)]).await
    }

    pub async fn click(&self, at: Point, click: Click) -> Result<()> {
        let mut events = Vec::new();
        for click_count in 1..=click.count {
            let press = MouseEvent {
                action: MouseAction::Press,
                at,
                button: Some(click.button),
                buttons: click.button.bit(),
                click_count,
                modifiers: click.modifiers,
            };
            let release = MouseEvent {
                action: MouseAction::Release,
                buttons: 0,
                ..press
            };
            events.extend([Input::Mouse(press), Input::Mouse(release)]);
        }
        self.dispatch(&events).await
    }

    /// Sends one move, press or release, as a person's own mouse made it.
    pub async fn mouse(&self, at: Point, mouse: Mouse, modifiers: u32) -> Result<()> {
        let (action, concerned) = match (mouse.changed, mouse.buttons & mouse.changed) {
            (0, _) => (MouseAction::Move, mouse.buttons),
            (_, 0) => (MouseAction::Release, mouse.changed),
            _ => (MouseAction::Press, mouse.changed),
        };
        let button = [MouseButton::Left, MouseButton::Right, MouseButton::Middle]
            .into_iter()
            .find(|button| concerned & u32::from(button.bit()) != 0);
        // A viewer may send any bits, of which only those of three buttons and four keys count.
        let event = MouseEvent {
            action,
            at,
            button,
            buttons: (mouse.buttons & 0b111) as u8,
            click_count: mouse.clicks.min(3) as u8,
            modifiers: (modifiers & 0b1111) as u8,
        };
        self.dispatch(&[Input::Mouse(event)]).await
    }

    pub async fn swipe(
        &self,
        from: Point,
        to: Point,
        duration: Duration,
        steps: u32,
    ) -> Result<()> {
        let begun = Instant::now();
        self.dispatch(&[Input::TouchStart(from)]).await?;
        for step in 1..=steps {
            let part = f64::from(step) / f64::from(steps);
            sleep_until(begun + duration.mul_f64(part)).await;
            let at = Point {
                x: from.x + (to.x - from.x) * part,
                y: from.y + (to.y - from.y) * part,
            };
            self.dispatch(&[Input::TouchMove(at)]).await?;
        }
        self.dispatch(&[Input::TouchEnd]).await
    }

    pub async fn wheel(&self, at: Point, by: Point) -> Result<()> {
        self.dispatch(&[Input::Wheel { at, by }]).await
    }

    pub async fn press(&self, Key(key): &Key) -> Result<()> {
        self.dispatch(&[Input::KeyDown(key), Input::KeyUp(key)])
            .await
    }

    /// Puts text in place of the selection, as an input method does.
    pub async fn insert(&self, text: &str) -> Result<()> {
        self.dispatch(&[Input::Text(text)]).await
    }

    /// Ends when the page has handled the input. A dialog that opens meanwhile counts as that,
    /// since it is how the page handles it.
    async fn dispatch(&self, input: &[Input<'_>]) -> Result<()> {
        let handled = self.tab.driver.send_input(input);
        match self.tab.unless_dialog(async { Ok(handled.await?) }).await {
            Err(Error::Dialog(_)) => Ok(()),
            handled => handled,
        }
    }

    /// Makes a last call after an input, unless the page has moved on because of that input. The
    /// browser would hold the call back for as long as the next page takes to arrive.
    pub async fn call_after_input<T: DeserializeOwned>(
        &self,
        function: &'static str,
    ) -> Result<Option<T>> {
        self.call_after_input_with(function, &[]).await
    }

    pub async fn call_after_input_with<T: DeserializeOwned>(
        &self,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<Option<T>> {
        self.unless_left(self.call(function, arguments)).await
    }

    /// Gives no answer if the tab leaves this document, closes or opens a dialog first.
    pub async fn unless_left<T>(
        &self,
        asking: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let before = self.counts;
        let leaving = self.tab.until_true(|state| {
            let now = state.counts;
            now.requests > before.requests || (now.starts > before.starts && state.loading)
        });
        tokio::select! {
            answer = asking => match answer {
                Ok(value) => Ok(Some(value)),
                Err(Error::Dialog(_) | Error::DocumentGone | Error::TabClosed) => Ok(None),
                Err(error) => Err(error),
            },
            Ok(()) = leaving => Ok(None),
        }
    }
}
