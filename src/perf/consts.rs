//! The numbers of perf.data, by the names that `linux/perf_event.h` and perf give them.

// The type of a record, as the kernel writes it.
pub(crate) const PERF_RECORD_MMAP: u32 = 1;
pub(crate) const PERF_RECORD_LOST: u32 = 2;
pub(crate) const PERF_RECORD_COMM: u32 = 3;
pub(crate) const PERF_RECORD_EXIT: u32 = 4;
pub(crate) const PERF_RECORD_FORK: u32 = 7;
pub(crate) const PERF_RECORD_SAMPLE: u32 = 9;
pub(crate) const PERF_RECORD_MMAP2: u32 = 10;
pub(crate) const PERF_RECORD_LOST_SAMPLES: u32 = 13;
pub(crate) const PERF_RECORD_SWITCH: u32 = 14;
pub(crate) const PERF_RECORD_SWITCH_CPU_WIDE: u32 = 15;
pub(crate) const PERF_RECORD_KSYMBOL: u32 = 17;
pub(crate) const PERF_RECORD_CALLCHAIN_DEFERRED: u32 = 22;

// From here on records come from the recorder, not from the kernel.
pub(crate) const PERF_RECORD_USER_TYPE_START: u32 = 64;
pub(crate) const PERF_RECORD_HEADER_ATTR: u32 = 64;
pub(crate) const PERF_RECORD_HEADER_EVENT_TYPE: u32 = 65;
pub(crate) const PERF_RECORD_HEADER_TRACING_DATA: u32 = 66;
pub(crate) const PERF_RECORD_HEADER_BUILD_ID: u32 = 67;
pub(crate) const PERF_RECORD_FINISHED_ROUND: u32 = 68;
pub(crate) const PERF_RECORD_AUXTRACE: u32 = 71;
pub(crate) const PERF_RECORD_EVENT_UPDATE: u32 = 78;
pub(crate) const PERF_RECORD_HEADER_FEATURE: u32 = 80;
pub(crate) const PERF_RECORD_COMPRESSED: u32 = 81;
pub(crate) const PERF_RECORD_COMPRESSED2: u32 = 83;
/// Lists the ids of events that simpleperf opened after it had written the header.
pub(crate) const SIMPLE_PERF_RECORD_EVENT_ID: u32 = 32774;

// Bits of a record header's `misc`.
pub(crate) const PERF_RECORD_MISC_CPUMODE_MASK: u16 = 7;
pub(crate) const PERF_RECORD_MISC_KERNEL: u16 = 1;
pub(crate) const PERF_RECORD_MISC_USER: u16 = 2;
pub(crate) const PERF_RECORD_MISC_MMAP_DATA: u16 = 1 << 13;
pub(crate) const PERF_RECORD_MISC_COMM_EXEC: u16 = 1 << 13;
/// perf sets it for a task that was running before the recording began.
pub(crate) const PERF_RECORD_MISC_FORK_EXEC: u16 = 1 << 13;
pub(crate) const PERF_RECORD_MISC_SWITCH_OUT: u16 = 1 << 13;
pub(crate) const PERF_RECORD_MISC_SWITCH_OUT_PREEMPT: u16 = 1 << 14;
pub(crate) const PERF_RECORD_MISC_MMAP_BUILD_ID: u16 = 1 << 14;
pub(crate) const PERF_RECORD_MISC_BUILD_ID_SIZE: u16 = 1 << 15;

// An attr's `type`.
pub(crate) const PERF_TYPE_HARDWARE: u32 = 0;
pub(crate) const PERF_TYPE_SOFTWARE: u32 = 1;
pub(crate) const PERF_TYPE_TRACEPOINT: u32 = 2;
pub(crate) const PERF_TYPE_HW_CACHE: u32 = 3;
pub(crate) const PERF_TYPE_RAW: u32 = 4;

// The `config` of a software event.
pub(crate) const PERF_COUNT_SW_CPU_CLOCK: u64 = 0;
pub(crate) const PERF_COUNT_SW_TASK_CLOCK: u64 = 1;
pub(crate) const PERF_COUNT_SW_CONTEXT_SWITCHES: u64 = 3;
pub(crate) const PERF_COUNT_SW_BPF_OUTPUT: u64 = 10;
/// The upper half of a hardware event's `config` names the kind of core that counts it.
pub(crate) const PERF_PMU_TYPE_SHIFT: u32 = 32;

/// `perf record --off-cpu` writes its sums last, with made-up times from here on.
pub(crate) const OFF_CPU_TIMESTAMP: u64 = u64::MAX << 32;

// Bits of an attr's `sample_type`.
pub(crate) const PERF_SAMPLE_IP: u64 = 1 << 0;
pub(crate) const PERF_SAMPLE_TID: u64 = 1 << 1;
pub(crate) const PERF_SAMPLE_TIME: u64 = 1 << 2;
pub(crate) const PERF_SAMPLE_ADDR: u64 = 1 << 3;
pub(crate) const PERF_SAMPLE_READ: u64 = 1 << 4;
pub(crate) const PERF_SAMPLE_CALLCHAIN: u64 = 1 << 5;
pub(crate) const PERF_SAMPLE_ID: u64 = 1 << 6;
pub(crate) const PERF_SAMPLE_CPU: u64 = 1 << 7;
pub(crate) const PERF_SAMPLE_PERIOD: u64 = 1 << 8;
pub(crate) const PERF_SAMPLE_STREAM_ID: u64 = 1 << 9;
pub(crate) const PERF_SAMPLE_RAW: u64 = 1 << 10;
pub(crate) const PERF_SAMPLE_BRANCH_STACK: u64 = 1 << 11;
pub(crate) const PERF_SAMPLE_REGS_USER: u64 = 1 << 12;
pub(crate) const PERF_SAMPLE_STACK_USER: u64 = 1 << 13;
pub(crate) const PERF_SAMPLE_IDENTIFIER: u64 = 1 << 16;

// Bits of an attr's `branch_sample_type`.
pub(crate) const PERF_SAMPLE_BRANCH_CALL_STACK: u64 = 1 << 11;
pub(crate) const PERF_SAMPLE_BRANCH_HW_INDEX: u64 = 1 << 17;
pub(crate) const PERF_SAMPLE_BRANCH_COUNTERS: u64 = 1 << 19;

/// A flag beside the ABI of a sample's registers: vector registers follow.
pub(crate) const PERF_SAMPLE_REGS_ABI_SIMD: u64 = 4;

// Bits of an attr's `read_format`.
pub(crate) const PERF_FORMAT_TOTAL_TIME_ENABLED: u64 = 1 << 0;
pub(crate) const PERF_FORMAT_TOTAL_TIME_RUNNING: u64 = 1 << 1;
pub(crate) const PERF_FORMAT_ID: u64 = 1 << 2;
pub(crate) const PERF_FORMAT_GROUP: u64 = 1 << 3;
pub(crate) const PERF_FORMAT_LOST: u64 = 1 << 4;

// The one-bit fields of `perf_event_attr`, numbered as on a little-endian machine.
pub(crate) const ATTR_INHERIT: u64 = 1 << 1;
pub(crate) const ATTR_EXCLUDE_USER: u64 = 1 << 4;
pub(crate) const ATTR_EXCLUDE_KERNEL: u64 = 1 << 5;
pub(crate) const ATTR_FREQ: u64 = 1 << 10;
pub(crate) const ATTR_SAMPLE_ID_ALL: u64 = 1 << 18;
pub(crate) const ATTR_EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
pub(crate) const ATTR_CONTEXT_SWITCH: u64 = 1 << 26;
pub(crate) const ATTR_WRITE_BACKWARD: u64 = 1 << 27;
pub(crate) const ATTR_DEFER_CALLCHAIN: u64 = 1 << 38;

// The features that follow a file's records.
pub(crate) const HEADER_TRACING_DATA: u32 = 1;
pub(crate) const HEADER_BUILD_ID: u32 = 2;
pub(crate) const HEADER_HOSTNAME: u32 = 3;
pub(crate) const HEADER_OSRELEASE: u32 = 4;
pub(crate) const HEADER_VERSION: u32 = 5;
pub(crate) const HEADER_ARCH: u32 = 6;
pub(crate) const HEADER_NRCPUS: u32 = 7;
pub(crate) const HEADER_CMDLINE: u32 = 11;
pub(crate) const HEADER_EVENT_DESC: u32 = 12;
pub(crate) const HEADER_SAMPLE_TIME: u32 = 21;
pub(crate) const HEADER_DIR_FORMAT: u32 = 24;
pub(crate) const HEADER_CLOCK_DATA: u32 = 29;
pub(crate) const HEADER_SIMPLEPERF_META: u32 = 129;

// Entries of a chain that say whose addresses follow.
pub(crate) const PERF_CONTEXT_KERNEL: u64 = 128u64.wrapping_neg();
pub(crate) const PERF_CONTEXT_USER: u64 = 512u64.wrapping_neg();
pub(crate) const PERF_CONTEXT_USER_DEFERRED: u64 = 640u64.wrapping_neg();
/// Entries from here up are such markers.
pub(crate) const PERF_CONTEXT_MAX: u64 = 4095u64.wrapping_neg();
