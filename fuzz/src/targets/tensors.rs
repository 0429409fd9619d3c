use std::fs;
use std::sync::LazyLock;

use sardonyx::ir::Graph;
use sardonyx::{Model, Port, Program, Result};

use crate::mutate::{wire, words};
use crate::seeds::{Seed, Sources, donor};
use crate::{Dice, Target};

/// A file of tensors is read as the command line reads it. The input's first byte chooses the end of the file's name,
/// and its second the model's inputs.
pub const TENSORS: Target = Target { seeds, mutate, exercise };

const ENDINGS: [&str; 8] = ["npy", "npz", "safetensors", "pb", "json", "csv", "wav", ""];
const PARAMETERS: [&str; 14] = [
    "%x: f32[n, 3]",
    "%x: f16",
    "%x: f64[1, 2, n]",
    "%x: i16[n, 2]",
    "%x: u64[n]",
    "%x: i4[a, b, 1, 0]",
    "%x: bool[]",
    "%x: string[n, 1]",
    "%x: string[n, m]",
    "%x: f32[n, 1], %y: i64[n], %z: string[n]",
    "%x: sequence<f32>",
    "%x: optional<sequence<i64>>",
    "%x: map<string, f32>",
    "%x: sequence<map<i64, f32>>",
];

static PORTS: LazyLock<[Vec<Port>; PARAMETERS.len()]> = LazyLock::new(|| {
    let graph = |parameters| Graph::parse(&format!("graph({parameters}) {{ return %x }}")).unwrap();
    PARAMETERS.map(|parameters| Program::from(Model::new(graph(parameters))).main().parameters())
});

fn seeds(sources: &Sources) -> Vec<Seed> {
    let with_each_model = |(topic, bytes): Seed| {
        let ending = ENDINGS.iter().position(|ending| *ending == topic).unwrap() as u8;
        (0..PARAMETERS.len() as u8).map(move |model| (topic.clone(), [&[ending, model], &bytes[..]].concat()))
    };
    sources.files("tensors").into_iter().flat_map(with_each_model).collect()
}

fn mutate(input: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let (choices, file) = input.split_at_checked(2)?;
    let ending = ENDINGS[usize::from(choices[0]) % ENDINGS.len()];
    let other = donor(ending, dice).split_off(2);
    // A header of text follows its length.
    let with_header = |start: usize, width: usize, dice: &mut Dice| {
        let (before, rest) = file.split_at_checked(start + width)?;
        let length = before[start..].iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
        let (header, data) = rest.split_at_checked(length)?;
        let header = words::mutate(header, other.get(start + width..)?, dice)?;
        let data = if dice.one_in(4) { &[] } else { data };
        Some([&before[..start], &(header.len() as u64).to_le_bytes()[..width], &header, data].concat())
    };
    let file = match ending {
        _ if dice.one_in(3) => return None,
        "npy" => with_header(8, 2, dice)?,
        "safetensors" => with_header(0, 8, dice)?,
        "pb" => wire::mutate(file, &other, dice)?,
        "npz" | "wav" => return None,
        _ => words::mutate(file, &other, dice)?,
    };
    Some([choices, &file].concat())
}

fn exercise(input: &[u8]) -> Result<()> {
    let [ending, model, bytes @ ..] = input else { return Ok(()) };
    let suffix = format!(".{}", ENDINGS[usize::from(*ending) % ENDINGS.len()]);
    let file = tempfile::Builder::new().suffix(&suffix).tempfile().unwrap();
    fs::write(&file, bytes).unwrap();
    let values = sardonyx_cli::read_inputs(file.path(), &PORTS[usize::from(*model) % PORTS.len()]);
    values.map(drop).map_err(|error| sardonyx::ir::error!("{error:#}"))
}
