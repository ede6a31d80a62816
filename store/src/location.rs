use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};

use crate::bucket::Objects;
use crate::folder::Folder;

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
        prefix: String,
    },
}

impl Location {
    /// The location of this name within it.
    pub fn join(&self, name: &str) -> Self {
        match self.clone() {
            Self::Folder(folder) => Self::Folder(folder.join(name)),
            Self::S3 { bucket, prefix } => {
                Self::S3 { bucket, prefix: format!("{prefix}/{name}").trim_matches('/').into() }
            }
        }
    }

    pub(crate) fn open(&self) -> Result<Box<dyn Objects>> {
        match self {
            Self::Folder(folder) => Ok(Box::new(Folder::open(folder)?)),
            #[cfg(feature = "s3")]
            Self::S3 { bucket, prefix } => Ok(Box::new(crate::s3::S3::open(bucket, prefix)?)),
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
                #[cfg(feature = "s3")]
                object_store::path::Path::parse(prefix)?;
                Ok(Self::S3 { bucket: bucket.into(), prefix: prefix.trim_matches('/').into() })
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
