//! HTML pages that hold all that they need.
//!
//! A page gets its data as JSON, and its scripts make text nodes of it, so nothing from a model is ever markup.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::{files, terminal};

/// The parts of a page, beyond those that all share.
pub(crate) struct Page {
    style: &'static str,
    body: &'static str,
    scripts: &'static [&'static str],
}

pub(crate) const GRAPH: Page = Page {
    style: include_str!("graph.css"),
    body: include_str!("graph.html"),
    scripts: &[include_str!("layout.js"), include_str!("view.js"), include_str!("graph.js")],
};

pub(crate) const PROFILE: Page = Page {
    style: include_str!("profile.css"),
    body: include_str!("profile.html"),
    scripts: &[include_str!("roofline.js"), include_str!("profile.js")],
};

impl Page {
    pub(crate) fn write(&self, path: &Path, model: &Path, data: &impl Serialize) -> Result<()> {
        // Files are so often called model.onnx that the folder says more.
        let folder =
            model.parent().and_then(Path::file_name).filter(|_| model.file_stem() == Some("model".as_ref()));
        let title = Path::new(folder.unwrap_or_default()).join(model.file_name().unwrap_or_default());
        let page = format!(
            include_str!("frame.html"),
            style = [include_str!("common.css"), self.style].concat(),
            body = self.body,
            data = terminal::json(&(json!(title.to_string_lossy()), data))?,
            script = include_str!("common.js").to_owned() + &self.scripts.concat(),
        );
        files::write_bytes(path, page)?;
        terminal::note(format_args!("wrote {}", path.display()));
        Ok(())
    }
}
