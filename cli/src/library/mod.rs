//! Writing a program as a shared library: a copy of `libsardonyx.so` with the `.sdx` file added.

mod elf;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sardonyx::ir::onnx::proto::write_atomically;

use self::elf::Elf;

const RUNTIME: &str = "libsardonyx.so";
const VARIABLE: &str = "SARDONYX_RUNTIME";
/// The section in which the runtime looks for the distance to its program and the length, and states its build.
const LOCATOR: &str = ".sardonyx.locator";
const LOCATION_BYTES: usize = 16;
/// The start of the symbol that the tag completes.
const TAGGED: &str = "sardonyx_embedded_";

/// Whether a file's name is that of a shared library.
pub(crate) fn is_library(path: &Path) -> Result<bool> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ensure!(
        !name.ends_with(".dylib") && !name.ends_with(".dll"),
        "cannot write {name}: only Linux's libraries (.so) can be made; elsewhere, open an .sdx file with libsardonyx"
    );
    Ok(sardonyx::names_library(path))
}

/// For a command that writes ONNX.
pub(crate) fn refuse_library(path: &Path) -> Result<()> {
    ensure!(
        !sardonyx::names_library(path),
        "{} is named as a shared library, but would be an ONNX file; `sardonyx compile` makes libraries",
        path.display()
    );
    Ok(())
}

/// The engine's library, which has no program yet.
pub(crate) struct Runtime {
    path: PathBuf,
    elf: Elf,
    build: String,
}

impl Runtime {
    /// Reads the one that is named, or else the one that is installed with this command.
    pub(crate) fn find(named: Option<PathBuf>) -> Result<Self> {
        let variable = std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
        let path = named.or(variable.map(PathBuf::from)).map_or_else(installed, Ok)?;
        Self::read(&path).with_context(|| format!("cannot use {} as the runtime library", path.display()))
    }

    fn read(path: &Path) -> Result<Self> {
        let mut elf = Elf::parse(std::fs::read(path)?)?;
        let locator = elf.section(LOCATOR).ok().and_then(|(_, bytes)| bytes.split_at_checked(LOCATION_BYTES));
        let (location, build) = locator.with_context(|| format!("it is not a {RUNTIME}"))?;
        ensure!(location == [0; LOCATION_BYTES], "it already holds a program");
        let build = String::from_utf8_lossy(build).trim_end_matches('\0').to_owned();
        Ok(Self { path: path.to_owned(), elf, build })
    }

    /// Checks that it would map a cache from this command, rather than compile the program at every load.
    pub(crate) fn check_build(&self) -> Result<()> {
        ensure!(
            self.build == sardonyx::BUILD,
            "{} is of build {}, but this command is of {}; build both together, or leave out the cache with --portable",
            self.path.display(),
            self.build,
            sardonyx::BUILD
        );
        Ok(())
    }

    /// Exports the program as `sardonyx_embedded_TAG`, by which libraries that are linked together are told apart.
    pub(crate) fn set_tag(&mut self, tag: &str) -> Result<()> {
        let identifier = tag.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        self.elf.complete_symbol(TAGGED, &identifier).with_context(|| format!("cannot use the tag {tag:?}"))
    }

    pub(crate) fn write(mut self, path: &Path, program: &[u8]) -> Result<()> {
        let is_itself =
            path.canonicalize().is_ok_and(|path| self.path.canonicalize().is_ok_and(|own| own == path));
        ensure!(!is_itself, "{} is the runtime library itself; choose another name", path.display());
        // The loader would take all the copies that have one name for the same library.
        self.elf.remove_soname()?;
        let segment = self.elf.append_segment(".sardonyx.program", program.len() as u64)?;
        let (address, locator) = self.elf.section(LOCATOR)?;
        let location = [segment.address - address, program.len() as u64].map(u64::to_le_bytes);
        locator[..LOCATION_BYTES].copy_from_slice(location.as_flattened());
        let parts = [self.elf.bytes(), program, &segment.trailer];
        Ok(write_atomically(path, &mut |file| parts.iter().try_for_each(|part| file.write_all(part)))?)
    }
}

fn installed() -> Result<PathBuf> {
    let command = std::env::current_exe().context("cannot tell where this command is")?;
    let places = [command.with_file_name(RUNTIME), command.with_file_name("../lib").join(RUNTIME)];
    if let Some(path) = places.iter().find(|path| path.is_file()) {
        return Ok(path.clone());
    }
    bail!(
        "a shared library is made from {RUNTIME}, which is neither {} nor {}\n  \
         pip and `cargo install` do not bring it: take it from the archive of release {}, or build it with \
         `cargo build --release -p sardonyx-capi`, and name it with --runtime or {VARIABLE}\n  \
         an output that ends in .sdx needs no library",
        places[0].display(),
        places[1].display(),
        env!("CARGO_PKG_VERSION")
    )
}
