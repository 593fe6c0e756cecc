use std::{
    fs,
    io::{self, Cursor, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use proptest::{prelude::*, test_runner::RngSeed};
use tar::EntryType::{self, Block, Directory, Fifo, GNULongName, Link, Regular, Symlink, XGlobalHeader, XHeader};
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

use crate::fetcher::{Config, archives::Packing, tree::Tree, unpacker::Unpacker};

const HELLO: (EntryType, &str, &str) = (Regular, "app/greeting", "hello");

/// A sandbox, and beside it a file that must stay as it is.
struct Scene(TempDir);

impl Scene {
    fn new() -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        fs::create_dir(scene.path("")).unwrap();
        fs::write(scene.path("../outside"), "untouched").unwrap();
        scene
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("sandbox").join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn unpack(&self, name: &str, bytes: &[u8]) -> Result<(), String> {
        self.unpack_within(&Config::default(), name, bytes)
    }

    fn unpack_within(&self, config: &Config, name: &str, bytes: &[u8]) -> Result<(), String> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        let mut unpacker = Unpacker::new(Tree::open((&self.path(""), Path::new(""))).unwrap(), config);
        let result = Packing::of(Path::new(name)).unwrap().unpack(file, &mut unpacker);
        assert_eq!(fs::read_dir(self.0.path()).unwrap().count(), 2);
        assert_eq!(self.read("../outside"), "untouched");
        assert_eq!(fs::metadata(self.path("../outside")).unwrap().nlink(), 1);
        result.map_err(|error| error.to_string())
    }
}

/// Each entry is a kind, a name, and the content or the link's target. Nothing is checked.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, text) in entries {
        let (link, content) = if matches!(kind, Symlink | Link) { (*text, "") } else { ("", *text) };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o6555);
        header.set_mtime(1_000_000_000);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn zip(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let time = zip::DateTime::from_date_and_time(2024, 2, 29, 12, 30, 10).unwrap();
    let options = SimpleFileOptions::default().unix_permissions(0o750).last_modified_time(time);
    for (kind, name, text) in entries {
        if *kind == Symlink {
            writer.add_symlink(*name, *text, options).unwrap();
        } else {
            writer
                .start_file(*name, options)
                .map_err(io::Error::from)
                .and_then(|()| writer.write_all(text.as_bytes()))
                .unwrap();
        }
    }
    writer.finish().unwrap().into_inner()
}

fn every_format() -> [Vec<u8>; 5] {
    let plain = tar(&[HELLO]);
    [gzip(&plain), bzip2(&plain), include_bytes!("../../../fixtures/app.tar.xz").into(), zip(&[HELLO]), plain]
}

#[test]
fn the_content_tells_the_format_and_may_be_in_several_padded_streams() {
    let plain = tar(&[HELLO]);
    let in_parts = [gzip, bzip2].map(|pack| [pack(&plain[..515]), pack(&plain[515..]), vec![0; 100]].concat());
    for (index, archive) in every_format().into_iter().chain(in_parts).enumerate() {
        let scene = Scene::new();
        assert_eq!(scene.unpack("app.tgz", &archive), Ok(()), "{index}");
        assert_eq!(scene.read("app/greeting"), "hello");
    }
}

#[test]
fn a_tar_keeps_links_times_and_permissions_but_no_setuid_bit_or_device() {
    let scene = Scene::new();
    let entries = [
        (XGlobalHeader, "pax_global_header", "13 comment=a\n"),
        (Directory, "./", ""),
        (Directory, "usr/lib/", ""),
        (Symlink, "lib", "usr/../usr/lib"),
        (Regular, "/lib/日本語", "text"),
        (Link, "same", "lib/日本語"),
        (Symlink, "python", "/usr/bin/python3"),
        (Block, "disk", ""),
        (Fifo, "pipe", ""),
    ];
    let mode = |name| fs::metadata(scene.path(name)).unwrap().mode() & 0o7777;
    let sandbox_mode = mode("");
    scene.unpack("app.tar", &tar(&entries)).unwrap();
    let file = fs::metadata(scene.path("usr/lib/日本語")).unwrap();
    assert_eq!((file.mtime(), file.nlink(), scene.read("same")), (1_000_000_000, 2, "text".into()));
    assert_eq!((mode("same"), mode("usr/lib"), mode("")), (0o555, 0o755, sandbox_mode));
    assert_eq!(fs::read_link(scene.path("python")).unwrap(), Path::new("/usr/bin/python3"));
    assert_eq!(fs::read_dir(scene.path("")).unwrap().count(), 4);
}

#[test]
fn a_zip_keeps_links_times_and_permissions() {
    let scene = Scene::new();
    scene.unpack("app.zip", &zip(&[(Regular, "bin/größe", "text"), (Symlink, "link", "bin/größe")])).unwrap();
    let file = fs::metadata(scene.path("link")).unwrap();
    assert_eq!((file.mtime(), file.mode() & 0o7777, scene.read("link")), (1_709_209_810, 0o750, "text".into()));
}

#[test]
fn an_entry_that_leads_out_of_the_sandbox_is_refused_by_name() {
    let scene = Scene::new();
    let above = scene.0.path().to_str().unwrap();
    let cases = [
        tar(&[(Regular, "a/../../outside", "x")]),
        zip(&[(Regular, "../outside", "x")]),
        tar(&[(Symlink, "link", above), (Regular, "link/outside", "x")]),
        zip(&[(Symlink, "link", ".."), (Regular, "link/outside", "x")]),
        tar(&[(Symlink, "here", "."), (Symlink, "up", "here/.."), (Directory, "up/outside", "")]),
        tar(&[(Link, "outside", "../outside")]),
        tar(&[(Symlink, "up", ".."), (Link, "outside", "up/outside")]),
    ];
    for archive in cases {
        let fault = scene.unpack("app.tar", &archive).unwrap_err();
        assert!(fault.contains("outside\": ") && fault.ends_with("out of the sandbox"), "{fault}");
    }
}

#[test]
fn a_file_replaces_a_link_but_nothing_detaches_the_tasks_output() {
    let scene = Scene::new();
    let mut output = fs::File::options().append(true).create(true).open(scene.path("stdout")).unwrap();
    let entries = [(Symlink, "a", "../outside"), (Regular, "a", "new"), (Regular, "./stdout", "old ")];
    scene.unpack("app.tar", &tar(&entries)).unwrap();
    assert!(scene.unpack("app.tar", &tar(&[(Symlink, "stdout", "a")])).unwrap_err().contains("the task's output"));
    output.write_all(b"line").unwrap();
    assert_eq!((scene.read("a"), scene.read("stdout")), ("new".into(), "old line".into()));
}

#[test]
fn the_caps_allow_exactly_what_they_say() {
    let text = "x".repeat(1024);
    let entries = [(Regular, "a/b", &text[..1000]), (Regular, "c", &text[1000..])];
    let within = |max_unpacked_bytes, max_unpacked_entries, name: &str, archive: &[u8]| {
        let config = Config { max_unpacked_bytes, max_unpacked_entries, ..Config::default() };
        Scene::new().unpack_within(&config, name, archive)
    };
    for archive in [tar(&entries), zip(&entries)] {
        within(1024, 3, "a.tar", &archive).unwrap();
        assert!(within(1023, 3, "a.tar", &archive).unwrap_err().ends_with("--fetcher_max_unpacked_size"));
        assert!(within(1024, 2, "a.tar", &archive).unwrap_err().ends_with("--fetcher_max_unpacked_entries"));
    }
    assert!(within(1023, 3, "a.gz", &gzip(text.as_bytes())).unwrap_err().contains("more than 1023B"));
    let headers = tar(&[(XGlobalHeader, "g", ""); 4]);
    assert!(within(1024, 3, "a.tar", &headers).unwrap_err().ends_with("--fetcher_max_unpacked_entries"));
}

#[test]
fn a_nested_sandbox_that_was_swapped_for_a_link_is_not_entered() {
    let scene = Scene::new();
    std::os::unix::fs::symlink("..", scene.path("containers")).unwrap();
    let error = Tree::open((&scene.path(""), Path::new("containers/sandbox"))).err().unwrap();
    assert!(error.to_string().contains("is a link"), "{error}");
}

#[test]
fn a_damaged_or_oversized_archive_is_refused_with_the_cause() {
    let (mut bad_checksum, long) = (gzip(&tar(&[HELLO])), "a".repeat(2 << 20));
    let checksum = bad_checksum.len() - 8;
    bad_checksum[checksum] ^= 1;
    let cases = [
        ("<html>Please log in</html>".repeat(50).into_bytes(), "neither a tar nor a zip"),
        (Vec::new(), "neither a tar nor a zip"),
        (tar(&[HELLO])[..514].into(), "the archive ends within it"),
        (bad_checksum, "checksum"),
        (tar(&[(GNULongName, "././@LongLink", &long), HELLO]), "names and attributes is too long"),
        (tar(&[(XHeader, "pax", "22 GNU.sparse.major=1\n"), HELLO]), "sparse files"),
        (tar(&[(Symlink, "loop", "loop"), (Regular, "loop/a", "")]), "too many levels"),
        (include_bytes!("../../../fixtures/huge-dictionary.tar.xz").into(), "dictionary is larger"),
    ];
    for (archive, words) in cases {
        let fault = Scene::new().unpack("app.tgz", &archive).unwrap_err();
        assert!(fault.contains(words), "{words}: {fault}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_mix_of_links_writes_outside(entries in prop::collection::vec((
        prop::sample::select(vec![Regular, Directory, Symlink, Symlink, Link]),
        "([ab]/){0,2}(a|b|outside)",
        "(a|b|\\.|\\.\\.)(/(a|\\.\\.|outside))?",
    ), 1..8)) {
        let scene = Scene::new();
        for (kind, name, text) in &entries {
            // The scene looks outside after each, whether it is refused or not.
            let _ = scene.unpack("app.tar", &tar(&[(*kind, name, text)]));
        }
    }

    #[test]
    fn an_archive_that_is_cut_short_is_refused_or_gives_the_whole_file(format in 0..5usize, share in 0.0..1.0) {
        let (scene, archive) = (Scene::new(), &every_format()[format]);
        if scene.unpack("app.tar", &archive[..(archive.len() as f64 * share) as usize]).is_ok() {
            prop_assert_eq!(scene.read("app/greeting"), "hello");
        }
    }
}
