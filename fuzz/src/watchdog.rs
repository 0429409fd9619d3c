//! Records hangs and fatal signals with their stacks, which libFuzzer does only under a sanitizer.

#![allow(unsafe_code)]

use std::ptr::null_mut;

use crate::findings;

/// Of processor time, so that a busy machine gives no false alarm.
const HANG_SECONDS: libc::time_t = 2;
const HANDLER_STACK_BYTES: usize = 1 << 20;

const SIGNALS: [(libc::c_int, &str, &str); 5] = [
    (libc::SIGPROF, "hang", "no answer in time"),
    (libc::SIGABRT, "abort", "aborted, as when an allocation fails"),
    (libc::SIGSEGV, "fault", "a bad address, or the stack overflowed"),
    (libc::SIGBUS, "fault", "a bad address"),
    (libc::SIGILL, "fault", "an illegal instruction"),
];

/// Little of this is safe in a handler. The process is lost anyway, and libFuzzer's own timeout ends a deadlock.
extern "C" fn record_and_exit(signal: libc::c_int) {
    if let Some((_, kind, message)) = SIGNALS.iter().find(|(known, ..)| *known == signal) {
        findings::record(kind, message);
    }
    // SAFETY: the call has no precondition.
    unsafe { libc::_exit(1) }
}

pub(crate) fn record_signals() {
    let memory = vec![0u8; HANDLER_STACK_BYTES].leak();
    let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.len() };
    // SAFETY: the stack is never freed, zeros are a valid action, and the handler has the plain signature.
    unsafe {
        assert_eq!(libc::sigaltstack(&stack, null_mut()), 0);
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = record_and_exit as extern "C" fn(libc::c_int) as libc::sighandler_t;
        action.sa_flags = libc::SA_ONSTACK;
        for (signal, ..) in SIGNALS {
            assert_eq!(libc::sigaction(signal, &action, null_mut()), 0);
        }
    }
}

/// Zero turns it off.
pub(crate) fn set_alarm(seconds: libc::time_t) {
    let time = |tv_sec| libc::timeval { tv_sec, tv_usec: 0 };
    let timer = libc::itimerval { it_interval: time(0), it_value: time(seconds) };
    // SAFETY: the pointers are valid or null.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, null_mut()) };
}

pub(crate) fn timed<R>(body: impl FnOnce() -> R) -> R {
    set_alarm(HANG_SECONDS);
    let result = body();
    set_alarm(0);
    result
}
