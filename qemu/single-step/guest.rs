//! A program under qemu-user, driven through the gdb stub on a unix socket.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::machine::Machine;
use crate::{Result, delay_slots};

/// Where qemu keeps guest address 0 in its own address space.
pub const GUEST_BASE: u64 = 1 << 40;
pub const ARM_HELPERS: u64 = 0xffff_0000;
const PATIENCE: Duration = Duration::from_secs(60);
const SIGTRAP_REPLY: [&[u8]; 2] = [b"T05", b"S05"];

/// Registers by perf's numbers.
#[derive(Clone, Copy, PartialEq)]
pub struct State {
    pub registers: [u64; 37],
    pub pc: u64,
    pub sp: u64,
}

/// Kills qemu however the run ends.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Guest {
    machine: &'static Machine,
    process: Process,
    stub: BufReader<UnixStream>,
    /// The stub gives 2 KiB a request, so stacks are read from qemu's memory instead.
    memory: File,
}

impl Guest {
    /// Starts `folder/program`, stopped at its first instruction.
    pub fn start(
        qemu: &Path,
        machine: &'static Machine,
        folder: &Path,
        arguments: &[String],
        lazy_binding: bool,
    ) -> Result<Guest> {
        // A socket's path is limited to about a hundred bytes, which `folder` may exceed.
        let sockets = tempfile::tempdir()?;
        let socket = sockets.path().join("gdb");
        let mut command = Command::new(qemu);
        command.current_dir(folder).env_clear().stdin(Stdio::null()).stdout(Stdio::null());
        command.arg("-g").arg(&socket).args(["-B", &GUEST_BASE.to_string(), "-seed", "1", "-L", &machine.sysroot()]);
        command.args(machine.cpu.iter().flat_map(|cpu| ["-cpu", cpu]));
        if !lazy_binding {
            command.args(["-E", "LD_BIND_NOW=1"]);
        }
        let child = command.arg("./program").args(arguments).spawn();
        let mut process = Process(child.map_err(|e| format!("{}: {e}; install qemu-user-static", qemu.display()))?);
        let stream = loop {
            if let Ok(stream) = UnixStream::connect(&socket) {
                break stream;
            }
            if let Some(status) = process.0.try_wait()? {
                return Err(format!("qemu ended at once, with {status}").into());
            }
            std::thread::sleep(Duration::from_millis(2));
        };
        stream.set_read_timeout(Some(PATIENCE))?;
        let memory = File::open(format!("/proc/{}/mem", process.0.id()))?;
        Ok(Guest { machine, process, stub: BufReader::new(stream), memory })
    }

    fn request(&mut self, body: &str) -> Result<Vec<u8>> {
        let checksum = body.bytes().fold(0, u8::wrapping_add);
        // The leading + acknowledges the previous reply, which saves a write of its own.
        self.stub.get_mut().write_all(format!("+${body}#{checksum:02x}").as_bytes())?;
        let mut reply = Vec::new();
        self.stub.skip_until(b'$')?;
        self.stub.read_until(b'#', &mut reply)?;
        self.stub.read_exact(&mut [0; 2])?;
        reply.pop();
        Ok(reply)
    }

    /// Resumes the program and waits for it. `None` means that it has exited.
    fn resume(&mut self, command: &str) -> Result<Option<State>> {
        let reply = self.request(command)?;
        if reply.starts_with(b"W00") {
            Ok(None)
        } else if SIGTRAP_REPLY.iter().any(|trap| reply.starts_with(trap)) {
            self.state().map(Some)
        } else {
            Err(format!("the program stopped with {}", String::from_utf8_lossy(&reply)).into())
        }
    }

    /// Runs the next instruction and its delay slot.
    pub fn step(&mut self, before: &State) -> Result<Option<State>> {
        // qemu does the work of arm's kernel helpers itself, and a step over one would run the next instruction too.
        if let Some(link) = self.machine.family.link.filter(|_| self.machine.qemu == "arm" && before.pc >= ARM_HELPERS)
        {
            return self.run_to(before.registers[link] & !self.machine.family.mode_bit, None).map(Some);
        }
        let (state, family) = (self.resume("s")?, self.machine.family);
        let is_compressed = before.registers[family.pc] & family.mode_bit != 0;
        if let Some(distance @ (2 | 4)) = state.map(|after| after.pc.wrapping_sub(before.pc))
            && family.has_delay_slots
            && delay_slots::branch_length(self.machine, &self.read(before.pc, 4)?, is_compressed) == Some(distance)
        {
            return self.resume("s");
        }
        Ok(state)
    }

    /// Runs to `address`, first delivering `signal` (gdb's number for it) if there is one.
    pub fn run_to(&mut self, address: u64, signal: Option<u8>) -> Result<State> {
        self.request(&format!("Z0,{address:x},4"))?;
        let state = self.resume(&signal.map_or("c".into(), |signal| format!("C{signal:02x}")))?;
        let state = state.ok_or(format!("the program exited before it reached {address:#x}"))?;
        self.request(&format!("z0,{address:x},4"))?;
        Ok(state)
    }

    pub fn state(&mut self) -> Result<State> {
        let (family, width) = (self.machine.family, self.machine.register_bytes);
        let digits = self.request("g")?;
        let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or(0) as u8;
        let bytes: Vec<u8> = digits.chunks_exact(2).map(|pair| digit(pair[0]) << 4 | digit(pair[1])).collect();
        let mut registers = [0; 37];
        for (perf, register) in registers.iter_mut().enumerate().filter(|(perf, _)| family.perf_mask >> perf & 1 == 1) {
            let value = (family.gdb_number)(perf).and_then(|number| bytes.chunks_exact(width).nth(number));
            *register = self.machine.decode(value.ok_or("the stub sent too few registers")?);
        }
        let mask = self.machine.address_mask();
        Ok(State { registers, pc: registers[family.pc] & mask & !family.mode_bit, sp: registers[family.sp] & mask })
    }

    pub fn read(&self, address: u64, size: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size as usize];
        self.memory.read_exact_at(&mut bytes, GUEST_BASE + address)?;
        Ok(bytes)
    }

    pub fn read_pointer(&self, address: u64) -> Result<u64> {
        Ok(self.machine.decode(&self.read(address, self.machine.pointer_bytes as u64)?))
    }

    /// qemu's own /proc/PID/maps, which include the guest's.
    pub fn maps(&self) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/maps", self.process.0.id()))?)
    }
}
