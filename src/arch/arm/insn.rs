use crate::code::{Code, Insn};
pub fn decode(_: &Code<'_>, _: u64) -> Option<Insn> {
    None
}
pub fn got_slot(_: &Code<'_>, _: u64) -> Option<u64> {
    None
}
pub fn guess_mode(_: &Code<'_>, _: u64) -> u64 {
    0
}
