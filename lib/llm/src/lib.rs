//! Talks to language models, for the relay's assistant and for devices. The `genai` crate speaks
//! the providers' dialects. This adds retries, bounds, and failures that say what to do.
//!
//! Of Drover's crates, this one may use only `drover-proto` and `drover-ops`. It stores nothing,
//! and knows nothing of the fleet. Start reading at [`Service::reply`], which sends a [`Prompt`]
//! and streams a [`Reply`]. `error` turns each provider's way of failing into one of Drover's error
//! codes.

mod chat;
mod error;
mod health;
mod http;
mod listing;
mod messages;
mod ollama;
mod presets;
mod service;

pub use health::Health;
pub use messages::{Message, Progress, Prompt, Reply, Tool, ToolCall};
pub use ollama::SUGGESTED_MODELS;
pub use presets::{PRESETS, Preset};
pub use service::{Service, check_url, is_loopback};
