"""Records the jobs that each operator gives the pool, for more threads than the machine has.

It uses the C API, whose profile callback marks where one operator's jobs end. For Linux.
"""

import ctypes
import time
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

_MAX_RANK = 16
_KIND_TENSOR = 1
_DTYPES = {"int64": 4, "float32": 6}
_MAX_JOBS = 4096  # Of one operator.


class Operator(NamedTuple):
    name: str
    tasks: int  # Of its job with the most work.
    work_ns: int  # All of it, on one thread.
    serial_ns: int  # Outside jobs, or in jobs of one task.
    span_ns: int  # On all the threads, if handing out tasks cost nothing.


class _Source(ctypes.Structure):
    _fields_ = (("path", c_char_p), ("bytes", c_void_p), ("size", c_size_t))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("sizes", c_int64 * _MAX_RANK),
        ("strides", c_int64 * _MAX_RANK),
    )


class _Value(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("tensor", POINTER(_Tensor)), ("rest_of_union", c_size_t))


class _Event(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("instruction", c_int64),
        ("start", c_int64),
        ("duration", c_int64),
    )


class _Job(ctypes.Structure):
    _fields_ = tuple((name, c_int64) for name in ("tasks", "start_ns", "work_ns", "span_ns"))


_Observer = ctypes.CFUNCTYPE(None, c_void_p, POINTER(_Event))


def _as_value(array: Any) -> _Value:
    tensor = _Tensor(array.ctypes.data, _DTYPES[array.dtype.name], array.ndim)
    tensor.sizes[: array.ndim] = array.shape
    tensor.strides[: array.ndim] = [stride // array.itemsize for stride in array.strides]
    return _Value(_KIND_TENSOR, ctypes.pointer(tensor))


def _summarize(name: str, nanoseconds: int, jobs: Sequence[_Job]) -> Operator:
    shared = [job for job in jobs if job.tasks > 1]
    serial = max(nanoseconds - sum(job.work_ns for job in shared), 0)
    tasks = max(jobs, key=lambda job: job.work_ns).tasks if jobs else 1
    return Operator(name, tasks, nanoseconds, serial, serial + sum(job.span_ns for job in shared))


class _Method:
    """A file's method "forward", which has one output. It is never freed."""

    def __init__(self, path: str) -> None:
        import pterun

        folder = Path(pterun.__file__).parent / "lib"
        self._runtime = ctypes.CDLL(str(folder / "libpterun.so.0"))
        self._pool = ctypes.CDLL(str(folder / "libpterun_threadpool.so.0"))
        self._pool.pterun_record_jobs.argtypes = c_void_p, c_size_t
        self._pool.pterun_record_jobs.restype = c_size_t
        self._runtime.pterun_error_get_message.restype = c_char_p
        program, self._method = c_void_p(), c_void_p()
        source = _Source(path.encode())
        self._call("pterun_program_load", byref(source), None, c_size_t(0), byref(program))
        self._call("pterun_method_load", program, b"forward", byref(self._method))

    def _call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._runtime, name)
        function.restype = c_void_p
        if error := function(*arguments):
            raise RuntimeError(self._runtime.pterun_error_get_message(c_void_p(error)).decode())

    def record(self, arrays: Sequence[Any], with_jobs: bool) -> list[Operator]:
        inputs, output = (_Value * len(arrays))(*map(_as_value, arrays)), _Value()
        jobs = (_Job * _MAX_JOBS)()
        records = jobs if with_jobs else None
        operators: list[Operator] = []
        last_end, last_cpu_time = 0, time.thread_time_ns()

        def observe(_: object, pointer: Any) -> None:
            nonlocal last_end, last_cpu_time
            cpu_time = time.thread_time_ns() - last_cpu_time
            event, count = pointer.contents, self._pool.pterun_record_jobs(records, _MAX_JOBS)
            # From the end of the one before, so that the executor's own time counts as serial.
            end = event.start + event.duration
            # The event includes any wait for a CPU, and the CPU time some of Python's own.
            spent = min(end - last_end, cpu_time)
            operators.append(_summarize(event.name.decode(), spent, jobs[:count]))
            last_end, last_cpu_time = end, time.thread_time_ns()

        self._pool.pterun_record_jobs(records, _MAX_JOBS)
        values = inputs, c_size_t(len(arrays)), byref(output), c_size_t(1)
        self._call("pterun_method_profile", self._method, *values, _Observer(observe), None)
        self._pool.pterun_record_jobs(None, 0)
        self._runtime.pterun_output_free(byref(output))
        return operators


def _lower_quartile(calls: Sequence[Operator]) -> Operator:
    """Interrupts and other programs' use of the caches only ever add time."""
    times = zip(*((call.work_ns, call.serial_ns, call.span_ns) for call in calls), strict=True)
    work, serial, span = (sorted(values)[len(values) // 4] for values in times)
    return Operator(calls[0].name, calls[0].tasks, work, serial, span)


def record(
    path: str, inputs: Sequence[Any], thread_counts: Sequence[int], rounds: int
) -> list[list[Operator]]:
    """For each count, every operator's CPU times."""
    import pterun

    method = _Method(path)
    method.record(inputs, with_jobs=True)
    recordings: list[list[list[Operator]]] = [[] for _ in thread_counts]
    for threads, calls in list(zip(thread_counts, recordings, strict=True)) * rounds:
        pterun.set_num_threads(threads)
        # Timing each task slows it, which must not flatter the comparison with one thread.
        calls.append(method.record(inputs, with_jobs=threads > 1))
    return [list(map(_lower_quartile, zip(*calls, strict=True))) for calls in recordings]


def median_tasks(operators: Sequence[Operator]) -> int:
    """Half of the work is in operators with at least this many tasks."""
    remaining = sum(op.work_ns for op in operators) / 2
    for op in sorted(operators, key=lambda op: op.tasks):
        remaining -= op.work_ns
        if remaining < 0:
            return op.tasks
    return 1
