use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use swell_testbed::Scratch;
use tar::EntryType::{self, Char, Directory, GNULongName, Link, Regular, Symlink};

use super::assert_fails;
use crate::{ErrorKind::*, UnpackLimits, unpack};

/// An entry's text is its content, or its target. Names go in unchecked, which tar's own setters refuse.
pub fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, text) in entries {
        let mut header = tar::Header::new_gnu();
        let (target, content) = if matches!(kind, Link | Symlink) { (*text, "") } else { ("", *text) };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn files_folders_and_links_that_stay_inside_are_unpacked() {
    let tar = archive(&[
        (Directory, "./", ""),
        (Symlink, "app/values.yaml", "../shared/values.yaml"),
        (Regular, "./shared/values.yaml", "a: 1"),
        (Link, "copy.yaml", "shared/values.yaml"),
        (Symlink, "dangling", "app/absent"),
    ]);
    for bytes in [gzip(&tar), tar] {
        let folder = Scratch::new("unpack").unwrap();
        unpack(&bytes, folder.path(), UnpackLimits::default()).unwrap();
        for path in ["app/values.yaml", "copy.yaml"] {
            assert_eq!(fs::read_to_string(folder.join(path)).unwrap(), "a: 1");
        }
        assert_fails(unpack(&bytes, folder.path(), UnpackLimits::default()), Unavailable, "not empty");
    }
}

#[test]
fn nothing_leaves_the_folder_or_exceeds_the_limits() {
    let scratch = Scratch::new("unpack").unwrap();
    let outside = scratch.write("outside", "untouched").unwrap();
    let absolute = outside.to_str().unwrap();
    let (half, long_name) = ("x".repeat(600), "x".repeat(100_000));
    let limits = UnpackLimits { bytes: 1000, entries: 3 };
    let mut corrupt = gzip(&archive(&[(Regular, "a", "b")]));
    *corrupt.iter_mut().nth_back(6).unwrap() ^= 1;

    for (bytes, kind, wording) in [
        (archive(&[(Regular, "../outside", "x")]), Invalid, "leaves its folder"),
        (archive(&[(Regular, absolute, "x")]), Invalid, "leaves its folder"),
        (archive(&[(Link, "a", "../outside")]), Invalid, "leaves its folder"),
        (archive(&[(Symlink, "a", "../outside")]), Invalid, "leaves its folder"),
        (archive(&[(Symlink, "a", absolute)]), Invalid, "leaves its folder"),
        (archive(&[(Symlink, "a", "b/../outside"), (Symlink, "b", ".")]), Invalid, "leaves its folder"),
        (archive(&[(Symlink, "a", ".."), (Regular, "a/outside", "x")]), Invalid, "cannot unpack \"a\""),
        (archive(&[(Symlink, "a", ".."), (Symlink, "a/new", "x")]), Invalid, "behind another link"),
        (archive(&[(Symlink, "a", "b"), (Symlink, "b", "a")]), Invalid, "circle"),
        (archive(&[(Char, "device", "")]), Invalid, "not a file"),
        (archive(&[(Regular, "a", &half), (Regular, "b", &half)]), TooLarge, "1000 bytes"),
        (archive(&[(Regular, "a", &half), (Link, "b", "a")]), TooLarge, "1000 bytes"),
        (archive(&[(Directory, "a", ""); 4]), TooLarge, "3 entries"),
        (archive(&[(GNULongName, "././@LongLink", &long_name), (Regular, "a", "")]), Invalid, "damaged"),
        (archive(&[(Regular, "a", &half)])[..700].to_vec(), Invalid, "damaged"),
        (b"<html>Please sign in</html>".to_vec(), Invalid, "not a tar"),
        (corrupt, Invalid, "damaged"),
    ] {
        assert_fails(unpack(&bytes, &scratch.join("inside"), limits), kind, wording);
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1, "{wording}");
        assert_eq!(fs::read_to_string(&outside).unwrap(), "untouched");
    }
}
