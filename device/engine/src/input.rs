//! Input from a mouse, a finger or a keyboard.

use serde::{Deserialize, Serialize};

/// The bits of the modifier keys that are held.
pub mod modifiers {
    pub const ALT: u8 = 1;
    pub const CONTROL: u8 = 2;
    pub const META: u8 = 4;
    pub const SHIFT: u8 = 8;
}

/// A point is in CSS pixels from the viewport's corner.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

#[derive(Debug, Clone, Copy)]
pub enum Input<'a> {
    Mouse(MouseEvent),
    Wheel {
        at: Point,
        by: Point,
    },
    TouchStart(Point),
    TouchMove(Point),
    TouchEnd,
    KeyDown(&'a KeyPress),
    KeyUp(&'a KeyPress),
    /// Puts text in place of the selection, as an input method does.
    Text(&'a str),
}

#[derive(Debug, Clone, Copy)]
pub struct MouseEvent {
    pub action: MouseAction,
    pub at: Point,
    /// The button that is pressed or released, or that is held during a move.
    pub button: Option<MouseButton>,
    /// The [bits](MouseButton::bit) of the buttons that are down after the event.
    pub buttons: u8,
    pub click_count: u8,
    pub modifiers: u8,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MouseAction {
    Move,
    Press,
    Release,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MouseButton {
    Left,
    Right,
    Middle,
}

impl MouseButton {
    /// Returns the button's bit in the DOM's `MouseEvent.buttons`.
    pub fn bit(self) -> u8 {
        match self {
            Self::Left => 1,
            Self::Right => 2,
            Self::Middle => 4,
        }
    }
}

/// A key, in the terms of the DOM's `KeyboardEvent`.
#[derive(Debug, Clone, PartialEq)]
pub struct KeyPress {
    pub key: String,
    pub code: String,
    pub key_code: u32,
    /// This is empty for a key that types nothing.
    pub text: String,
    pub modifiers: u8,
}
