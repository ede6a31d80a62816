//! A client of the REST API, as users have it: curl, and the link that was printed.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

pub struct Api {
    pub origin: String,
    pub token: String,
}

impl Api {
    pub fn of(link: &str) -> Self {
        let (origin, token) = link.trim().split_once("/#token=").unwrap();
        Self { origin: origin.into(), token: token.into() }
    }

    /// The status and the body, for a path from the root and further arguments of curl.
    pub fn call(&self, path: &str, arguments: &[&str]) -> (u16, String) {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "-w", "%{http_code}"]).args(arguments);
        curl.arg("-H").arg(format!("Authorization: Bearer {}", self.token));
        let output = curl.arg(format!("{}{path}", self.origin)).output().unwrap();
        let mut body = String::from_utf8(output.stdout).unwrap();
        (body.split_off(body.len() - 3).parse().unwrap(), body)
    }

    #[track_caller]
    pub fn expect(&self, status: u16, route: &str, arguments: &[&str]) -> Value {
        let (got, body) = self.call(&format!("/api/v1{route}"), arguments);
        assert_eq!(got, status, "{route}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        self.expect(200, route, &[])
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: &str) -> Value {
        self.expect(200, route, &["-d", body])
    }

    /// `/metrics`, once promtool has found no fault with it.
    pub fn metrics(&self) -> String {
        let (status, text) = self.call("/metrics", &[]);
        assert_eq!(status, 200);
        let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
        let mut places = folders.map(|it| it.join("target/prometheus/usr/bin/promtool"));
        let mut promtool = Command::new(places.find(|it| it.exists()).expect("run tests/install"));
        let mut check = promtool.args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
        check.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        assert!(check.wait().unwrap().success(), "{text}");
        let series = text.lines().filter_map(|line| Some(line.rsplit_once("} ")?.0));
        assert_eq!(series.clone().collect::<std::collections::BTreeSet<_>>().len(), series.count());
        text
    }
}

/// Checks that an object has these fields, as numbers and as strings.
#[track_caller]
pub fn assert_fields(object: &Value, numbers: &str, strings: &str) {
    numbers.split_whitespace().for_each(|it| assert!(object[it].is_number(), "{it} in {object}"));
    strings.split_whitespace().for_each(|it| assert!(object[it].is_string(), "{it} in {object}"));
}
