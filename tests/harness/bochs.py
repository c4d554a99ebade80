"""Runs a static x86-64 Linux program on Bochs's CPU, which has the AVX-512 that QEMU lacks.

    bochs.py MODEL PROGRAM

Bochs is only the processor. This is as much of Linux as one thread needs to read its standard
input, use the heap and write. The program runs in ring 0, in memory that is mapped one to one.
"""

import ctypes
import errno
import mmap
import os
import struct
import sys

from elftools.elf.elffile import ELFFile

# Its wheel names two functions of glibc 2.38, which nothing here reaches.
sys.setdlopenflags(os.RTLD_LAZY)
import bochscpu.memory  # noqa: E402

PAGE, LARGE_PAGE, MEMORY = 1 << 12, 1 << 21, 1 << 30
# Addresses. Programs are linked to start at 4 MiB.
PAGE_TABLES, SYSTEM_CALL_ENTRY, STACK = 0x1000, 0x4000, MEMORY - PAGE
HEAP_END = MEMORY - (8 << 20)
# With these glibc takes all memory from brk(), and never gives it back.
ENVIRONMENT = ["MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={MEMORY}", "PTERUN_NUM_THREADS=1"]
# Their places in Bochs's table. It has CPUs with bfloat16 too, but this build converts half of the
# lanes of vcvtne2ps2bf16 wrongly.
MODELS = {"skylake_x": 26, "icelake": 28, "arrow_lake": 31}


def choose_model(number):
    """The package offers no choice, but it exports the calls that set Bochs's parameters."""
    library = ctypes.CDLL(bochscpu._bochscpu.__file__)
    library.sim_get_param_enum.restype = ctypes.c_void_p
    model = ctypes.c_void_p(library.sim_get_param_enum(b"cpu.model"))
    library._ZN14bx_param_num_c9set_rangeEmm(model, ctypes.c_ulong(0), ctypes.c_ulong(number))
    library._ZN14bx_param_num_c3setEl(model, ctypes.c_long(number))


def flat_segment(selector, attributes, base=0):
    segment = bochscpu.Segment()
    segment.present, segment.selector, segment.attr = True, selector, attributes
    segment.base, segment.limit = base, 0xFFFFFFFF
    return segment


def data_segment(base=0):
    return flat_segment(0x10, 0xC093, base)


def long_mode(entry, stack):
    state = bochscpu.State()
    state.rip, state.rsp, state.rflags = entry, stack, 2
    state.cr0 = 0x80000033  # Paging, protection and the FPU.
    state.cr3 = PAGE_TABLES
    state.cr4 = 0x40620  # XSAVE, SSE and 64-bit page tables.
    state.efer = 0x501  # Long mode and SYSCALL.
    state.xcr0 = 0xE7  # The registers of x87, SSE, AVX and AVX-512.
    state.star, state.lstar = 0x08 << 32, SYSTEM_CALL_ENTRY
    state.mxcsr, state.mxcsr_mask, state.fpcw, state.fptw = 0x1F80, 0xFFFF, 0x37F, 0xFFFF
    state.cs = flat_segment(0x08, 0xA09B)
    state.ds = state.es = state.fs = state.gs = state.ss = data_segment()
    return state


class Process:
    def __init__(self, path):
        self.memory = mmap.mmap(-1, MEMORY)
        self.map_memory()
        self.memory[SYSTEM_CALL_ENTRY : SYSTEM_CALL_ENTRY + 2] = b"\xff\xe1"  # jmp rcx: returns.
        with open(path, "rb") as file:
            elf = ELFFile(file)
            segments = list(elf.iter_segments("PT_LOAD"))
            for segment in segments:
                self.put(segment["p_vaddr"], segment.data())
        self.heap_top = max(segment["p_vaddr"] + segment["p_memsz"] for segment in segments)
        self.start = long_mode(elf["e_entry"], self.fill_stack(elf, segments[0]["p_vaddr"]))

    def put(self, address, data):
        self.memory[address : address + len(data)] = data

    def map_memory(self):
        writable, large = 0x3, 0x80
        for table in (PAGE_TABLES, PAGE_TABLES + PAGE):
            self.put(table, struct.pack("Q", table + PAGE | writable))
        entries = [address | writable | large for address in range(0, MEMORY, LARGE_PAGE)]
        self.put(PAGE_TABLES + 2 * PAGE, struct.pack("512Q", *entries))

    def fill_stack(self, elf, base):
        """The arguments, environment and auxiliary vector. Returns the stack pointer."""
        names, address = [], STACK
        for text in ["program", *ENVIRONMENT]:
            names.append(address)
            self.put(address, text.encode())
            address += len(text) + 1
        # AT_PHDR, AT_PHNUM, AT_PAGESZ, AT_RANDOM and AT_NULL.
        auxiliary = [3, base + elf["e_phoff"], 5, elf["e_phnum"], 6, PAGE, 25, STACK, 0, 0]
        words = [1, names[0], 0, *names[1:], 0, *auxiliary]
        self.put(STACK - PAGE, struct.pack(f"{len(words)}Q", *words))
        return STACK - PAGE

    def system_call(self, cpu):
        first, second, third = cpu.rdi, cpu.rsi, cpu.rdx
        match cpu.rax:
            case 0:  # read
                return os.readv(first, [memoryview(self.memory)[second : second + third]])
            case 1:  # write
                return os.write(first, self.memory[second : second + third])
            case 12:  # brk
                self.heap_top = first if self.heap_top < first <= HEAP_END else self.heap_top
                return self.heap_top
            case 63:  # uname. glibc reads the third field, the kernel's release.
                self.put(first, struct.pack("130x260s", b"5.0.0"))
                return 0
            case 99:  # sysinfo: the total and the free memory, and their unit.
                self.put(first, struct.pack("32x2Q56xI4x", MEMORY, MEMORY, 1))
                return 0
            case 158 if first == 0x1002:  # arch_prctl(ARCH_SET_FS)
                cpu.fs = data_segment(second)
                return 0
            case 202:  # futex. No other thread is there to wait for, or to wake.
                return 0
            case 231:  # exit_group
                os._exit(first)
        return -errno.ENOSYS

    def run(self):
        base = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))

        def on_missing_page(address):
            page = address - address % PAGE
            bochscpu.memory.page_insert(page, base + page)

        def on_far_branch(session, *_):
            session.cpu.rax = self.system_call(session.cpu) % 2**64

        def on_exception(session, _cpu, vector, _code):
            os.write(2, f"CPU exception {vector} at {session.cpu.rip:#x}\n".encode())
            os._exit(1)

        session, hook = bochscpu.Session(), bochscpu.Hook()
        session.missing_page_handler = on_missing_page
        hook.far_branch, hook.exception = on_far_branch, on_exception
        session.cpu.state = self.start
        session.run([hook])


if __name__ == "__main__":
    choose_model(MODELS[sys.argv[1]])
    Process(sys.argv[2]).run()
