//! Random trees, changes and points of failure.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io, panic};

use fastrand::Rng;

use super::*;

type Tree = BTreeMap<PathBuf, Entry>;

const NAMES: [&[u8]; 4] = [b"a", b"b c", b"\xff", b".d"];

fn read_tree(root: &Path, objects: &Objects) -> Tree {
    let walk = ignore::WalkBuilder::new(root).standard_filters(false).build().skip(1).flatten();
    let entry = |path: &Path| {
        (path.strip_prefix(root).unwrap().into(), objects.capture(path).unwrap().unwrap())
    };
    walk.map(|walk| entry(walk.path())).collect()
}

fn write_tree(root: &Path, tree: &Tree, objects: &Objects) {
    fs::create_dir(root).unwrap();
    tree.iter().for_each(|(path, entry)| objects.create(entry, &root.join(path)).unwrap());
}

fn between(old: &Tree, new: &Tree) -> Changes {
    let mut changes = Changes::default();
    old.keys()
        .chain(new.keys())
        .for_each(|path| changes.set(path, old.get(path).cloned(), new.get(path).cloned()));
    changes
}

/// Replaces or removes what is at some paths. Links lead out of the tree.
fn mutated(tree: &Tree, count: usize, random: &mut Rng, objects: &Objects) -> Tree {
    let mut tree = tree.clone();
    for _ in 0..count {
        let folders: Vec<_> =
            tree.iter().filter(|(_, own)| own.is_folder()).map(|(path, _)| path.clone()).collect();
        let path =
            random.choice(folders.into_iter().chain([PathBuf::new()]).collect::<Vec<_>>()).unwrap();
        let path = path.join(OsStr::from_bytes(NAMES[random.usize(..NAMES.len())]));
        tree.retain(|own, _| !own.starts_with(&path));
        let ending = ["\n", "\r\n", "\0"][random.usize(..3)];
        let text: String =
            (0..random.usize(..4)).map(|_| format!("{}{ending}", random.u64(..))).collect();
        let entry = match random.usize(..8) {
            0 => continue,
            1 => Entry::Link { target: AnyPath("/".repeat(random.usize(1..3)).into()) },
            2..5 => Entry::Folder { mode: [0o755, 0o700][random.usize(..2)] },
            _ => Entry::File {
                content: objects.add(text.as_bytes()).unwrap(),
                mode: [0o644, 0o600, 0o755][random.usize(..3)],
            },
        };
        tree.insert(path, entry);
    }
    tree
}

fn journal(folder: &Path, before_step: impl Fn() -> io::Result<()> + 'static) -> Journal {
    let mut journal = Journal::at(folder);
    (journal.before_step, journal.has_watchdog) = (Box::new(before_step), false);
    journal
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(300, |count| count.parse().unwrap())
}

#[test]
fn a_plan_happens_whole_or_not_at_all_and_undo_is_exact() {
    let (mut failures, mut refusals, mut successes) = (0, 0, 0);
    for seed in seeds() {
        let (scratch, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let (root, own) = (scratch.path().join("root"), scratch.path().join("own"));
        let objects = Objects::at(own.join("objects"));
        let base = mutated(&Tree::new(), 14, &mut random, &objects);
        let result = mutated(&base, 5, &mut random, &objects);
        let users = mutated(&base, random.usize(..3), &mut random, &objects);
        write_tree(&root, &users, &objects);
        let wanted = between(&base, &result);
        let forward = plan(&root, &wanted, &objects, Conflicts::Refuse).unwrap();
        assert_eq!(read_tree(&root, &objects), users, "seed {seed}");
        if !forward.conflicts.is_empty() {
            assert_ne!(users, base, "seed {seed}");
            refusals += 1;
            continue;
        }

        // Each step in turn fails, or is where the process dies and nothing more is run.
        for failing in 0.. {
            let (left, is_killed) = (Cell::new(failing), random.bool());
            let step = move || match left.replace(left.get() - 1) {
                0 if is_killed => panic::resume_unwind(Box::new(())),
                0 => Err(io::ErrorKind::StorageFull.into()),
                _ => Ok(()),
            };
            let attempt =
                || journal(&own, step).carry_out(&root, forward.changes.clone(), false, &objects);
            if matches!(panic::catch_unwind(panic::AssertUnwindSafe(attempt)), Ok(Ok(()))) {
                break;
            }
            assert!(Journal::at(&own).last().unwrap().is_none(), "seed {seed}");
            assert_eq!(read_tree(&root, &objects), users, "seed {seed}, step {failing}");
            failures += 1;
        }
        let applied = read_tree(&root, &objects);
        assert!(users != base || applied == result, "seed {seed}");
        for (path, change) in
            between(&base, &users).files().filter(|(path, _)| wanted.get(path).is_none())
        {
            assert_eq!(
                applied.get(path),
                change.after.as_ref(),
                "seed {seed}: the user's {path:?}"
            );
        }

        let done = Journal::at(&own).last().unwrap().unwrap().changes;
        let back = plan(&root, &done.reversed(), &objects, Conflicts::Refuse).unwrap();
        assert!(back.conflicts.is_empty(), "seed {seed}");
        journal(&own, || Ok(())).carry_out(&root, back.changes, true, &objects).unwrap();
        assert_eq!(read_tree(&root, &objects), users, "seed {seed}");
        successes += 1;
    }
    assert!(
        failures > 1000 && refusals > 10 && successes > 100,
        "{failures} {refusals} {successes}"
    );
}

#[test]
fn edits_to_other_parts_of_a_file_survive_apply_and_undo() {
    for seed in seeds() {
        let (scratch, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let (root, objects) =
            (scratch.path().join("root"), Objects::at(scratch.path().join("objects")));
        let mut places = [2, 8, 14, 19];
        random.shuffle(&mut places);
        let (ending, last) = (["\n", "\r\n"][random.usize(..2)], ["", "\n"][random.usize(..2)]);
        let text = |edited: &[usize]| {
            let row = |at: usize| {
                if edited.iter().any(|own| places[*own] == at) {
                    format!("edit {at}")
                } else {
                    format!("row {at}")
                }
            };
            (0..20).map(row).collect::<Vec<_>>().join(ending) + last
        };
        let tree = |edited: &[usize]| {
            Tree::from([(
                "f".into(),
                Entry::File { content: objects.add(text(edited).as_bytes()).unwrap(), mode: 0o644 },
            )])
        };
        let bring = |changes: &Changes| {
            let planned = plan(&root, changes, &objects, Conflicts::Refuse).unwrap();
            assert!(planned.conflicts.is_empty(), "seed {seed}");
            journal(scratch.path(), || Ok(()))
                .carry_out(&root, planned.changes.clone(), false, &objects)
                .unwrap();
            (planned.changes, fs::read_to_string(root.join("f")).unwrap())
        };
        write_tree(&root, &tree(&[1]), &objects);
        fs::set_permissions(root.join("f"), PermissionsExt::from_mode(0o600)).unwrap();
        let (done, applied) = bring(&between(&tree(&[]), &tree(&[0])));
        assert_eq!(applied, text(&[0, 1]), "seed {seed}");
        fs::write(root.join("f"), text(&[0, 1, 2])).unwrap();
        assert_eq!(bring(&done.reversed()).1, text(&[1, 2]), "seed {seed}");
        assert_eq!(root.join("f").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
