//! What any device must do.

use sardonyx_kernels_gpu::Direction;
use sardonyx_kernels_gpu::ir::ErrorKind;

use crate::{Bench, THREADS};

#[test]
fn the_prelude_does_what_common_h_says() {
    let bench = Bench::new();
    let wave = bench.device.info().wave_size as u32;
    let results = bench.run(
        "SHARED float partial[THREADS / WAVE];
         float sum = block_reduce(x[t], [](float a, float b) { return a + b; }, partial);
         float turned = shuffle(x[t], (lane() + 1) % WAVE);
         x[t] = t == 0 ? sum : t == 1 ? float(f16(2048.f + 3 * t)) : t == 2 ? dot4(0x7f80ff00 + t, 0x02030405, 7) : turned;",
    );
    let turned = (3..THREADS).map(|thread| (thread / wave * wave + (thread + 1) % wave) as f32);
    assert_eq!(results, Vec::from_iter([8128.0, 2052.0, -117.0].into_iter().chain(turned)));
}

#[test]
fn arithmetic_is_exact_without_fast_math() {
    let results = Bench::new().run("x[t] = t % 2 ? 1e-38f / x[t] : sqrtf(x[t]);");
    let exact = |thread: u32| if thread % 2 == 1 { 1e-38 / thread as f32 } else { (thread as f32).sqrt() };
    assert_eq!(results, Vec::from_iter((0..THREADS).map(exact)));
}

#[test]
fn a_graph_runs_only_when_replayed_and_allows_allocations_meanwhile() {
    let bench @ Bench { device, stream } = &Bench::new();
    let (kernel, x) = (bench.kernel("if (t < 2) atomicAdd(x + t, 1.f);").unwrap(), bench.upload(&[5.0, 5.0]));
    unsafe {
        device.begin_capture(*stream).unwrap();
        device.fill(*stream, x, 0, 4).unwrap();
        bench.launch(kernel, 3, x).unwrap();
        device.allocate(16).unwrap();
        let graph = device.end_capture(*stream).unwrap();
        assert_eq!(bench.download(x, 2), [5.0, 5.0]);
        (0..2).for_each(|_| device.replay(*stream, graph).unwrap());
        assert_eq!(bench.download(x, 2), [3.0, 11.0]);
        device.destroy_graph(graph).unwrap();
    }
}

#[test]
fn an_event_orders_two_streams_of_two_threads() {
    let (first, second) = (Bench::new(), Bench::new());
    let (device, x) = (&first.device, first.upload(&[1.0]));
    let [start, end] = [(); 2].map(|()| device.create_event().unwrap());
    let pinned = device.allocate_pinned(4).unwrap();
    unsafe {
        device.record(first.stream, start).unwrap();
        first.launch(first.kernel("if (t == 0) *x = 7;").unwrap(), 1, x).unwrap();
        device.record(first.stream, end).unwrap();
        let follower = std::thread::spawn(move || {
            second.device.follow(second.stream, end).unwrap();
            second.device.copy(second.stream, pinned, x, 4, Direction::Download).unwrap();
            second.finish();
        });
        follower.join().unwrap();
        assert_eq!(*(pinned as *const f32), 7.0);
        assert!(device.has_happened(end).unwrap() && device.elapsed(start, end).unwrap().as_secs() < 60);
    }
}

#[test]
fn failures_are_named_and_leave_the_device_usable() {
    let bench = Bench::new();
    let too_much = 2 * bench.device.info().memory_bytes as usize;
    let error = bench.device.allocate(too_much).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(error.message().contains(&format!("is out of memory: {too_much} bytes are needed")), "{error}");
    assert_eq!(bench.run("x[t] = 4;")[9], 4.0);
}

#[cfg(unix)]
#[test]
fn a_forked_child_is_refused() {
    let bench = Bench::new();
    let mut status = -1;
    unsafe {
        match libc::fork() {
            0 => libc::_exit(
                !bench.device.allocate(1).is_err_and(|error| error.message().contains("forked")) as i32,
            ),
            child => libc::waitpid(child, &raw mut status, 0),
        };
    }
    assert_eq!(status, 0);
    assert_eq!(bench.run("x[t] = 4;")[9], 4.0);
}
