//! Changing a linked ELF library without moving anything that is in it.

use anyhow::{Context, Result, anyhow, ensure};
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, Pod, U32, U64, pod};

/// The largest page of any processor that we run on.
const PAGE: u64 = 64 << 10;

pub(super) struct Elf {
    bytes: Vec<u8>,
    header: FileHeader64<LE>,
    segments: Vec<ProgramHeader64<LE>>,
    sections: Vec<SectionHeader64<LE>>,
    section_names: Vec<u8>,
}

/// A segment whose contents go between the library's [bytes](Elf::bytes) and the trailer.
pub(super) struct Appended {
    pub(super) address: u64,
    pub(super) trailer: Vec<u8>,
}

fn string(table: &[u8], offset: U32<LE>) -> &[u8] {
    table
        .get(offset.get(LE) as usize..)
        .and_then(|rest| rest.split(|&byte| byte == 0).next())
        .unwrap_or_default()
}

fn items<T: Pod>(bytes: &mut [u8]) -> Result<&mut [T]> {
    pod::slice_from_all_bytes_mut(bytes).map_err(|()| anyhow!("a table of the library is cut short"))
}

impl Elf {
    pub(super) fn parse(bytes: Vec<u8>) -> Result<Self> {
        let header = FileHeader64::<LE>::parse(&*bytes).ok().filter(|header| header.is_little_endian());
        let header = *header.context("it is not a library for 64-bit, little-endian Linux")?;
        let segments = header.program_headers(LE, &*bytes)?.to_vec();
        let sections = header.section_headers(LE, &*bytes)?.to_vec();
        let names =
            *sections.get(usize::from(header.e_shstrndx.get(LE))).context("it has no table of sections")?;
        let mut elf = Self { bytes, header, segments, sections, section_names: Vec::new() };
        elf.section_names = elf.contents(&names)?.to_vec();
        Ok(elf)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn contents(&mut self, section: &SectionHeader64<LE>) -> Result<&mut [u8]> {
        let (start, len) = (section.sh_offset.get(LE) as usize, section.sh_size.get(LE) as usize);
        self.bytes.get_mut(start..start.saturating_add(len)).context("the library is cut short")
    }

    /// The address and the contents of a section.
    pub(super) fn section(&mut self, name: &str) -> Result<(u64, &mut [u8])> {
        let found = self
            .sections
            .iter()
            .find(|section| string(&self.section_names, section.sh_name) == name.as_bytes());
        let section = *found.with_context(|| format!("the library has no section {name}"))?;
        Ok((section.sh_addr.get(LE), self.contents(&section)?))
    }

    pub(super) fn remove_soname(&mut self) -> Result<()> {
        let entries = items::<Dyn64<LE>>(self.section(".dynamic")?.1)?;
        if let Some(position) = entries.iter().position(|entry| entry.d_tag.get(LE) == elf::DT_SONAME) {
            // The entry that ends the table is then there twice.
            entries.copy_within(position + 1.., position);
        }
        Ok(())
    }

    /// Gives the exported symbol that starts with `prefix` another ending, which must be no longer than its own.
    pub(super) fn complete_symbol(&mut self, prefix: &str, ending: &str) -> Result<()> {
        let symbols = items::<Sym64<LE>>(self.section(".dynsym")?.1)?.to_vec();
        let names = self.section(".dynstr")?.1;
        let symbol =
            symbols.iter().find(|symbol| string(names, symbol.st_name).starts_with(prefix.as_bytes()));
        let name = symbol.with_context(|| format!("the library exports no {prefix}"))?.st_name;
        let room = string(names, name).len() - prefix.len();
        ensure!(ending.len() <= room, "it has {} characters, and a library's may have {room}", ending.len());
        let old = &mut names[name.get(LE) as usize + prefix.len()..][..room];
        old.fill(0);
        old[..ending.len()].copy_from_slice(ending.as_bytes());
        let hashes: Vec<_> =
            symbols.iter().map(|symbol| elf::gnu_hash(string(names, symbol.st_name))).collect();
        self.rehash(&hashes)
    }

    /// Rewrites the hash table with one bucket, since more would need the symbols in another order.
    fn rehash(&mut self, hashes: &[u32]) -> Result<()> {
        let table = items::<U32<LE>>(self.section(".gnu.hash")?.1)?;
        let first = table.get(1).context("the library's hash table is empty")?.get(LE);
        // The sizes, a Bloom filter that lets all through, the bucket, and its chain, whose end has the lowest bit set.
        let mut words = vec![1, first, 1, 0, u32::MAX, u32::MAX, first];
        let chain = hashes.iter().enumerate().skip(first as usize);
        words.extend(chain.map(|(index, hash)| hash & !1 | u32::from(index + 1 == hashes.len())));
        ensure!(words.len() <= table.len(), "the library's hash table is cut short");
        words.resize(table.len(), 0);
        table.iter_mut().zip(words).for_each(|(entry, word)| entry.set(LE, word));
        Ok(())
    }

    /// Declares a read-only segment after all the others, and a section over it so that `strip` keeps it.
    pub(super) fn append_segment(&mut self, name: &str, len: u64) -> Result<Appended> {
        let ends = self.segments.iter().map(|segment| segment.p_vaddr.get(LE) + segment.p_memsz.get(LE));
        let address = ends.max().unwrap_or(0).next_multiple_of(PAGE);
        let offset = (self.bytes.len() as u64).next_multiple_of(PAGE);
        self.bytes.resize(offset as usize, 0);
        let (word, long) = (|value| U32::new(LE, value), |value| U64::new(LE, value));

        // The table of segments cannot grow, so a note, which loading does not need, gives up its entry.
        let note = self.segments.iter().rposition(|segment| segment.p_type.get(LE) == elf::PT_NOTE);
        self.segments.remove(note.context("the runtime library was linked without a build id")?);
        let last = self.segments.iter().rposition(|segment| segment.p_type.get(LE) == elf::PT_LOAD);
        let segment = ProgramHeader64 {
            p_type: word(elf::PT_LOAD),
            p_flags: word(elf::PF_R),
            p_offset: long(offset),
            p_vaddr: long(address),
            p_paddr: long(address),
            p_filesz: long(len),
            p_memsz: long(len),
            p_align: long(PAGE),
        };
        self.segments.insert(last.map_or(0, |last| last + 1), segment);

        self.sections.push(SectionHeader64 {
            sh_name: word(self.section_names.len() as u32),
            sh_type: word(elf::SHT_PROGBITS),
            sh_flags: long(elf::SHF_ALLOC.into()),
            sh_addr: long(address),
            sh_offset: long(offset),
            sh_size: long(len),
            sh_link: word(0),
            sh_info: word(0),
            sh_addralign: long(PAGE),
            sh_entsize: long(0),
        });
        self.section_names.extend(name.bytes().chain([0]));
        Ok(Appended { address, trailer: self.move_tables(offset + len) })
    }

    /// Updates the headers for section tables at `offset`, and returns those tables.
    fn move_tables(&mut self, offset: u64) -> Vec<u8> {
        let names = &mut self.sections[usize::from(self.header.e_shstrndx.get(LE))];
        names.sh_offset.set(LE, offset);
        names.sh_size.set(LE, self.section_names.len() as u64);
        let table = (offset + self.section_names.len() as u64).next_multiple_of(8);
        self.header.e_shoff.set(LE, table);
        self.header.e_shnum.set(LE, self.sections.len() as u16);
        let segments = (self.header.e_phoff.get(LE) as usize, pod::bytes_of_slice(&self.segments));
        for (start, bytes) in [(0, pod::bytes_of(&self.header)), segments] {
            self.bytes[start..][..bytes.len()].copy_from_slice(bytes);
        }
        let mut trailer = self.section_names.clone();
        trailer.resize((table - offset) as usize, 0);
        trailer.extend(pod::bytes_of_slice(&self.sections));
        trailer
    }
}
