//! The ways to run a session.

use std::ffi::c_void;

use sardonyx::ir::ensure;
use sardonyx::{CancelToken, Result, RunOptions, Session, State};

use crate::options::{Options, read};
use crate::values::Values;

pub(crate) struct Context(Session);

pub(crate) enum Pending {
    Running(sardonyx::Pending),
    Ended(Result<Values>),
}

fn for_running(options: Option<&Options>) -> Result<RunOptions> {
    options.map_or_else(|| Ok(RunOptions::new()), |_| read(options, |options| options.running()))
}

/// Checks that no buffer shares memory with an input or with another buffer.
fn check_apart(inputs: &Values, buffers: &Values) -> Result<()> {
    for (index, (name, memory)) in buffers.wrapped().enumerate() {
        for (other, other_memory) in inputs.wrapped().chain(buffers.wrapped().take(index)) {
            ensure!(
                !memory.overlaps(&other_memory),
                Options,
                "the buffer of {name:?} overlaps that of {other:?}"
            );
        }
    }
    Ok(())
}

api!(
    /// Computes the outputs, with options for running. They borrow neither the session nor the host's inputs.
    #[gives(outputs)]
    fn sardonyx_session_run(session: &Session, inputs: &Values, options: Option<&Options>) -> Result<Values> {
        session.run_with(inputs.feeds()?, &for_running(options)?).map(Values::from)
    }

    /// Likewise, but writes outputs to `buffers`: wrapped tensors of exactly their shapes, which overlap nothing. It
    /// gives other outputs only if the option "output" names them.
    #[gives(outputs)]
    fn sardonyx_session_run_into(
        session: &Session,
        inputs: &Values,
        buffers: &Values,
        options: Option<&Options>,
    ) -> Result<Values> {
        check_apart(inputs, buffers)?;
        // SAFETY: the run uses each buffer only once, and the caller leaves it alone during the call.
        let views = buffers.names().map(|name| Ok((name, unsafe { buffers.tensor(name)?.buffer() }?)));
        let views: Vec<_> = views.collect::<Result<_>>()?;
        session.run_into(inputs.feeds()?, views, &for_running(options)?).map(Values::from)
    }

    /// Adds a run to the queue of the session's context, and returns at once. Wrapped memory on the host is copied.
    #[gives(pending)]
    fn sardonyx_session_run_async(
        session: &Session,
        inputs: &Values,
        options: Option<&Options>,
    ) -> Result<Pending> {
        Ok(Pending::Running(session.run_async(inputs.to_engine()?, &for_running(options)?)))
    }

    /// Whether the run has ended.
    #[gives(ready)]
    fn sardonyx_pending_is_ready(pending: &Pending) -> Result<bool> {
        Ok(!matches!(pending, Pending::Running(run) if !run.is_ready()))
    }

    /// Waits for the run, and gives its outputs or its failure. A further call gives the same.
    #[gives(outputs)]
    fn sardonyx_pending_wait(pending: &mut Pending) -> Result<Values> {
        let outcome = match std::mem::replace(pending, Pending::Ended(Ok(Values::default()))) {
            Pending::Running(run) => run.wait().map(Values::from),
            Pending::Ended(outcome) => outcome,
        };
        *pending = Pending::Ended(outcome.clone());
        outcome
    }

    /// The context, which all the entry points share.
    #[gives(context)]
    fn sardonyx_session_context(session: &Session) -> Result<Context> {
        Ok(Context(session.clone()))
    }

    /// Waits until no asynchronous run is left.
    fn sardonyx_context_finish(context: &Context) -> Result<()> {
        context.0.queue().finish();
        Ok(())
    }

    /// The CUstream or hipStream_t that runs use unless they name another, or null on the CPU.
    #[gives(stream)]
    fn sardonyx_context_stream(context: &Context) -> Result<*mut c_void> {
        Ok(std::ptr::with_exposed_provenance_mut(context.0.queue().native().unwrap_or(0)))
    }

    /// A state in which each of `outputs` feeds the one of `inputs` at its position, as for a key/value cache.
    #[gives(state)]
    fn sardonyx_state_create(
        session: &Session,
        #[count(output_count)] outputs: Vec<&str>,
        #[count(input_count)] inputs: Vec<&str>,
    ) -> Result<State> {
        ensure!(
            outputs.len() == inputs.len(),
            Options,
            "outputs {outputs:?} do not pair with inputs {inputs:?}"
        );
        session.state(outputs.into_iter().zip(inputs))
    }

    /// Runs once, and gives the outputs that feed no input. The first run gives the fed inputs itself.
    #[gives(outputs)]
    fn sardonyx_state_run(state: &mut State, inputs: &Values, options: Option<&Options>) -> Result<Values> {
        state.run_with(inputs.feeds()?, &for_running(options)?).map(Values::from)
    }

    /// A token that is not cancelled.
    #[gives(token)]
    fn sardonyx_cancel_token_create() -> Result<CancelToken> {
        Ok(CancelToken::new())
    }

    /// Stops every run that has this token, now or later.
    fn sardonyx_cancel_token_cancel(token: &CancelToken) -> Result<()> {
        token.cancel();
        Ok(())
    }
);
