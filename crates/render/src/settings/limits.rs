//! What Argo CD's repo-server was told to refuse or to leave out. Flux's objects and profiles are not bound by it.

use crate::{Error, Origin, Result, snapshot::Archive};

/// The default limits nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// A submodule is an empty folder.
    pub skips_submodules: bool,
    /// Of a folder's manifests together, Jsonnet aside.
    pub directory_bytes: Option<u64>,
    pub chart_bytes: Option<u64>,
    pub artifact_bytes: Option<u64>,
    /// The only media types of an OCI source's layer; empty for any.
    pub media_types: Vec<String>,
    /// Globs for the paths that plugins do not get.
    pub plugin_exclusions: Vec<String>,
}

impl Limits {
    pub(crate) fn check_archive(&self, origin: Origin, archive: &Archive) -> Result<()> {
        let (tool, limit) = match origin {
            Origin::Artifact => ("oci", self.artifact_bytes),
            Origin::Chart => ("helm", self.chart_bytes),
            Origin::Git | Origin::Bucket | Origin::Inputs => return Ok(()),
        };
        if let Some(limit) = limit.filter(|limit| archive.bytes > *limit) {
            return Err(Error::input(format!(
                "the source unpacks to {} bytes, and reposerver.{tool}.manifest.max.extracted.size allows {limit}",
                archive.bytes
            )));
        }
        if origin == Origin::Artifact && !self.media_types.is_empty() && !self.media_types.contains(&archive.media_type)
        {
            return Err(Error::input(format!(
                "the layer's media type {} is not in reposerver.oci.layer.media.types",
                archive.media_type
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_archive_has_its_own_limits() {
        let limits = Limits { chart_bytes: Some(10), media_types: vec!["tar".into()], ..Limits::default() };
        let passes = |origin, bytes, media_type: &str| {
            limits.check_archive(origin, &Archive { bytes, media_type: media_type.into() }).is_ok()
        };
        assert!(passes(Origin::Chart, 10, "") && !passes(Origin::Chart, 11, ""));
        assert!(passes(Origin::Artifact, 11, "tar") && !passes(Origin::Artifact, 1, "tar+gzip"));
    }
}
