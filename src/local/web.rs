//! A local run's web UI and metrics.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::{Plan, call};

/// The run flags that start a web server.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct WebFlags {
    /// Serve the web UI and the REST API, and print their link [default: a free port on loopback]
    #[arg(id = "squall-ui", long = "ui", value_name = "IP:PORT", value_parser = address)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "127.0.0.1:0")]
    ui: Option<SocketAddr>,

    /// Serve /metrics and /health here, without a token
    #[arg(id = "squall-metrics", long = "metrics", value_name = "IP:PORT", value_parser = address)]
    metrics: Option<SocketAddr>,
}

impl WebFlags {
    pub(super) fn warn_of_functions(&self, plan: &Plan) {
        let is_function = |(key, _): (&str, _)| key.starts_with(call::FUNCTION_PREFIX);
        if self.ui.is_none() && plan.description().settings.iter().any(is_function) {
            tracing::warn!("nobody can call this run's functions: start it with --ui");
        }
    }

    pub fn are_set(&self) -> bool {
        self.ui.or(self.metrics).is_some()
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    if !cfg!(feature = "ui") {
        return Err("this job was built without a web server; \
            add `features = [\"ui\"]` to the dependency `squall` in its Cargo.toml, \
            or build an example with `--features ui`");
    }
    text.parse().map_err(|_| "it should be like 127.0.0.1:9090, or 0.0.0.0:9090 for all interfaces")
}

/// Where a worker process takes inquiries, in its run's directory.
pub fn inquiries(directory: &Path, worker: usize) -> PathBuf {
    directory.join(format!("inquiries-{worker}"))
}

#[cfg(feature = "ui")]
mod server {
    use std::sync::Arc;
    use std::sync::mpsc::Sender;

    use squall_control::inquiry::Contact;
    use squall_control::web::local::Listeners;

    use crate::Result;
    use crate::answers::answerer;
    use crate::local::{Notice, Run, Workers};

    impl super::WebFlags {
        pub(in crate::local) fn listen(&self) -> Result<Option<Listeners>> {
            self.are_set().then(|| Listeners::bind(self.ui, self.metrics)).transpose()
        }
    }

    impl Run {
        pub(in crate::local) fn serve(
            &self,
            listeners: Listeners,
            notices: Sender<Notice>,
        ) -> Result {
            let contacts = match &self.workers {
                Workers::Here(worker) => vec![Contact::Here(Arc::new(answerer(worker)))],
                Workers::Crew(crew) => (0..self.plan.workers())
                    .map(|worker| Contact::Directory(super::inquiries(crew.directory(), worker)))
                    .collect(),
            };
            let stop = move || drop(notices.send(Notice::Stop));
            // Not logged: the link holds the token, and logs travel.
            eprint!("{}", listeners.serve(self.plan.clone(), contacts, stop)?);
            Ok(())
        }
    }
}
