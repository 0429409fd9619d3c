use sardonyx::{ImageLayout, ParseOptions, Result};

use crate::exercise::{options_for, run};
use crate::mutate::wire;
use crate::seeds::donor;
use crate::{Dice, Target};

/// A frozen graph is read and run.
pub const TENSORFLOW: Target = Target { seeds: |sources| sources.files("tensorflow"), mutate, exercise };

fn mutate(input: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    if dice.one_in(8) { None } else { wire::mutate(input, &donor("", dice), dice) }
}

fn exercise(input: &[u8]) -> Result<()> {
    let layout = if input.len().is_multiple_of(4) { ImageLayout::Nchw } else { ImageLayout::Nhwc };
    run(&ParseOptions::new().image_layout(layout).load_bytes(input.to_vec(), &options_for(input))?, &[])
}
