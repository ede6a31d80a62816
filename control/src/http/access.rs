//! Who may do what.
//!
//! Only the `Authorization` header counts, which a browser never adds by itself and never lets another
//! site's page set. So no such page can act or read, and no cookie needs defending.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use subtle::ConstantTimeEq;

use super::Refusal;
use crate::text::hex;

/// What a token allows.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Everything, which includes running code.
    Full,
    /// Seeing figures, but no records, logs or errors' texts.
    Read,
    /// Calling functions.
    Call,
}

/// The tokens that a server knows.
#[derive(Clone)]
pub struct Tokens(Arc<[(Access, String)]>);

impl Tokens {
    pub fn new(tokens: impl IntoIterator<Item = (Access, String)>) -> Self {
        Self(tokens.into_iter().collect())
    }

    /// Shuts `routes` to all but full tokens and `also` these. Handlers get the [`Access`] as an
    /// extension.
    pub fn guard(&self, routes: Router, also: &'static [Access]) -> Router {
        let tokens = self.clone();
        routes.route_layer(from_fn(move |mut request: Request, next: Next| {
            let admitted = tokens.admit(&request, also);
            async move {
                request.extensions_mut().insert(admitted?);
                Ok::<_, Refusal>(next.run(request).await)
            }
        }))
    }

    fn admit(&self, request: &Request, also: &[Access]) -> Result<Access, Refusal> {
        let header = request.headers().get(header::AUTHORIZATION);
        let offered = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let known = offered.and_then(|offered| {
            self.0.iter().find(|(_, token)| offered.ct_eq(token.as_bytes()).into())
        });
        let Some(&(access, _)) = known else {
            let message = "this needs the cluster's token, as `Authorization: Bearer TOKEN`";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
        };
        let limit = match access {
            Access::Read if !also.contains(&access) => "reads",
            Access::Call if !also.contains(&access) => "calls functions",
            _ => return Ok(access),
        };
        Err(Refusal::new(StatusCode::FORBIDDEN, format!("the token given only {limit}")))
    }
}

/// 256 random bits, in hexadecimal.
pub fn secret() -> Result<String> {
    let bytes = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    Ok(hex(&bytes.ok().context("the system gives no random numbers")?.expose()))
}
