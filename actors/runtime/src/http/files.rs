//! The endpoints under `/files`.

use std::fs::File;
use std::io;

use actix_web::body::SizedStream;
use actix_web::http::Method;
use actix_web::http::header::{self, Charset, ContentDisposition, DispositionParam, DispositionType, ExtendedValue};
use actix_web::{HttpRequest, HttpResponse, web};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{Stream, stream};
use mesolith_access::Action;
use mesolith_model::legacy::Each;
use mesolith_model::quoted;
use mesolith_wire::v1::FileInfo;
use rustix::fs::FileType;
use serde_json::{Value, json};

use super::{Daemon, Form, Refusal, attached, caller};
use crate::files::Chunk;

/// The most that one read gives, unless it asks for base64.
pub(super) const MOST_READ: usize = 64 << 10;
const MOST_BASE64: usize = 1 << 20;
const DOWNLOAD_PART: u64 = 256 << 10;

type Answer = Result<HttpResponse, Refusal>;

pub(super) async fn browse(request: HttpRequest, daemon: web::Data<dyn Daemon>) -> Answer {
    let infos = attached::list(&**daemon, &caller(&request), Form::of_query(&request).require("path")?).await?;
    let entry = |info: &FileInfo| {
        json!({
            "path": info.path,
            "nlink": info.nlink,
            "size": info.size,
            "mtime": info.mtime.map(|time| time.nanoseconds / 1_000_000_000),
            "mode": mode_text(info.mode()),
            "uid": info.uid,
            "gid": info.gid,
        })
    };
    super::document(&request, move |out| serde_json::to_writer(out, &Each(infos.iter().map(entry)))).await
}

/// As `ls` shows it, without the special bits.
fn mode_text(mode: u32) -> String {
    let kind = match FileType::from_raw_mode(mode) {
        FileType::Directory => 'd',
        FileType::Symlink => 'l',
        FileType::Fifo => 'p',
        FileType::Socket => 's',
        FileType::CharacterDevice => 'c',
        FileType::BlockDevice => 'b',
        _ => '-',
    };
    let rights = "rwxrwxrwx".char_indices().map(|(at, right)| if mode & (0o400 >> at) == 0 { '-' } else { right });
    std::iter::once(kind).chain(rights).collect()
}

pub(super) async fn read(request: HttpRequest, daemon: web::Data<dyn Daemon>) -> Answer {
    let query = Form::of_query(&request);
    let (path, offset, length) = (query.require("path")?, count(&query, "offset")?, count(&query, "length")?);
    let base64 = match query.get("encoding") {
        None => false,
        Some("base64") => true,
        Some(other) => {
            return Err(Refusal::bad_request(format!("encoding is {}; it can only be base64", quoted(other))));
        }
    };
    let most = if base64 { MOST_BASE64 } else { MOST_READ };
    let Chunk { size, data } =
        attached::read(&**daemon, &caller(&request), path, offset, at_most(length, most)).await?;
    let offset = offset.unwrap_or(size);
    let page = move || match base64 {
        true => json!({"offset": offset, "data": BASE64_STANDARD.encode(data), "encoding": "base64"}),
        false => json!({"offset": offset, "data": String::from_utf8_lossy(whole_characters(&data))}),
    };
    super::document(&request, |out| serde_json::to_writer(out, &page())).await
}

pub(super) fn at_most(length: Option<u64>, most: usize) -> usize {
    length.map_or(most, |length| length.min(most as u64) as usize)
}

/// A number of bytes, for which -1 means the same as none.
fn count(query: &Form, name: &str) -> Result<Option<u64>, Refusal> {
    let refuse = |text| Refusal::bad_request(format!("{name} is {}; expected a number of bytes, or -1", quoted(text)));
    query.get(name).filter(|text| *text != "-1").map(|text| text.parse().map_err(|_| refuse(text))).transpose()
}

/// Leaves a character that is cut off at the end for the next read.
fn whole_characters(data: &[u8]) -> &[u8] {
    let tail = data.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_cut = std::str::from_utf8(tail).is_err_and(|fault| fault.error_len().is_none());
    if is_cut && tail.len() < data.len() { &data[..data.len() - tail.len()] } else { data }
}

/// Every file is sent as bytes of no type, so that a browser runs none.
pub(super) async fn download(request: HttpRequest, daemon: web::Data<dyn Daemon>) -> Answer {
    let query = Form::of_query(&request);
    let path = query.require("path")?;
    let (file, size) = attached::open(&**daemon, &caller(&request), path).await?;
    let wanted = if request.method() == Method::HEAD { 0 } else { size };
    Ok(HttpResponse::Ok()
        .content_type("application/octet-stream")
        .insert_header(attachment(path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .body(SizedStream::new(size, contents(file, wanted))))
}

fn attachment(name: &str) -> ContentDisposition {
    let plain = name.replace(|character| !matches!(character, ' '..='~') || matches!(character, '"' | '\\'), "_");
    let exact = (plain != name).then(|| {
        let charset = Charset::Ext("UTF-8".into());
        DispositionParam::FilenameExt(ExtendedValue { charset, language_tag: None, value: name.into() })
    });
    let parameters = std::iter::once(DispositionParam::Filename(plain)).chain(exact).collect();
    ContentDisposition { disposition: DispositionType::Attachment, parameters }
}

/// The first `size` bytes, each part read when the one before has been taken.
fn contents(file: File, size: u64) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold((file, 0), move |(file, offset)| async move {
        if offset == size {
            return Ok(None);
        }
        let length = (size - offset).min(DOWNLOAD_PART) as usize;
        let read = move || Chunk::read(&file, Some(offset), length).map(|chunk| (chunk.data, file));
        let (data, file) = tokio::task::spawn_blocking(read).await??;
        match data.len() as u64 {
            0 => Err(io::Error::other("the file has shrunk during its download")),
            length => Ok(Some((data.into(), (file, offset + length)))),
        }
    })
}

pub(super) async fn debug(request: HttpRequest, daemon: web::Data<dyn Daemon>) -> Answer {
    let caller = caller(&request);
    let (mut attached, (log_path, log_file)) = (daemon.sandboxes(&caller).await?, attached::log(&**daemon));
    attached.extend(log_file.filter(|_| caller.may(Action::AccessLog, None)).map(|file| (log_path.into(), file)));
    let page = move || Value::from_iter(attached.iter().map(|(path, real)| (path, real.to_string_lossy())));
    super::document(&request, move |out| serde_json::to_writer(out, &page())).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mode_reads_as_in_ls() {
        assert_eq!([0o100640, 0o041755, 0o120777].map(mode_text), ["-rw-r-----", "drwxr-xr-x", "lrwxrwxrwx"]);
    }

    #[test]
    fn a_file_name_stays_text_in_its_header() {
        assert_eq!(attachment("core").to_string(), r#"attachment; filename="core""#);
        let odd = r#"attachment; filename="____;"; filename*=UTF-8''%C3%A9%22%0D%0A%3B"#;
        assert_eq!(attachment("é\"\r\n;").to_string(), odd);
    }
}
