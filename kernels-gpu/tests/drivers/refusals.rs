//! What a back end says of machines that it cannot use, and how it treats a host application.

use crate::{Bench, failures, is_cuda, open};

fn either<T>(cuda: T, rocm: T) -> T {
    if is_cuda() { cuda } else { rocm }
}

fn refusal(index: usize) {
    open(index).map(drop).unwrap_or_else(|error| panic!("{error}"));
}

failures! {
    no_device, [("STAND_IN_DEVICES", "0")], [":0: the driver finds no device"] => refusal(0);
    no_such_device, [("STAND_IN_DEVICES", "2")], [":2: the driver finds only devices 0 to 1"] => refusal(2);
    an_old_driver, [("STAND_IN_DRIVER", either("11080", "50731921"))],
        [either("too old: it supports CUDA 11.8", "HIP 5.7 is too old")] => refusal(0);
    an_unknown_architecture, [("STAND_IN_ARCHITECTURE", either("sm_990", "gfx9999"))],
        [either("cannot compile for sm_990", "cannot compile for gfx9999")] => refusal(0);
    a_source_that_does_not_compile, [], ["CompileProgram failed", "no_such_name"] =>
        Bench::new().kernel("no_such_name();").unwrap();
}

#[test]
fn two_devices_take_turns_on_a_thread_whose_own_device_stays_current() {
    let benches = [Bench::on(1), Bench::on(0), Bench::on(1)];
    let mut current = -1i64;
    unsafe {
        let driver = libloading::Library::new(either("libcuda.so", "libamdhip64.so.7")).unwrap();
        let query =
            driver.get::<unsafe extern "C" fn(*mut i64) -> i32>(either("cuCtxGetCurrent", "hipGetDevice"));
        assert_eq!(benches.map(|bench| bench.run("x[t] += 1;")[2]), [3.0; 3]);
        assert_eq!((query.unwrap()(&raw mut current), current as i32), (0, 0));
    }
}
