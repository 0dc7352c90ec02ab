//! Saves screenshots, one file for each device.

use std::{
    cell::RefCell,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use drover_proto::{names::coerce, v1::NodeResult};

use crate::job::Board;

pub struct Images {
    /// A folder or a file; `None` saves nothing.
    out: Option<PathBuf>,
    failure: RefCell<Option<anyhow::Error>>,
}

impl Images {
    pub fn new(out: Option<PathBuf>) -> Self {
        Self { out, failure: RefCell::default() }
    }

    /// Returns where the result's image now is, if it has one. A failure is kept for the end.
    pub fn save(&self, board: &Board, result: &NodeResult) -> Option<PathBuf> {
        let (out, attachment) = self.out.as_ref().zip(result.report.as_ref()?.attachment.as_ref())?;
        let extension = match attachment.media_type.as_str() {
            "image/png" => "png",
            "image/jpeg" => "jpg",
            _ => "bin",
        };
        let name = format!("{}-{}.{extension}", coerce(&result.node), coerce(board.id()));
        let path = match out.file_stem().filter(|_| names_a_file(out)) {
            None => out.join(name),
            Some(_) if board.nodes() == 1 => out.clone(),
            Some(stem) => out.with_file_name(format!("{}-{}.{extension}", stem.display(), coerce(&result.node))),
        };
        let saved = fs::create_dir_all(path.parent()?).and_then(|()| fs::write(&path, &attachment.data));
        let saved = saved.with_context(|| {
            format!("cannot save {} (`drover job {} --out DIR` saves it elsewhere)", path.display(), board.id())
        });
        saved.map(|()| path).map_err(|error| self.failure.replace(Some(error))).ok()
    }

    pub fn trouble(&self) -> Option<drover_proto::v1::Problem> {
        self.failure.borrow().as_ref().map(drover_node::process::problem_of)
    }

    pub fn into_failure(self) -> Option<anyhow::Error> {
        self.failure.into_inner()
    }
}

fn names_a_file(path: &Path) -> bool {
    path.extension().is_some() && !path.is_dir() && !path.as_os_str().as_encoded_bytes().ends_with(b"/")
}
