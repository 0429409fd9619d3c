//! Mutations of any protobuf message, a field at a time. They need no schema, and so reach every field.

use prost::encoding::{decode_varint, encode_varint};

use crate::Dice;

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;
const MOST_DEPTH: usize = 16;

#[derive(Clone)]
struct Field {
    /// The number and the wire type.
    key: u64,
    bytes: Vec<u8>,
}

fn fields(mut rest: &[u8]) -> Option<Vec<Field>> {
    let mut found = Vec::new();
    while !rest.is_empty() {
        let key = decode_varint(&mut rest).ok().filter(|key| (1..32).contains(&(key >> 3)))?;
        let length = match key & 7 {
            VARINT => rest.iter().position(|byte| *byte < 0x80)? + 1,
            DELIMITED => decode_varint(&mut rest).ok()?.try_into().ok()?,
            1 => 8,
            5 => 4,
            _ => return None,
        };
        found.push(Field { key, bytes: rest.split_off(..length)?.to_vec() });
    }
    Some(found)
}

fn encode(fields: &[Field]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        encode_varint(field.key, &mut bytes);
        if field.key & 7 == DELIMITED {
            encode_varint(field.bytes.len() as u64, &mut bytes);
        }
        bytes.extend(&field.bytes);
    }
    bytes
}

fn varint(value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(value as u64, &mut bytes);
    bytes
}

/// `donor` is another message of the same type.
pub(crate) fn mutate(message: &[u8], donor: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let kin = [message, donor].into_iter().filter_map(fields).flatten().collect();
    mutate_within(message, kin, 0, dice)
}

/// `kin` are the fields of all messages that the same field numbers lead to.
fn mutate_within(message: &[u8], kin: Vec<Field>, depth: usize, dice: &mut Dice) -> Option<Vec<u8>> {
    let mut ours = fields(message).filter(|ours| !ours.is_empty() && depth < MOST_DEPTH)?;
    // Of two fields the longer has more in it.
    let at = [0; 2].map(|_| dice.below(ours.len()));
    let at = if dice.one_in(2) { at[0] } else { at.into_iter().max_by_key(|&at| ours[at].bytes.len())? };
    let key = ours[at].key;
    let namesakes = || kin.iter().filter(|field| field.key == key);
    if key & 7 == DELIMITED && !dice.one_in(6) {
        let inner_kin = namesakes().filter_map(|field| fields(&field.bytes)).flatten().collect();
        if let Some(bytes) = mutate_within(&ours[at].bytes, inner_kin, depth + 1, dice) {
            ours[at].bytes = bytes;
            return Some(encode(&ours));
        }
    }
    match dice.below(12) {
        0 => drop(ours.remove(at)),
        1 => ours.insert(at, ours[at].clone()),
        2 => ours.insert(at, dice.pick(&kin)?.clone()),
        3 => ours.push(Field { key: (1 + dice.below(24) as u64) << 3, bytes: varint(dice.integer(0)) }),
        4 => ours[at].key = (1 + dice.below(24) as u64) << 3 | key & 7,
        5..=7 => ours[at] = dice.pick(namesakes())?.clone(),
        _ if key & 7 == VARINT => {
            let old = decode_varint(&mut &ours[at].bytes[..]).ok()?;
            ours[at].bytes = varint(dice.integer(old as i64));
        }
        _ => change_number(&mut ours[at], dice)?,
    }
    Some(encode(&ours))
}

/// Takes the bytes for packed varints, or for numbers of a fixed width.
fn change_number(Field { key, bytes }: &mut Field, dice: &mut Dice) -> Option<()> {
    if *key & 7 == DELIMITED && (!bytes.len().is_multiple_of(4) || dice.one_in(3)) {
        let mut numbers: Vec<_> = bytes.split_inclusive(|byte| *byte < 0x80).map(Vec::from).collect();
        dice.vary(&mut numbers, |dice, _| varint(dice.integer(0)));
        *bytes = numbers.concat();
        return Some(());
    }
    let number = dice.integer(0);
    let new = match dice.below(5) {
        0 => (dice.real() as f32).to_le_bytes().to_vec(),
        1 if bytes.len().is_multiple_of(8) => number.to_le_bytes().to_vec(),
        _ => (number.clamp(i32::MIN.into(), i32::MAX.into()) as i32).to_le_bytes().to_vec(),
    };
    dice.pick(bytes.chunks_exact_mut(new.len()))?.copy_from_slice(&new);
    Some(())
}
