//! Constant right-hand matrices, packed once.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::arena::{Buffer, OutOfMemory};
use super::panels::{Panels, Piece};
use super::store::{self, PackedBytes, Record};
use super::{Format, MatrixBytes};
use crate::{Cpu, Isa};

/// Smaller matrices stay in the cache, so storing them narrow saves no traffic.
const MIN_NARROWED_VALUES: usize = 16 << 10;
/// The rows and columns that one task packs.
const CHUNK: usize = 256;

/// The right-hand side of [`gemm`](super::gemm), laid out for one instruction set.
///
/// Weights that are all exactly bfloat16 or half-precision values are kept in that format. Results have the
/// same bits as with `f32` storage.
pub struct PackedMatrix {
    buffer: Arc<Buffer>,
    isa: Isa,
    format: Format,
    shape: [usize; 2],
}

impl PackedMatrix {
    /// Packs `source` on all threads.
    pub fn pack(cpu: &Cpu, source: MatrixBytes) -> Result<Self, OutOfMemory> {
        Self::pack_side_by_side(cpu, &[source])
    }

    /// Packs the matrix whose columns are those of all `sources`, in order.
    ///
    /// # Panics
    /// If the sources differ in their number of rows.
    pub fn pack_side_by_side(cpu: &Cpu, sources: &[MatrixBytes]) -> Result<Self, OutOfMemory> {
        let rows = sources.first().map_or(0, |source| source.layout.rows);
        let mut columns = 0usize;
        let mut pieces = Vec::with_capacity(sources.len());
        for &source in sources {
            assert_eq!(source.layout.rows, rows, "matrices side by side need the same number of rows");
            pieces.push(Piece { first_column: columns, ..Piece::whole(source) });
            columns = columns.checked_add(source.layout.columns).expect("the columns can be counted");
        }
        Self::from_pieces(cpu, 1, [rows, columns], &pieces)
    }

    /// The number of rows, which is the depth of the product.
    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    /// The format in which the values are kept.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        self.buffer.len()
    }

    /// `count` matrices of zeros.
    pub(crate) fn zeroed(
        isa: Isa,
        format: Format,
        count: usize,
        shape: [usize; 2],
    ) -> Result<Self, OutOfMemory> {
        Ok(Self { buffer: Buffer::zeroed(byte_len(isa, format, count, shape))?.into(), isa, format, shape })
    }

    /// What `pack` makes of `pieces`, in one of `formats`, by way of the open [`Store`](super::Store).
    pub(crate) fn stored(
        isa: Isa,
        formats: &[Format],
        (count, shape): (usize, [usize; 2]),
        pieces: &[Piece],
        pack: &dyn Fn() -> Result<Self, OutOfMemory>,
    ) -> Result<Self, OutOfMemory> {
        let sources: Vec<_> = pieces.iter().map(|piece| piece.source.bytes.as_ptr().addr()).collect();
        let all = [count, shape[0], shape[1]];
        let fits = |record: &Record| {
            (record.shape, record.bytes.0.len()) == (all, byte_len(isa, record.format, count, shape))
                && formats.contains(&record.format)
                && sources.starts_with(&record.sources)
        };
        let (bytes, format) = match store::replayed(fits) {
            Some(record) => (record.bytes, record.format),
            None => pack().map(|packed| (PackedBytes(packed.buffer), packed.format))?,
        };
        Ok(Self { buffer: store::keep(Record { bytes, format, shape: all, sources }).0, isa, format, shape })
    }

    /// `count` matrices of one shape, made of pieces that lie within them and do not overlap.
    pub(crate) fn from_pieces(
        cpu: &Cpu,
        count: usize,
        shape: [usize; 2],
        pieces: &[Piece],
    ) -> Result<Self, OutOfMemory> {
        Self::stored(cpu.isa, &Format::ALL, (count, shape), pieces, &|| {
            Self::narrowest(cpu, count, shape, pieces)
        })
    }

    fn narrowest(cpu: &Cpu, count: usize, shape: [usize; 2], pieces: &[Piece]) -> Result<Self, OutOfMemory> {
        let worth_narrowing = shape[0].saturating_mul(shape[1]) >= MIN_NARROWED_VALUES;
        for format in [Format::Bf16, Format::F16] {
            if worth_narrowing && pieces.iter().all(|piece| samples_fit(&piece.source, format)) {
                let packed = Self::zeroed(cpu.isa, format, count, shape)?;
                if packed.fill(cpu, pieces) {
                    return Ok(packed);
                }
            }
        }
        Self::wide(cpu, count, shape, pieces)
    }

    /// Like [`from_pieces`](Self::from_pieces), in `F32`. Sources in that format may hold any 32 bits.
    pub(crate) fn from_words(
        cpu: &Cpu,
        count: usize,
        shape: [usize; 2],
        pieces: &[Piece],
    ) -> Result<Self, OutOfMemory> {
        Self::stored(cpu.isa, &[Format::F32], (count, shape), pieces, &|| {
            Self::wide(cpu, count, shape, pieces)
        })
    }

    fn wide(cpu: &Cpu, count: usize, shape: [usize; 2], pieces: &[Piece]) -> Result<Self, OutOfMemory> {
        let packed = Self::zeroed(cpu.isa, Format::F32, count, shape)?;
        packed.fill(cpu, pieces);
        Ok(packed)
    }

    /// All values of matrices that are new, and stored as `f32`.
    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(Arc::get_mut(&mut self.buffer).expect("the matrix is new").bytes_mut())
    }

    /// One of the matrices; panics if they were packed for another instruction set.
    pub(crate) fn panels(&self, isa: Isa, matrix: usize) -> Panels<'_> {
        assert_eq!(isa, self.isa, "the weights were packed for another instruction set");
        let layout = Panels::layout(isa, self.format, self.rows(), self.columns());
        layout.placed_at(self.buffer.as_ptr().wrapping_add(matrix * layout.len() * self.format.size()))
    }

    /// Returns whether the format held every value, and gives up early if not.
    fn fill(&self, cpu: &Cpu, pieces: &[Piece]) -> bool {
        let mut chunks = Vec::new();
        for piece in pieces {
            let (rows, columns) = (piece.source.layout.rows, piece.source.layout.columns);
            for column in (0..columns).step_by(CHUNK) {
                for row in (0..rows).step_by(CHUNK) {
                    chunks.push((piece, row..rows.min(row + CHUNK), column..columns.min(column + CHUNK)));
                }
            }
        }
        let exact = AtomicBool::new(true);
        cpu.pool.for_each_range(chunks.len(), self.bytes() / chunks.len().max(1), &|range| {
            for (piece, rows, columns) in chunks[range].iter().take_while(|_| exact.load(Ordering::Relaxed)) {
                let target = self.panels(cpu.isa, piece.matrix);
                // SAFETY: the chunks partition pieces that lie within the matrices and do not overlap.
                if !unsafe { piece.pack(cpu.isa, rows.clone(), columns.clone(), target) } {
                    exact.store(false, Ordering::Relaxed);
                }
            }
        });
        exact.into_inner()
    }
}

fn byte_len(isa: Isa, format: Format, count: usize, [rows, columns]: [usize; 2]) -> usize {
    Panels::layout(isa, format, rows, columns).len().saturating_mul(count).saturating_mul(format.size())
}

/// A look at a few values, which spares ordinary `f32` weights an attempt at narrowing.
fn samples_fit(source: &MatrixBytes, format: Format) -> bool {
    let (rows, columns) = (source.layout.rows, source.layout.columns);
    rows == 0 || columns == 0 || (0..16).all(|i| format.holds(source.get(i * 5 % rows, i * 3 % columns)))
}

impl fmt::Debug for PackedMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedMatrix({}x{}, {:?}, {})", self.rows(), self.columns(), self.format, self.isa)
    }
}
