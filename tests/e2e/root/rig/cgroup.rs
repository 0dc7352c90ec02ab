//! A cgroup that holds all that a test starts on one machine, daemons included.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::harness::TIMEOUT;

pub struct Cgroup(PathBuf);

impl Cgroup {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
        let mount = mounts
            .into_iter()
            .find(|mount| mount.join("cgroup.controllers").exists());
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = membership
            .lines()
            .find_map(|line| line.strip_prefix("0::/"));
        let (mount, own) = mount.zip(own).expect("this test needs cgroup v2");
        let name = format!(
            "drover-story-{}-{}",
            std::process::id(),
            NEXT.fetch_add(1, Ordering::Relaxed)
        );
        let path = mount.join(own).join(name);
        fs::create_dir(&path)
            .unwrap_or_else(|error| panic!("this test needs to make {}: {error}", path.display()));
        let cgroup = Self(path);
        assert!(
            cgroup.0.join("cgroup.kill").exists(),
            "this test needs cgroup.kill, from Linux 5.14"
        );
        cgroup
    }

    pub fn children(&self) -> Vec<PathBuf> {
        children_of(&self.0).unwrap()
    }

    /// Words that run a command in this cgroup, as the very process that was started.
    pub fn prefix(&self) -> [String; 4] {
        [
            "sh",
            "-c",
            r#"echo $$ >"$0/cgroup.procs" && exec "$@""#,
            self.0.to_str().unwrap(),
        ]
        .map(String::from)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        drop(fs::write(self.0.join("cgroup.kill"), "1"));
        // It stays busy until the last of its processes has died.
        let deadline = Instant::now() + TIMEOUT;
        while remove(&self.0).is_err() && Instant::now() < deadline {
            sleep(Duration::from_millis(10));
        }
    }
}

fn children_of(cgroup: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(fs::read_dir(cgroup)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect())
}

fn remove(cgroup: &Path) -> io::Result<()> {
    children_of(cgroup)?
        .iter()
        .try_for_each(|child| remove(child))?;
    fs::remove_dir(cgroup)
}
