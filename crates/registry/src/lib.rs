//! Fetches charts, artifacts and files from Helm repositories, OCI registries, buckets and web servers.
//!
//! Nothing is cached here but registry tokens, and no error repeats a credential or a server's text.

mod bucket;
mod client;
mod error;
mod helm;
mod oci;
mod unpack;

pub use bucket::{Bucket, BucketListing};
pub use client::{Access, Client, Limits};
pub use error::{Error, ErrorKind, Result, without_credentials};
pub use helm::{ChartVersion, Index};
pub use oci::{Layer, OciRepository, Resolved};
pub use swell_version::{Constraint, Version};
pub use unpack::{UnpackLimits, unpack};

#[cfg(test)]
mod tests;
