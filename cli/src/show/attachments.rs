//! Saves screenshots, videos and downloads, one file for each device.

use std::{
    cell::RefCell,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::Context;
use drover_proto::{
    names::coerce,
    v1::{NodeResult, Outcome},
};
use drover_render::Board;

pub struct AttachmentSaver {
    /// This is a folder or a file. With `None` nothing is saved.
    out: Option<PathBuf>,
    failure: RefCell<Option<anyhow::Error>>,
}

impl AttachmentSaver {
    pub fn new(out: Option<PathBuf>) -> Self {
        Self {
            out,
            failure: RefCell::default(),
        }
    }

    /// Returns where the result's file now is, if it has one. A failure is kept for the end.
    pub fn save(&self, board: &Board, result: &NodeResult) -> Option<PathBuf> {
        let report = result.report.as_ref().filter(|_| self.out.is_some())?;
        let attachment = report.attachment.as_ref()?;
        let extension = match attachment.media_type.as_str() {
            "image/png" => "png".to_owned(),
            "image/jpeg" => "jpg".to_owned(),
            "video/mp4" => "mp4".to_owned(),
            _ => report
                .bare_value()
                .and_then(|value| value["download"]["filename"].as_str().map(coerce))
                .unwrap_or_else(|| "bin".to_owned()),
        };
        self.write(
            board,
            &coerce(&result.node),
            &extension,
            Ok(&attachment.data),
        )
    }

    /// Saves a contact sheet, if the job has taken screenshots of several devices.
    pub fn save_sheet(&self, board: &Board) -> Option<PathBuf> {
        let is_wanted =
            self.out.is_some() && board.nodes() > 1 && board.operation().starts_with("screenshot");
        if !is_wanted || board.count(Outcome::is_success) == 0 {
            return None;
        }
        let sheet = super::contact_sheet::draw(&board.results());
        let bytes = sheet
            .as_deref()
            .map_err(|error| io::Error::other(error.to_string()));
        // No node's name has a `+`.
        self.write(board, "contact+sheet", "png", bytes)
    }

    fn write(
        &self,
        board: &Board,
        owner: &str,
        extension: &str,
        bytes: io::Result<&[u8]>,
    ) -> Option<PathBuf> {
        let out = self.out.as_ref()?;
        let path = match out.file_stem().filter(|_| names_a_file(out)) {
            None => out.join(format!("{owner}-{}.{extension}", coerce(board.id()))),
            Some(_) if board.nodes() == 1 => out.clone(),
            Some(stem) => out.with_file_name(format!("{}-{owner}.{extension}", stem.display())),
        };
        let saved = fs::create_dir_all(path.parent()?).and_then(|()| fs::write(&path, bytes?));
        let saved = saved.with_context(|| {
            format!(
                "cannot save {} (`drover job {} --out DIR` saves it elsewhere)",
                path.display(),
                board.id()
            )
        });
        if let Err(error) = saved {
            self.failure.replace(Some(error));
            return None;
        }
        Some(path)
    }

    pub fn problem(&self) -> Option<drover_proto::v1::Problem> {
        self.failure
            .borrow()
            .as_ref()
            .map(drover_host::exit::problem_of)
    }

    pub fn into_failure(self) -> Option<anyhow::Error> {
        self.failure.into_inner()
    }
}

fn names_a_file(path: &Path) -> bool {
    path.extension().is_some()
        && !path.is_dir()
        && !path.as_os_str().as_encoded_bytes().ends_with(b"/")
}
