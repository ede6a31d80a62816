//! Who may do what.
//!
//! Only the `Authorization` header counts, which a browser never adds by itself and never lets another
//! site's page set. So no such page can act or read, and no cookie needs defending.

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};

use crate::http::{Refusal, bears, unauthorized};

#[derive(Clone)]
pub struct Tokens {
    pub full: String,
    pub reading: Option<String>,
}

/// What a request's token allows. Handlers get it as an extension.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Access {
    Read,
    Full,
}

impl Tokens {
    pub(super) fn guard(&self, routes: Router, needed: Access) -> Router {
        let tokens = self.clone();
        routes.route_layer(from_fn(move |mut request: Request, next: Next| {
            let access = tokens.access(&request);
            async move {
                let access = access.ok_or_else(unauthorized)?;
                if access < needed {
                    let message = "this needs the full token; the one given only reads";
                    return Err(Refusal::new(StatusCode::FORBIDDEN, message));
                }
                request.extensions_mut().insert(access);
                Ok(next.run(request).await)
            }
        }))
    }

    fn access(&self, request: &Request) -> Option<Access> {
        let reads = self.reading.as_ref().is_some_and(|token| bears(request, token));
        bears(request, &self.full).then_some(Access::Full).or(reads.then_some(Access::Read))
    }
}
