//! A kernel's working memory, whose size a model decides.
//!
//! Much of it is allocated within the pool's tasks, which cannot return an error. So a refusal unwinds, without being
//! a panic, and [`catch_refusal`] makes it an error again around the whole kernel.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use sardonyx_ir::{Error, Result, error, limits};
use sardonyx_simd::pool::ScratchRefused;

#[inline]
fn granted<T>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|refusal| resume_unwind(Box::new(refusal)))
}

/// Calls a kernel, or its constructor, which may use the functions here and scratch memory.
pub(crate) fn catch_refusal<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        if let Some(ScratchRefused { bytes }) = payload.downcast_ref() {
            return Err(error!(
                OutOfMemory,
                "out of memory: cannot allocate {bytes} bytes of scratch memory"
            ));
        }
        Err(*payload.downcast::<Error>().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// `vec![value; count]`.
pub(crate) fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    granted(limits::filled(value, count))
}

/// `Vec::with_capacity(count)`.
pub(crate) fn with_room<T>(count: usize) -> Vec<T> {
    let mut vector = Vec::new();
    reserve(&mut vector, count);
    vector
}

/// `vector.reserve(more)`.
#[inline]
pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) {
    granted(limits::reserve(vector, more));
}

pub(crate) trait IntoVec: Iterator + Sized {
    /// `self.collect()`.
    fn into_vec(self) -> Vec<Self::Item> {
        granted(limits::collected(self))
    }

    /// `self.collect::<Result<_>>()`.
    fn try_into_vec<T>(mut self) -> Result<Vec<T>>
    where
        Self: Iterator<Item = Result<T>>,
    {
        let mut vector = with_room(self.size_hint().0);
        self.try_for_each(|item| limits::reserve(&mut vector, 1).and(item).map(|item| vector.push(item)))?;
        Ok(vector)
    }
}

impl<I: Iterator> IntoVec for I {}

/// Fails unless so many elements could be allocated now, for a library that would abort if they could not.
pub(crate) fn probe<T>(count: usize) {
    drop(std::hint::black_box(with_room::<T>(count)));
}
