//! Telling whether a file is on a network file system.

use std::path::Path;

/// What `statfs` reports for each.
const KINDS: [(u32, &str); 9] = [
    (0x6969, "NFS"),
    (0x517b, "SMB"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB2"),
    (0x5346_414f, "AFS"),
    (0x6b41_4653, "AFS"),
    (0x00c3_6400, "Ceph"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
];
const FUSE: u32 = 0x6573_5546;
/// Most FUSE file systems are local, as an encrypted home is.
const OVER_FUSE: [&str; 6] = ["sshfs", "rclone", "glusterfs", "s3fs", "gcsfuse", "ceph-fuse"];

/// The file need not exist yet.
pub fn kind_of(file: &Path) -> Option<&'static str> {
    let (place, about) =
        file.ancestors().find_map(|folder| Some((folder, rustix::fs::statfs(folder).ok()?)))?;
    match about.f_type as u32 {
        FUSE => over_fuse(
            &std::fs::read_to_string("/proc/self/mounts").ok()?,
            &place.canonicalize().ok()?,
        ),
        number => KINDS.iter().find(|(own, _)| *own == number).map(|(_, kind)| *kind),
    }
}

fn over_fuse(mounts: &str, path: &Path) -> Option<&'static str> {
    let around = mounts.lines().filter_map(|line| {
        let [_, place, kind, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        path.starts_with(place.replace(r"\040", " ")).then_some((place.len(), kind))
    });
    let innermost = around.max_by_key(|(length, _)| *length)?.1.strip_prefix("fuse.")?;
    OVER_FUSE.into_iter().find(|own| *own == innermost)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_mount_decides() {
        let mounts = "/dev/a / ext4 rw 0 0\nme@host: /my\\040home fuse.sshfs rw 0 0\nx /my\\040home/safe fuse.gocryptfs rw 0 0\n";
        assert_eq!(over_fuse(mounts, Path::new("/my home/tower")), Some("sshfs"));
        assert_eq!(over_fuse(mounts, Path::new("/my home/safe/tower")), None);
        assert_eq!(over_fuse(mounts, Path::new("/my homes")), None);
    }
}
