//! Makes a place hold something else, so that it is wholly old or wholly new at every moment.

use std::{
    fs,
    fs::{DirBuilder, File, Permissions},
    io,
    io::Write,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, lchown, symlink},
    },
    path::PathBuf,
};

use drover_platform::filesystem;
use drover_proto::v1::Problem;
use nix::unistd::geteuid;
use xattr::FileExt;

use super::{
    pinned::{PinnedPath, attributes_of},
    stamp::{Shape, Stamp, digest},
};

/// The kernel works this out from the file's inode, and lets nobody copy it.
const EVM: &str = "security.evm";

impl PinnedPath {
    /// Its name is hidden, so that no service loads it, and always the same, so that one left by a
    /// crash can be found.
    fn sibling(&self) -> io::Result<PathBuf> {
        Ok(self.held_folder()?.join(format!(
            ".drover-{}~",
            &digest(self.path.as_os_str().as_bytes())[..16]
        )))
    }

    pub(crate) fn remove_temporary(&self) {
        // Most often there is none. One that cannot be removed makes the next replacement fail,
        // which says why.
        let _ = self.sibling().and_then(fs::remove_file);
    }

    /// `in_place` is for a file that is a mount point, over which nothing can be renamed.
    pub(crate) fn replace(
        &self,
        before: &Stamp,
        after: &Stamp,
        content: &[u8],
        in_place: bool,
    ) -> io::Result<()> {
        self.remove_temporary();
        let done = match (&before.shape, &after.shape) {
            (Shape::Folder, Shape::Absent) => fs::remove_dir(self.held()?),
            (_, Shape::Absent) => fs::remove_file(self.held()?),
            (_, Shape::Link { .. }) => self.swap_link(after),
            (old, new) if old == new => set_metadata(&self.open(false)?, after),
            (_, Shape::File { .. }) if in_place => self.overwrite(after, content),
            (_, Shape::File { .. }) => self.swap_file(after, content),
            (_, Shape::Folder) => self.make_folder(after),
            (_, Shape::Special) => Err(io::ErrorKind::Unsupported.into()),
        };
        self.remove_temporary();
        done.and_then(|()| File::open(self.held_folder()?)?.sync_all())
    }

    /// Something new has its folder's SELinux label, where the policy may want another for its
    /// name. What was there before has had its own label copied.
    pub(crate) fn restore_label(&self, before: &Stamp, after: &Stamp) -> Result<(), Problem> {
        let has_label = after
            .attributes
            .iter()
            .flatten()
            .any(|(name, _)| name == "security.selinux");
        let is_new = after.shape != before.shape && after.shape != Shape::Absent;
        if is_new && !has_label {
            filesystem::apply_default_label(&self.path)?;
        }
        Ok(())
    }

    fn make_folder(&self, stamp: &Stamp) -> io::Result<()> {
        // Root keeps it closed until it has its owner. Anybody else would clear an inherited
        // setgid bit by setting the mode afterwards, unless they are in the folder's group.
        let mode = if geteuid().is_root() {
            0o700
        } else {
            stamp.mode | 0o700
        };
        DirBuilder::new().mode(mode).create(self.held()?)?;
        set_metadata(&self.open(false)?, stamp)
    }

    fn swap_file(&self, stamp: &Stamp, content: &[u8]) -> io::Result<()> {
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(self.sibling()?)?;
        file.write_all(content)?;
        set_metadata(&file, stamp)?;
        fs::rename(self.sibling()?, self.held()?)
    }

    fn overwrite(&self, stamp: &Stamp, content: &[u8]) -> io::Result<()> {
        let mut file = self.open(true)?;
        file.write_all(content)?;
        file.set_len(content.len() as u64)?;
        set_metadata(&file, stamp)
    }

    fn swap_link(&self, stamp: &Stamp) -> io::Result<()> {
        if let Shape::Link { target } = &stamp.shape {
            symlink(target, self.sibling()?)?;
        }
        lchown(self.sibling()?, Some(stamp.uid), Some(stamp.gid))?;
        fs::rename(self.sibling()?, self.held()?)
    }
}

/// The order matters, since a new owner clears capabilities and set-id bits, and an ACL sets the
/// mode.
fn set_metadata(file: &File, stamp: &Stamp) -> io::Result<()> {
    let now = file.metadata()?;
    if (now.uid(), now.gid()) != (stamp.uid, stamp.gid) {
        fchown(file, Some(stamp.uid), Some(stamp.gid))?;
    }
    if let Some(wanted) = &stamp.attributes {
        let present = attributes_of(file)?;
        // It may have got an ACL from its folder, which the old file did not have.
        for (name, _) in &present {
            if !name.starts_with("security.") && wanted.iter().all(|(kept, _)| kept != name) {
                file.remove_xattr(name)?;
            }
        }
        for attribute @ (name, value) in wanted {
            if !present.contains(attribute) && name != EVM {
                file.set_xattr(name, value)?;
            }
        }
    }
    if file.metadata()?.mode() & 0o7777 != stamp.mode {
        file.set_permissions(Permissions::from_mode(stamp.mode))?;
    }
    file.sync_all()
}
