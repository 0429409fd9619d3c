//! Making outputs safe to write in place.

use std::ops::Range;

use sardonyx_ir::{Result, Tensor, Value};

use super::Workspace;

/// Where a tensor's elements are, if that is in a heap buffer.
fn span(tensor: &Tensor) -> Option<Range<*const u8>> {
    if tensor.capacity_bytes() == 0 { None } else { Some(tensor.as_bytes().ok()?.as_ptr_range()) }
}

fn overlaps(span: &Range<*const u8>, tensor: &Tensor) -> bool {
    self::span(tensor).is_some_and(|other| span.start < other.end && other.start < span.end)
}

impl Workspace {
    /// Copies each output tensor that a constant or an earlier output may share. The workspace's own reference to a
    /// buffer does no harm: it reads nothing from it, and reuses it only once the caller has let go.
    pub(crate) fn unshare(&self, outputs: &mut [Value]) -> Result<()> {
        for index in 0..outputs.len() {
            let (earlier, [Value::Tensor(tensor), ..]) = outputs.split_at_mut(index) else { continue };
            let is_private = |span: Range<*const u8>| {
                let is_shared =
                    |other: &Value| matches!(other, Value::Tensor(other) if overlaps(&span, other));
                self.has_buffer_at(&span) && !earlier.iter().any(is_shared)
            };
            if tensor.device().is_none() && !tensor.is_exclusive() && !span(tensor).is_some_and(is_private) {
                *tensor = tensor.copied()?;
            }
        }
        Ok(())
    }

    /// Outputs are written last, so the search goes backwards.
    fn has_buffer_at(&self, span: &Range<*const u8>) -> bool {
        self.slots.spares().rev().any(|spare| overlaps(span, spare))
            || self.steps.iter().rev().flat_map(|step| &step.regions).any(|region| region.has_buffer_at(span))
    }
}
