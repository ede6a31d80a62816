use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Error, Result, bail, ensure};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;

/// A folder, or `s3://BUCKET/PREFIX`.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// On this machine, or mounted on it.
    Folder(PathBuf),
    /// Reached as the `AWS_` variables of the environment say.
    S3 {
        /// The bucket, which has to exist.
        bucket: String,
        /// What all names start with.
        prefix: Path,
    },
}

impl Location {
    /// The location of this name within it.
    pub fn join(&self, name: &str) -> Self {
        match self.clone() {
            Self::Folder(folder) => Self::Folder(folder.join(name)),
            Self::S3 { bucket, prefix } => Self::S3 { bucket, prefix: prefix.join(name) },
        }
    }

    /// A client, and the prefix to give it.
    pub(crate) fn client(&self) -> Result<(Arc<dyn ObjectStore>, Path)> {
        match self {
            Self::Folder(folder) => {
                let client = LocalFileSystem::new_with_prefix(folder)?.with_fsync(true);
                Ok((Arc::new(client), Path::default()))
            }
            #[cfg(feature = "s3")]
            Self::S3 { bucket, prefix } => {
                // Whichever the program has installed will do.
                #[expect(deprecated, reason = "the alternative slows every job's first build")]
                let _ = rustls::crypto::ring::default_provider().install_default();
                let client =
                    object_store::aws::AmazonS3Builder::from_env().with_bucket_name(bucket);
                Ok((Arc::new(client.build()?), prefix.clone()))
            }
            #[cfg(not(feature = "s3"))]
            Self::S3 { .. } => bail!("this job was built without Squall's feature `s3`"),
        }
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.starts_with('~'), "only a shell knows what ~ means; write {text} out");
        let (scheme, rest) = text.split_once("://").unwrap_or(("file", text));
        match &scheme.to_lowercase()[..] {
            "file" if !rest.is_empty() => Ok(Self::Folder(rest.into())),
            "s3" => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                ensure!(!bucket.is_empty(), "{text} names no bucket");
                Ok(Self::S3 { bucket: bucket.into(), prefix: Path::parse(prefix)? })
            }
            _ => bail!("checkpoints go to a folder or to s3://BUCKET/PREFIX, not to {text:?}"),
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}
