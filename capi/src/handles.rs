//! The opaque types, and their destroy functions.

use sardonyx::Result;

/// What C holds by pointer.
pub(crate) trait Handle {
    #[cfg(test)]
    const NAME: &str;
}

macro_rules! handles {
    ($(#[doc = $doc:literal] $ty:ty: $name:ident, $destroy:ident;)+) => {
        $(impl Handle for $ty {
            #[cfg(test)]
            const NAME: &str = stringify!($name);
        })+

        /// Each name, with its documentation.
        #[cfg(test)]
        pub(crate) const ALL: &[(&str, &str)] = &[$((stringify!($name), $doc)),+];

        api!($(
            /// Frees the handle.
            fn $destroy(handle: Option<Box<$ty>>) -> Result<()> {
                drop(handle);
                Ok(())
            }
        )+);
    };
}

handles! {
    /// Settings for any function that takes options.
    crate::options::Options: sardonyx_options, sardonyx_options_destroy;
    /// An element type with dimensions and strides.
    crate::shape::Shape: sardonyx_shape, sardonyx_shape_destroy;
    /// An array on the host or on a GPU.
    crate::tensor::Tensor: sardonyx_tensor, sardonyx_tensor_destroy;
    /// Values by name and in order: inputs, outputs, a calibration sample or attributes.
    crate::values::Values: sardonyx_values, sardonyx_values_destroy;
    /// Named modules, of which some are entry points.
    crate::program::Program: sardonyx_program, sardonyx_program_destroy;
    /// One graph of a program. It keeps the program alive.
    crate::module::Module: sardonyx_module, sardonyx_module_destroy;
    /// An operator with its attributes.
    sardonyx::Operation: sardonyx_operation, sardonyx_operation_destroy;
    /// An operator that callbacks define.
    crate::custom::CustomOperator: sardonyx_custom_operator, sardonyx_custom_operator_destroy;
    /// A compiled program, at one of its entry points.
    sardonyx::Session: sardonyx_session, sardonyx_session_destroy;
    /// The queue and the stream on which a session runs. It keeps the session alive.
    crate::run::Context: sardonyx_context, sardonyx_context_destroy;
    /// An asynchronous run. Destroying it does not stop the run.
    crate::run::Pending: sardonyx_pending, sardonyx_pending_destroy;
    /// Runs whose outputs feed the next run.
    sardonyx::State: sardonyx_state, sardonyx_state_destroy;
    /// Stops runs from another thread.
    sardonyx::CancelToken: sardonyx_cancel_token, sardonyx_cancel_token_destroy;
}
