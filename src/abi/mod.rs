//! A target's raw data: byte order, memory and registers.

mod order;
mod pc;
mod region;
mod registers;

pub use order::ByteOrder;
pub(crate) use order::load_word;
pub(crate) use pc::Pc;
pub use region::Region;
pub use registers::Registers;
