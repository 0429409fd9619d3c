use std::panic::catch_unwind;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use sardonyx_simd::ThreadPool;
use sardonyx_simd::pool::with_scratch;

fn each_task_runs_once(pool: &ThreadPool, tasks: usize) -> bool {
    let runs: Vec<AtomicUsize> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    pool.run(tasks, &|task| _ = runs[task].fetch_add(1, Relaxed));
    runs.iter().all(|runs| runs.load(Relaxed) == 1)
}

/// Returns only if all the pool's threads take part.
fn meet(pool: &ThreadPool) {
    let barrier = Barrier::new(pool.threads());
    pool.run(pool.threads(), &|_| _ = barrier.wait());
}

#[test]
fn tasks_run_once_whoever_calls() {
    for threads in [1, 2, 5] {
        let pool = ThreadPool::new(threads).unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert!((0..3000).all(|round| each_task_runs_once(&pool, round % 23))));
            }
        });
        pool.run(4, &|_| assert!(each_task_runs_once(&pool, 9)));
    }
}

#[test]
fn parked_workers_wake() {
    let pool = ThreadPool::new(3).unwrap();
    for pause in [0, 250, 300, 350, 5000] {
        thread::sleep(Duration::from_micros(pause));
        meet(&pool);
    }
}

#[test]
fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
    let pool = ThreadPool::new(2).unwrap();
    let barrier = Barrier::new(2);
    let failing = |task| {
        barrier.wait();
        assert!(task != 1, "task one fails");
    };
    let payload = catch_unwind(|| pool.run(2, &failing)).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"task one fails"));
    meet(&pool);
}

#[test]
fn impossible_sizes_are_errors() {
    assert!(ThreadPool::new(0).unwrap_err().to_string().contains("at least 1 thread"));
    assert!(ThreadPool::new(usize::MAX).unwrap_err().to_string().contains("at most"));
}

#[test]
fn slices_are_covered_and_the_earliest_error_wins() {
    let pool = ThreadPool::new(3).unwrap();
    let mut data = vec![0; 700];
    pool.for_each_chunk(&mut data, 64, |index, chunk| {
        chunk.iter_mut().zip(index * 64..).for_each(|(x, i)| *x += i)
    });
    pool.for_each_rows(&mut data, 7, 1 << 20, |row, rows| {
        rows.iter_mut().zip(row * 7..).for_each(|(x, i)| *x += i)
    });
    assert!(data.iter().enumerate().all(|(i, &x)| x == 2 * i));
    pool.for_each_rows(&mut [0; 0], 0, 1, |_, _| panic!("there are no rows"));
    let fail_from_40 = |first: usize, rows: &mut [usize]| {
        (first..first + rows.len() / 7).find(|&row| row >= 40).map_or(Ok(()), Err)
    };
    assert_eq!(pool.try_for_each_rows(&mut data, 7, 1 << 20, fail_from_40), Err(40));
}

#[test]
fn scratch_is_aligned_reused_and_nests() {
    let addresses = || {
        with_scratch(100, |a: &mut [f32]| {
            with_scratch(9, |b: &mut [u8]| (a.as_ptr().addr(), b.as_ptr().addr()))
        })
    };
    let (outer, inner) = addresses();
    assert!(outer != inner && outer % 64 == 0 && inner % 64 == 0);
    assert_eq!(addresses(), (outer, inner));
}

// User-mode emulators, under which the other architectures are tested, cannot start threads after a fork.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
#[allow(unsafe_code)]
fn a_forked_child_gets_threads_of_its_own() {
    let pool = ThreadPool::new(2).unwrap();
    meet(&pool);
    // SAFETY: the child uses only the pool and exits without unwinding; the parent waits for that child.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            libc::_exit(catch_unwind(|| meet(&pool)).is_err().into());
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}
