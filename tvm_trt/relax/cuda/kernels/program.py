"""Writes TIR in which the threads of a block take steps together.

On a GPU a step ends in a barrier, and on a CPU it is a loop over the threads. So one text gives
both kernels, and a machine without a GPU checks its logic.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import tvm
from tvm import s_tir, tirx

THREADS = 256
_THREADS_ROOT = 16


def integer(value: Any) -> Any:
    return tirx.const(value, "int64") if isinstance(value, int) else value.astype("int64")


def root_block(body: Any) -> Any:
    """TVM's search for reshapes fails on a function whose body is anything else."""
    return s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], "root", body))


def with_block_body(realize: Any, body: Any, allocated: Any = None) -> Any:
    """The same block with another body, and with other buffers if they are given."""
    old = realize.block
    head = old.iter_vars, old.reads, old.writes, old.name_hint
    allocated = old.alloc_buffers if allocated is None else allocated
    block = s_tir.SBlock(*head, body, old.init, allocated, old.match_buffers, old.annotations)
    return s_tir.SBlockRealize(realize.iter_values, realize.predicate, block)


class Array:
    """A buffer to which assigning adds a statement."""

    def __init__(self, program: "Program", buffer: Any) -> None:
        self.shape = list(buffer.shape)
        self.dtype = str(buffer.dtype)
        self._program = program
        self._buffer = buffer

    def __getitem__(self, index: Any) -> Any:
        return tirx.BufferLoad(self._buffer, _indices(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        value = tirx.const(value, self.dtype) if isinstance(value, int) else value
        self._program.add(tirx.BufferStore(self._buffer, value.astype(self.dtype), _indices(index)))


class Variable:
    """Made in a step, it is one thread's. Made between steps, it is the same in all threads."""

    def __init__(self, cell: Array) -> None:
        self._cell = cell

    @property
    def value(self) -> Any:
        return self._cell[0]

    @value.setter
    def value(self, value: Any) -> None:
        self._cell[0] = value


class Program:
    def __init__(self, on_gpu: bool) -> None:
        self._on_gpu = on_gpu
        self._scopes: list[list[Any]] = [[]]
        self._shared: list[Any] = []
        self._thread: Any = None

    def body(self) -> Any:
        return _sequence(self._scopes[0])

    def add(self, statement: Any) -> None:
        self._scopes[-1].append(statement)

    @contextmanager
    def blocks(self, count: Any) -> Iterator[Any]:
        """One launch. Gives the number of the block."""
        count, self._shared = integer(count), []
        block = _axis("blockIdx.x", tirx.max(count, 1))
        thread = _axis("threadIdx.x", integer(THREADS))
        self._thread = thread.var

        def launch(body: Any) -> Any:
            if not self._on_gpu:
                return _serial(block.var, count, _sequence([*self._shared, body]))
            # TVM launches one block where none is asked for. It must add no barriers to ours.
            body = tirx.IfThenElse(block.var < count, body, None)
            body = tirx.AttrStmt(integer(0), "hand_threaded", 0, body)
            body = _sequence([*self._shared, body])
            for axis in (thread, block):
                body = tirx.AttrStmt(axis, "thread_extent", axis.dom.extent, body)
            return body

        with self._scope(launch):
            yield block.var

    @contextmanager
    def step(self) -> Iterator[Any]:
        """Gives the number of the thread. No thread may read what another writes in one step."""
        if not self._on_gpu:
            with self.loop(THREADS) as thread:
                yield thread
            return
        yield self._thread
        self._barrier()

    @contextmanager
    def step_over(self, count: Any) -> Iterator[Any]:
        """A step in which the threads share the numbers below `count`."""
        with self.step() as thread, self.loop_by(thread, count, THREADS) as index:
            yield index

    @contextmanager
    def launch_over(self, count: Any) -> Iterator[Any]:
        """One launch of one step, with a thread for each number below `count`."""
        with self.blocks(tirx.ceildiv(integer(count), THREADS)) as block, self.step() as thread:
            index = block * THREADS + thread
            with self.when(index < count):
                yield index

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        index = tvm.ir.Var("index", "int64")
        with self._scope(lambda body: _serial(index, integer(count), body)):
            yield index

    @contextmanager
    def loop_by(self, start: Any, stop: Any, stride: int) -> Iterator[Any]:
        index = self.variable(integer(start))
        with self.repeat_while(index.value < stop):
            yield index.value
            index.value += stride

    def repeat_while(self, condition: Any) -> AbstractContextManager[None]:
        return self._scope(lambda body: tirx.While(condition, body))

    def when(self, condition: Any) -> AbstractContextManager[None]:
        return self._scope(lambda body: tirx.IfThenElse(condition, body, None))

    def shared(self, size: int, dtype: str) -> Array:
        buffer = _buffer(size, dtype, "shared" if self._on_gpu else "local")
        self._shared.append(tirx.AllocBuffer(buffer))
        return Array(self, buffer)

    def variable(self, value: Any) -> Variable:
        value = integer(value) if isinstance(value, int) else value
        buffer = _buffer(1, str(value.ty.dtype), "local")
        self.add(tirx.AllocBuffer(buffer))
        variable = Variable(Array(self, buffer))
        variable.value = value
        return variable

    def let(self, value: Any) -> Any:
        """The value as it is now."""
        return self.variable(value).value

    def agree(self, value: Any) -> Any:
        """Between steps: a value from shared memory, which the next step is free to overwrite."""
        held = self.let(value)
        self._barrier()
        return held

    def reduce(self, values: Array, combine: Callable[[Any, Any], Any]) -> Any:
        """Between steps: all of a shared array that has an element for each thread, combined."""
        partial, row = self.shared(_THREADS_ROOT, values.dtype), range(_THREADS_ROOT)
        with self.step() as thread, self.when(thread < _THREADS_ROOT):
            column = [values[thread + index * _THREADS_ROOT] for index in row]
            partial[thread] = functools.reduce(combine, column)
        return self.agree(functools.reduce(combine, [partial[index] for index in row]))

    def take_ticket(self, counter: Array) -> Any:
        """Count up a shared int32, and give its old value. Threads come in any order."""
        if self._on_gpu:
            address = tirx.address_of(counter[0])
            return self.let(tirx.call_extern("int32", "atomicAdd", address, tirx.const(1, "int32")))
        ticket = self.let(counter[0])
        counter[0] = ticket + 1
        return ticket

    # TVM compiles CUDA with fast math, which fuses products into sums and estimates quotients.

    def exact_product(self, left: Any, right: Any) -> Any:
        return self.let(self._rounded("__fmul_rn", left, right, left * right))

    def exact_quotient(self, left: Any, right: Any) -> Any:
        return self.let(self._rounded("__fdiv_rn", left, right, left / right))

    def _rounded(self, intrinsic: str, left: Any, right: Any, plain: Any) -> Any:
        return tirx.call_pure_extern("float32", intrinsic, left, right) if self._on_gpu else plain

    def _barrier(self) -> None:
        if self._on_gpu:
            scope = tvm.ir.StringImm("shared")
            self.add(tirx.Evaluate(tvm.ir.Call("tirx.tvm_storage_sync", [scope], ret_ty="void")))

    @contextmanager
    def _scope(self, wrap: Callable[[Any], Any]) -> Iterator[None]:
        self._scopes.append([])
        yield
        body = _sequence(self._scopes.pop())
        self.add(wrap(body))


def _indices(index: Any) -> list[Any]:
    return list(map(integer, index if isinstance(index, tuple) else (index,)))


def _buffer(size: int, dtype: str, scope: str) -> Any:
    return tirx.decl_buffer([integer(size)], dtype, scope, scope=scope, layout=None)


def _axis(tag: str, extent: Any) -> Any:
    extents = tvm.ir.Range.from_min_extent(integer(0), extent)
    return tirx.IterVar(extents, tvm.ir.Var(tag, "int64"), tirx.IterVar.ThreadIndex, tag)


def _serial(index: Any, count: Any, body: Any) -> Any:
    return tirx.For(index, integer(0), count, tirx.ForKind.SERIAL, body)


def _sequence(statements: list[Any]) -> Any:
    return statements[0] if len(statements) == 1 else tirx.SeqStmt(statements)
