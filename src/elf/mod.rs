//! ELF files: code, tables and symbols by address. The types of `object` and `goblin` stay inside.

mod build_id;
mod bytes;
mod dynamic;
mod exports;
mod file;
mod fingerprint;
mod go;
mod image;
mod links;
mod plt;
#[cfg(any(not(feature = "cli"), test))]
mod small_crc;
mod symbols;
mod truncation;

pub(crate) use build_id::BuildId;
pub(crate) use bytes::Bytes;
#[cfg(feature = "bundles")]
pub(crate) use bytes::Compression;
pub(crate) use file::{Endianness, File, Richness, endianness};
pub(crate) use fingerprint::{CodeLayout, Fingerprint, crc32};
pub(crate) use image::Image;
#[cfg(feature = "dwarf")]
pub(crate) use image::Unwind;
pub(crate) use symbols::{Symbol, is_marker};
#[cfg(feature = "recorder")]
pub(crate) use truncation::mapped_files;
pub(crate) use truncation::survive_truncation;
