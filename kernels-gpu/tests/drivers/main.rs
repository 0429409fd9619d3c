//! Tests of the back end that `SARDONYX_TEST_DEVICE` names, below the level of graphs. `cargo xtask gpu-test` runs them.
//!
//! Those in `device` and `libraries` suit real hardware. The others need the stand-in.
#![allow(unsafe_code)]
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "a test keeps the contract of `Device`, or breaks it on purpose"
)]

mod device;
mod libraries;
mod refusals;
mod traps;

use std::process::Command;
use std::sync::Arc;

use sardonyx_kernels_gpu::ir::Result;
use sardonyx_kernels_gpu::{Address, Device, Direction, Handle};

const THREADS: u32 = 128;

fn is_cuda() -> bool {
    std::env::var("SARDONYX_TEST_DEVICE").expect("SARDONYX_TEST_DEVICE must name a GPU").starts_with("cuda")
}

fn open(index: usize) -> Result<Arc<dyn Device>> {
    if is_cuda() { sardonyx_kernels_cuda::open(index) } else { sardonyx_kernels_rocm::open(index) }
}

/// A device with a stream. It releases nothing.
struct Bench {
    device: Arc<dyn Device>,
    stream: Handle,
}

impl Bench {
    fn new() -> Self {
        Self::on(0)
    }

    fn on(index: usize) -> Self {
        let device = open(index).unwrap();
        Self { stream: device.create_stream().unwrap(), device }
    }

    /// A kernel with the pointer `x` to floats, and the thread's number `t`.
    fn kernel(&self, body: &str) -> Result<Handle> {
        let source = format!(
            "#define KERNEL_NAME probe\n#define THREADS {THREADS}\n#define WAVE {}\n#include \"target.h\"\n{}\n\
             struct Arguments {{ float* x; }};\nKERNEL(Arguments all) {{ float* x = all.x; int t = threadIdx.x;\n{body}\n}}",
            self.device.info().wave_size,
            include_str!("../../kernels/common.h"),
        );
        Ok(unsafe { self.device.load(&self.device.compile(&source, false)?, "probe")?[1] })
    }

    fn launch(&self, kernel: Handle, blocks: u32, x: Address) -> Result<()> {
        unsafe { self.device.launch(self.stream, kernel, [blocks, 1, 1], THREADS, &x.to_le_bytes()) }
    }

    fn upload(&self, values: &[f32]) -> Address {
        let (bytes, from) = (size_of_val(values), values.as_ptr() as Address);
        let to = self.device.allocate(bytes).unwrap();
        unsafe { self.device.copy(self.stream, to, from, bytes, Direction::Upload).unwrap() };
        self.finish();
        to
    }

    fn download(&self, from: Address, count: usize) -> Vec<f32> {
        let mut values = vec![0.0; count];
        let to = values.as_mut_ptr() as Address;
        unsafe { self.device.copy(self.stream, to, from, 4 * count, Direction::Download).unwrap() };
        self.finish();
        values
    }

    fn finish(&self) {
        unsafe { self.device.finish(self.stream).unwrap() }
    }

    /// What one block makes of the numbers of its threads.
    fn run(&self, body: &str) -> Vec<f32> {
        let x = self.upload(&Vec::from_iter((0..THREADS).map(|thread| thread as f32)));
        self.launch(self.kernel(body).unwrap(), 1, x).unwrap();
        self.download(x, THREADS as usize)
    }
}

/// Runs a test again in a process of its own with these settings, which must then fail and say all of `expected`.
fn fails_apart(test: &str, settings: &[(&str, &str)], expected: &[&str], body: impl FnOnce()) {
    if std::env::var_os("IS_APART").is_some() {
        return body();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", test.trim_start_matches("drivers::")])
        .envs(settings.iter().copied().chain([("IS_APART", "1")]))
        .env_remove("STAND_IN_DUMP")
        .output()
        .unwrap();
    let said = format!("{}{}", String::from_utf8_lossy(&output.stderr), output.status);
    assert!(
        !output.status.success() && expected.iter().all(|text| said.contains(text)),
        "wanted {expected:?} in: {said}"
    );
}

/// Defines a test for each `name, settings, expected => body`.
macro_rules! failures {
    ($($name:ident, $settings:expr, $expected:expr => $body:expr;)+) => {$(
        #[test]
        fn $name() {
            crate::fails_apart(concat!(module_path!(), "::", stringify!($name)), &$settings, &$expected, || {
                let _ = $body;
            });
        }
    )+};
}
use failures;
