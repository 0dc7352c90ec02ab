//! Mouse and keyboard input that the page cannot tell from a person's.

use std::time::Duration;

use drover_proto::v1::gesture::Mouse;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{Key, Page};
use crate::fault::{Fault, Result};

/// In CSS pixels from the viewport's corner.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

#[derive(Clone, Copy)]
pub struct Click {
    pub button: &'static str,
    pub count: u8,
    pub modifiers: u8,
}

impl Click {
    pub const PLAIN: Self = Self {
        button: "left",
        count: 1,
        modifiers: 0,
    };
}

const MOUSE: &str = "Input.dispatchMouseEvent";

impl Page {
    pub async fn hover(&self, Point { x, y }: Point) -> Result<()> {
        self.dispatch(MOUSE, [json!({"type": "mouseMoved", "x": x, "y": y})])
            .await
    }

    pub async fn click(
        &self,
        Point { x, y }: Point,
        Click {
            button,
            count,
            modifiers,
        }: Click,
    ) -> Result<()> {
        let held = match button {
            "right" => 2,
            "middle" => 4,
            _ => 1,
        };
        let events = (1..=count).flat_map(|count| {
            [("mousePressed", held), ("mouseReleased", 0)].map(|(kind, held)| {
                json!({
                    "type": kind, "x": x, "y": y, "button": button, "buttons": held,
                    "clickCount": count, "modifiers": modifiers,
                })
            })
        });
        self.dispatch(MOUSE, events).await
    }

    /// One move, press or release, as a person's own mouse made it.
    pub async fn mouse(&self, Point { x, y }: Point, mouse: Mouse, modifiers: u32) -> Result<()> {
        let Mouse {
            buttons,
            changed,
            clicks,
        } = mouse;
        let (kind, which) = match (changed, buttons & changed) {
            (0, _) => ("mouseMoved", buttons),
            (_, 0) => ("mouseReleased", changed),
            _ => ("mousePressed", changed),
        };
        let button = [(1, "left"), (2, "right"), (4, "middle")]
            .into_iter()
            .find(|(bit, _)| which & bit != 0);
        let event = json!({
            "type": kind, "x": x, "y": y, "button": button.map_or("none", |(_, name)| name), "buttons": buttons & 7,
            "clickCount": clicks.min(3), "modifiers": modifiers & 15,
        });
        self.dispatch(MOUSE, [event]).await
    }

    pub async fn swipe(
        &self,
        from: Point,
        to: Point,
        duration: Duration,
        steps: u32,
    ) -> Result<()> {
        let touch = |kind: &str, points: &[Point]| {
            self.dispatch(
                "Input.dispatchTouchEvent",
                [json!({"type": kind, "touchPoints": points})],
            )
        };
        let begun = Instant::now();
        touch("touchStart", &[from]).await?;
        for step in 1..=steps {
            let part = f64::from(step) / f64::from(steps);
            sleep_until(begun + duration.mul_f64(part)).await;
            touch(
                "touchMove",
                &[Point {
                    x: from.x + (to.x - from.x) * part,
                    y: from.y + (to.y - from.y) * part,
                }],
            )
            .await?;
        }
        touch("touchEnd", &[]).await
    }

    pub async fn wheel(&self, Point { x, y }: Point, by: Point) -> Result<()> {
        self.dispatch(
            MOUSE,
            [json!({"type": "mouseWheel", "x": x, "y": y, "deltaX": by.x, "deltaY": by.y})],
        )
        .await
    }

    pub async fn press(&self, key: &Key) -> Result<()> {
        self.dispatch("Input.dispatchKeyEvent", key.events()).await
    }

    /// Puts text in place of the selection, as an input method does.
    pub async fn insert(&self, text: &str) -> Result<()> {
        self.dispatch("Input.insertText", [json!({"text": text})])
            .await
    }

    /// Ends when the page has handled the events. A dialog that opens meanwhile counts as that,
    /// since it is how the page handles them.
    async fn dispatch(&self, method: &str, events: impl IntoIterator<Item = Value>) -> Result<()> {
        let handled = try_join_all(
            events
                .into_iter()
                .map(|event| self.tab.session.run(method, event)),
        );
        match self.tab.unless_dialog(async { Ok(handled.await?) }).await {
            Ok(_) | Err(Fault::Dialog(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    /// Makes a last call after an input, unless the page has moved on because of that input.
    /// Chromium would hold the call back for as long as the next page takes to arrive.
    pub async fn afterwards<T: serde::de::DeserializeOwned>(
        &self,
        function: &'static str,
    ) -> Result<Option<T>> {
        self.afterwards_with(function, &[]).await
    }

    pub async fn afterwards_with<T: serde::de::DeserializeOwned>(
        &self,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<Option<T>> {
        self.unless_left(self.call(function, arguments)).await
    }

    pub async fn unless_left<T>(
        &self,
        asking: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let leaving = self.tab.until_true(|state| {
            let (now, before) = (state.counts, self.counts);
            now.requests > before.requests || (now.starts > before.starts && state.loading)
        });
        tokio::select! {
            answer = asking => match answer {
                Ok(value) => Ok(Some(value)),
                Err(Fault::Dialog(_) | Fault::DocumentGone | Fault::TabClosed) => Ok(None),
                Err(fault) => Err(fault),
            },
            Ok(()) = leaving => Ok(None),
        }
    }
}
