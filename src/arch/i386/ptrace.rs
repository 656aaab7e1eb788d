//! What ptrace, /proc and core files say about a thread.

use super::regs::{AX, BP, BX, CX, DI, DX, NAMES, SI};
use crate::descriptor::{Ptrace, Table};

/// The fields of `user_regs_struct`, by perf's names.
const SLOTS: [&str; 17] =
    ["BX", "CX", "DX", "SI", "DI", "BP", "AX", "DS", "ES", "FS", "GS", "ORIG_AX", "IP", "CS", "FLAGS", "SP", "SS"];

pub const PTRACE: Ptrace = Ptrace {
    slot_size: 4,
    slot_of: |register| SLOTS.iter().position(|name| Some(name) == NAMES.get(usize::from(register))),
    arguments: &[BX, CX, DX, SI, DI, BP],
    result: AX,
    system_calls: SYSTEM_CALLS,
    ..Ptrace::GENERIC
};

const SYSTEM_CALLS: Table = Table("\
    0=restart_syscall 2=fork 3=read 4=write 5=open 6=close 7=waitpid 8=creat 10=unlink 11=execve 21=mount 29=pause \
    36=sync 37=kill 38=rename 39=mkdir 52=umount2 54=ioctl 55=fcntl 72=sigsuspend 82=select 90=mmap 91=munmap \
    93=ftruncate 99=statfs 102=socketcall 103=syslog 106=stat 107=lstat 108=fstat 114=wait4 117=ipc 118=fsync \
    120=clone 125=mprotect 142=_newselect 143=flock 144=msync 145=readv 146=writev 148=fdatasync 158=sched_yield \
    162=nanosleep 168=poll 177=rt_sigtimedwait 179=rt_sigsuspend 180=pread64 181=pwrite64 187=sendfile 190=vfork \
    192=mmap2 195=stat64 219=madvise 220=getdents64 221=fcntl64 238=tkill 239=sendfile64 240=futex 247=io_getevents \
    252=exit_group 256=epoll_wait 267=clock_nanosleep 270=tgkill 279=mq_timedsend 280=mq_timedreceive 284=waitid \
    295=openat 296=mkdirat 301=unlinkat 302=renameat 308=pselect6 309=ppoll 313=splice 314=sync_file_range 315=tee \
    316=vmsplice 319=epoll_pwait 324=fallocate 333=preadv 334=pwritev 337=recvmmsg 344=syncfs 345=sendmmsg \
    353=renameat2 355=getrandom 362=connect 364=accept4 369=sendto 370=sendmsg 371=recvfrom 372=recvmsg \
    377=copy_file_range 378=preadv2 379=pwritev2 383=statx 385=io_pgetevents 400=msgsnd 401=msgrcv \
    407=clock_nanosleep_time64 413=pselect6_time64 414=ppoll_time64 416=io_pgetevents_time64 417=recvmmsg_time64 \
    418=mq_timedsend_time64 419=mq_timedreceive_time64 420=semtimedop_time64 421=rt_sigtimedwait_time64 \
    422=futex_time64 426=io_uring_enter 435=clone3 437=openat2 441=epoll_pwait2 449=futex_waitv");
