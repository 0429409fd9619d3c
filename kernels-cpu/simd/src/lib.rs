//! SIMD microkernels and the thread pool of the Sardonyx CPU back end.
