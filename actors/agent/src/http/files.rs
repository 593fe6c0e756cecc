//! `/files/read`: a piece of a file in a sandbox.

use std::{
    fs,
    path::{Path, PathBuf},
};

use actix_web::{HttpRequest, HttpResponse, http::StatusCode, web};
use base64::{Engine, engine::general_purpose::STANDARD};
use mesolith_containerizer::files::{self, Chunk, FileError};
use mesolith_model::{AgentId, ContainerId, quoted};
use mesolith_runtime::http::{self, Refusal};
use serde::Deserialize;
use serde_json::json;

use super::Edge;
use crate::Config;

const MOST_TEXT: usize = 64 << 10;
const MOST_BASE64: usize = 1 << 20;

#[derive(Deserialize)]
struct Query {
    path: Option<String>,
    offset: Option<String>,
    length: Option<String>,
    encoding: Option<String>,
}

pub(super) async fn read(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let query = web::Query::<Query>::from_query(request.query_string());
    let query = query.map_err(|fault| Refusal::bad_request(fault.to_string()))?.into_inner();
    let path = query.path.ok_or_else(|| Refusal::bad_request("the parameter 'path' is missing"))?;
    let (offset, length) = (count("offset", query.offset.as_deref())?, count("length", query.length.as_deref())?);
    let base64 = match query.encoding.as_deref() {
        None => false,
        Some("base64") => true,
        Some(other) => {
            return Err(Refusal::bad_request(format!("encoding is {}; it can only be base64", quoted(other))));
        }
    };
    let most = if base64 { MOST_BASE64 } else { MOST_TEXT };
    let length = length.map_or(most, |length| length.min(most as u64) as usize);

    let (config, id) = (edge.config.clone(), edge.read(|state, _| state.id().cloned()).await?);
    let chunk = web::block(move || {
        let (sandbox, relative) = locate(&config, id, &path).ok_or_else(|| no_sandbox(&path))?;
        files::read(&sandbox, &relative, offset, length).map_err(|fault| refusal(&path, &fault))
    });
    let Chunk { size, data } = chunk.await.map_err(Refusal::stopping)??;
    let offset = offset.map_or(size, |offset| offset.min(size));
    let page = match base64 {
        true => json!({"offset": offset, "data": STANDARD.encode(data), "encoding": "base64"}),
        false => json!({"offset": offset, "data": String::from_utf8_lossy(whole_characters(&data))}),
    };
    Ok(http::json(&request, page.to_string().into_bytes()))
}

/// A number of bytes, for which -1 means the same as none.
fn count(name: &str, text: Option<&str>) -> Result<Option<u64>, Refusal> {
    let refuse = |text| Refusal::bad_request(format!("{name} is {}; expected a number of bytes, or -1", quoted(text)));
    text.filter(|text| *text != "-1").map(|text| text.parse().map_err(|_| refuse(text))).transpose()
}

/// Splits a path into a sandbox and the rest. It is the real path, or begins at `/frameworks`.
fn locate(config: &Config, own_id: Option<AgentId>, path: &str) -> Option<(PathBuf, PathBuf)> {
    let inner = Path::new(path).strip_prefix(&config.work_dir).ok().and_then(Path::to_str);
    let parts: Vec<_> = inner.unwrap_or(path).split('/').filter(|part| !part.is_empty()).collect();
    let (agent, parts) = match parts[..] {
        ["slaves", agent, ..] if inner.is_some() => (agent.parse().ok()?, &parts[2..]),
        _ => (own_id?, &parts[..]),
    };
    let ["frameworks", framework, "executors", executor, "runs", run, rest @ ..] = parts else { return None };
    let runs = config.runs_dir(&agent, &framework.parse().ok()?, &executor.parse().ok()?);
    let sandbox = fs::canonicalize(runs.join(ContainerId::parse(run).ok()?.as_str())).ok()?;
    // A task that runs as the agent's user could point `latest`, or a folder above it, anywhere.
    let expected = fs::canonicalize(config.work_dir.join("slaves"))
        .ok()?
        .join(runs.strip_prefix(config.work_dir.join("slaves")).ok()?);
    (sandbox.parent() == Some(&expected)).then(|| (sandbox, rest.iter().collect()))
}

/// Leaves a character that is cut off at the end for the next read.
fn whole_characters(data: &[u8]) -> &[u8] {
    let tail = data.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_cut = std::str::from_utf8(tail).is_err_and(|fault| fault.error_len().is_none());
    if is_cut && tail.len() < data.len() { &data[..data.len() - tail.len()] } else { data }
}

fn no_sandbox(path: &str) -> Refusal {
    let form = "/frameworks/FRAMEWORK/executors/EXECUTOR/runs/latest/FILE";
    Refusal::new(StatusCode::NOT_FOUND, format!("{} lies in no sandbox; a path has the form {form}", quoted(path)))
}

fn refusal(path: &str, fault: &FileError) -> Refusal {
    let status = match fault {
        FileError::NotFound | FileError::Outside => StatusCode::NOT_FOUND,
        FileError::NotAFile => StatusCode::BAD_REQUEST,
        FileError::Io(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
        FileError::Io(_) => StatusCode::INTERNAL_SERVER_ERROR,
    };
    Refusal::new(status, format!("{path:?}: {fault}"))
}
