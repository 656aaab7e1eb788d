//! Describing a recording that is about to be written.

use super::body::Body;
use super::consts::*;
use super::event::Event;
use super::header::Header;
use super::stored;

impl Header {
    /// Sets `feature::{HOSTNAME, OS_RELEASE, VERSION, ARCH}`.
    pub(crate) fn set_text(&mut self, feature: u32, text: &[u8]) {
        self.keep_feature(feature, &Body::new(self.order).string(text).data);
    }

    pub(crate) fn set_cpus(&mut self, available: u32, online: u32) {
        self.keep_feature(HEADER_NRCPUS, &Body::new(self.order).u32(available).u32(online).data);
    }

    pub(crate) fn set_command_line<'a>(&mut self, arguments: impl ExactSizeIterator<Item = &'a [u8]>) {
        let mut body = Body::new(self.order);
        body.u32(arguments.len() as u32);
        arguments.for_each(|argument| _ = body.string(argument));
        self.keep_feature(HEADER_CMDLINE, &body.data);
    }

    /// One moment as nanoseconds since 1970 and on the samples' clock, which has the number `clock`.
    pub(crate) fn set_clock(&mut self, clock: u32, since_1970: u64, time: u64) {
        const VERSION: u32 = 1;
        self.keep_feature(
            HEADER_CLOCK_DATA,
            &Body::new(self.order).u32(VERSION).u32(clock).u64(since_1970).u64(time).data,
        );
    }

    pub(crate) fn set_tracing_data(&mut self, data: &[u8]) {
        self.keep_feature(HEADER_TRACING_DATA, data);
    }

    /// This header as it is once every sample of an event that `has_stacks` has gone through `finished_sample`.
    pub(crate) fn for_finished_chains(&self) -> Self {
        let mut header = self.clone();
        header.stored = Some(stored::VERSION);
        header.events.iter_mut().for_each(Event::finish_chains);
        header
    }
}
