use std::fs;

use drover_proto::v1::AttemptId;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn record(number: usize, padding: usize) -> Record {
    Record::Acknowledged(AttemptId { job: "j".repeat(padding), step: number as u32 })
}

fn reopen(dir: &Path) -> Vec<Record> {
    Journal::open(dir).unwrap().1
}

#[test]
fn it_never_needs_more_than_its_reserve() {
    let dir = tempfile::tempdir().unwrap();
    let (mut journal, _) = Journal::open(dir.path()).unwrap();
    let mut held = Vec::new();
    for number in 0..50 {
        let next = [record(number, 100_000)];
        if !journal.append(&next) {
            journal.write_snapshot(&next).unwrap();
            held.clear();
        }
        held.extend(next);
    }
    assert!(journal.generation > 3);
    assert!(reopen(dir.path()) == held);
    assert!(journal.files.iter().all(|file| file.metadata().unwrap().len() == RESERVE_BYTES));
}

#[test]
fn the_first_format_still_opens() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("journal.1"), include_bytes!("golden-v1.bin")).unwrap();
    let accepted = Accepted { attempt: AttemptId { job: "j_1".into(), step: 0 }, mutates: true };
    let expected = [Record::Opened(Opened { process: 7, place: 9 }), Record::Mode(1), Record::Accepted(accepted)];
    assert!(reopen(dir.path()) == expected);
}

#[test]
fn a_newer_or_damaged_journal_is_refused_untouched() {
    for (at, hint) in [(19, "newer"), (25, "damaged")] {
        let dir = tempfile::tempdir().unwrap();
        Journal::open(dir.path()).unwrap().0.write_snapshot(&[record(0, 1)]).unwrap();
        let path = dir.path().join("journal.1");
        let mut bytes = fs::read(&path).unwrap();
        bytes[at] += 1;
        fs::write(&path, &bytes).unwrap();
        assert!(Journal::open(dir.path()).err().unwrap().to_string().contains(hint));
        assert!(fs::read(&path).unwrap() == bytes);
    }
}

#[test]
fn a_copy_is_another_place() {
    let (original, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let place = |dir: &Path| Journal::open(dir).unwrap().0.place().unwrap();
    let first = place(original.path());
    fs::copy(original.path().join("journal.0"), copy.path().join("journal.0")).unwrap();
    assert_eq!(place(original.path()), first);
    assert_ne!(place(copy.path()), first);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Each write is an append or a snapshot. The last one reaches the disk only in part.
    #[test]
    fn a_torn_write_leaves_the_state_before_it_or_after_it(
        writes in prop::collection::vec((any::<bool>(), 0..3usize), 1..12),
        torn_at in any::<prop::sample::Index>(),
    ) {
        let dir = tempfile::tempdir().unwrap();
        let (mut journal, mut after) = Journal::open(dir.path()).unwrap();
        journal.write_snapshot(&[]).unwrap();
        let paths = ["journal.0", "journal.1"].map(|name| dir.path().join(name));
        let read = || paths.each_ref().map(|path| fs::read(path).unwrap());
        let (mut before, mut old_files) = (Vec::new(), read());
        for (number, (snapshot, padding)) in writes.into_iter().enumerate() {
            (before, old_files) = (after.clone(), read());
            let next = [record(number, padding)];
            if snapshot {
                journal.write_snapshot(&next).unwrap();
                after.clear();
            } else {
                prop_assert!(journal.append(&next));
            }
            after.extend(next);
        }
        prop_assert!(reopen(dir.path()) == after);

        let active = (journal.generation % 2) as usize;
        let cut = torn_at.index(journal.tail.unwrap().end as usize);
        fs::write(&paths[active], [&read()[active][..cut], &old_files[active][cut..]].concat()).unwrap();
        let found = reopen(dir.path());
        prop_assert!(found == before || found == after);
    }
}
