//! The vendor's libraries as candidates. They give sums in the operands' type, which a second kernel finishes.

use std::borrow::Cow;
use std::sync::Arc;

use super::epilogue::Finisher;
use super::gemm::Product;
use crate::Routine;
use crate::prelude::*;

pub(super) fn offer(setup: &mut Setup<'_>, product: &Arc<Product>) -> Result<()> {
    let epilogue = &product.epilogue;
    if epilogue.terms.is_integer() || (epilogue.terms == DType::F16 && epilogue.scales_first) {
        return Ok(());
    }
    for (is_convolution, suits) in [false, true].into_iter().zip(product.form.suits_libraries()) {
        for library in setup.libraries(is_convolution).into_iter().filter(|_| suits) {
            let finisher = (!epilogue.does_nothing)
                .then(|| Finisher::new(setup, epilogue, epilogue.result))
                .transpose()?;
            let fast_math = setup.settings().fast_math;
            setup.offer(Library { product: product.clone(), library, is_convolution, fast_math, finisher });
        }
    }
    Ok(())
}

struct Library {
    product: Arc<Product>,
    library: &'static str,
    is_convolution: bool,
    fast_math: bool,
    finisher: Option<Finisher>,
}

impl Library {
    fn routine(&self, call: &Call<'_>) -> Result<Option<Box<dyn Routine>>> {
        let has_terms = self.product.form.sizes(call)?.chunks > 0;
        let problem =
            self.product.form.problem(call, self.is_convolution, self.fast_math).filter(|_| has_terms);
        problem.map_or(Ok(None), |problem| call.find_routine(self.library, &problem))
    }
}

impl Emit for Library {
    fn emit(&self, call: &mut Call<'_>) -> Result<()> {
        let Product { form, epilogue } = &*self.product;
        let routine = self.routine(call)?.ok_or_else(|| error!(Device, "{} has no routine", self.library))?;
        let [left, right] = form.factors(call)?.map(|factor| factor.operand().clone());
        let bound = epilogue.bind(call, form.sizes(call)?.result_columns())?;
        if let Some(finisher) = &self.finisher {
            let sums = call.scratch(epilogue.result, &bound.result.shape)?;
            call.routine(routine, &[left, right, sums.clone()])?;
            finisher.finish(call, &bound, &sums)?;
        } else {
            call.routine(routine, &[left, right, bound.result.clone()])?;
        }
        form.conclude(call, &bound.result)
    }

    fn name(&self) -> Cow<'static, str> {
        self.library.into()
    }

    /// A library that fails is still tried, so that the tuner says why it is discarded.
    fn accepts(&self, call: &Call<'_>) -> bool {
        !matches!(self.routine(call), Ok(None))
    }
}
