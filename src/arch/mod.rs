//! The architectures. Each folder exports static descriptors, and [`ARCHITECTURES`] registers them.

mod arm;
mod arm64;
mod descriptor;
mod linking;
mod mips;
mod remedy;
mod riscv;
mod target;
mod x86_64;

pub(crate) use descriptor::{Arch, KernelChain, Record, SignalFrame, WithoutPc};
pub(crate) use linking::{ImplicitGot, Linking};
pub(crate) use remedy::Remedy;
pub use target::Target;

static ARCHITECTURES: &[&Arch] =
    &[&riscv::RISCV64, &riscv::RISCV32, &arm64::ARM64, &mips::O32, &mips::N64, &mips::N32, &arm::ARM, &x86_64::X86_64];
