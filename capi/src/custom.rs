//! Operators that C defines through callbacks.

use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::Arc;

use sardonyx::ir::{bail, ensure, error};
use sardonyx::{Attributes, Dim, Dimension, Fact, Result, Vendor};

use crate::boundary::Argument;
use crate::operation::{as_values, check_result_count};
use crate::options::{Options, read};
use crate::shape::Shape;
use crate::status::Status;
use crate::tensor::Tensor;
use crate::values::Values;

/// Takes the user's data, the attributes, the inputs and the outputs.
type Callback<T> =
    unsafe extern "C" fn(*mut c_void, *const Values, *const *const T, usize, *mut *mut T, usize) -> Status;
pub(crate) type Infer = Callback<Shape>;
pub(crate) type Compute = Callback<Tensor>;
pub(crate) type Enqueue = unsafe extern "C" fn(
    *mut c_void,
    *const Values,
    *const *const Tensor,
    usize,
    *const *const Tensor,
    usize,
    *mut c_void,
) -> Status;
pub(crate) type Release = unsafe extern "C" fn(*mut c_void);

macro_rules! callback_arguments {
    ($($ty:ty),*) => {$(
        impl Argument for $ty {
            type Raw = Option<Self>;

            fn is_missing(raw: Option<Self>, _: usize) -> bool {
                raw.is_none()
            }

            unsafe fn from_raw(raw: Option<Self>, _: usize) -> Result<Self> {
                raw.ok_or_else(|| error!(Options, "the callback is null"))
            }
        }
    )*};
}

callback_arguments!(Infer, Compute, Enqueue, Release);

pub(crate) struct CustomOperator(Arc<Definition>);

impl CustomOperator {
    pub(crate) fn definition(&self) -> Arc<dyn sardonyx::CustomOperator> {
        self.0.clone()
    }

    pub(crate) fn output_count(&self) -> usize {
        self.0.traits.output_count
    }
}

struct Traits {
    output_count: usize,
    alias: Option<usize>,
    is_pure: bool,
    vendors: Vec<Vendor>,
}

struct Definition {
    name: String,
    infer: Infer,
    compute: Compute,
    enqueue: Option<Enqueue>,
    release: Option<Release>,
    user_data: *mut c_void,
    traits: Traits,
}

// SAFETY: the header says that the callbacks are called from any thread.
unsafe impl Send for Definition {}
// SAFETY: and from several at once.
unsafe impl Sync for Definition {}

impl Drop for Definition {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: nothing uses the data any more.
            unsafe { release(self.user_data) };
        }
    }
}

fn pointers<T>(handles: &[T]) -> Vec<*const T> {
    handles.iter().map(std::ptr::from_ref).collect()
}

impl Definition {
    /// Lends the inputs to a callback, and takes back whichever handles it leaves among the outputs.
    fn call<T>(
        &self,
        (name, callback): (&str, Callback<T>),
        attributes: &Attributes,
        inputs: &[T],
        mut outputs: Vec<*mut T>,
    ) -> Result<Vec<T>> {
        let (attributes, inputs) = (as_values(attributes), pointers(inputs));
        let (slots, count) = (outputs.as_mut_ptr(), outputs.len());
        // SAFETY: the handles and the arrays outlive the call.
        let outcome = Status::check(name, || unsafe {
            callback(self.user_data, &attributes, inputs.as_ptr(), inputs.len(), slots, count)
        });
        let mut owned = HashSet::<_>::from_iter(inputs);
        let take = |(index, handle): (usize, *mut T)| {
            ensure!(!handle.is_null(), Options, "`{name}` left output {index} null");
            ensure!(
                owned.insert(handle.cast_const()),
                Options,
                "`{name}` gave the handle of an input or of another output as output {index}, which needs its own"
            );
            // SAFETY: the header says that any other handle that is left here is ours.
            Ok(*unsafe { Box::from_raw(handle) })
        };
        // All are taken, so that they are freed whatever failed.
        let taken: Vec<_> = outputs.into_iter().enumerate().map(take).collect();
        outcome.and_then(|()| taken.into_iter().collect())
    }
}

/// A symbolic dimension is named by its text, by which [`fact_of`] finds it again.
fn shape_of(fact: &Fact) -> Result<Shape> {
    let dimension = |dim: &Dim| match dim.as_usize() {
        Some(length) => length.into(),
        None if dim.is_unknown() => Dimension::any(),
        None => Dimension::any().named(&dim.to_string()),
    };
    let ranked = fact.dtype().zip(fact.dims());
    Shape::of(fact, ranked.map(|(dtype, dims)| sardonyx::Shape::new(dtype, dims.iter().map(dimension))))
}

fn fact_of(shape: &Shape, inputs: &[Fact]) -> Result<Fact> {
    let Ok(ranked) = shape.ranked() else { return Ok(Fact::of_type(shape.dtype())) };
    let dim = |dimension: &Dimension| {
        if let Some(length) = dimension.fixed() {
            return i64::try_from(length)
                .map(Dim::from)
                .map_err(|_| error!(Options, "the length {length} is too large"));
        }
        let mut known = inputs.iter().filter_map(Fact::dims).flatten();
        Ok(known.find(|dim| Some(&*dim.to_string()) == dimension.name()).cloned().unwrap_or(Dim::UNKNOWN))
    };
    Ok(Fact::new(shape.dtype(), ranked.dimensions().iter().map(dim).collect::<Result<Vec<_>>>()?))
}

impl sardonyx::CustomOperator for Definition {
    fn name(&self) -> &str {
        &self.name
    }

    fn infer(&self, inputs: &[Fact], attributes: &Attributes) -> Result<Vec<Fact>> {
        let shapes: Vec<_> = inputs.iter().map(shape_of).collect::<Result<_>>()?;
        let slots = vec![std::ptr::null_mut(); self.traits.output_count];
        let outputs = self.call(("infer", self.infer), attributes, &shapes, slots)?;
        outputs.iter().map(|shape| fact_of(shape, inputs)).collect()
    }

    fn compute(
        &self,
        inputs: &[&sardonyx::Tensor],
        attributes: &Attributes,
        outputs: &mut [sardonyx::Tensor],
    ) -> Result<()> {
        let inputs: Vec<_> =
            inputs.iter().map(|&tensor| Tensor::new(tensor.clone())).collect::<Result<_>>()?;
        // They are moved, since writing to a clone would copy it.
        let nothing = sardonyx::Tensor::scalar(false);
        let moved = outputs.iter_mut().map(|output| std::mem::replace(output, nothing.clone()));
        let handles = moved.map(|tensor| Box::into_raw(Box::new(Tensor::Engine(tensor)))).collect();
        let computed = self.call(("compute", self.compute), attributes, &inputs, handles)?;
        for (output, handle) in outputs.iter_mut().zip(computed) {
            *output = match handle {
                Tensor::Engine(tensor) => tensor,
                wrapped => wrapped.to_engine()?,
            };
        }
        Ok(())
    }

    fn runs_on(&self, vendor: Vendor) -> bool {
        self.traits.vendors.contains(&vendor)
    }

    fn enqueue(
        &self,
        stream: usize,
        inputs: &[sardonyx::Tensor],
        attributes: &Attributes,
        outputs: &[sardonyx::Tensor],
    ) -> Result<()> {
        let Some(enqueue) = self.enqueue else { bail!(Internal, "the operator has no `enqueue`") };
        let handles =
            [inputs, outputs].map(|tensors| Vec::from_iter(tensors.iter().cloned().map(Tensor::Engine)));
        let (inputs, outputs) = (pointers(&handles[0]), pointers(&handles[1]));
        let (attributes, stream) = (as_values(attributes), std::ptr::with_exposed_provenance_mut(stream));
        // SAFETY: the handles outlive the call.
        Status::check("enqueue", || unsafe {
            enqueue(
                self.user_data,
                &attributes,
                inputs.as_ptr(),
                inputs.len(),
                outputs.as_ptr(),
                outputs.len(),
                stream,
            )
        })
    }

    fn alias(&self) -> Option<usize> {
        self.traits.alias
    }

    fn is_pure(&self) -> bool {
        self.traits.is_pure
    }
}

api!(
    /// An operator named with its domain, as in "com.example.Scale". Its options are "output_count", "pure", "alias"
    /// and, with `enqueue`, "runs_on". If this succeeds, `release` is called once no handle needs the operator.
    #[gives(custom)]
    fn sardonyx_custom_operator_create(
        name: &str,
        infer: Infer,
        compute: Compute,
        enqueue: Option<Enqueue>,
        release: Option<Release>,
        user_data: *mut c_void,
        options: Option<&Options>,
    ) -> Result<CustomOperator> {
        let vendor = |name: String| match &*name {
            "cuda" => Ok(Vendor::Nvidia),
            "rocm" => Ok(Vendor::Amd),
            _ => Err(error!(Options, "the option \"runs_on\" is cuda or rocm, not {name:?}")),
        };
        let traits = read(options, |options| {
            Ok(Traits {
                output_count: check_result_count(options.get("output_count")?.unwrap_or(1))?,
                alias: options.get("alias")?,
                is_pure: options.get("pure")?.unwrap_or(false),
                vendors: options.list("runs_on").into_iter().map(vendor).collect::<Result<_>>()?,
            })
        })?;
        ensure!(
            enqueue.is_none() == traits.vendors.is_empty(),
            Options,
            "`enqueue` and the option \"runs_on\" go together"
        );
        let name = name.to_owned();
        Ok(CustomOperator(Arc::new(Definition { name, infer, compute, enqueue, release, user_data, traits })))
    }
);
