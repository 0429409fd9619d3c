//! Recognizing a file, and reading it for a model's ports.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sardonyx::ir::onnx::decode_value;
use sardonyx::{DType, Port, Tensor, Type, Value};

use super::{Named, Side, cells, csv, extension, fit, image, json, npy, npz, safetensors, test_data, wav};
use crate::{names, terminal};

/// How tables, sounds and pictures become tensors.
#[derive(clap::Args, Default)]
pub(crate) struct Formats {
    #[command(flatten, next_help_heading = "Tables and sounds")]
    table: csv::Dialect,
    #[command(flatten)]
    sound: wav::Sound,
    #[command(flatten, next_help_heading = "Images")]
    picture: image::Picture,
    #[arg(skip)]
    met: Met,
}

/// The kinds of file that have been read.
#[derive(Default)]
struct Met {
    table: Cell<bool>,
    sound: Cell<bool>,
    picture: Cell<bool>,
}

/// Reads the files of one command.
pub(crate) struct Reader<'a> {
    formats: &'a Formats,
    side: Side,
    /// Whether to say how each file was understood.
    explains: bool,
}

enum Contents {
    Named(Named),
    One(Value),
}

/// The port that a value without a name is for.
pub(crate) fn sole(ports: &[Port]) -> Option<&Port> {
    let required: Vec<_> = ports.iter().filter(|port| port.is_required()).collect();
    match (&required[..], ports) {
        (&[port], _) | (_, [port]) => Some(port),
        _ => None,
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(formats: &'a Formats, side: Side, explains: bool) -> Self {
        Self { formats, side, explains }
    }

    /// The values in a file or a folder of `.pb` files, in the types of the ports of their names.
    pub(crate) fn all(&self, path: &Path, ports: &[Port]) -> Result<Named> {
        let read = || {
            let mut values = match self.contents(path, ports)? {
                // NumPy's name for an array that was given none.
                Contents::Named(mut values) if values.len() == 1 && values[0].0 == "arr_0" => {
                    values[0].0 = sole(ports).map_or("arr_0", Port::name).to_owned();
                    values
                }
                Contents::Named(values) => values,
                Contents::One(value) => vec![(self.port_for_one(ports)?.name().to_owned(), value)],
            };
            for (name, value) in &mut values {
                if let Some(port) = ports.iter().find(|port| port.name() == name) {
                    self.convert(value, port)?;
                }
            }
            anyhow::Ok(values)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// The value of one port. A file of several must have one of its name.
    pub(crate) fn one(&self, path: &Path, port: &Port) -> Result<Value> {
        let read = || {
            let mut value = match self.contents(path, std::slice::from_ref(port))? {
                Contents::One(value) => value,
                Contents::Named(mut values) => {
                    let names: Vec<_> = values.iter().map(|(name, _)| name).collect();
                    let found = names.iter().position(|name| *name == port.name());
                    let found = found.or((names.len() == 1).then_some(0));
                    let found =
                        found.with_context(|| format!("it holds {names:?}, and no {:?}", port.name()))?;
                    values.swap_remove(found).1
                }
            };
            self.convert(&mut value, port)?;
            if let Value::Tensor(tensor) = &mut value {
                *tensor = fit::batched(tensor, port.fact())?;
            }
            anyhow::Ok(value)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Fails if flags were given for a kind of file that was not read.
    pub(crate) fn check_flags_were_used(&self) -> Result<()> {
        let Formats { table, sound, picture, met } = self.formats;
        for (is_given, met, flags, kind) in [
            (*table != csv::Dialect::default(), &met.table, "--decimal and --header are", "a table"),
            (*sound != wav::Sound::default(), &met.sound, "--sample-rate is", "a WAV file"),
            (*picture != image::Picture::default(), &met.picture, "the flags for images are", "an image"),
        ] {
            ensure!(!is_given || met.get(), "{flags} of no use here, since no input is {kind}");
        }
        Ok(())
    }

    fn port_for_one<'p>(&self, ports: &'p [Port]) -> Result<&'p Port> {
        let (side, names) = (self.side.name(), names::of_ports(ports));
        sole(ports).with_context(|| {
            format!("it holds one value, and the {side}s are {names:?}; say which, as in NAME=FILE")
        })
    }

    /// Expected outputs keep their types, so that a wrong type is seen.
    fn convert(&self, value: &mut Value, port: &Port) -> Result<()> {
        if let (Value::Tensor(tensor), &Type::Tensor(dtype), Side::Input) =
            (value, port.fact().ty.unwrapped(), self.side)
        {
            *tensor = fit::converted(tensor, dtype).with_context(|| format!("input {:?}", port.name()))?;
        }
        Ok(())
    }

    /// Binary formats that mark themselves are known by their content, and the others by their names.
    fn contents(&self, path: &Path, ports: &[Port]) -> Result<Contents> {
        if path.is_dir() {
            return Ok(Contents::Named(test_data::read(path, ports, self.side)?));
        }
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.by_ref().take(2).read_to_end(&mut bytes)?;
        let ending = extension(path);
        if bytes == b"PK" && !["csv", "tsv", "txt", "safetensors"].contains(&&*ending) {
            return Ok(Contents::Named(npz::read(file)?));
        }
        file.read_to_end(&mut bytes)?;
        let fact = || self.port_for_one(ports).map(Port::fact);
        let explain = |text: String| {
            if self.explains {
                terminal::note(format_args!("{}: {text}", path.display()));
            }
        };
        let tensor = match &*ending {
            "pb" => return Ok(Contents::One(decode_value(bytes, &fact()?.ty)?)),
            _ if bytes.is_empty() => bail!("it is empty"),
            "safetensors" => return Ok(Contents::Named(safetensors::read(&bytes)?)),
            _ if bytes.starts_with(npy::MAGIC) => npy::read(&bytes[..])?,
            _ if wav::is_sound(&bytes) => {
                self.formats.met.sound.set(true);
                self.formats.sound.read(&bytes, fact()?, &explain)?
            }
            "json" => return self.json(&cells::text(&bytes)?, ports),
            "csv" | "tsv" | "txt" => {
                return self.table(&cells::text(&bytes)?, ending != "txt", ports, &explain);
            }
            // A model that takes a vector of bytes decodes the picture itself.
            _ if image::is_picture(&bytes) => match (fact()?.dtype(), fact()?.rank()) {
                (Some(DType::U8), Some(1)) => Tensor::vector(bytes),
                _ => {
                    self.formats.met.picture.set(true);
                    self.formats.picture.read(&bytes, fact()?, &explain)?
                }
            },
            // A pipe has no name to go by.
            "" => {
                let text = cells::text(&bytes)?;
                let is_json = text.trim_start().starts_with(['[', '{']);
                return if is_json {
                    self.json(&text, ports)
                } else {
                    self.table(&text, false, ports, &explain)
                };
            }
            _ => bail!("it is not an .npz file, nor .npy, .safetensors, .pb, .json, .csv, WAV, PNG or JPEG"),
        };
        Ok(Contents::One(tensor.into()))
    }

    fn json(&self, text: &str, ports: &[Port]) -> Result<Contents> {
        let root = json::parse(text)?;
        let takes_map = |members: &json::Members<'_>| {
            sole(ports).is_some_and(|port| {
                matches!(port.fact().ty, Type::Map(..)) && members.0.iter().all(|(key, _)| key != port.name())
            })
        };
        let Some(members) = json::members(root).filter(|members| !takes_map(members)) else {
            return Ok(Contents::One(json::value(root, self.port_for_one(ports)?.fact())?));
        };
        let read = |(name, raw): (String, _)| {
            names::check_port(self.side.name(), &name, ports)?;
            let port = ports.iter().find(|port| port.name() == name).expect("the name was checked");
            let value =
                json::value(raw, port.fact()).with_context(|| format!("{} {name:?}", self.side.name()))?;
            Ok((name, value))
        };
        Ok(Contents::Named(members.0.into_iter().map(read).collect::<Result<_>>()?))
    }

    fn table(&self, text: &str, is_csv: bool, ports: &[Port], explain: &dyn Fn(String)) -> Result<Contents> {
        self.formats.met.table.set(true);
        Ok(match sole(ports) {
            Some(port) => Contents::One(self.formats.table.read(text, is_csv, port, explain)?),
            None => Contents::Named(self.formats.table.read_columns(text, ports)?),
        })
    }
}
