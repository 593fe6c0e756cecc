//! The answers that are made of pages: the list of entries, and the series for Prometheus.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, header},
    web::{self, Bytes},
};
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use mesolith_access::Caller;
use mesolith_runtime::{
    http::{self, Refusal},
    metrics::Metrics,
};

use super::{query, wrong_method};
use crate::{Cursor, Filter, Page, Stats};

/// What a request for [`LIST_PATH`](super::LIST_PATH) asks for.
pub fn filter(request: &HttpRequest) -> Result<Filter, Refusal> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return Err(wrong_method(request.method(), "GET, HEAD"));
    }
    Ok(Filter { reader: http::caller(request), ..query(request.query_string())? })
}

pub(super) async fn list(request: HttpRequest, stats: web::Data<Stats>) -> Result<HttpResponse, Refusal> {
    let (filter, known) = (filter(&request)?, known_tags(&request));
    let wanted = filter.clone();
    // Later pages may be newer than the tag. It is then out of date, and matches no later request.
    let (tag, first) = (stats.ask(move |store, _| {
        let tag = format!("\"{}\"", store.summary(&wanted).version);
        let is_known = known.iter().any(|known| known == "*" || *known == tag);
        (tag, (!is_known).then(|| store.list(&wanted, None)))
    }))
    .await?;
    let mut response = if first.is_some() { HttpResponse::Ok() } else { HttpResponse::NotModified() };
    response.insert_header((header::ETAG, format!("W/{tag}"))).insert_header((header::CACHE_CONTROL, "no-cache"));
    let Some(first) = first else { return Ok(response.finish()) };
    response.content_type("application/json").insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    if first.next.is_none() {
        return Ok(response.body([b"[", &first.text[..], b"]\n"].concat()));
    }
    let pages = pages(first, move |after| {
        let (stats, filter) = (stats.clone(), filter.clone());
        async move { stats.list(filter, Some(after)).await }
    });
    let parts = pages
        .enumerate()
        .flat_map(|(index, page)| stream::iter([Ok(Bytes::from_static(if index == 0 { b"[" } else { b",\n" })), page]));
    Ok(response.streaming(parts.chain(stream::iter([Ok(Bytes::from_static(b"]\n"))]))))
}

fn known_tags(request: &HttpRequest) -> Vec<String> {
    let lists = request.headers().get_all(header::IF_NONE_MATCH).filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(|tag| tag.trim().trim_start_matches("W/").into()).collect()
}

/// The answer to Prometheus's scrape: `metrics`, and after them the exported numbers that `reader` may see.
pub async fn prometheus(stats: &Stats, metrics: &Metrics, reader: Caller) -> Result<HttpResponse, Refusal> {
    let own = reader.clone();
    let mut first = stats.ask(move |store, _| store.series_for(&own, None)).await?;
    first.text.splice(..0, metrics.to_prometheus().into_bytes());
    let head = http::prometheus(&Metrics::default());
    if first.next.is_none() {
        return Ok(head.set_body(first.text).map_into_boxed_body());
    }
    let stats = stats.clone();
    let pages = pages(first, move |after| {
        let (stats, reader) = (stats.clone(), reader.clone());
        async move { stats.ask(move |store, _| store.series_for(&reader, Some(&after))).await }
    });
    Ok(head.set_body(actix_web::body::BodyStream::new(pages)).map_into_boxed_body())
}

/// The pages that are not empty. Each is fetched only when the reader has taken the one before.
fn pages<F: Future<Output = Result<Page, Refusal>>>(
    first: Page,
    fetch: impl Fn(Cursor) -> F,
) -> impl Stream<Item = Result<Bytes, Refusal>> {
    let rest = stream::try_unfold(first.next, move |after| {
        let page = after.map(&fetch);
        async move {
            let Some(page) = page else { return Ok(None) };
            page.await.map(|Page { text, next }| Some((text, next)))
        }
    });
    stream::iter([Ok(first.text)]).chain(rest).try_filter(|text| future::ready(!text.is_empty())).map_ok(Bytes::from)
}
