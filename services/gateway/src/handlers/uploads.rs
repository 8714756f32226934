//! Renders files that a user sends, in the place of an Application's repository.

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use swell_proto::{RenderQuestion, preview_question::Subject};

use super::{
    operations::spec_of,
    previews::{Preview, ask_with_attachment, manifests_of},
};
use crate::{
    call::Call,
    error::{Code, Error, Result},
    requests::application::Upload,
};

pub async fn manifests(call: Call, request: Upload) -> Result<Value> {
    check_may_render(&call)?;
    let archive = call.compute(move |_| archive_of(request)).await?;
    let question = Subject::Render(RenderQuestion { has_upload: true, ..RenderQuestion::default() });
    let preview = Preview::of(ask_with_attachment(&call, question, &archive).await?)?;
    manifests_of(&call, Some(preview)).await
}

/// A chart that is sent can print whatever the source hands to it, so the caller must be one who may see that.
fn check_may_render(call: &Call) -> Result<()> {
    if call.is_compiled(&call.app) {
        return Err(Error::precondition("an Application of a Flux object or a profile cannot render other files"));
    }
    let source = serde_json::json!(spec_of(&call.app)?.all_sources().first());
    let mut shown = source.clone();
    swell_mask::inputs(&mut shown);
    swell_mask::json(&mut shown);
    if shown != source && !call.may("applications", "update", &call.rbac_name(&call.app)) {
        let why = "the source has values that only those who may update the Application can see";
        return Err(Error::new(Code::PermissionDenied, format!("permission denied: {why}")));
    }
    Ok(())
}

fn archive_of(request: Upload) -> Result<Vec<u8>> {
    let mut archive = Vec::new();
    for chunk in request.chunk.unwrap_or_default().chunk {
        BASE64_STANDARD.decode_vec(chunk, &mut archive).map_err(|_| Error::invalid("each chunk must be Base64"))?;
    }
    if archive.is_empty() {
        return Err(Error::invalid("no files were sent: send a tar.gz archive in chunks after the query"));
    }
    if !hex::encode(digest(&SHA256, &archive)).eq_ignore_ascii_case(&request.query.unwrap_or_default().checksum) {
        return Err(Error::invalid("file checksum validation error: query.checksum must be the archive's SHA-256"));
    }
    Ok(archive)
}
