//! Finding files and naming addresses, on programs that are built here and recordings that are made up.

mod build_trees;
mod changes;
mod debug_files;
mod debuginfod;
mod doctor;
mod events;
mod fixture;
mod go;
mod kernel;
mod outputs;
mod programs;
mod recording;
mod roots;
mod several;
