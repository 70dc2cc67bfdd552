//! Making one path's change on something other than what it was made on.

use std::io;

use super::{Change, Entry, Objects};

/// Comparing larger texts can take minutes.
const MERGE_LIMIT: u64 = 4 << 20;

/// What to do where both sides have changed the same lines.
#[derive(Clone, Copy, PartialEq)]
pub enum Conflicts {
    Refuse,
    /// Both versions go into the file, between markers.
    Mark,
}

pub enum Combined {
    Clean(Option<Entry>),
    /// The file has markers in it.
    Marked(Entry),
    Conflict,
}

/// What a path that now has `current` should have after `change`.
pub fn combine(
    objects: &Objects,
    current: Option<&Entry>,
    change: &Change,
    conflicts: Conflicts,
) -> io::Result<Combined> {
    use Entry::{File, Folder};
    let (before, after) = (change.before.as_ref(), change.after.as_ref());
    Ok(match (current, before, after) {
        _ if current == before || current == after => Combined::Clean(after.cloned()),
        (Some(Folder { .. }), _, Some(Folder { .. })) => Combined::Clean(current.cloned()),
        (Some(Folder { .. }), Some(Folder { .. }), _) => Combined::Clean(after.cloned()),
        (Some(File { content, .. }), Some(File { content: old, .. }), None) if content == old => {
            Combined::Clean(None)
        }
        (Some(File { content: ours, mode }), _, Some(File { content: theirs, mode: new_mode })) => {
            let (base, old_mode) = match before {
                Some(File { content, mode }) => (Some(content), *mode),
                _ => (None, *new_mode),
            };
            // Only the bits that the change turns are turned.
            let mode = (mode & !(old_mode ^ new_mode)) | (new_mode & (old_mode ^ new_mode));
            if Some(ours) == base || ours == theirs {
                return Ok(Combined::Clean(Some(File { content: theirs.clone(), mode })));
            } else if Some(theirs) == base {
                return Ok(Combined::Clean(Some(File { content: ours.clone(), mode })));
            }
            let mut texts = [Vec::new(), Vec::new(), Vec::new()];
            for (text, digest) in texts.iter_mut().zip([base, Some(ours), Some(theirs)]) {
                let Some(digest) = digest else { continue };
                if objects.path(digest).metadata()?.len() > MERGE_LIMIT {
                    return Ok(Combined::Conflict);
                }
                *text = objects.read(digest)?;
            }
            if texts.iter().any(|text| text.contains(&0)) {
                return Ok(Combined::Conflict);
            }
            let mut options = diffy::MergeOptions::new();
            options.set_conflict_style(diffy::ConflictStyle::Merge);
            match (options.merge_bytes(&texts[0], &texts[1], &texts[2]), conflicts) {
                (Ok(merged), _) => {
                    Combined::Clean(Some(File { content: objects.add(&merged[..])?, mode }))
                }
                (Err(marked), Conflicts::Mark) => {
                    Combined::Marked(File { content: objects.add(&marked[..])?, mode })
                }
                (Err(_), Conflicts::Refuse) => Combined::Conflict,
            }
        }
        _ => Combined::Conflict,
    })
}

/// What is left when the changes are taken back in this order. `None` if others are in their way.
pub fn without<'a>(
    objects: &Objects,
    now: Option<Entry>,
    mut changes: impl Iterator<Item = &'a Change>,
) -> Option<Option<Entry>> {
    changes.try_fold(now, |now, change| {
        let back = Change { before: change.after.clone(), after: change.before.clone() };
        match combine(objects, now.as_ref(), &back, Conflicts::Refuse) {
            Ok(Combined::Clean(entry)) => Some(entry),
            _ => None,
        }
    })
}
