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
pub(crate) struct MemoryFiles {
    root: PathBuf,
    /// This is held from reading a page to writing it.
    writing: Arc<Mutex<()>>,
}

/// The pages of one node, or of the fleet.
pub(crate) struct PageFolder {
    files: MemoryFiles,
    dir: PathBuf,
}

/// Returns a page's name as its file has it, without `.md`.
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

/// Returns a digest by which a writer shows which text it has read.
pub(crate) fn version(text: &str) -> String {
    HEXLOWER.encode(&ids::sha256(text.as_bytes())[..12])
}

fn without_bom_and_crlf(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Returns `None` for a file that is not named as a page's would be.
fn page_in_file(file_name: &str) -> Option<String> {
    let page = page_name(file_name).ok()?;
    (format!("{page}.md") == file_name).then_some(page)
}

fn file_error(path: &Path, reason: impl std::fmt::Display) -> Problem {
    Problem::new(
        ErrorCode::MemoryFailed,
        format!("{} on the relay: {reason}", path.display()),
    )
}

impl MemoryFiles {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self {
            root,
            writing: Arc::default(),
        }
    }

    pub(crate) fn folder(&self, node: Option<&str>) -> PageFolder {
        PageFolder {
            files: self.clone(),
            dir: node.map_or_else(
                || self.root.join("fleet"),
                |id| self.root.join("nodes").join(id),
            ),
        }
    }
}

impl PageFolder {
    /// Whoever can alter a page can instruct the model, so that must be nobody but the relay's own
    /// user.
    pub(crate) fn path(&self, page: &str) -> Result<PathBuf, Problem> {
        let path = self.dir.join(format!("{page}.md"));
        for part in path
            .ancestors()
            .take_while(|part| part.starts_with(&self.files.root))
        {
            let is_unsafe = |metadata: fs::Metadata| {
                metadata.uid() != nix::unistd::geteuid().as_raw() || metadata.mode() & 0o022 != 0
            };
            if fs::symlink_metadata(part).is_ok_and(is_unsafe) {
                return Err(file_error(
                    part,
                    "another account could alter it, or it is a link; check its owner, and `chmod \
                     go-w` it",
                ));
            }
        }
        Ok(path)
    }

    pub(crate) fn pages(&self) -> Vec<String> {
        // The folder is made with its first page. If it cannot be listed, reading a page says why.
        let Ok(entries) = fs::read_dir(&self.dir) else {
            return Vec::new();
        };
        let mut pages: Vec<String> = entries
            .flatten()
            .filter_map(|entry| page_in_file(entry.file_name().to_str()?))
            .take(MAX_PAGES)
            .collect();
        pages.sort();
        pages
    }

    /// A page that is not there is empty.
    pub(crate) fn read(&self, page: &str) -> Result<String, Problem> {
        let path = self.path(page)?;
        let mut text = String::new();
        let read = fs::File::open(&path).and_then(|file| {
            file.take(MAX_PAGE_BYTES as u64 + 1)
                .read_to_string(&mut text)
        });
        match read {
            Ok(..=MAX_PAGE_BYTES) => Ok(without_bom_and_crlf(&text)),
            Ok(_) => Err(file_error(&path, "a page has at most 256 KiB; split it")),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err(file_error(&path, "it is not UTF-8; save it so"))
            }
            Err(error) => Err(file_error(&path, error)),
        }
    }

    /// Replaces a page with what `edit` makes of it. A page that is left blank is removed.
    pub(crate) fn update(
        &self,
        page: &str,
        edit: impl FnOnce(String) -> Result<String, Problem>,
    ) -> Result<(), Problem> {
        let _writing = self
            .files
            .writing
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let path = self.path(page)?;
        let old = self.read(page)?;
        let is_new = old.is_empty();
        let text = without_bom_and_crlf(&edit(old)?);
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
        written.map_err(|error| file_error(&path, error))
    }

    pub(crate) fn append(&self, page: &str, line: &str) -> Result<(), Problem> {
        self.update(page, |old| {
            let separator = if old.is_empty() || old.ends_with('\n') {
                ""
            } else {
                "\n"
            };
            Ok(format!("{old}{separator}{line}\n"))
        })
    }
}
