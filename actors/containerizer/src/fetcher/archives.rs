//! Reads tar, zip and gzip files.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read, Seek},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use tar::EntryType;
use zip::{ExtraField, ZipArchive, read::ZipFile};

use super::{
    decoders::{self, Input, Metered},
    unpacker::{Entry, MAX_NAME, Unpacker},
};

const SUFFIXES: [&str; 8] = [".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz", ".zip"];
/// The most bytes of names and attributes for one entry of a tar, and for all of a zip.
const MAX_TAR_HEADERS: u64 = 1024 * 1024;
const MAX_ZIP_DIRECTORY: u64 = 128 * 1024 * 1024;
/// What the headers of a tar's entry may take without counting as unpacked bytes.
const USUAL_TAR_HEADERS: u64 = 8 * 1024;

/// How a file is packed, by its name.
#[derive(Debug, PartialEq)]
pub enum Packing {
    /// Its first bytes tell the format, since servers and people mislabel archives.
    Archive,
    /// One file, which gets this name.
    Gzip(PathBuf),
}

impl Packing {
    pub fn of(path: &Path) -> Option<Self> {
        if SUFFIXES.iter().any(|suffix| path.as_os_str().as_bytes().ends_with(suffix.as_bytes())) {
            return Some(Self::Archive);
        }
        path.file_stem().filter(|_| path.extension() == Some("gz".as_ref())).map(|stem| Self::Gzip(stem.into()))
    }

    pub fn unpack(&self, mut file: File, unpacker: &mut Unpacker) -> io::Result<()> {
        file.rewind()?;
        let mut input = BufReader::with_capacity(64 * 1024, file);
        let is_zip = matches!(input.fill_buf()?, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]);
        match self {
            Self::Gzip(name) => {
                let content = &mut decoders::gunzipped(input);
                unpacker
                    .add(name.as_os_str().as_bytes(), Entry::File { mode: 0o644, modified: None, size: None, content })
            }
            Self::Archive if is_zip => unzip(input, unpacker),
            Self::Archive => untar(decoders::decompressed(input)?, unpacker),
        }
    }
}

fn untar(mut reader: impl Read, unpacker: &mut Unpacker) -> io::Result<()> {
    let left = Cell::new(MAX_TAR_HEADERS);
    let first = first_header(&mut reader)?;
    let mut archive = tar::Archive::new(Metered { reader: first.as_slice().chain(reader), left: &left });
    for entry in archive.entries()? {
        let mut entry = entry?;
        unpacker.count_bytes((MAX_TAR_HEADERS - left.replace(u64::MAX)).saturating_sub(USUAL_TAR_HEADERS))?;
        match entry.header().entry_type() {
            EntryType::XGlobalHeader => unpacker.count_entries(1)?,
            _ => add_tar_entry(&mut entry, unpacker)?,
        }
        unpacker.copy(&mut entry, &mut io::sink())?;
        left.set(MAX_TAR_HEADERS);
    }
    // The checksum of the compression comes after the padding of the tar.
    io::copy(&mut archive.into_inner().reader.take(MAX_TAR_HEADERS), &mut io::sink()).map(drop)
}

/// Reads the first block, so that a file of another kind, such as a login page, is called that.
fn first_header(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut block = Vec::new();
    reader.take(512).read_to_end(&mut block).map_err(|error| match error.kind() {
        ErrorKind::OutOfMemory => io::Error::other("its xz dictionary is larger than 256MB"),
        _ => error,
    })?;
    match block.len() == 512 && (block == [0; 512] || tar::Header::from_byte_slice(&block).cksum().is_ok()) {
        true => Ok(block),
        false => Err(io::Error::other("it is neither a tar nor a zip archive")),
    }
}

fn add_tar_entry(entry: &mut tar::Entry<impl Read>, unpacker: &mut Unpacker) -> io::Result<()> {
    let (name, link) = (entry.path_bytes().into_owned(), entry.link_name_bytes().unwrap_or_default().into_owned());
    let (header, size) = (entry.header(), Some(entry.size()));
    let (kind, mode, modified) = (header.entry_type(), header.mode().unwrap_or(0o644), header.mtime().ok());
    // The library would hand out the map of the holes as if it were content.
    if entry.pax_extensions()?.into_iter().flatten().flatten().any(|pax| pax.key_bytes().starts_with(b"GNU.sparse.")) {
        return Err(io::Error::other("sparse files in the pax format are not supported"));
    }
    let entry = match kind {
        EntryType::Directory => Entry::Folder { mode },
        EntryType::Regular if name.ends_with(b"/") => Entry::Folder { mode },
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            Entry::File { mode, modified, size, content: entry }
        }
        EntryType::Symlink => Entry::Symlink(&link),
        EntryType::Link => Entry::HardLink(&link),
        _ => Entry::Special,
    };
    unpacker.add(&name, entry)
}

fn unzip(input: Input, unpacker: &mut Unpacker) -> io::Result<()> {
    let left = Cell::new(MAX_ZIP_DIRECTORY);
    let mut archive = ZipArchive::new(Metered { reader: input, left: &left })?;
    left.set(u64::MAX);
    (0..archive.len()).try_for_each(|index| add_zip_entry(&mut archive.by_index(index)?, unpacker))
}

fn add_zip_entry(file: &mut ZipFile<impl Read + Seek>, unpacker: &mut Unpacker) -> io::Result<()> {
    // Many programs write UTF-8 without saying so, and some on Windows write backslashes.
    let mut name = str::from_utf8(file.name_raw()).map(Into::into).or_else(|_| file.name())?.into_owned();
    if file.system() == zip::System::Dos && !name.contains('/') {
        name = name.replace('\\', "/");
    }
    let (mode, mut target) = (file.unix_mode().filter(|mode| mode & 0o777 != 0), Vec::new());
    let entry = if name.ends_with('/') {
        Entry::Folder { mode: mode.unwrap_or(0o755) }
    } else if file.is_symlink() {
        file.take(MAX_NAME as u64 + 1).read_to_end(&mut target)?;
        Entry::Symlink(&target)
    } else {
        Entry::File { mode: mode.unwrap_or(0o644), modified: zip_time(file), size: Some(file.size()), content: file }
    };
    unpacker.add(name.as_bytes(), entry)
}

/// Without an exact time there is a local one of an unknown zone, which is taken as UTC.
fn zip_time(file: &ZipFile<impl Read + Seek>) -> Option<u64> {
    let exact = file.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(times) => times.mod_time(),
        _ => None,
    });
    exact.map(u64::from).or_else(|| {
        let time = file.last_modified().filter(zip::DateTime::is_valid)?;
        // Years start in March here, so that a leap day is the last of its year.
        let (year, month) = (u64::from(time.year()) - u64::from(time.month() < 3), (u64::from(time.month()) + 9) % 12);
        let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + u64::from(time.day());
        let seconds = u64::from(time.hour()) * 3600 + u64::from(time.minute()) * 60 + u64::from(time.second());
        Some((days - 719_469) * 86_400 + seconds)
    })
}
