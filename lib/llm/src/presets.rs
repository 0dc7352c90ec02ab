//! The providers that Drover knows by name.

use drover_proto::v1::Problem;
use genai::adapter::AdapterKind;

pub struct Preset {
    pub name: &'static str,
    pub url: &'static str,
    pub key_env: &'static str,
    /// Most of its models hold at least so many tokens.
    pub context_window: u32,
    /// Its free tier may train on what it is sent.
    pub has_free_tier: bool,
    pub(crate) adapter: AdapterKind,
}

const fn paid(
    name: &'static str,
    adapter: AdapterKind,
    url: &'static str,
    key_env: &'static str,
) -> Preset {
    Preset {
        name,
        url,
        key_env,
        context_window: 128_000,
        has_free_tier: false,
        adapter,
    }
}

const fn free(
    name: &'static str,
    adapter: AdapterKind,
    url: &'static str,
    key_env: &'static str,
) -> Preset {
    Preset {
        has_free_tier: true,
        ..paid(name, adapter, url, key_env)
    }
}

pub static PRESETS: [&Preset; 8] = [
    &Preset {
        context_window: 200_000,
        ..paid(
            "anthropic",
            AdapterKind::Anthropic,
            "https://api.anthropic.com/v1/",
            "ANTHROPIC_API_KEY",
        )
    },
    &paid(
        "openai",
        AdapterKind::OpenAI,
        "https://api.openai.com/v1/",
        "OPENAI_API_KEY",
    ),
    // Gemini is spoken to in its own dialect, since only there does the library keep the signatures
    // that it wants back with a tool's result.
    &free(
        "gemini",
        AdapterKind::Gemini,
        "https://generativelanguage.googleapis.com/v1beta/",
        "GEMINI_API_KEY",
    ),
    &free(
        "groq",
        AdapterKind::Groq,
        "https://api.groq.com/openai/v1/",
        "GROQ_API_KEY",
    ),
    &free(
        "openrouter",
        AdapterKind::OpenRouter,
        "https://openrouter.ai/api/v1/",
        "OPENROUTER_API_KEY",
    ),
    &free(
        "mistral",
        AdapterKind::Mistral,
        "https://api.mistral.ai/v1/",
        "MISTRAL_API_KEY",
    ),
    &Preset::OLLAMA,
    &Preset::COMPATIBLE,
];

impl Preset {
    /// The window is Ollama's smallest default. It reserves memory for the window that it is sent,
    /// so more is not assumed.
    pub const OLLAMA: Self = Self {
        context_window: 4096,
        ..paid("ollama", AdapterKind::Ollama, "http://127.0.0.1:11434/", "")
    };
    pub const COMPATIBLE: Self = Self {
        context_window: 32_000,
        ..paid("compatible", AdapterKind::OpenAI, "", "")
    };

    pub fn named(name: &str) -> Result<&'static Self, Problem> {
        let known = PRESETS
            .into_iter()
            .find(|preset| preset.name.eq_ignore_ascii_case(name.trim()));
        let names = || PRESETS.map(|preset| preset.name).join(", ");
        known.ok_or_else(|| {
            Problem::invalid(format!(
                "there is no kind of provider {name:.40?}; the kinds are {}",
                names()
            ))
        })
    }
}
