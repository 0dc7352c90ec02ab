use std::{
    fs,
    path::{Path, PathBuf},
    pin::pin,
    sync::LazyLock,
};

use drover_proto::{
    ErrorCode,
    ids::sha256,
    limits::STREAM_WINDOW_BYTES,
    v1::{Empty, FileEntry, Problem, Receipt, file_entry::Kind, flow::Part},
};
use futures_util::StreamExt;
use proptest::{prelude::*, test_runner::RngSeed};
use tokio::runtime::{Builder, Runtime};

use super::*;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .build()
        .unwrap()
});

/// Receives into `path` whatever `sender` says.
fn receive_from(
    path: &Path,
    sender: impl FnOnce(&BlockingStream<'_>) + Send,
) -> Result<Receipt, Problem> {
    receive_as(path, Naming::Content, sender)
}

fn receive_as(
    path: &Path,
    naming: Naming,
    sender: impl FnOnce(&BlockingStream<'_>) + Send,
) -> Result<Receipt, Problem> {
    let streams = [(); 2].map(|()| ResumableStream::new(STREAM_WINDOW_BYTES));
    let carriers = streams.each_ref().map(ResumableStream::carrier);
    let wire = RUNTIME.spawn(async move {
        let one_way = async |from: usize| {
            let mut frames = pin!(carriers[from].frames(0));
            while let Some(frame) = frames.next().await {
                drop(carriers[1 - from].receive(frame));
            }
        };
        tokio::join!(one_way(0), one_way(1));
    });
    let progress = Progress::default();
    let [ours, theirs] = streams.each_ref().map(|stream| BlockingStream {
        stream,
        runtime: RUNTIME.handle(),
        progress: &progress,
    });
    let received = std::thread::scope(|scope| {
        scope.spawn(|| sender(&theirs));
        receive(
            &ours,
            &Destination {
                path: path.to_owned(),
                naming,
            },
            &Local,
        )
    });
    wire.abort();
    received
}

fn entry(path: &str, kind: Kind) -> Part {
    Part::Entry(FileEntry {
        path: path.to_owned().into(),
        mode: 0o755,
        kind: Some(kind),
        ..FileEntry::default()
    })
}

fn say_all(parts: Vec<Part>) -> impl FnOnce(&BlockingStream<'_>) + Send {
    |peer| parts.into_iter().for_each(|part| peer.stream().push(part))
}

fn everything_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let with_content = |entry: fs::DirEntry| {
        let content = if entry.file_type().unwrap().is_dir() {
            everything_in(&entry.path())
        } else {
            Vec::new()
        };
        content.into_iter().chain([entry.path()])
    };
    entries.flat_map(with_content).collect()
}

fn path() -> impl Strategy<Value = String> {
    let part =
        prop_oneof![8 => Just("a"), 8 => Just("b"), 3 => Just(".."), 1 => Just("."), 1 => Just("")];
    prop::collection::vec(part, 1..4).prop_map(|parts| parts.join("/"))
}

fn kind() -> impl Strategy<Value = Kind> {
    prop_oneof![
        Just(Kind::File(0)),
        Just(Kind::Folder(Empty {})),
        path().prop_map(|target| Kind::Link(target.into()))
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_name_or_link_leaves_the_destination(copies in prop::collection::vec((path(), kind()), 1..12)) {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join("a/b");
        fs::create_dir_all(&root).unwrap();
        // One after another, so that each meets the links that those before it left.
        for (path, kind) in copies {
            let above = path.match_indices('/').map(|(slash, _)| entry(&path[..slash], Kind::Folder(Empty {})));
            let mut parts: Vec<Part> = [entry("", Kind::Folder(Empty {}))].into_iter().chain(above).collect();
            parts.extend([entry(&path, kind), Part::End(Empty {}), Part::Begin(0), Part::Sha256(sha256(b"").to_vec().into())]);
            drop(receive_from(&root, say_all(parts)));
        }
        for path in everything_in(dir.path()) {
            prop_assert!(path.starts_with(&root) || root.starts_with(&path), "{path:?}");
            prop_assert!(!path.is_symlink() || path.canonicalize().ok().is_none_or(|real| real.starts_with(&root)), "{path:?}");
        }
    }

    #[test]
    fn a_link_that_is_let_in_has_no_way_out(depth in 0..3usize, target in path()) {
        let at = ["a/".repeat(depth), "link".to_owned()].concat();
        let after_a_name = target.split('/').skip_while(|part| !["a", "b"].contains(part)).any(|part| part == "..");
        let climbs = target.split('/').filter(|part| *part == "..").count();
        let is_safe = !target.is_empty() && !target.starts_with('/') && !after_a_name && climbs <= depth;
        prop_assert_eq!(names::stays_inside(at.as_bytes(), target.as_bytes()), is_safe);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_copy_resumes_exactly_where_the_two_files_still_agree(
        size in prop_oneof![0..4usize, PIECE_BYTES - 1..PIECE_BYTES + 2, 0..3 * PIECE_BYTES],
        arrived in prop_oneof![0..4usize, 0..2 * PIECE_BYTES],
        differs: bool,
    ) {
        let dir = tempfile::tempdir().unwrap();
        let (source, copy) = (dir.path().join("source"), dir.path().join("copy"));
        let text = (0..=250).collect::<Vec<u8>>().repeat(3 * PIECE_BYTES / 250);
        let mut start = text[..arrived].to_vec();
        start.last_mut().filter(|_| differs).into_iter().for_each(|last| *last ^= 1);
        let gone = Part::Failure(Problem::new(ErrorCode::Ended, ""));
        let parts = vec![entry("", Kind::File(u64::MAX)), Part::End(Empty {}), Part::Begin(0), Part::Bytes(start.into()), gone];
        prop_assert_eq!(receive_from(&copy, say_all(parts)).unwrap_err().code, "ended");
        prop_assert!(!copy.exists());

        fs::write(&source, &text[..size]).unwrap();
        let listing = Listing::of(&source, &Local, &|| Ok(())).unwrap();
        let receipt = receive_from(&copy, |peer| drop(send(peer, &listing))).unwrap();
        let kept = if differs || arrived > size { 0 } else { arrived };
        prop_assert_eq!(receipt.sent_bytes as usize, size - kept);
        prop_assert!(fs::read(&copy).unwrap() == text[..size]);
        prop_assert_eq!(everything_in(dir.path()).len(), 2);
    }
}

#[test]
fn among_several_sources_a_sender_chooses_no_other_name_and_no_link_to_a_neighbour() {
    let dir = tempfile::tempdir().unwrap();
    let folder = |path| entry(path, Kind::Folder(Empty {}));
    let receive = |entries: &[Part]| {
        let parts = [&[folder("")], entries, &[Part::End(Empty {})]].concat();
        receive_as(
            dir.path(),
            Naming::Matching(vec!["*.d".into()]),
            say_all(parts),
        )
    };
    for unasked in [
        folder("other"),
        folder(".hidden.d"),
        entry("link.d", Kind::Link("private".into())),
    ] {
        assert_eq!(receive(&[unasked]).unwrap_err().code, "bad_name");
    }
    assert_eq!(
        receive(&[
            folder("a.d"),
            entry("a.d/link", Kind::Link("../private".into()))
        ])
        .unwrap()
        .left_out,
        1
    );
    assert_eq!(everything_in(dir.path()), [dir.path().join("a.d")]);
}

#[test]
fn a_wrong_checksum_replaces_nothing_and_leaves_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    fs::write(&path, "old").unwrap();
    let sum = Part::Sha256(sha256(b"true").to_vec().into());
    let parts = vec![
        entry("", Kind::File(4)),
        Part::End(Empty {}),
        Part::Begin(0),
        Part::Bytes("fake".into()),
        sum,
    ];
    assert_eq!(
        receive_from(&path, say_all(parts)).unwrap_err().code,
        "bad_checksum"
    );
    assert_eq!(
        (
            fs::read_to_string(&path).unwrap(),
            everything_in(dir.path())
        ),
        ("old".to_owned(), vec![path])
    );
}
