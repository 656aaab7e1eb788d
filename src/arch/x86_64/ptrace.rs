//! What ptrace, /proc and core files say about a thread.

use crate::descriptor::{Ptrace, Table};

const AX: u8 = 0;
const DX: u8 = 3;
const SI: u8 = 4;
const DI: u8 = 5;
const R8: u8 = 16;
const R9: u8 = 17;
const R10: u8 = 18;

/// The fields of `user_regs_struct`, by perf's names.
const SLOTS: [&str; 21] = [
    "R15", "R14", "R13", "R12", "BP", "BX", "R11", "R10", "R9", "R8", "AX", "CX", "DX", "SI", "DI", "ORIG_AX", "IP",
    "CS", "FLAGS", "SP", "SS",
];

pub const PTRACE: Ptrace = Ptrace {
    slot_size: 8,
    slot_of: |register| SLOTS.iter().position(|name| Some(name) == super::regs::NAMES.get(usize::from(register))),
    arguments: &[DI, SI, DX, R10, R8, R9],
    result: AX,
    system_calls: SYSTEM_CALLS,
    ..Ptrace::GENERIC
};

const SYSTEM_CALLS: Table = Table("\
    0=read 1=write 2=open 3=close 4=stat 5=fstat 6=lstat 7=poll 9=mmap 10=mprotect 11=munmap 16=ioctl 17=pread64 \
    18=pwrite64 19=readv 20=writev 23=select 24=sched_yield 26=msync 28=madvise 34=pause 35=nanosleep 40=sendfile \
    42=connect 43=accept 44=sendto 45=recvfrom 46=sendmsg 47=recvmsg 56=clone 57=fork 58=vfork 59=execve 61=wait4 \
    62=kill 65=semop 69=msgsnd 70=msgrcv 72=fcntl 73=flock 74=fsync 75=fdatasync 77=ftruncate 82=rename 83=mkdir \
    85=creat 87=unlink 103=syslog 128=rt_sigtimedwait 130=rt_sigsuspend 137=statfs 162=sync 165=mount 166=umount2 \
    200=tkill 202=futex 208=io_getevents 217=getdents64 219=restart_syscall 220=semtimedop 230=clock_nanosleep \
    231=exit_group 232=epoll_wait 234=tgkill 242=mq_timedsend 243=mq_timedreceive 247=waitid 257=openat 258=mkdirat \
    262=newfstatat 263=unlinkat 264=renameat 270=pselect6 271=ppoll 275=splice 276=tee 277=sync_file_range \
    278=vmsplice 281=epoll_pwait 285=fallocate 288=accept4 295=preadv 296=pwritev 299=recvmmsg 306=syncfs \
    307=sendmmsg 316=renameat2 318=getrandom 326=copy_file_range 327=preadv2 328=pwritev2 332=statx \
    333=io_pgetevents 426=io_uring_enter 435=clone3 437=openat2 441=epoll_pwait2 449=futex_waitv");
