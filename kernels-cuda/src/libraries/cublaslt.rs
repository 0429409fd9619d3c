//! Matrix products by cuBLASLt.

use std::ptr::from_ref;
use std::sync::{Arc, OnceLock};

use cudarc::cublaslt::sys::cublasComputeType_t::{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32};
use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::{
    CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB,
};
use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatrixLayoutAttribute_t::*;
use cudarc::cublaslt::sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
use cudarc::cublaslt::sys::cublasStatus_t::{self, CUBLAS_STATUS_NOT_SUPPORTED, CUBLAS_STATUS_SUCCESS};
use cudarc::cublaslt::sys::cudaDataType_t::{self, CUDA_R_16BF, CUDA_R_16F, CUDA_R_32F};
use cudarc::cublaslt::sys::{self, cublasLtMatmulAlgo_t};
use sardonyx_kernels_gpu::ir::{DType, Result, ensure};
use sardonyx_kernels_gpu::vendor::{Library, Search, text_at, written};
use sardonyx_kernels_gpu::{Address, Handle, Matrix, Product, Routine};

use super::{ALIGNMENT, Object, Plan, versioned};
use crate::context::Context;
use crate::driver::{Driver, functions};
use crate::installation;

/// What NVIDIA recommends for Hopper, and more than earlier devices use.
const MOST_WORKSPACE_BYTES: u64 = 32 << 20;
/// Newest first.
const NAMES: [&str; 2] = if cfg!(windows) {
    ["cublasLt64_13.dll", "cublasLt64_12.dll"]
} else {
    ["libcublasLt.so.13", "libcublasLt.so.12"]
};

functions!(cublaslt:
    cublasLtCreate, cublasLtDestroy, cublasLtGetCudartVersion, cublasLtGetStatusString, cublasLtGetVersion,
    cublasLtMatmul, cublasLtMatmulAlgoGetHeuristic, cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
    cublasLtMatmulDescSetAttribute, cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy,
    cublasLtMatmulPreferenceSetAttribute, cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy,
    cublasLtMatrixLayoutSetAttribute,
);

fn check(status: cublasStatus_t) -> Result<()> {
    // SAFETY: any status has a static description.
    let reason = || unsafe { text_at(cublasLtGetStatusString(status)) };
    ensure!(status == CUBLAS_STATUS_SUCCESS, Device, "cuBLASLt failed: {}", reason());
    Ok(())
}

/// Sets an attribute, whose size must be the one that `cublasLt.h` gives.
macro_rules! set {
    ($setter:ident, $object:expr, $attribute:expr, $value:expr) => {{
        let value = $value;
        check($setter($object.pointer(), $attribute, from_ref(&value).cast(), size_of_val(&value)))
    }};
}

pub(super) struct CublasLt {
    pub(super) name: &'static str,
    /// The major version of the CUDA that it belongs to.
    pub(super) cuda: usize,
    handle: Object,
}

impl CublasLt {
    pub(super) fn open(context: &Arc<Context>) -> Result<Self> {
        static LOADED: OnceLock<Result<(&str, usize)>> = OnceLock::new();
        let (name, cuda) = LOADED.get_or_init(load).clone()?;
        // SAFETY: the library is loaded.
        let handle =
            unsafe { Object::new(context, |handle| check(cublasLtCreate(handle)), cublasLtDestroy)? };
        Ok(Self { name, cuda, handle })
    }

    /// cuBLASLt is column-major, so it computes the transposed result: that of `b` transposed times `a` transposed.
    pub(super) fn plan(self: &Arc<Self>, product: &Product) -> Result<Option<Plan>> {
        let &Product { dtype, batch, mnk: [m, n, k], a, b, fast_math } = product;
        let element = match dtype {
            DType::F32 => CUDA_R_32F,
            DType::F16 => CUDA_R_16F,
            DType::BF16 => CUDA_R_16BF,
            _ => return Ok(None),
        };
        if [batch, m, n, k].iter().any(|size| !(1..=i32::MAX as usize).contains(size)) {
            return Ok(None);
        }
        let compute =
            if fast_math && dtype == DType::F32 { CUBLAS_COMPUTE_32F_FAST_TF32 } else { CUBLAS_COMPUTE_32F };
        let result = Matrix { is_transposed: false, stride: n, batch_stride: m * n };
        let layout = |matrix, shape| self.layout(element, batch, matrix, shape);
        let layouts = [layout(b, [k, n])?, layout(a, [m, k])?, layout(result, [m, n])?];
        // SAFETY: the descriptors are live, and there is room for the one result that is asked for.
        unsafe {
            let create = |operation| check(cublasLtMatmulDescCreate(operation, compute, CUDA_R_32F));
            let operation = Object::new(&self.handle.context, create, cublasLtMatmulDescDestroy)?;
            // `CUBLAS_OP_N` is 0 and `CUBLAS_OP_T` is 1.
            for (attribute, matrix) in [(CUBLASLT_MATMUL_DESC_TRANSA, b), (CUBLASLT_MATMUL_DESC_TRANSB, a)] {
                set!(cublasLtMatmulDescSetAttribute, operation, attribute, i32::from(matrix.is_transposed))?;
            }
            let (preference, [left, right, result]) =
                (self.preference()?, layouts.each_ref().map(Object::pointer));
            let (handle, mut count) = (self.handle.pointer(), 0);
            let best = written(|best| {
                let (operation, preference) = (operation.pointer(), preference.pointer());
                match cublasLtMatmulAlgoGetHeuristic(
                    handle,
                    operation,
                    left,
                    right,
                    result,
                    result,
                    preference,
                    1,
                    best,
                    &raw mut count,
                ) {
                    CUBLAS_STATUS_NOT_SUPPORTED => Ok(()),
                    status => check(status),
                }
            })?;
            let (algorithm, workspace_bytes) = (best.algo, best.workspaceSize);
            let plan = Matmul { operation, layouts, algorithm, workspace_bytes, library: self.clone() };
            Ok((count > 0 && best.state == CUBLAS_STATUS_SUCCESS).then(|| Arc::new(plan) as Plan))
        }
    }

    /// A matrix as it lies in memory, in column-major terms.
    fn layout(
        &self,
        element: cudaDataType_t,
        batch: usize,
        matrix: Matrix,
        [rows, columns]: [usize; 2],
    ) -> Result<Object> {
        let [inner, outer] = if matrix.is_transposed { [rows, columns] } else { [columns, rows] };
        // SAFETY: the attributes have these types.
        unsafe {
            let stride = matrix.stride as i64;
            let create = |layout| {
                check(cublasLtMatrixLayoutCreate(layout, element, inner as u64, outer as u64, stride))
            };
            let layout = Object::new(&self.handle.context, create, cublasLtMatrixLayoutDestroy)?;
            if batch > 1 {
                let offset = matrix.batch_stride as i64;
                set!(
                    cublasLtMatrixLayoutSetAttribute,
                    layout,
                    CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                    batch as i32
                )?;
                set!(
                    cublasLtMatrixLayoutSetAttribute,
                    layout,
                    CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                    offset
                )?;
            }
            Ok(layout)
        }
    }

    fn preference(&self) -> Result<Object> {
        // SAFETY: the attributes have these types.
        unsafe {
            let create = |preference| check(cublasLtMatmulPreferenceCreate(preference));
            let preference = Object::new(&self.handle.context, create, cublasLtMatmulPreferenceDestroy)?;
            let limit = CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
            set!(cublasLtMatmulPreferenceSetAttribute, preference, limit, MOST_WORKSPACE_BYTES)?;
            for (attribute, value) in [
                // Otherwise partial sums may be rounded to the result's type.
                (CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, ALIGNMENT),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, ALIGNMENT),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, ALIGNMENT),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, ALIGNMENT),
            ] {
                set!(cublasLtMatmulPreferenceSetAttribute, preference, attribute, value)?;
            }
            Ok(preference)
        }
    }
}

fn load() -> Result<(&'static str, usize)> {
    let driver = Driver::get()?.version[0] as usize;
    let (names, folders) = (&NAMES[usize::from(driver < 13)..], &installation::folders("cublas"));
    // Once it is loaded, cudarc finds it by name.
    Search { title: "cuBLASLt", names, folders, companions: &[], advice: "" }.find(Ok)?;
    // SAFETY: the library and its functions are looked for before they are used.
    unsafe {
        ensure!(sys::is_culib_present(), Device, "cuBLASLt cannot be opened by its name");
        Library(sys::culib()).require(api::NAMES).map_err(|error| error.note("in cuBLASLt"))?;
        let (name, cuda) = (versioned("cuBLASLt", cublasLtGetVersion()), cublasLtGetCudartVersion() / 1000);
        ensure!((12..=driver).contains(&cuda), Device, "{name} does not suit a driver of CUDA {driver}");
        Ok((name, cuda))
    }
}

struct Matmul {
    operation: Object,
    /// Of `b`, `a` and the result.
    layouts: [Object; 3],
    algorithm: cublasLtMatmulAlgo_t,
    workspace_bytes: usize,
    library: Arc<CublasLt>,
}

impl Routine for Matmul {
    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    unsafe fn enqueue(&self, stream: Handle, addresses: &[Address]) -> Result<()> {
        let [a, b, result, workspace] = std::array::from_fn(|index| addresses[index] as *mut _);
        let [b_layout, a_layout, result_layout] = self.layouts.each_ref().map(Object::pointer);
        let [one, zero] = [&1f32, &0f32].map(|scale| from_ref(scale).cast());
        // SAFETY: the descriptors are live, and the caller vouches for the memory.
        self.operation.context.enter(|| unsafe {
            check(cublasLtMatmul(
                self.library.handle.pointer(),
                self.operation.pointer(),
                one,
                b,
                b_layout,
                a,
                a_layout,
                zero,
                result,
                result_layout,
                result,
                result_layout,
                &raw const self.algorithm,
                workspace,
                self.workspace_bytes,
                stream.pointer(),
            ))
        })
    }
}
