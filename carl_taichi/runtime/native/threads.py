"""Chooses the threads that run the blocks of a CPU kernel's parallel loop. `machine_code` adds the IR to each kernel.

- One block runs on the calling thread: waking another takes longer than a match's step.
- torch's OpenMP threads spin for a while after each operation, and would hold up Taichi's on the same cores. So they
  run the blocks themselves, if there are as many of them as of Taichi's. For another number OpenMP would remake them.
- Otherwise Taichi's pool does.

Each thread flushes denormals while it runs a block, so that a result does not depend on which thread it was.
"""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from carl_taichi.runtime import sharing

_table = (ctypes.c_void_p * 2)()  # null unless torch has loaded GNU's OpenMP

IR = """
@carl_taichi_openmp = external global [2 x ptr]
%Blocks = type { ptr, ptr, i32, i32, i32 }  ; the task, its loop, the count of blocks, the next block, the next thread

define internal void @run_blocks(ptr %run_in_pool, ptr %pool, i32 %blocks, i32 %threads, ptr %loop, ptr %task) {
  %work = alloca %Blocks
  %with_task = insertvalue %Blocks zeroinitializer, ptr %task, 0
  %with_loop = insertvalue %Blocks %with_task, ptr %loop, 1
  %whole = insertvalue %Blocks %with_loop, i32 %blocks, 2
  store %Blocks %whole, ptr %work
  %single = icmp eq i32 %blocks, 1
  br i1 %single, label %here, label %several
here:
  call void @take_blocks(ptr %work)
  ret void
several:
  %team_size_of = load ptr, ptr @carl_taichi_openmp
  %absent = icmp eq ptr %team_size_of, null
  br i1 %absent, label %in_pool, label %loaded
loaded:
  %team_size = call i32 %team_size_of()
  %fits = icmp eq i32 %team_size, %threads
  br i1 %fits, label %in_team, label %in_pool
in_team:
  %parallel = load ptr, ptr getelementptr (ptr, ptr @carl_taichi_openmp, i32 1)
  call void %parallel(ptr @take_blocks, ptr %work, i32 %threads, i32 0)
  ret void
in_pool:
  call void %run_in_pool(ptr %pool, i32 %threads, i32 %threads, ptr %work, ptr @take_blocks)
  ret void
}

define internal void @take_blocks(ptr %work) nounwind {
  %mode = alloca i32
  %flushing = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %mode)
  %bits = load i32, ptr %mode
  %flushing_bits = or i32 %bits, 32768
  store i32 %flushing_bits, ptr %flushing
  call void @llvm.x86.sse.ldmxcsr(ptr %flushing)
  %fixed = load { ptr, ptr, i32 }, ptr %work
  %task = extractvalue { ptr, ptr, i32 } %fixed, 0
  %loop = extractvalue { ptr, ptr, i32 } %fixed, 1
  %blocks = extractvalue { ptr, ptr, i32 } %fixed, 2
  %next = getelementptr %Blocks, ptr %work, i32 0, i32 3
  %next_thread = getelementptr %Blocks, ptr %work, i32 0, i32 4
  %thread = atomicrmw add ptr %next_thread, i32 1 monotonic
  br label %take
take:
  %block = atomicrmw add ptr %next, i32 1 monotonic
  %exists = icmp slt i32 %block, %blocks
  br i1 %exists, label %run, label %done
run:
  call void %task(ptr %loop, i32 %thread, i32 %block)
  br label %take
done:
  call void @llvm.x86.sse.ldmxcsr(ptr %mode)
  ret void
}

; For `Chain`: calls each (entry, context) pair of a list that ends in a null.
define void @run_chain(ptr %calls) nounwind {
start:
  br label %loop
loop:
  %call = phi ptr [%calls, %start], [%next, %loop]
  %entry = load ptr, ptr %call
  %second = getelementptr ptr, ptr %call, i32 1
  %context = load ptr, ptr %second
  call void %entry(ptr %context)
  %next = getelementptr ptr, ptr %call, i32 2
  %following = load ptr, ptr %next
  %done = icmp eq ptr %following, null
  br i1 %done, label %end, label %loop
end:
  ret void
}

declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
"""


def openmp_table() -> tuple[str, int]:
    """The name and address of the table through which the IR calls OpenMP."""
    if openmp := _gnu_openmp():
        _table[:] = [ctypes.cast(each, ctypes.c_void_p) for each in (openmp.omp_get_max_threads, openmp.GOMP_parallel)]
    return "carl_taichi_openmp", ctypes.addressof(_table)


def run_together(jobs: Sequence[Callable[[], None]]) -> None:
    """Python functions, each on a thread: this one, and torch's if their number fits."""
    waiting, errors = iter(jobs), list[BaseException]()

    def take_jobs(_unused: int | None = None) -> None:
        try:
            for job in waiting:
                job()
        except BaseException as error:  # it cannot pass through OpenMP, and Ctrl-C must not be lost
            errors.append(error)

    if len(jobs) > 1 and (openmp := _gnu_openmp()) and openmp.omp_get_max_threads() == len(jobs):
        openmp.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(take_jobs), None, len(jobs), 0)
    else:
        with ThreadPoolExecutor(len(jobs)) as pool:
            for _ in jobs[1:]:
                pool.submit(take_jobs)
            take_jobs()
    if errors:
        raise errors[0]


def _gnu_openmp() -> Any:
    return library if hasattr(library := sharing.openmp(), "GOMP_parallel") else None
