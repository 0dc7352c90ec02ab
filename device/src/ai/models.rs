//! Models in files: those that Drover knows, those that a home has, and whether one would run.

use std::{
    fs,
    path::{Path, PathBuf},
};

use drover_ops::operations::Call;
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use crate::error::{self, Error, excerpt};

const GB: f64 = 1e9;

/// One of the catalogue's. Its size is approximate.
pub struct Known {
    pub id: &'static str,
    name: &'static str,
    pub repo: &'static str,
    pub file: &'static str,
    gigabytes: f64,
    quantization: &'static str,
    summary: &'static str,
}

/// Each is its publisher's own file, under Apache-2.0.
pub static KNOWN: [Known; 4] = [
    Known {
        id: "smollm2-360m",
        name: "SmolLM2 360M Instruct",
        repo: "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF",
        file: "smollm2-360m-instruct-q8_0.gguf",
        gigabytes: 0.39,
        quantization: "Q8_0",
        summary: "Trying things out; it calls no tools",
    },
    Known {
        id: "qwen2.5-1.5b",
        name: "Qwen2.5 1.5B Instruct",
        repo: "Qwen/Qwen2.5-1.5B-Instruct-GGUF",
        file: "qwen2.5-1.5b-instruct-q4_k_m.gguf",
        gigabytes: 1.12,
        quantization: "Q4_K_M",
        summary: "Questions about a page, on a small machine",
    },
    Known {
        id: "qwen3-4b",
        name: "Qwen3 4B",
        repo: "Qwen/Qwen3-4B-GGUF",
        file: "Qwen3-4B-Q4_K_M.gguf",
        gigabytes: 2.5,
        quantization: "Q4_K_M",
        summary: "Questions, and simple tasks as an agent",
    },
    Known {
        id: "qwen3-8b",
        name: "Qwen3 8B",
        repo: "Qwen/Qwen3-8B-GGUF",
        file: "Qwen3-8B-Q4_K_M.gguf",
        gigabytes: 5.03,
        quantization: "Q4_K_M",
        summary: "Longer tasks as an agent",
    },
];

pub fn hub() -> String {
    std::env::var("HF_ENDPOINT").map_or("https://huggingface.co".to_owned(), |url| {
        url.trim_end_matches('/').to_owned()
    })
}

pub fn folder(home: &Path) -> PathBuf {
    home.join("models")
}

/// Where a model with this id is kept, if the id can be one.
pub fn place(home: &Path, id: &str) -> Option<PathBuf> {
    let fits = id.len() <= 128
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(drover_proto::names::is_name_char);
    fits.then(|| folder(home).join(format!("{}.gguf", id.to_ascii_lowercase())))
}

pub(super) fn find(home: &Path, id: &str) -> error::Result<PathBuf> {
    let why = || {
        format!(
            "the device has no model {:?}; run `drover ai pull` there, with its home",
            excerpt(id)
        )
    };
    place(home, id)
        .filter(|file| file.is_file())
        .ok_or_else(|| Error::declined(ErrorCode::BrowserModelNotAvailable, why()))
}

/// The weights, and the cache for a window of 8192 tokens.
fn memory_needed(gigabytes: f64) -> f64 {
    ((gigabytes * 1.2 + 0.5) * 10.0).ceil() / 10.0
}

/// Memory in all, and free disk, in GB.
fn room(home: &Path) -> (f64, f64) {
    let memory = nix::sys::sysinfo::sysinfo().map_or(0, |info| info.ram_total());
    let disk = home
        .ancestors()
        .find_map(|path| nix::sys::statvfs::statvfs(path).ok());
    (
        memory as f64 / GB,
        disk.map_or(0.0, |disk| {
            disk.blocks_available() as f64 * disk.fragment_size() as f64
        }) / GB,
    )
}

fn fitness(gigabytes: f64, is_here: bool, (memory, disk): (f64, f64)) -> (&'static str, String) {
    let needed = memory_needed(gigabytes);
    match () {
        () if !is_here && disk < gigabytes => (
            "no_storage",
            format!("it takes {gigabytes:.1} GB of disk, and {disk:.1} are free"),
        ),
        () if memory >= 2.0 * needed + 2.0 => (
            "recommended",
            format!("it takes about {needed} GB of the {memory:.0} GB of memory"),
        ),
        () if memory >= needed + 1.0 => (
            "possible",
            format!("its {needed} GB of memory leave little of {memory:.0} GB for the browser"),
        ),
        () => (
            "not_recommended",
            format!("it takes about {needed} GB of memory, and there are {memory:.1}"),
        ),
    }
}

/// Drover's own, and then whatever else the home has. The fields are Kelpie's, with `downloaded`
/// and `fitness`.
pub fn catalogue(home: &Path) -> Vec<Value> {
    let row = |id: &str, usual: f64| {
        let bytes = place(home, id)
            .and_then(|file| fs::metadata(file).ok())
            .map(|file| file.len());
        let gigabytes = bytes.map_or(usual, |bytes| bytes as f64 / GB);
        let needed = memory_needed(gigabytes);
        json!({
            "id": id, "name": id, "size_bytes": bytes.unwrap_or((usual * GB) as u64), "ram_when_loaded_gb": needed,
            "min_ram_gb": needed + 1.0, "recommended_ram_gb": 2.0 * needed + 2.0, "capabilities": ["text"],
            "context_window": super::llama::WINDOW, "downloaded": bytes.is_some(), "fitness": fitness(gigabytes, bytes.is_some(), room(home)).0,
        })
    };
    let known = KNOWN.iter().map(|it| {
        let (mut row, url) = (
            row(it.id, it.gigabytes),
            format!("{}/{}/resolve/main/{}", hub(), it.repo, it.file),
        );
        let speed = if it.gigabytes < 2.0 {
            "fast"
        } else {
            "moderate"
        };
        let texts = [
            ("name", it.name),
            ("hugging_face_repo", it.repo),
            ("hugging_face_file", it.file),
            ("quantization", it.quantization),
            ("summary", it.summary),
            ("best_for", it.summary),
            ("speed_rating", speed),
            ("download_url", &url),
        ];
        texts
            .into_iter()
            .for_each(|(key, text)| row[key] = text.into());
        row
    });
    let files = fs::read_dir(folder(home))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let mut others: Vec<String> = files
        .filter_map(|name| Some(name.strip_suffix(".gguf")?.to_owned()))
        .collect();
    others.retain(|id| {
        KNOWN.iter().all(|known| known.id != id)
            && place(home, id).is_some_and(|file| file.is_file())
    });
    others.sort();
    known.chain(others.iter().map(|id| row(id, 0.0))).collect()
}

pub(super) fn fitness_reply(home: &Path, call: &Call) -> error::Result<Value> {
    let is_it = |model: &Value| {
        model["id"]
            .as_str()
            .zip(call.params["model"].as_str())
            .is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
    };
    let unknown = || {
        Error::declined(
            ErrorCode::BrowserModelNotAvailable,
            "there is no such model; `ai-catalog` lists them",
        )
    };
    let (model, (memory, disk)) = (
        catalogue(home)
            .into_iter()
            .find(is_it)
            .ok_or_else(unknown)?,
        room(home),
    );
    let given = |name: &str, own| call.params.get(name).and_then(Value::as_f64).unwrap_or(own);
    let gigabytes = model["size_bytes"].as_f64().unwrap_or_default() / GB;
    let (fitness, message) = fitness(
        gigabytes,
        model["downloaded"] == true,
        (given("ramGB", memory), given("diskGB", disk)),
    );
    Ok(json!({"fitness": fitness, "message": message}))
}
