//! ELF files: code, tables and symbols by address. The types of `object` and `goblin` stay inside.

mod build_id;
mod bytes;
mod dynamic;
mod exports;
mod file;
mod image;
mod plt;
mod symbols;

pub(crate) use build_id::BuildId;
pub(crate) use bytes::Bytes;
#[cfg(feature = "bundles")]
pub(crate) use bytes::Compression;
pub(crate) use file::{File, Richness};
pub(crate) use image::Image;
pub(crate) use symbols::{Symbol, is_marker};
