//! A frame-pointer-first call stack walker for riscv, arm64, mips, arm, powerpc and x86.
//!
//! A [`Walker`] takes a thread's [`Registers`], its stack bytes and the [`Program`] it runs. It reports each
//! [`Frame`] with its [`Origin`], and ends with a [`Stop`] reason. The [`Target`] is chosen at run time.
//! With default features off the crate is `no_std`, and a walk allocates nothing.

#![cfg_attr(not(any(feature = "std", test)), no_std)]
// Assembly for mips is not stable yet.
#![cfg_attr(all(feature = "live", any(target_arch = "mips", target_arch = "mips64")), feature(asm_experimental_arch))]
// Descriptors and readers hold facts for features that a small build leaves out. The full build finds dead code.
#![cfg_attr(not(feature = "full"), allow(dead_code, unused_imports))]
#![warn(missing_docs)]

mod abi;
mod arch;
mod code;
mod config;
mod descriptor;
mod embed;
mod walk;

#[cfg(feature = "capi")]
mod capi;
#[cfg(feature = "live")]
mod eh_frame_hdr;
#[cfg(all(feature = "execinfo", target_os = "linux"))]
mod execinfo;
#[cfg(all(feature = "live", unix))]
pub mod live;
#[cfg(feature = "live")]
mod maps;
#[cfg(all(any(feature = "capi", feature = "execinfo"), not(any(feature = "std", test))))]
mod panic_handler;

#[cfg(feature = "std")]
mod binary;
#[cfg(feature = "std")]
mod chain;
#[cfg(feature = "std")]
mod coredump;
#[cfg(feature = "std")]
mod destination;
#[cfg(feature = "doctor")]
mod doctor;
#[cfg(feature = "std")]
mod dump;
#[cfg(feature = "std")]
mod elf;
#[cfg(feature = "std")]
mod location;
#[cfg(feature = "std")]
mod ordered_map;
#[cfg(feature = "cli")]
mod output;
#[cfg(feature = "std")]
mod perf;
#[cfg(feature = "std")]
mod profile;
#[cfg(all(feature = "recorder", target_os = "linux"))]
mod record;
#[cfg(feature = "std")]
mod store;
#[cfg(feature = "cli")]
mod summary;
#[cfg(feature = "std")]
mod symbols;
#[cfg(feature = "dwarf")]
mod tables;
#[cfg(feature = "std")]
mod task;
#[cfg(feature = "std")]
mod text;
#[cfg(feature = "std")]
mod unwind;

#[cfg(feature = "command-line")]
#[doc(hidden)]
pub mod cli;

#[cfg(all(any(fuzzing, test), feature = "dwarf"))]
#[doc(hidden)]
pub mod fuzzing;

pub use abi::{ByteOrder, Region, Registers};
pub use code::Function;
pub use descriptor::Target;
pub use embed::{Program, Walker};
pub use walk::{Frame, Origin, ReturnAddress, Stop};
