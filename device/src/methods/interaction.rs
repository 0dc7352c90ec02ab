//! The mouse, the keyboard and a finger.

use std::time::Duration;

use drover_ops::{
    mask::DOTS,
    operations::{
        Call, browser,
        browser::{CoordinateSpace, ElementQuery, FillMode, OnElement},
    },
};
use serde_json::{Value, json};

use super::executor::{JobMethod, time_to_find_and_act};
use crate::{
    action::{Action, Element, Focus, Query, Wait},
    dialect::parse_param,
    error::Result,
    job::{FieldContent, Job, Reply, TextEntry},
    limits::DEFAULT_TIMEOUT,
    tab::{Click, ElementFacts, Point},
};

/// A browser hands over one move of a finger for each frame that it draws.
const SWIPE_STEP_ALLOWANCE: Duration = Duration::from_millis(40);

fn element(query: Query, page: &OnElement) -> Element {
    Element {
        query,
        wait: Wait::For(Duration::from_millis(page.timeout)),
    }
}

fn named_element(query: &ElementQuery, page: &OnElement) -> Element {
    element(Query::selector(&query.selector, query.matching), page)
}

/// Every reply says which element it was, and how many others the selector would have fitted.
fn reply(mut fields: Value, element: Option<ElementFacts>) -> Reply {
    if let Some(element) = element {
        fields["element"] = element.description;
        fields["matches"] = element.matches.into();
    }
    fields.into()
}

impl JobMethod for browser::Click {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        click(job, named_element(&self.element, &self.page)).await
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(time_to_find_and_act(&self.page))
    }

    fn marker_color(&self) -> Option<&str> {
        self.color.as_deref()
    }
}

impl JobMethod for browser::ClickAnnotation {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        click(job, element(Query::Annotation(self.index), &self.page)).await
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(time_to_find_and_act(&self.page))
    }
}

async fn click(job: &Job, element: Element) -> Result<Reply> {
    let output = Action::Click {
        element,
        click: Click::PLAIN,
    }
    .run(job)
    .await?;
    Ok(reply(json!({}), output.element))
}

impl JobMethod for browser::Fill {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let element = named_element(&self.element, &self.page);
        let (mut fields, filled) = fill(job, element, &self.value, fill_entry(self)).await?;
        fields["selector"] = self.element.selector.as_str().into();
        Ok(reply(fields, filled))
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(time_to_find_and_act(&self.page) + fill_entry(self).time_for(&self.value))
    }
}

impl JobMethod for browser::FillAnnotation {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let element = element(Query::Annotation(self.index), &self.page);
        let (fields, filled) = fill(job, element, &self.value, TextEntry::REPLACE).await?;
        Ok(reply(fields, filled))
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(time_to_find_and_act(&self.page))
    }
}

fn fill_entry(fill: &browser::Fill) -> TextEntry {
    TextEntry {
        append: false,
        pause: match fill.mode {
            FillMode::Instant => None,
            FillMode::Typing => Some(Duration::from_millis(fill.delay)),
        },
    }
}

/// Returns the fields that say what the element holds now, and the element.
async fn fill(
    job: &Job,
    element: Element,
    value: &str,
    entry: TextEntry,
) -> Result<(Value, Option<ElementFacts>)> {
    let text = value.to_owned();
    let output = Action::EnterText {
        element,
        text,
        entry,
    }
    .run(job)
    .await?;
    let filled = output.element.as_ref();
    let fields = match &output.content {
        // What is left of a secret could not be masked.
        FieldContent::Text(held) if held != value => {
            let held = (!job.has_secrets()).then(|| echo(job, held, filled));
            json!({"value": held, "altered": true})
        }
        FieldContent::Text(_) | FieldContent::NotRead => json!({"value": echo(job, value, filled)}),
        FieldContent::Unknown => json!({"value": null}),
    };
    Ok((fields, output.element))
}

/// A reply is stored and printed, so it repeats only a text that the page shows too. A secret is
/// masked as the reply leaves.
fn echo<'a>(job: &Job, text: &'a str, field: Option<&ElementFacts>) -> &'a str {
    if text.is_empty() || job.has_secrets() || field.is_some_and(|field| field.shows_text) {
        text
    } else {
        DOTS
    }
}

impl JobMethod for browser::Type {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let query = match &self.selector {
            Some(selector) => Query::selector(selector, self.matching),
            None => Query::Focused,
        };
        let action = Action::EnterText {
            element: element(query, &self.page),
            text: self.text.clone(),
            entry: type_entry(self),
        };
        let field = action.run(job).await?.element;
        let typed = echo(job, &self.text, field.as_ref());
        Ok(reply(json!({"typed": typed}), field))
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(time_to_find_and_act(&self.page) + type_entry(self).time_for(&self.text))
    }
}

fn type_entry(typing: &browser::Type) -> TextEntry {
    TextEntry {
        append: true,
        pause: Some(Duration::from_millis(typing.delay)),
    }
}

impl JobMethod for browser::SelectOption {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let action = Action::Select {
            element: named_element(&self.element, &self.page),
            choices: vec![self.value.as_str().into()],
            add: self.add,
        };
        let output = action.run(job).await?;
        let mut fields = json!({"selected": output.choice.chosen.first()});
        if !output.choice.deselected.is_empty() {
            fields["deselected"] = output.choice.deselected.into();
        }
        Ok(reply(fields, output.element))
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(time_to_find_and_act(&self.page))
    }
}

impl JobMethod for browser::Check {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        set_checked(job, named_element(&self.element, &self.page), true).await
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(time_to_find_and_act(&self.page))
    }
}

impl JobMethod for browser::Uncheck {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        set_checked(job, named_element(&self.element, &self.page), false).await
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(time_to_find_and_act(&self.page))
    }
}

async fn set_checked(job: &Job, element: Element, checked: bool) -> Result<Reply> {
    let output = Action::SetChecked { element, checked }.run(job).await?;
    Ok(reply(json!({"checked": checked}), output.element))
}

impl JobMethod for browser::PressKey {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let mut keys = self.modifiers.clone();
        keys.push(self.key.clone());
        let chord = keys.join("+");
        let action = Action::Press {
            chord: chord.clone(),
            code: self.code.clone(),
            focus: Focus::CurrentFrame,
        };
        action.run(job).await?;
        Ok(json!({"key": chord}).into())
    }
}

impl JobMethod for browser::Tap {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let page = job.page().await?;
        let last_scale = page.tab.notes().screenshot_scale;
        let scale = match self.coordinate_space {
            CoordinateSpace::Viewport => 1.0,
            CoordinateSpace::Screenshot => {
                last_scale.unwrap_or(page.view().await?.device_pixel_ratio)
            }
        };
        let offset = job.browser.shared.user_data.read().tap_offset;
        let point = Point {
            x: self.x / scale + offset.x,
            y: self.y / scale + offset.y,
        };
        let diagnostics: Value = page.call("inspectPoint", &[json!(point)]).await?;
        job.tap(&page, point).await?;
        Ok(json!({
            "x": self.x, "y": self.y, "appliedX": point.x, "appliedY": point.y,
            "offsetX": offset.x, "offsetY": offset.y, "diagnostics": diagnostics,
        })
        .into())
    }

    fn marker_color(&self) -> Option<&str> {
        self.color.as_deref()
    }
}

impl JobMethod for browser::Swipe {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let from: Point = parse_param("from", &self.from)?;
        let to: Point = parse_param("to", &self.to)?;
        let duration = Duration::from_millis(self.duration_ms);
        job.swipe(&job.page().await?, from, to, duration, self.steps as u32)
            .await?;
        Ok(json!({
            "from": from, "to": to, "durationMs": self.duration_ms, "steps": self.steps,
            "direction": direction(from, to),
        })
        .into())
    }

    fn time_allowed(&self) -> Option<Duration> {
        let timeout = self
            .page
            .time_limit
            .timeout
            .map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        Some(
            Duration::from_millis(self.duration_ms)
                + SWIPE_STEP_ALLOWANCE * self.steps as u32
                + timeout,
        )
    }

    fn marker_color(&self) -> Option<&str> {
        self.color.as_deref()
    }
}

fn direction(from: Point, to: Point) -> &'static str {
    let across = to.x - from.x;
    let down = to.y - from.y;
    match across.abs() > down.abs() {
        true if across > 0.0 => "right",
        true => "left",
        false if down > 0.0 => "down",
        false => "up",
    }
}
