//! What ptrace, /proc and core files say about a thread.

use crate::descriptor::{Ptrace, Table};

const CPSR_SLOT: usize = 16;
const CPSR_THUMB_BIT: u8 = 5;

pub const PTRACE: Ptrace = Ptrace {
    slot_size: 4,
    slot_of: |register| Some(register.into()),
    mode: Some((CPSR_SLOT, CPSR_THUMB_BIT)),
    arguments: &[0, 1, 2, 3, 4, 5],
    result: 0,
    system_calls: SYSTEM_CALLS,
    ..Ptrace::GENERIC
};

const SYSTEM_CALLS: Table = Table("\
    0=restart_syscall 2=fork 3=read 4=write 5=open 6=close 8=creat 10=unlink 11=execve 21=mount 29=pause 36=sync \
    37=kill 38=rename 39=mkdir 52=umount2 54=ioctl 55=fcntl 72=sigsuspend 91=munmap 93=ftruncate 99=statfs \
    103=syslog 106=stat 107=lstat 108=fstat 114=wait4 118=fsync 120=clone 125=mprotect 142=_newselect 143=flock \
    144=msync 145=readv 146=writev 148=fdatasync 158=sched_yield 162=nanosleep 168=poll 177=rt_sigtimedwait \
    179=rt_sigsuspend 180=pread64 181=pwrite64 187=sendfile 190=vfork 192=mmap2 194=ftruncate64 195=stat64 \
    196=lstat64 197=fstat64 217=getdents64 220=madvise 221=fcntl64 238=tkill 239=sendfile64 240=futex \
    245=io_getevents 248=exit_group 252=epoll_wait 265=clock_nanosleep 266=statfs64 268=tgkill 276=mq_timedsend \
    277=mq_timedreceive 280=waitid 283=connect 285=accept 289=send 290=sendto 291=recv 292=recvfrom 296=sendmsg \
    297=recvmsg 298=semop 301=msgsnd 302=msgrcv 312=semtimedop 322=openat 323=mkdirat 327=fstatat64 328=unlinkat \
    329=renameat 335=pselect6 336=ppoll 340=splice 342=tee 343=vmsplice 346=epoll_pwait 352=fallocate 361=preadv \
    362=pwritev 365=recvmmsg 366=accept4 373=syncfs 374=sendmmsg 382=renameat2 384=getrandom 391=copy_file_range \
    392=preadv2 393=pwritev2 397=statx 399=io_pgetevents 407=clock_nanosleep_time64 413=pselect6_time64 \
    414=ppoll_time64 416=io_pgetevents_time64 417=recvmmsg_time64 418=mq_timedsend_time64 419=mq_timedreceive_time64 \
    420=semtimedop_time64 421=rt_sigtimedwait_time64 422=futex_time64 426=io_uring_enter 435=clone3 437=openat2 \
    441=epoll_pwait2 449=futex_waitv");
