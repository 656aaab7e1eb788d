//! `perf record -z`: the payloads of a file's COMPRESSED records form one zstd frame, flushed but never finished.

use std::collections::VecDeque;
use std::io::{self, Read};

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// What `perf record -z22` asks for.
const MAX_WINDOW: u64 = 128 << 20;
/// An idle loop with the largest stack dumps shrinks about 3000 times; only a bomb comes near the format's 32768.
const MAX_RATIO: u64 = 8192;
const FREE_OF_RATIO: u64 = 64 << 20;

const BLOCK_HEADER_SIZE: usize = 3;
const CHECKSUM_SIZE: usize = 4;
/// An empty last block and room for a checksum, which isn't compared.
const END_OF_FRAME: [u8; BLOCK_HEADER_SIZE + CHECKSUM_SIZE] = [1, 0, 0, 0, 0, 0, 0];

struct ZstdFrame {
    window: u64,
    has_checksum: bool,
    /// `Inflater::produced` when it began.
    start: u64,
}

/// Takes payloads and reads as the records inside them. A read of 0 bytes asks for more payloads.
#[derive(Default)]
pub(super) struct Inflater {
    decoder: FrameDecoder,
    frame: Option<ZstdFrame>,
    input: VecDeque<u8>,
    consumed: u64,
    produced: u64,
    /// The ends of rounds, as positions in the input and in the output.
    rounds_in: VecDeque<u64>,
    rounds_out: VecDeque<u64>,
    closed: bool,
    /// Told only when the output from before it has been read.
    fault: Option<String>,
}

impl Inflater {
    pub(super) fn push(&mut self, payload: &[u8]) {
        self.input.extend(payload);
    }

    /// A round ends after the payloads so far. The decoder holds a window of output back, so it takes effect later.
    pub(super) fn end_round(&mut self) {
        let position = self.consumed + self.input.len() as u64;
        if self.rounds_in.back() != Some(&position) {
            self.rounds_in.push_back(position);
        }
    }

    /// Takes the end of a round that lies at or before this output position.
    pub(super) fn take_round(&mut self, position: u64) -> bool {
        self.rounds_out.pop_front_if(|end| *end <= position).is_some()
    }

    /// No payload will follow.
    pub(super) fn close(&mut self) {
        self.closed = true;
    }

    /// Called when all that the decoder will part with has been read, so that it holds exactly one window. Before its
    /// first output it holds an unknown amount; a round is then merged with the next, which is always safe.
    fn locate_rounds(&mut self) {
        while self.rounds_in.pop_front_if(|end| *end <= self.consumed).is_some() {
            match &self.frame {
                None => self.rounds_out.push_back(self.produced),
                Some(frame) if self.produced > frame.start => self.rounds_out.push_back(self.produced + frame.window),
                Some(_) => {}
            }
        }
    }

    /// Decodes a frame's header or one block. Gives false if the input doesn't hold all of it.
    fn advance(&mut self) -> Result<bool, String> {
        let before = self.input.len();
        let byte = |index: usize| self.input.get(index).copied().unwrap_or(0);
        if let Some(frame) = &self.frame {
            let header = u32::from_le_bytes([byte(0), byte(1), byte(2), 0]);
            let (is_last, is_run) = (header & 1 != 0, header >> 1 & 3 == 1);
            let size = if is_run { 1 } else { header as usize >> 3 };
            if before < BLOCK_HEADER_SIZE + size + if is_last && frame.has_checksum { CHECKSUM_SIZE } else { 0 } {
                return Ok(false);
            }
            let one = BlockDecodingStrategy::UptoBlocks(1);
            if self.decoder.decode_blocks(&mut self.input, one).map_err(|_| "a zstd block can't be decoded")? {
                self.frame = None;
            }
        } else {
            const LONGEST_HEADER: usize = 18;
            if before == 0 || (before < LONGEST_HEADER && !self.closed) {
                return Ok(false);
            }
            // A frame of a single segment has no window byte, and gives no output before its end.
            let (has_checksum, base) = (byte(4) & 4 != 0, 1 << (10 + (byte(5) >> 3)));
            let frame =
                ZstdFrame { window: base + base / 8 * u64::from(byte(5) & 7), has_checksum, start: self.produced };
            self.decoder.set_max_window_size(MAX_WINDOW);
            let fault = |_| {
                format!("the zstd header is wrong, or asks for a window over the limit of {} MiB", MAX_WINDOW >> 20)
            };
            self.decoder.reset(&mut self.input).map_err(fault)?;
            self.frame = Some(frame);
        }
        self.consumed += (before - self.input.len()) as u64;
        if self.produced > FREE_OF_RATIO + MAX_RATIO * self.consumed {
            return Err(format!("they expand over {MAX_RATIO} times, the limit"));
        }
        Ok(true)
    }
}

impl Read for Inflater {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.decoder.read(output)?;
            if count > 0 {
                self.produced += count as u64;
                return Ok(count);
            }
            if let Some(fault) = self.fault.take() {
                return Err(io::Error::other(fault));
            }
            self.locate_rounds();
            match self.advance() {
                Ok(true) => continue,
                Ok(false) if self.closed && self.frame.is_some() => {}
                Ok(false) => return Ok(0),
                Err(fault) => self.fault = Some(fault),
            }
            // Only the end of the frame makes the decoder give up its window.
            if self.frame.take().is_some() {
                self.decoder.decode_blocks(&END_OF_FRAME[..], BlockDecodingStrategy::All).map_err(io::Error::other)?;
                if !self.input.is_empty() {
                    self.fault.get_or_insert_with(|| "the last zstd block is cut off".into());
                }
            }
        }
    }
}
