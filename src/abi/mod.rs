//! A target's raw data: byte order, memory and registers.

mod order;
mod region;
mod registers;

pub use order::ByteOrder;
pub use region::Region;
pub use registers::Registers;
