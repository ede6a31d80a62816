//! Keeps logs and records from the read token. An error may quote either, so its text is withheld.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::Value;

use super::access::Access;

const WITHHELD: &str = "(its text needs the full token)";

pub async fn withhold(
    Extension(access): Extension<Access>,
    request: Request,
    next: Next,
) -> Response {
    let response = next.run(request).await;
    if access == Access::Full || !response.status().is_success() {
        return response;
    }
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let mut page = serde_json::from_slice(&body).unwrap_or_default();
    mask("", &mut page);
    Json(page).into_response()
}

fn mask(key: &str, value: &mut Value) {
    match (key, value) {
        (_, Value::Object(fields)) => fields.iter_mut().for_each(|(key, value)| mask(key, value)),
        (_, Value::Array(items)) => items.iter_mut().for_each(|item| mask("", item)),
        ("error" | "lastError", Value::String(text)) if !text.is_empty() => *text = WITHHELD.into(),
        // The end of a dead worker's log follows the first line.
        ("trouble" | "schedulerInfo", Value::String(text)) => cut(text, "\n"),
        // Only an error follows this in a diagnosis.
        ("sentence", Value::String(text)) => cut(text, " a second:"),
        _ => {}
    }
}

/// Drops the last character of `mark`, and all that follows.
fn cut(text: &mut String, mark: &str) {
    text.truncate(text.find(mark).map_or(text.len(), |start| start + mark.len() - 1));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_field_that_may_quote_a_record_or_a_log_keeps_the_quote() {
        let mut page = json!({
            "diagnosis": {"sentence": "`parse` fails 3 tuples a second: not JSON: secret"},
            "bolts": [{"lastError": "secret", "errorTime": 5}, {"lastError": ""}],
            "componentErrors": {"parse": [{"error": "secret"}]},
            "workers": [{"trouble": "it was killed\nsecret"}],
            "schedulerInfo": "the worker died\nsecret",
        });
        mask("", &mut page);
        let expected = json!({
            "diagnosis": {"sentence": "`parse` fails 3 tuples a second"},
            "bolts": [{"lastError": WITHHELD, "errorTime": 5}, {"lastError": ""}],
            "componentErrors": {"parse": [{"error": WITHHELD}]},
            "workers": [{"trouble": "it was killed"}],
            "schedulerInfo": "the worker died",
        });
        assert_eq!(page, expected);
    }
}
