//! Operators that only give their input another shape.

use sardonyx_ir::OpKind;

use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    for kind in [OpKind::Identity, OpKind::Reshape, OpKind::Flatten, OpKind::Squeeze, OpKind::Unsqueeze] {
        table.enter(kind, |_| Ok(Box::new(View))).reads_on_host(&[1]);
    }
}

pub(super) struct View;

impl Emit for View {
    fn emit(&self, call: &mut Call<'_>) -> Result<()> {
        let input = call.input(0)?;
        call.view(0, &input)
    }
}
