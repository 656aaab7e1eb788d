//! A sampled function's code in its file: where it lies, its instructions, and the lines that it comes from.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::objdump::{self, Disassembled, Excerpt};
use crate::descriptor::{Code, Flow};
use crate::elf::Image;
use crate::output::annotate::assembly::{Instruction, Onward, Source};
use crate::output::annotate::source::Extent;
use crate::summary::annotation::{Cost, Instance};
use crate::summary::shorten::{cut, fold};
use crate::summary::{Summary, Symbol};
use crate::symbols::{ObjectId, Objects, readable};
use crate::text::printable;

/// Where no symbol says where a function ends, this many bytes are shown after its last sample.
const BYTES_AFTER_LAST_SAMPLE: u64 = 48;
const LARGEST_FUNCTION: u64 = 4 << 20;
const NAME_WIDTH: usize = 60;

pub(super) struct FunctionCode {
    object: ObjectId,
    image: Arc<Image>,
    addresses: Range<u64>,
    /// The bit of an address that selects the function's instruction set.
    mode: u64,
}

impl FunctionCode {
    pub(super) fn of(instance: &Instance, summary: &Summary, objects: &mut Objects) -> io::Result<Self> {
        let (symbol, file) = (&summary.function(instance.symbol).symbol, summary.file_of(instance.symbol));
        let Some((object, image)) = file.object.and_then(|object| Some((object, objects.image(object)?))) else {
            let path = &file.path;
            return Err(io::Error::other(format!(
                "no file holds the code of {path}. Pass --symfs with the program, or -k with the kernel's vmlinux"
            )));
        };
        let unknown = || io::Error::other("it is not known where the function starts");
        let (addresses, mode) = bounds(&image, symbol, instance).ok_or_else(unknown)?;
        if addresses.end - addresses.start > LARGEST_FUNCTION {
            return Err(io::Error::other(format!("it has over {} MiB of code, the limit", LARGEST_FUNCTION >> 20)));
        }
        Ok(FunctionCode { object, image, addresses, mode })
    }

    /// The lines of the function's own source, in the file in which it starts.
    pub(super) fn extent(&self, name: &str, objects: &mut Objects) -> Option<Extent> {
        let offsets = self.addresses.clone().step_by(2).filter_map(|address| self.image.offset_of_address(address));
        let mut lines = offsets.filter_map(|offset| objects.source(self.object, offset).pop()?.line);
        let (path, first) = lines.next()?;
        // A line above the first instruction's belongs to a macro, or to code that was merged with another function's.
        let last = lines.filter(|(other, _)| *other == path).map(|(_, number)| number).fold(first, u32::max);
        Some(Extent { name: name.into(), path: printable(&*path), lines: first..=last })
    }

    pub(super) fn instructions(
        &self,
        instance: &Instance,
        objects: &mut Objects,
        objdump: Option<&Path>,
    ) -> io::Result<Vec<Instruction>> {
        let at_address = |(&offset, &cost): (&u64, &Cost)| Some((self.image.address_of_offset(offset)?, cost));
        let costs: Vec<_> = instance.offsets.iter().filter_map(at_address).collect();
        let sampled: Vec<_> =
            costs.iter().filter(|(_, cost)| cost.own.samples > 0).map(|&(address, _)| address).collect();
        let excerpt = Excerpt { image: &self.image, addresses: self.addresses.clone(), mode: self.mode };
        let disassembled = objdump::disassemble(&excerpt, &sampled, objdump)?;
        let mut code: Vec<_> = disassembled.into_iter().map(|line| self.describe(line, objects)).collect();
        for (address, cost) in costs {
            let is_start = code.binary_search_by_key(&address, |instruction| instruction.address).is_ok();
            let address = if is_start { address } else { self.start_of_call(address).unwrap_or(address) };
            let following = code.partition_point(|instruction| instruction.address <= address);
            code[following.saturating_sub(1)].cost.add(cost);
        }
        Ok(code)
    }

    /// A call's `last_byte` may lie in its delay slot, which is an instruction of its own.
    fn start_of_call(&self, last_byte: u64) -> Option<u64> {
        let target = self.image.target()?;
        let code = Code { target, region: self.image.code_at(last_byte)? };
        Some(target.arch.code_address(code.call_before((last_byte + 1) | self.mode)?.0))
    }

    fn describe(&self, Disassembled { address, mut text, target }: Disassembled, objects: &mut Objects) -> Instruction {
        let target = target.map(|target| target & !self.mode);
        let callee = target.filter(|target| !self.addresses.contains(target) || *target == self.addresses.start);
        if let Some(symbol) = callee.and_then(|callee| self.image.symbol_at(callee)) {
            let name = short(&printable(&*readable(symbol.name)));
            text += &format!(" <{name}{}>", if symbol.is_plt { "@plt" } else { "" });
        }
        let levels = self.image.offset_of_address(address).map(|offset| objects.source(self.object, offset));
        let source = levels.into_iter().flatten().next().and_then(|innermost| {
            let (path, number) = innermost.line?;
            let inlined = innermost.inlined.map(|name| short(&printable(&*name)));
            Some(Source { path: printable(&*path), number, inlined })
        });
        Instruction { address, text, target, onward: self.onward(address), cost: Cost::default(), source }
    }

    fn onward(&self, address: u64) -> Onward {
        let code = self.image.target().zip(self.image.code_at(address)).map(|(target, region)| Code { target, region });
        let Some(insn) = code.and_then(|code| code.decode(address | self.mode)) else { return Onward::Next };
        match insn.flow {
            Flow::Indirect | Flow::Table(_) | Flow::JumpArray { .. } => Onward::Anywhere,
            Flow::Jump(_) | Flow::Return(_) | Flow::TailCall | Flow::Trap if insn.skip == 0 => Onward::Nowhere,
            _ => Onward::Next,
        }
    }
}

fn short(name: &str) -> String {
    cut(&fold(name, 0, false), NAME_WIDTH)
}

/// The function's addresses and its mode bit.
fn bounds(image: &Image, symbol: &Symbol, instance: &Instance) -> Option<(Range<u64>, u64)> {
    let start = image.address_of_offset(symbol.start?)?;
    let listed = image.symbol_at(start).filter(|listed| listed.start == start);
    let guessed_mode = || {
        let target = image.target()?;
        Some((target.arch.guess_mode)(&Code { target, region: image.code_at(start)? }, start))
    };
    let mode = listed.map(|listed| listed.mode.into()).or_else(guessed_mode).unwrap_or(0);
    let end = match listed.filter(|listed| listed.size > 0) {
        Some(listed) => start.checked_add(listed.size)?,
        None => {
            let last_sample = image.address_of_offset(*instance.offsets.last_key_value()?.0)?;
            last_sample.max(start).checked_add(BYTES_AFTER_LAST_SAMPLE)?.next_multiple_of(4)
        }
    };
    Some((start..end, mode))
}
