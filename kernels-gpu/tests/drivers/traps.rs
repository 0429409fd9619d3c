//! The stand-in must catch the faults that hardware would often forgive.

use crate::{Bench, THREADS, failures};

fn run(body: &str) -> Vec<f32> {
    Bench::new().run(body)
}

failures! {
    a_read_past_an_allocation, [], ["outside all live allocations"] => run("x[t] = x[t + 1];");
    a_write_before_an_allocation, [], ["wrote just outside"] => run("x[t - 1] = 0;");
    an_index_past_a_shared_array, [], ["outside its array", "x[t] = tile[t + 1]"] =>
        run("SHARED float tile[THREADS]; tile[t] = t; __syncthreads(); x[t] = tile[t + 1];");
    a_misaligned_pack, [], ["misaligned"] => run("if (t == 1) *(Pack<float, 2>*)(x + 4) = *(Pack<float, 2>*)(x + t);");
    a_barrier_after_a_return, [], ["a barrier that some threads never reach"] => run("if (t == 5) return; __syncthreads();");
    barriers_in_two_branches, [], ["a barrier other than"] => run("if (t % 2) __syncthreads();\nelse __syncthreads();");
    a_shuffle_in_a_branch, [], ["some lanes never reach"] => run("if (t % 2) x[t] = shuffle(x[t], 1);");
    too_much_shared_memory, [], ["too much shared data"] =>
        run("SHARED float tile[16400]; tile[t] = t; __syncthreads(); x[t] = tile[0];");
    a_leak, [("STAND_IN_LEAKS", "1")], ["never released: allocations=1 modules=1 streams=1"] => run("");
    the_host_reading_the_device, [], ["SIGSEGV"] => unsafe { (Bench::new().upload(&[1.0]) as *const f32).read_volatile() };
    an_argument_of_the_wrong_size, [], ["takes 8 bytes, but is given 16"] => unsafe {
        let bench = Bench::new();
        bench.device.launch(bench.stream, bench.kernel("").unwrap(), [1; 3], THREADS, &[0; 16])
    };
    too_tall_a_grid, [], ["cannot have a grid of 1 by 65536"] => unsafe {
        let bench = Bench::new();
        bench.device.launch(bench.stream, bench.kernel("").unwrap(), [1, 65536, 1], THREADS, &[0; 8]).unwrap()
    };
    freeing_what_work_still_uses, [], ["outside all live allocations"] => unsafe {
        let bench = Bench::new();
        let x = bench.upload(&[1.0]);
        bench.launch(bench.kernel("*x = 2;").unwrap(), 1, x).and(bench.device.free(x)).map(|()| bench.finish())
    };
    waiting_during_a_capture, [], ["being captured"] => unsafe {
        let bench = Bench::new();
        bench.device.begin_capture(bench.stream).map(|()| bench.finish())
    };
}

#[test]
fn fresh_memory_is_poisoned_and_a_missing_barrier_shows() {
    let bench = Bench::new();
    assert!(bench.download(bench.device.allocate(4).unwrap(), 1)[0].is_nan());
    let results =
        bench.run("SHARED float tile[THREADS]; tile[t] = x[t]; x[t] = tile[(t + THREADS - 1) % THREADS];");
    assert!(results.iter().filter(|result| result.is_nan()).count() > 16, "{results:?}");
}

#[test]
fn a_missing_wait_shows() {
    let (first, second) = (Bench::new(), Bench::new());
    let x = first.upload(&[1.0]);
    first.launch(first.kernel("*x = 2;").unwrap(), 1, x).unwrap();
    assert_eq!([second.download(x, 1), first.download(x, 1)], [[1.0], [2.0]]);
}
