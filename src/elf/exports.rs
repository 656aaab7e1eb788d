//! Finds a dynamic symbol by its name, through the hash table that the dynamic linker uses.

use object::elf;

use super::dynamic::Dynamic;
use super::file::{File, RawSymbol};

/// The words before the buckets of `DT_HASH`, and before the Bloom filter of `DT_GNU_HASH`.
const SYSV_HEADER: u64 = 2;
const GNU_HEADER: u64 = 4;

/// A hash table, as 32-bit words from an offset in the file.
#[derive(Clone, Copy)]
struct HashTable<'a> {
    file: &'a File,
    offset: u64,
}

impl HashTable<'_> {
    fn word(self, index: u64) -> Option<u64> {
        let offset = usize::try_from(self.offset.checked_add(index.checked_mul(4)?)?).ok()?;
        self.file.order.u32(&self.file.bytes, offset).map(u64::from)
    }

    fn bucket_count(self) -> Option<u64> {
        self.word(0).filter(|&count| count != 0)
    }

    fn gnu_buckets(self) -> Option<u64> {
        Some(GNU_HEADER + self.word(2)? * self.file.word_size() as u64 / 4)
    }

    /// The symbols of a GNU table's bucket lie in a row. The last one's hash has bit 0 set.
    fn next_in_gnu_chain(self, symbol: u64) -> Option<u64> {
        let hash = self.word(self.gnu_buckets()? + self.bucket_count()? + symbol.checked_sub(self.word(1)?)?)?;
        (hash & 1 == 0).then_some(symbol + 1)
    }
}

/// The length of the symbol table, which only a hash table implies.
pub(super) fn count_symbols(file: &File, sysv: Option<u64>, gnu: Option<u64>) -> Option<u64> {
    if let Some(offset) = sysv {
        return HashTable { file, offset }.word(1);
    }
    let table = HashTable { file, offset: gnu? };
    let (buckets, first_hashed) = (table.gnu_buckets()?, table.word(1)?);
    let highest = (0..table.word(0)?).try_fold(0, |highest, index| Some(table.word(buckets + index)?.max(highest)))?;
    if highest < first_hashed {
        return Some(first_hashed);
    }
    Some(std::iter::successors(Some(highest), |&symbol| table.next_in_gnu_chain(symbol)).last()? + 1)
}

/// Each version of the function or ifunc `name` that the file defines.
pub(super) fn definitions(file: &File, dynamic: &Dynamic, name: &[u8]) -> impl Iterator<Item = RawSymbol> {
    let (sysv, gnu) = dynamic.hash_tables();
    let (sysv, gnu) = (sysv.map(|offset| HashTable { file, offset }), gnu.map(|offset| HashTable { file, offset }));
    let first = match (gnu, sysv) {
        (Some(table), _) => (table.gnu_buckets().zip(table.bucket_count()))
            .and_then(|(buckets, count)| table.word(buckets + u64::from(elf::gnu_hash(name)) % count)),
        (None, Some(table)) => {
            table.bucket_count().and_then(|count| table.word(SYSV_HEADER + u64::from(elf::hash(name)) % count))
        }
        // With only a table of mips' own, every symbol is tried.
        (None, None) => Some(1),
    };
    let next = move |&symbol: &u64| match (gnu, sysv) {
        (Some(table), _) => table.next_in_gnu_chain(symbol),
        (None, Some(table)) => table.word(SYSV_HEADER + table.bucket_count()? + symbol),
        (None, None) => Some(symbol + 1),
    };
    // A damaged chain may be a cycle.
    let chain = std::iter::successors(first, next).take_while(|&symbol| symbol != 0).take(dynamic.symbol_count);
    chain.filter_map(|index| dynamic.symbol(file, index.try_into().ok()?)).filter(move |symbol| {
        matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC)
            && symbol.section != elf::SHN_UNDEF
            && dynamic.is_string(file, symbol.name, name)
    })
}
