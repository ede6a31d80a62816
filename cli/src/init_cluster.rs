//! `squall init-cluster`.

use anyhow::Result;
use squall_control::credentials;
use squall_control::settings::Settings;

use crate::output::print;

pub async fn run(settings: &Settings, credentials_only: bool) -> Result<()> {
    credentials::create_files(settings)?;
    print(format!(
        "The credentials are in {}. Copy to the same place\n  \
         nimbus.json              on each host that runs nimbus\n  \
         supervisor.json          on each host that runs a supervisor\n  \
         token and authority.pem  wherever commands are typed\n  \
         read-token               wherever dashboards and Prometheus read\n  \
         call-token               wherever functions are called\n\
         and give zookeeper.pem to ZooKeeper, as its TLS key store.\n",
        settings.credentials_dir.display()
    ))?;
    if credentials_only {
        return print("Once ZooKeeper runs, run `squall init-cluster` again.\n");
    }
    credentials::create_tree(settings).await?;
    print("The tree in ZooKeeper is ready. Next, start `squall nimbus` and `squall supervisor`.\n")
}
