use serde::Deserialize;
use squall_dataplane::keys;

use super::Setup;

/// The options of a component that uses its host's files or ports.
#[derive(Deserialize)]
pub struct Placement {
    pub host: Option<String>,
    #[serde(default)]
    pub shared: bool,
}

impl Placement {
    pub fn apply(self, setup: &mut Setup) {
        setup.set(keys::STAYS_ON_HOST, !self.shared);
        self.host.into_iter().for_each(|host| setup.set(keys::HOST, host));
    }
}
