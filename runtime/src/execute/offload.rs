//! Running a step on a GPU.

use sardonyx_ir::{Result, Tensor, Value};

use super::Context;
use crate::Profile;
use crate::accelerator::Runner;
use crate::plan::Wanted;
use crate::session::lock;

pub(super) fn run(
    runner: &mut dyn Runner,
    wanted: &[Wanted],
    inputs: &[Option<&Value>],
    context: &Context<'_>,
) -> Result<Vec<Tensor>> {
    let inputs: Vec<_> = inputs.iter().flatten().map(|value| value.as_tensor()).collect::<Result<_>>()?;
    let on_host = |wanted: &Wanted| match wanted {
        Wanted::OnHost => true,
        Wanted::OnDevice => false,
        Wanted::ByCaller(output) => !(context.stays_on_device)(*output),
    };
    let on_host: Vec<_> = wanted.iter().map(on_host).collect();
    let (start, mut own) = (context.started.elapsed(), Profile::default());
    let outputs = runner.run(&inputs, &on_host, context.options.stream, context.profile.map(|_| &mut own))?;
    if let Some(profile) = context.profile {
        own.events.iter_mut().for_each(|event| event.start += start);
        lock(profile).events.append(&mut own.events);
    }
    Ok(outputs)
}
