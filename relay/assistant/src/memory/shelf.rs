//! The files of memory: `fleet/`, and `nodes/ID/` for each node.

use std::{
    fs,
    io::{ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_proto::{ErrorCode, ids, v1::Problem};

pub(crate) const INDEX: &str = "MEMORY";
const MAX_PAGE_BYTES: usize = 256 << 10;
const MAX_NAME_BYTES: usize = 40;
const MAX_PAGES: usize = 200;

#[derive(Clone)]
pub(crate) struct Shelf {
    root: PathBuf,
    /// Held from reading a page to writing it.
    writing: Arc<Mutex<()>>,
}

/// The pages of one node, or of the fleet.
pub(crate) struct Book {
    shelf: Shelf,
    dir: PathBuf,
}

pub(crate) fn page_name(typed: &str) -> Result<String, Problem> {
    let lowered = typed.trim().to_ascii_lowercase();
    match lowered.strip_suffix(".md").unwrap_or(&lowered) {
        "" | "memory" => Ok(INDEX.to_owned()),
        name if name.len() <= MAX_NAME_BYTES
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') =>
        {
            Ok(name.to_owned())
        }
        _ => Err(Problem::invalid(format!(
            "a page's name is 1 to {MAX_NAME_BYTES} of a-z 0-9 -"
        ))),
    }
}

pub(crate) fn version(text: &str) -> String {
    HEXLOWER.encode(&ids::sha256(text.as_bytes())[..12])
}

fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn trouble(path: &Path, why: impl std::fmt::Display) -> Problem {
    Problem::new(
        ErrorCode::MemoryFailed,
        format!("{} on the relay: {why}", path.display()),
    )
}

impl Shelf {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self {
            root,
            writing: Arc::default(),
        }
    }

    pub(crate) fn book(&self, node: Option<&str>) -> Book {
        Book {
            shelf: self.clone(),
            dir: node.map_or_else(
                || self.root.join("fleet"),
                |id| self.root.join("nodes").join(id),
            ),
        }
    }
}

impl Book {
    /// Whoever can alter a page can instruct the model, so that must be nobody but the relay's own
    /// user.
    pub(crate) fn path(&self, page: &str) -> Result<PathBuf, Problem> {
        let path = self.dir.join(format!("{page}.md"));
        for part in path
            .ancestors()
            .take_while(|part| part.starts_with(&self.shelf.root))
        {
            let is_open = |it: fs::Metadata| {
                it.uid() != nix::unistd::geteuid().as_raw() || it.mode() & 0o022 != 0
            };
            if fs::symlink_metadata(part).is_ok_and(is_open) {
                return Err(trouble(
                    part,
                    "another account could alter it, or it is a link; check its owner, and `chmod \
                     go-w` it",
                ));
            }
        }
        Ok(path)
    }

    pub(crate) fn pages(&self) -> Vec<String> {
        let names = fs::read_dir(&self.dir)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let pages = names.filter_map(|file| {
            page_name(&file)
                .ok()
                .filter(|page| format!("{page}.md") == file)
        });
        let mut pages: Vec<String> = pages.take(MAX_PAGES).collect();
        pages.sort();
        pages
    }

    /// One that is not there is empty.
    pub(crate) fn read(&self, page: &str) -> Result<String, Problem> {
        let (path, mut text) = (self.path(page)?, String::new());
        match fs::File::open(&path).and_then(|file| {
            file.take(MAX_PAGE_BYTES as u64 + 1)
                .read_to_string(&mut text)
        }) {
            Ok(..=MAX_PAGE_BYTES) => Ok(tidy(&text)),
            Ok(_) => Err(trouble(&path, "a page has at most 256 KiB; split it")),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err(trouble(&path, "it is not UTF-8; save it so"))
            }
            Err(error) => Err(trouble(&path, error)),
        }
    }

    pub(crate) fn update(
        &self,
        page: &str,
        edit: impl FnOnce(String) -> Result<String, Problem>,
    ) -> Result<(), Problem> {
        let _alone = self
            .shelf
            .writing
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let (path, old) = (self.path(page)?, self.read(page)?);
        let (is_new, text) = (old.is_empty(), tidy(&edit(old)?));
        if text.len() > MAX_PAGE_BYTES || is_new && self.pages().len() >= MAX_PAGES {
            return Err(Problem::invalid(format!(
                "memory has at most {MAX_PAGES} pages of 256 KiB; shorten or remove some"
            )));
        }
        let written = match text.trim() {
            "" if is_new => Ok(()),
            "" => fs::remove_file(&path),
            _ => private_file::create_dir(&self.dir)
                .and_then(|()| private_file::write(&path, text.as_bytes())),
        };
        written.map_err(|error| trouble(&path, error))
    }

    pub(crate) fn append(&self, page: &str, line: &str) -> Result<(), Problem> {
        self.update(page, |old| {
            Ok(format!(
                "{old}{}{line}\n",
                if old.is_empty() || old.ends_with('\n') {
                    ""
                } else {
                    "\n"
                }
            ))
        })
    }
}
