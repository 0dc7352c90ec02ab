//! Models in files: those that Drover knows, those that a home has, and whether one would run.

use std::{
    fs,
    path::{Path, PathBuf},
};

use drover_ops::operations::browser::AiFitness;
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use crate::error::{self, Error, excerpt};

const GB: f64 = 1e9;

/// A model of the catalogue. Its size is approximate.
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

/// Says where a model with this id is kept, if the id can be one.
pub fn place(home: &Path, id: &str) -> Option<PathBuf> {
    let fits = id.len() <= 128
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(drover_proto::names::is_name_char);
    fits.then(|| folder(home).join(format!("{}.gguf", id.to_ascii_lowercase())))
}

pub(super) fn find(home: &Path, id: &str) -> error::Result<PathBuf> {
    match place(home, id) {
        Some(file) if file.is_file() => Ok(file),
        _ => Err(Error::declined(
            ErrorCode::BrowserModelNotAvailable,
            format!(
                "the device has no model {:?}; run `drover ai pull` there, with its home",
                excerpt(id)
            ),
        )),
    }
}

/// It counts the weights, and the cache for a window of 8192 tokens.
fn memory_needed(gigabytes: f64) -> f64 {
    ((gigabytes * 1.2 + 0.5) * 10.0).ceil() / 10.0
}

/// What a machine has for a model, in GB.
#[derive(Clone, Copy)]
struct Resources {
    memory: f64,
    free_disk: f64,
}

impl Resources {
    fn of_this_machine(home: &Path) -> Self {
        let memory = nix::sys::sysinfo::sysinfo().map_or(0, |info| info.ram_total());
        // The home may not exist yet.
        let disk = home
            .ancestors()
            .find_map(|path| nix::sys::statvfs::statvfs(path).ok());
        let free_disk = disk.map_or(0.0, |disk| {
            disk.blocks_available() as f64 * disk.fragment_size() as f64
        });
        Self {
            memory: memory as f64 / GB,
            free_disk: free_disk / GB,
        }
    }

    /// Returns Kelpie's word for how well a model would run, and the reason.
    fn fitness(self, gigabytes: f64, is_downloaded: bool) -> (&'static str, String) {
        let Self { memory, free_disk } = self;
        let needed = memory_needed(gigabytes);
        if !is_downloaded && free_disk < gigabytes {
            (
                "no_storage",
                format!("it takes {gigabytes:.1} GB of disk, and {free_disk:.1} are free"),
            )
        } else if memory >= 2.0 * needed + 2.0 {
            (
                "recommended",
                format!("it takes about {needed} GB of the {memory:.0} GB of memory"),
            )
        } else if memory >= needed + 1.0 {
            (
                "possible",
                format!("its {needed} GB of memory leave little of {memory:.0} GB for the browser"),
            )
        } else {
            (
                "not_recommended",
                format!("it takes about {needed} GB of memory, and there are {memory:.1}"),
            )
        }
    }
}

/// Lists the models that Drover knows, and then whatever else the home has. The fields are
/// Kelpie's, with `downloaded` and `fitness`.
pub fn catalogue(home: &Path) -> Vec<Value> {
    let mut rows: Vec<Value> = KNOWN
        .iter()
        .map(|known| describe_known(home, known))
        .collect();
    for id in other_models(home) {
        rows.push(describe(home, &id, 0.0));
    }
    rows
}

/// The size is that of the file, once there is one.
fn describe(home: &Path, id: &str, expected_gigabytes: f64) -> Value {
    let bytes = place(home, id)
        .and_then(|file| fs::metadata(file).ok())
        .map(|file| file.len());
    let gigabytes = bytes.map_or(expected_gigabytes, |bytes| bytes as f64 / GB);
    let needed = memory_needed(gigabytes);
    let (fitness, _) = Resources::of_this_machine(home).fitness(gigabytes, bytes.is_some());
    json!({
        "id": id, "name": id, "size_bytes": bytes.unwrap_or((expected_gigabytes * GB) as u64),
        "ram_when_loaded_gb": needed, "min_ram_gb": needed + 1.0,
        "recommended_ram_gb": 2.0 * needed + 2.0, "capabilities": ["text"],
        "context_window": super::llama::WINDOW, "downloaded": bytes.is_some(), "fitness": fitness,
    })
}

fn describe_known(home: &Path, known: &Known) -> Value {
    let mut row = describe(home, known.id, known.gigabytes);
    let speed = if known.gigabytes < 2.0 {
        "fast"
    } else {
        "moderate"
    };
    row["name"] = known.name.into();
    row["hugging_face_repo"] = known.repo.into();
    row["hugging_face_file"] = known.file.into();
    row["quantization"] = known.quantization.into();
    row["summary"] = known.summary.into();
    row["best_for"] = known.summary.into();
    row["speed_rating"] = speed.into();
    row["download_url"] = format!("{}/{}/resolve/main/{}", hub(), known.repo, known.file).into();
    row
}

/// Lists the ids of the home's models that Drover does not know. A home may have no such folder.
fn other_models(home: &Path) -> Vec<String> {
    let mut ids = Vec::new();
    for entry in fs::read_dir(folder(home)).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if let Some(id) = name.to_str().and_then(|name| name.strip_suffix(".gguf"))
            && KNOWN.iter().all(|known| known.id != id)
            && place(home, id).is_some_and(|file| file.is_file())
        {
            ids.push(id.to_owned());
        }
    }
    ids.sort();
    ids
}

pub(crate) fn fitness_reply(home: &Path, request: &AiFitness) -> error::Result<Value> {
    let is_it = |model: &Value| {
        model["id"]
            .as_str()
            .is_some_and(|id| id.eq_ignore_ascii_case(&request.model))
    };
    let Some(model) = catalogue(home).into_iter().find(is_it) else {
        return Err(Error::declined(
            ErrorCode::BrowserModelNotAvailable,
            "there is no such model; `ai-catalog` lists them",
        ));
    };
    let own = Resources::of_this_machine(home);
    let resources = Resources {
        memory: request.ram_gb.unwrap_or(own.memory),
        free_disk: request.disk_gb.unwrap_or(own.free_disk),
    };
    let gigabytes = model["size_bytes"].as_f64().unwrap_or(0.0) / GB;
    let (fitness, message) = resources.fitness(gigabytes, model["downloaded"] == true);
    Ok(json!({"fitness": fitness, "message": message}))
}
