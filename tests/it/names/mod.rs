//! Finding files and naming addresses, on programs that are built here and recordings that are made up.

mod doctor;
mod fixture;
mod kernel;
mod places;
mod programs;
mod recording;
