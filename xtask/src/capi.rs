//! Installing and checking the C API, and the libraries that `sardonyx compile` makes of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use xshell::{Cmd, Shell, cmd};

use crate::emulate::debian;
use crate::gpu::StandIn;
use crate::python::Environment;
use crate::workspace::{VERSION, executables};
use crate::{Task, all_of, package};

const RELEASE_BUILD: &str = "--release -p sardonyx-cli -p sardonyx-capi";
/// With the tests, Cargo picks the features that `cargo xtask test` did, and so compiles no crate again.
const TESTS_BUILD: &str = "--workspace --lib --tests";
/// What is installed of a build, and where.
const BUILT: &[(&str, &str)] = if cfg!(windows) {
    &[("sardonyx.exe", "bin"), ("sardonyx.dll", "bin"), ("sardonyx.dll.lib", "lib"), ("sardonyx.lib", "lib")]
} else if cfg!(target_os = "macos") {
    &[("sardonyx", "bin"), ("libsardonyx.dylib", "lib"), ("libsardonyx.a", "lib")]
} else {
    &[("sardonyx", "bin"), ("libsardonyx.so", "lib"), ("libsardonyx.a", "lib")]
};

const WARNINGS: [&str; 3] = ["-Wall", "-Wextra", "-Werror"];
const C99: &[&str] = &["cc", "-std=c99", "-pedantic"];
const CXX: &[&str] = &["c++", "-std=c++11", "-pedantic", "-x", "c++"];
/// The tests use statement expressions.
const GNU99: &[&str] = &["cc", "-std=gnu99", "-pthread"];

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Capi {
    #[command(subcommand)]
    action: Option<Action>,
    /// Use the tests' debug build, and leave out the stand-in GPU and ResNet-50
    #[arg(long)]
    quick: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Regenerate capi/include/sardonyx.h
    Header,
    /// Put the command, the libraries, the header and the pkg-config file under a folder
    Install { prefix: PathBuf },
}

impl Capi {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        match &self.action {
            Some(Action::Header) => {
                let test = cmd!(sh, "cargo test --package sardonyx-capi the_header_is_current");
                Ok(test.env("SARDONYX_WRITE_HEADER", "1").run()?)
            }
            Some(Action::Install { prefix }) => {
                install(sh, &build(sh, RELEASE_BUILD)?, &std::path::absolute(prefix)?)
            }
            None => check(sh, self.quick),
        }
    }
}

/// The folder with the command and the libraries: that of `SARDONYX`, or else of a `cargo build` with these flags.
pub(crate) fn build(sh: &Shell, flags: &str) -> Result<PathBuf> {
    let command = match sh.var_os("SARDONYX") {
        Some(command) => Some(sh.current_dir().join(command)),
        None => {
            let built = executables(cmd!(sh, "cargo build").args(flags.split(' ')))?;
            built.into_iter().find(|path| path.file_stem().is_some_and(|stem| stem == "sardonyx"))
        }
    };
    Ok(command.as_deref().and_then(Path::parent).context("no command was built")?.to_owned())
}

pub(crate) fn install(sh: &Shell, built: &Path, prefix: &Path) -> Result<()> {
    let files = BUILT.iter().map(|&(file, folder)| (built.join(file), folder));
    for (file, folder) in files.chain([("capi/include/sardonyx.h".into(), "include")]) {
        let installed = sh.create_dir(prefix.join(folder))?.join(file.file_name().unwrap_or_default());
        // Writing over a library would crash the processes that have it loaded.
        sh.remove_path(&installed)?;
        sh.copy_file(&file, installed).context("build sardonyx-cli and sardonyx-capi together")?;
    }
    let description = sh.read_file("capi/sardonyx.pc.in")?.replace("@VERSION@", VERSION);
    Ok(sh.write_file(prefix.join("lib/pkgconfig/sardonyx.pc"), description)?)
}

fn check(sh: &Shell, is_quick: bool) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "this task needs Linux");
    let tools = [("g++", "c++"), ("pkg-config", "pkg-config"), ("valgrind", "valgrind"), ("golang-go", "go")];
    let is_missing = |tool: &str| cmd!(sh, "which {tool}").quiet().ignore_stdout().run().is_err();
    let missing = tools.into_iter().filter(|(_, tool)| is_missing(tool)).map(|(package, _)| (package, ""));
    debian::install(sh, &Vec::from_iter(missing))?;

    let folder = sh.create_temp_dir()?;
    let (root, prefix) = (sh.current_dir(), folder.path().join("prefix"));
    install(sh, &build(sh, if is_quick { TESTS_BUILD } else { RELEASE_BUILD })?, &prefix)?;
    let user = Shell::new()?;
    user.change_dir(folder.path());
    user.set_var("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    let user =
        User { sh: user, digits: root.join("examples/digits/model.onnx"), capi: root.join("capi"), prefix };
    let mut steps = vec![
        ("exports", user.exports()),
        ("examples", user.examples()),
        ("tests", user.tests()),
        ("static library", user.static_library()),
        ("compiled libraries", user.compiled_libraries()),
        ("Go", user.go()),
    ];
    if !is_quick {
        steps.push(("GPU", user.gpu(sh)));
        steps.push(("ResNet-50", user.resnet(sh)));
    }
    all_of(steps)
}

/// Someone in an empty folder, with only what was installed.
struct User {
    sh: Shell,
    prefix: PathBuf,
    capi: PathBuf,
    digits: PathBuf,
}

fn prints(command: Cmd, expected: &str) -> Result<()> {
    eprintln!("$ {command}");
    let printed = command.read()?;
    ensure!(printed == expected, "`{command}` printed {printed:?}, not {expected:?}");
    Ok(())
}

fn refuses(command: Cmd, expected: &str) -> Result<()> {
    let output = command.ignore_status().output()?;
    let message = String::from_utf8_lossy(&output.stderr);
    ensure!(
        !output.status.success() && message.contains(expected),
        "expected {expected:?}, but got {message:?}"
    );
    Ok(())
}

impl User {
    /// Compiles a file of `capi` to the program `./program`.
    fn compile(&self, compiler: &[&str], source: &str, libraries: &str) -> Result<()> {
        let (sh, source) = (&self.sh, self.capi.join(source));
        let flags = cmd!(sh, "pkg-config --cflags sardonyx").read()? + " " + libraries;
        let command = sh.cmd(compiler[0]).args(&compiler[1..]).args(WARNINGS).arg(source);
        Ok(command.args(["-x", "none", "-o", "program"]).args(flags.split_whitespace()).run()?)
    }

    fn shared(&self) -> Result<String> {
        let flags = cmd!(self.sh, "pkg-config --libs sardonyx").read()?;
        Ok(format!("{flags} -Wl,-rpath,{}", self.prefix.join("lib").display()))
    }

    fn valgrind(&self) -> Cmd<'_> {
        // A static hash table points into the middle of its block, which valgrind takes for "possibly lost".
        let leaks = ["--errors-for-leak-kinds=definite,indirect", "--show-leak-kinds=definite,indirect"];
        cmd!(
            self.sh,
            "valgrind --quiet --leak-check=full {leaks...} --error-exitcode=9 --fair-sched=yes ./program"
        )
    }

    fn sardonyx(&self, command: &str) -> Cmd<'_> {
        self.sh.cmd(self.prefix.join("bin/sardonyx")).arg(command).env_remove("SARDONYX_RUNTIME")
    }

    /// The library exports what the header declares, and the symbol that a tag completes.
    fn exports(&self) -> Result<()> {
        let (library, header) =
            (self.prefix.join("lib/libsardonyx.so"), self.prefix.join("include/sardonyx.h"));
        let symbols = cmd!(self.sh, "nm --dynamic --defined-only --format=just-symbols {library}").read()?;
        ensure!(cmd!(self.sh, "readelf --dynamic {library}").read()?.contains("SONAME"), "it has no SONAME");
        let header = self.sh.read_file(header)?;
        let undeclared: Vec<_> =
            symbols.lines().filter(|symbol| !header.contains(&format!("{symbol}("))).collect();
        ensure!(
            matches!(undeclared[..], [only] if only.starts_with("sardonyx_embedded_")),
            "it exports {undeclared:?}"
        );
        Ok(())
    }

    fn example(&self, name: &str, libraries: &str, arguments: &[&Path], expected: &str) -> Result<()> {
        let source = format!("examples/{name}.c");
        self.compile(CXX, &source, libraries)?;
        prints(cmd!(self.sh, "./program {arguments...}"), expected)?;
        self.compile(C99, &source, libraries)?;
        prints(self.valgrind().args(arguments), expected)
    }

    fn examples(&self) -> Result<()> {
        self.example("build_graph", &self.shared()?, &["leaky.sdx".as_ref()], "3 -0.5")?;
        self.example("run_model", &self.shared()?, &[&self.digits], "7")?;
        self.example("custom_operator", &self.shared()?, &[], "2.5 5 10")
    }

    fn tests(&self) -> Result<()> {
        ["tests/data.c", "tests/programs.c", "tests/running.c"].iter().try_for_each(|source| {
            self.compile(GNU99, source, &self.shared()?)?;
            Ok(self.valgrind().arg(&self.digits).run()?)
        })
    }

    fn static_library(&self) -> Result<()> {
        let flags = cmd!(self.sh, "pkg-config --static --libs sardonyx").read()?;
        self.compile(C99, "examples/run_model.c", &flags.replace("-lsardonyx", "-l:libsardonyx.a"))?;
        prints(self.sh.cmd("./program").arg(&self.digits), "7")
    }

    fn compiled_libraries(&self) -> Result<()> {
        let (sh, digits) = (&self.sh, &self.digits);
        // No compiler or linker can be found.
        let compile = |output: &str| self.sardonyx("compile").env("PATH", "").args(["-o", output]);
        compile("made.so").arg(digits).args(["--tag", "digits-v1"]).run()?;
        compile("second.so")
            .args(["leaky.sdx", &format!("digits={}", digits.display()), "--tag", "pair"])
            .run()?;
        cmd!(sh, "strip made.so -o first.so").run()?;
        sh.remove_path("made.so")?;

        let seven = digits.with_file_name("seven.npz");
        let run = |model: &Path| self.sardonyx("run").arg(model).arg("--inputs").arg(&seven);
        prints(run("first.so".as_ref()), &run(digits).read()?)?;
        self.example(
            "compiled_model",
            "-ldl",
            &["./second.so", "./first.so"].map(Path::new),
            "y[0] = 1.00\nprobabilities[0] = 0.11",
        )?;
        self.compile(GNU99, "tests/linked.c", "./first.so ./second.so")?;
        sh.cmd("./program").run()?;

        refuses(compile("third.so").arg(digits).args(["--runtime", "first.so"]), "already holds a program")?;
        refuses(compile("third.so").arg(digits).args(["--tag", &"long".repeat(17)]), "may have 64")?;
        refuses(compile("prefix/lib/libsardonyx.so").arg(digits), "the runtime library itself")?;
        sh.hard_link("prefix/bin/sardonyx", "sardonyx")?;
        refuses(
            cmd!(sh, "./sardonyx compile {digits} -o third.so").env("SARDONYX_RUNTIME", ""),
            "name it with --runtime",
        )
    }

    fn go(&self) -> Result<()> {
        let (source, digits) = (self.capi.join("examples/go/main.go"), &self.digits);
        let run =
            cmd!(self.sh, "go run {source} {digits}").env("CGO_ENABLED", "1").env("GOTOOLCHAIN", "local");
        // A cache that outlived this prefix would keep the flags that pkg-config gave for it.
        let run = run.env("GOCACHE", self.sh.current_dir().join("go-cache"));
        prints(run.env("LD_LIBRARY_PATH", self.prefix.join("lib")), "7")
    }

    fn gpu(&self, workspace: &Shell) -> Result<()> {
        self.compile(GNU99, "tests/gpu.c", &self.shared()?)?;
        Ok(StandIn::build(workspace)?.emulating(self.sh.cmd("./program"), "sm_90", false).run()?)
    }

    fn resnet(&self, workspace: &Shell) -> Result<()> {
        Task::from_line("zoo resnet50").run(workspace)?;
        let script = Environment::Light.script(workspace, "compiled_library")?.arg(&self.prefix);
        Ok(script.env("PYTHONPATH", package::unpacked(workspace)?).run()?)
    }
}
