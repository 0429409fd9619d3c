use sardonyx::ir::onnx::proto::{Message, ModelProto};
use sardonyx::{BUILD, Model, ParseOptions, Program, Result, SaveOptions};

use crate::exercise::{options, run};
use crate::mutate::{model, wire, words};
use crate::seeds::{Seed, Sources, donor};
use crate::{Dice, Target};

/// An `.sdx` file is loaded and run, after its checksums and the name of its engine are put right, as a forger would.
pub const SDX: Target = Target { seeds, mutate, exercise };

/// The magic and the version.
const START: &[u8] = b"\x89SDX\r\n\x1a\n\x01\0\0\0";
const ENTRY_BYTES: usize = 20;

fn sections(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (count, table) = file.strip_prefix(START)?.split_first_chunk()?;
    let number = |bytes: &[u8]| usize::try_from(u64::from_le_bytes(*bytes.first_chunk()?)).ok();
    let section = |entry: &[u8]| Some(file.get(number(entry)?..)?.get(..number(&entry[8..])?)?.to_vec());
    table.chunks_exact(ENTRY_BYTES).take(u32::from_le_bytes(*count) as usize).map(section).collect()
}

fn sealed(sections: &[Vec<u8>]) -> Vec<u8> {
    let mut file = [START, &(sections.len() as u32).to_le_bytes()].concat();
    let mut offset = file.len() + sections.len() * ENTRY_BYTES + size_of::<u32>();
    for section in sections {
        file.extend([offset, section.len()].into_iter().flat_map(|size| (size as u64).to_le_bytes()));
        file.extend(crc32fast::hash(section).to_le_bytes());
        offset += section.len();
    }
    file.extend(crc32fast::hash(&file).to_le_bytes());
    [file, sections.concat()].concat()
}

/// Each build of the engine has its own digest, and reads only the caches that name it.
fn name_this_build(manifest: &mut [u8]) -> Option<()> {
    let release = BUILD.split_inclusive('(').next()?.as_bytes();
    let at = manifest.windows(BUILD.len()).position(|text| text.starts_with(release))?;
    manifest[at..][..BUILD.len()].copy_from_slice(BUILD.as_bytes());
    Some(())
}

fn seeds(sources: &Sources) -> Vec<Seed> {
    let save = |(number, (topic, model)): (usize, (String, Model))| {
        let how = SaveOptions::new().json(number.is_multiple_of(50));
        let how = if number.is_multiple_of(3) { how } else { how.compiled_for(&options()) };
        Some((topic, Program::from(model).to_bytes(&how).ok()?))
    };
    sources.text_models().chain(sources.some_onnx_models()).enumerate().filter_map(save).collect()
}

/// The position of the graph that would run: the last that computes something.
fn main_graph(sections: &[Vec<u8>]) -> Option<(usize, ModelProto)> {
    let models = sections
        .iter()
        .enumerate()
        .filter_map(|(at, bytes)| Some((at, ModelProto::decode(&bytes[..]).ok()?)));
    models.rev().find(|(_, model)| model.graph.as_ref().is_some_and(|graph| graph.node.len() > 1))
}

fn mutate(input: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let Some(mut parts) = sections(input) else {
        return words::mutate(input, input, dice).filter(|_| dice.one_in(2));
    };
    let at = if dice.one_in(3) { dice.pick(0..parts.len())? } else { main_graph(&parts)?.0 };
    let graph_donor = |topic: &str, dice: &mut Dice| Some(main_graph(&sections(&donor(topic, dice))?)?.1);
    parts[at] = match dice.below(10) {
        0 => return None,
        _ if parts[at].starts_with(b"{") => words::mutate(&parts[at], parts.last()?, dice)?,
        1..=3 => wire::mutate(&parts[at], &graph_donor("", dice)?.encode_to_vec(), dice)?,
        _ => model::mutate(&parts[at], graph_donor, dice)?,
    };
    Some(sealed(&parts))
}

fn exercise(input: &[u8]) -> Result<()> {
    let forged = sections(input).map(|mut parts| {
        parts.last_mut().and_then(|manifest| name_this_build(manifest));
        sealed(&parts)
    });
    run(&ParseOptions::new().load_bytes(forged.unwrap_or_else(|| input.to_vec()), &options())?, &[])
}
