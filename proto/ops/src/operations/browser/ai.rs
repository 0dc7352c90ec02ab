//! A device's own model.

use super::{
    DOCUMENT, Group, Param, TAB, act, choice, flag, integer, method, number, object, objects, read,
    text,
};

const ID: Param = text("id", "The endpoint's id or name").needed();
const HEALTH: &str = "health{state, online, checkedAt, latencyMs, stale, message}";

pub static GROUP: Group = Group {
    title: "The device's model",
    methods: &[
        read(
            "ai-status",
            "Say which model the device uses",
            &[],
            "loaded, backend, model, capabilities, endpoint, health",
        ),
        act(
            "ai-load",
            "Choose the model: a downloaded one, one of Ollama's, or an endpoint's",
            &[
                text(
                    "model",
                    "An id from `drover ai list`, or `ollama:NAME`; with an endpoint, one of its \
                     models",
                ),
                text(
                    "ollamaEndpoint",
                    "Ollama's address; http://127.0.0.1:11434 unless given",
                ),
                choice("backend", &["openai"], "Use a saved endpoint"),
                text("endpoint", "Its id or name"),
            ],
            "backend, model, loadTimeMs",
        ),
        act(
            "ai-unload",
            "Stop using the model, and free its memory",
            &[],
            "backend, model",
        ),
        method(
            "ai-infer",
            |params| {
                params
                    .get("allowActions")
                    .is_some_and(|allowed| allowed == true)
            },
            "Ask the model about a tab, or have it work there",
            &[
                text("prompt", "The question or the task"),
                objects(
                    "messages",
                    200,
                    "Earlier turns, each with `role` and `content`",
                ),
                text("text", "Text to ask about, in place of the page"),
                choice(
                    "context",
                    &["page_text", "screenshot", "dom", "accessibility"],
                    "What to show it of the page",
                ),
                text("audio", "Speech, in base64; only Kelpie's own apps take it"),
                integer(
                    "maxTokens",
                    1,
                    32_768,
                    "The longest reply; 512 unless given",
                ),
                number("temperature", 0.0, 2.0, "0.7 unless given"),
                flag(
                    "agent",
                    "Let it read the tab by itself; true unless context, text or messages is given",
                ),
                flag(
                    "allowActions",
                    "Let it also click, type and navigate in that tab",
                ),
                integer(
                    "maxSteps",
                    1,
                    40,
                    "The most tools that it may call; 20 unless given",
                ),
                TAB,
            ],
            "response, tokensUsed, inferenceTimeMs, finishReason, steps[{tool, args, ok, ms, \
             preview}], completed, stopReason, model",
        ),
        act(
            "ai-cancel",
            "End every inference that is running",
            &[],
            "cancelled",
        ),
        read(
            "extract",
            "Have the model answer a question from the page, with the passages that it rests on",
            &[
                text("question", "At most 2000 characters").needed(),
                integer(
                    "maxOutputCharacters",
                    64,
                    6000,
                    "The longest summary; 4000 unless given",
                ),
                TAB,
                DOCUMENT,
            ],
            "summary, evidence[{url, excerpt, observedAt}], modelCapabilities",
        ),
        read(
            "ai-catalog",
            "List the models that `drover ai pull` knows",
            &[],
            "models[{id, name, size_bytes, downloaded, …}]",
        ),
        read(
            "ai-fitness",
            "Say whether one of those would run well",
            &[
                text("model", "Its id").needed(),
                number("ramGB", 0.0, 1e6, "The device's own unless given"),
                number("diskGB", 0.0, 1e9, "The same"),
            ],
            "fitness, message",
        ),
        read(
            "ai-endpoints",
            "List the saved OpenAI-compatible endpoints",
            &[],
            "endpoints, activeEndpointId, activeModel, executionHost",
        ),
        act(
            "ai-endpoint-save",
            "Save an endpoint, without connecting to it",
            &[
                text("name", "What to call it").needed(),
                text("baseURL", "Such as http://127.0.0.1:8080/v1").needed(),
                text("id", "Of one to update"),
                text("apiKey", "Kept on the device, and never returned"),
                flag("clearApiKey", "Forget its key"),
                text("model", "The model to use"),
                object(
                    "capabilities",
                    "contextWindow, vision, toolCalling and jsonSchema; null clears one",
                ),
            ],
            "endpoint",
        ),
        act("ai-endpoint-remove", "Forget an endpoint", &[ID], "removed"),
        read(
            "ai-endpoint-models",
            "List an endpoint's models",
            &[ID],
            "models[{id}]",
        ),
        read(
            "ai-endpoint-test",
            "Try an endpoint",
            &[
                ID,
                text("model", "Its saved one unless given"),
                flag("generate", "Have it say something; true unless given"),
                flag("tools", "Have it call a tool"),
            ],
            "health, models, generation{ok, latencyMs, text}, toolCalling{ok, detail}",
        ),
        read(
            "ai-endpoint-health",
            "Say how an endpoint was when it was last asked",
            &[
                text("id", "The active one unless given"),
                flag("refresh", "Ask it now"),
            ],
            HEALTH,
        ),
    ],
};
