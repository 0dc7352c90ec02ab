//! Input as the commands of DevTools' `Input` domain.

use serde_json::{Value, json};

use crate::input::{Input, KeyPress, MouseAction, MouseButton, MouseEvent, Point};

const MOUSE: &str = "Input.dispatchMouseEvent";
const TOUCH: &str = "Input.dispatchTouchEvent";
const KEY: &str = "Input.dispatchKeyEvent";

/// Returns the command's method and its parameters.
pub fn command(input: &Input<'_>) -> (&'static str, Value) {
    match *input {
        Input::Mouse(event) => (MOUSE, mouse(event)),
        Input::Wheel { at, by } => (
            MOUSE,
            json!({"type": "mouseWheel", "x": at.x, "y": at.y, "deltaX": by.x, "deltaY": by.y}),
        ),
        Input::TouchStart(point) => (TOUCH, touch("touchStart", &[point])),
        Input::TouchMove(point) => (TOUCH, touch("touchMove", &[point])),
        Input::TouchEnd => (TOUCH, touch("touchEnd", &[])),
        Input::KeyDown(press) if press.text.is_empty() => (KEY, key("rawKeyDown", press, "")),
        Input::KeyDown(press) => (KEY, key("keyDown", press, &press.text)),
        Input::KeyUp(press) => (KEY, key("keyUp", press, "")),
        Input::Text(text) => ("Input.insertText", json!({"text": text})),
    }
}

fn mouse(event: MouseEvent) -> Value {
    let kind = match event.action {
        MouseAction::Move => "mouseMoved",
        MouseAction::Press => "mousePressed",
        MouseAction::Release => "mouseReleased",
    };
    let button = match event.button {
        None => "none",
        Some(MouseButton::Left) => "left",
        Some(MouseButton::Right) => "right",
        Some(MouseButton::Middle) => "middle",
    };
    json!({
        "type": kind, "x": event.at.x, "y": event.at.y, "button": button, "buttons": event.buttons,
        "clickCount": event.click_count, "modifiers": event.modifiers,
    })
}

fn touch(kind: &str, points: &[Point]) -> Value {
    json!({"type": kind, "touchPoints": points})
}

/// Chromium uses Windows' key codes on every system, and they are the DOM's too.
fn key(kind: &str, press: &KeyPress, text: &str) -> Value {
    json!({
        "type": kind, "key": press.key, "code": press.code, "text": text,
        "windowsVirtualKeyCode": press.key_code, "modifiers": press.modifiers,
    })
}
