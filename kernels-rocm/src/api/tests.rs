use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use super::{CONSTANTS, FUNCTIONS, Properties};

/// How C++ spells one of our types.
fn spelled(rust: &str) -> String {
    match rust.trim().split_once(' ') {
        Some(("*mut", target)) => format!("{}*", spelled(target)),
        Some(("*const", target)) => format!("{} const*", spelled(target)),
        _ => match rust.trim() {
            "i32" => "int".into(),
            "u32" => "unsigned".into(),
            "f32" => "float".into(),
            "usize" => "size_t".into(),
            "c_char" => "char".into(),
            "c_void" => "void".into(),
            "Status" => "hipError_t".into(),
            "Properties" => "hipDeviceProp_tR0600".into(),
            name @ ("MemcpyKind" | "StreamCaptureMode") => format!("hip{name}"),
            handle => format!("hip{handle}_t"),
        },
    }
}

macro_rules! offsets {
    ($($field:ident),+) => { [$((stringify!($field), offset_of!(Properties, $field))),+] };
}

#[test]
#[ignore = "needs AMD's headers in HIP_INCLUDE, which `cargo xtask gpu-test rocm` provides"]
fn the_declarations_agree_with_amds_header() {
    let mut claims = vec![
        format!("sizeof(hipDeviceProp_tR0600) == {}", size_of::<Properties>()),
        "sizeof(hipError_t) == 4 && sizeof(hipMemcpyKind) == 4 && sizeof(hipStreamCaptureMode) == 4".into(),
        // What the shared layer assumes.
        "hipErrorOutOfMemory == 2".into(),
        "size_t(HIP_LAUNCH_PARAM_BUFFER_POINTER) == 1 && size_t(HIP_LAUNCH_PARAM_BUFFER_SIZE) == 2".into(),
    ];
    let fields =
        offsets!(name, totalGlobalMem, sharedMemPerBlock, warpSize, multiProcessorCount, gcnArchName);
    claims
        .extend(fields.map(|(field, offset)| format!("offsetof(hipDeviceProp_tR0600, {field}) == {offset}")));
    claims.extend(CONSTANTS.iter().map(|(name, value)| format!("size_t({name}) == {value}")));
    let mut source = "#include <cstddef>\n#include <hip/hip_runtime_api.h>\n".to_owned();
    // Some are pointers, which `static_assert` cannot compare. A call that is not optimized away is an error.
    for (index, claim) in claims.iter().enumerate() {
        source += &format!("[[gnu::error(\"{claim}\")]] void wrong_{index}();\n");
        source += &format!("void check_{index}() {{ if (!({claim})) wrong_{index}(); }}\n");
    }
    for (name, parameters, result) in FUNCTIONS {
        // A second declaration of a C function must have the same type as the first.
        let parameters = Vec::from_iter(parameters.iter().map(|parameter| spelled(parameter))).join(", ");
        source +=
            &format!("auto* found_{name} = static_cast<{} (*)({parameters})>(&{name});\n", spelled(result));
        source += &format!("extern \"C\" {} {name}({parameters});\n", spelled(result));
    }

    let mut compiler = Command::new("g++")
        .args(["-std=c++17", "-O1", "-S", "-o", "/dev/null"])
        .args(["-D__HIP_PLATFORM_AMD__", "-x", "c++", "-", "-isystem"])
        .arg(std::env::var_os("HIP_INCLUDE").expect("HIP_INCLUDE is not set"))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}
