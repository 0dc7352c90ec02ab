use std::fs;

use drover_host::witness::Witness;
use drover_proto::v1::{Ask, AttemptId, Kind, Outcome, StartPermit};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::ledger::{Effect, Ledger, NodePolicy};

const FILES: [&str; 3] = ["journal.0", "journal.1", "journal.end"];
const ME: Opened = Opened {
    process: 1,
    place: 1,
};

fn record(number: usize, padding: usize) -> Record {
    Record::Acknowledged(AttemptId {
        job: "j".repeat(padding),
        step: number as u32,
    })
}

/// The file `memory` stands for the witness in memory, so that a test can reboot by removing it.
fn read(dir: &Path) -> io::Result<(Journal, Vec<Record>, Condition)> {
    let [synced, written] =
        ["journal.end", "memory"].map(|name| Some(Witness::at(&dir.join(name)).unwrap()));
    Journal::read(dir, Witnesses { synced, written })
}

fn open(dir: &Path) -> Journal {
    read(dir).unwrap().0
}

fn reopen(dir: &Path) -> Vec<Record> {
    read(dir).unwrap().1
}

fn reboot(dir: &Path) {
    fs::remove_file(dir.join("memory")).unwrap();
}

fn attempt(number: usize) -> AttemptId {
    AttemptId {
        job: format!("j_{number}"),
        step: 0,
    }
}

fn accept(journal: &mut Journal, number: usize) -> Record {
    let accepted = Record::Accepted(Accepted {
        attempt: attempt(number),
        mutates: true,
    });
    assert!(journal.append(std::slice::from_ref(&accepted)));
    journal.sync().unwrap();
    accepted
}

/// Whether the next process would say that the attempt never started.
fn denies(records: Vec<Record>, condition: Condition, attempt: AttemptId) -> bool {
    let policy = NodePolicy {
        lookup: drover_ops::operations::lookup_on_server,
        kind: Kind::Server,
        read_only: false,
        capacity: 1,
    };
    let mut ledger = Ledger::open(
        Opened { process: 2, ..ME },
        policy,
        believable(records, condition),
    );
    let start_permit = StartPermit {
        process: ME.process,
        start_by_ms: 0,
    };
    ledger.ask(Ask {
        attempt: Some(attempt),
        start_permit: Some(start_permit),
        cancel: false,
    });
    ledger
        .take_changes()
        .effects
        .into_iter()
        .any(|effect| match effect {
            Effect::SayFinished(finished) => {
                finished.report.unwrap().outcome() == Outcome::Undelivered
            }
            _ => false,
        })
}

#[test]
fn only_a_journal_that_is_known_to_be_whole_denies_an_attempt() {
    let dir = tempfile::tempdir().unwrap();
    let verdict = || {
        let (_, records, condition) = read(dir.path()).unwrap();
        (condition, denies(records, condition, attempt(9)))
    };
    let mut journal = open(dir.path());
    journal.write_snapshot_twice(&[Record::Opened(ME)]).unwrap();
    let copies = FILES.map(|name| {
        (
            dir.path().join(name),
            fs::read(dir.path().join(name)).unwrap(),
        )
    });
    accept(&mut journal, 0);
    assert_eq!(verdict(), (Condition::Whole, true));
    for (path, bytes) in copies {
        fs::write(path, bytes).unwrap();
    }
    assert_eq!(verdict(), (Condition::PutBack, false));
    reboot(dir.path());
    assert_eq!(verdict(), (Condition::Unproven, false));
}

#[test]
fn the_first_release_can_read_past_a_relay_s_mark() {
    #[derive(Clone, PartialEq, prost::Message)]
    struct FirstEnvelope {
        #[prost(message, optional, tag = "5")]
        acknowledged: Option<AttemptId>,
    }
    let mark = Record::RelayMark("mark".into());
    let bytes = encode(std::slice::from_ref(&mark), 7);
    let length = bytes.len() as u64;
    assert!(read_record(&mut bytes.as_slice(), length, 7).unwrap() == Some((mark, length)));
    assert_eq!(
        FirstEnvelope::decode(&bytes[8..]).unwrap().acknowledged,
        Some(AttemptId::default())
    );
}

#[test]
fn it_never_needs_more_than_its_reserve() {
    let dir = tempfile::tempdir().unwrap();
    let mut journal = open(dir.path());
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
    assert!(
        journal
            .files
            .iter()
            .all(|file| file.metadata().unwrap().len() == RESERVE_BYTES)
    );
}

#[test]
fn the_first_format_still_opens() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(
        dir.path().join("journal.1"),
        include_bytes!("golden-v1.bin"),
    )
    .unwrap();
    let accepted = Accepted {
        attempt: AttemptId {
            job: "j_1".into(),
            step: 0,
        },
        mutates: true,
    };
    let expected = [
        Record::Opened(Opened {
            process: 7,
            place: 9,
        }),
        Record::Mode(1),
        Record::Accepted(accepted),
    ];
    assert!(reopen(dir.path()) == expected);
}

#[test]
fn a_newer_or_damaged_journal_is_refused_untouched() {
    for (at, hint) in [(19, "newer"), (25, "damaged")] {
        let dir = tempfile::tempdir().unwrap();
        open(dir.path()).write_snapshot(&[record(0, 1)]).unwrap();
        let path = dir.path().join("journal.1");
        let mut bytes = fs::read(&path).unwrap();
        bytes[at] += 1;
        fs::write(&path, &bytes).unwrap();
        assert!(read(dir.path()).err().unwrap().to_string().contains(hint));
        assert!(fs::read(&path).unwrap() == bytes);
    }
}

#[test]
fn a_copy_is_another_place() {
    let (original, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let place = |dir: &Path| open(dir).place().unwrap();
    let first = place(original.path());
    fs::copy(
        original.path().join("journal.0"),
        copy.path().join("journal.0"),
    )
    .unwrap();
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
        let (mut journal, mut after) = (open(dir.path()), Vec::new());
        journal.write_snapshot(&[]).unwrap();
        let paths = FILES.map(|name| dir.path().join(name));
        let contents = || paths.each_ref().map(|path| fs::read(path).unwrap());
        let (mut before, mut old_files) = (Vec::new(), contents());
        for (number, (snapshot, padding)) in writes.into_iter().enumerate() {
            (before, old_files) = (after.clone(), contents());
            let next = [record(number, padding)];
            if snapshot {
                journal.write_snapshot(&next).unwrap();
                after.clear();
            } else {
                prop_assert!(journal.append(&next));
                journal.sync().unwrap();
            }
            after.extend(next);
        }
        prop_assert!(reopen(dir.path()) == after);

        let active = (journal.generation % 2) as usize;
        let cut = torn_at.index(journal.tail.unwrap().position.end as usize);
        fs::write(&paths[active], [&contents()[active][..cut], &old_files[active][cut..]].concat()).unwrap();
        // The sync never returned, so nothing noted it.
        fs::write(&paths[2], &old_files[2]).unwrap();
        reboot(dir.path());
        let (_, found, condition) = read(dir.path()).unwrap();
        prop_assert!(found == before || found == after);
        prop_assert_eq!(condition, Condition::Unproven);
    }
}

/// Each seed gives a history. Every byte that it wrote is then damaged, and the file is cut at
/// every byte.
#[test]
fn a_flipped_bit_or_a_cut_anywhere_is_damage_and_denies_nothing() {
    let mut runner = proptest::test_runner::TestRunner::new(ProptestConfig {
        cases: 3,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let histories = (
        prop::collection::vec(any::<bool>(), 1..5),
        0..8usize,
        any::<bool>(),
    );
    let checked = runner.run(&histories, |(snapshots, first_bit, is_rebooted)| {
        let dir = tempfile::tempdir().unwrap();
        let mut journal = open(dir.path());
        let mut records = vec![Record::Opened(ME), Record::Mode(Mode::Paused.into())];
        journal.write_snapshot_twice(&records).unwrap();
        for (number, is_snapshot) in snapshots.iter().enumerate() {
            records.push(accept(&mut journal, number));
            if *is_snapshot {
                journal.write_snapshot(&records).unwrap();
            }
        }
        if is_rebooted {
            reboot(dir.path());
        }
        let path = dir.path().join(FILES[(journal.generation % 2) as usize]);
        let whole = fs::read(&path).unwrap();
        for at in 0..journal.tail.unwrap().position.end as usize {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << ((first_bit + at) % 8);
            for damaged in [flipped, whole[..at].to_vec()] {
                fs::write(&path, damaged).unwrap();
                let Ok((_, found, condition)) = read(dir.path()) else {
                    prop_assert!(
                        (16..20).contains(&at),
                        "only a newer version is refused, not byte {}",
                        at
                    );
                    continue;
                };
                prop_assert_eq!(condition, Condition::Damaged, "at byte {}", at);
                prop_assert!(found.contains(&Record::Mode(Mode::Paused.into())));
                prop_assert!((0..snapshots.len()).all(|number| !denies(
                    found.clone(),
                    condition,
                    attempt(number)
                )));
            }
        }
        Ok(())
    });
    checked.unwrap();
}
