"""A vector type for Numba kernels.

LLVM vectorises simple loops by itself, but not a tile of twelve accumulators, nor the short fixed
rows of a sparse product. These intrinsics emit portable LLVM vector operations, which each target
lowers to what it has (AVX-512, AVX2, NEON, SSE). Indices count elements of a contiguous array,
flattened, and are not checked. An argument ``like`` is a vector of the type wanted, or an array,
which stands for 256 bits of its elements.
"""

from typing import Any

from llvmlite import binding, ir
from numba import TypingError, extending, types
from numba.extending import models, register_model

REGISTER_BITS = 512 if binding.get_host_cpu_features().get("avx512f") else 256

_I32 = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # its callers omit the first argument, which mypy cannot see


class Vector(types.Type):
    def __init__(self, dtype: Any, bits: int) -> None:
        self.dtype = dtype
        self.width = bits // dtype.bitwidth
        super().__init__(name=f"Vector({dtype} x {self.width})")


def _vector_like(like: Any) -> Vector:
    return like if isinstance(like, Vector) else Vector(like.dtype, 256)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of ``args[0].flat[args[1]]``."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _check_layout(array: Any) -> None:
    if array.layout != "C":
        raise TypingError(f"Flat indexing needs a C-contiguous array; got {array}.")


def _zeros(array: Any, bits: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Vector(array.dtype, bits)(array), emit


@intrinsic
def zero_line(_: Any, array: Any) -> Any:
    """Zeros of an array's type that fill a cache line."""
    return _zeros(array, 512)


@intrinsic
def zero_register(_: Any, array: Any) -> Any:
    """Zeros of an array's type: 512 bits where a register holds them, and else 256."""
    return _zeros(array, REGISTER_BITS)


@intrinsic
def width_of(_: Any, like: Any) -> Any:
    """How many elements a vector holds, as a constant that LLVM can see."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_constant(types.intp, _vector_like(like).width)

    return types.intp(like), emit


@intrinsic
def splat(_: Any, value: Any, like: Any) -> Any:
    """A vector with ``value`` in every element."""
    vector = _vector_like(like)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), None)
        scalar = context.cast(builder, args[0], value, vector.dtype)
        first = builder.insert_element(empty, scalar, _I32(0))
        zeros = ir.Constant(ir.VectorType(_I32, vector.width), None)
        return builder.shuffle_vector(first, empty, zeros)

    return vector(value, like), emit


@intrinsic
def element(_: Any, array: Any, index: Any) -> Any:
    """One element, without the test for a negative index that ``array[index]`` makes."""
    _check_layout(array)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return builder.load(address, typ=context.get_value_type(array.dtype))

    return array.dtype(array, types.intp), emit


@intrinsic
def load(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Consecutive elements of ``array``, converted to the type of ``like``."""
    _check_layout(array)
    vector, source = _vector_like(like), array.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(source), vector.width)
        address = builder.bitcast(_address(context, builder, signature, args), stored.as_pointer())
        values = builder.load(address, align=1, typ=stored)
        if source == vector.dtype:
            return values
        if isinstance(source, types.Float):
            convert = builder.fpext if source.bitwidth < vector.dtype.bitwidth else builder.fptrunc
        else:
            convert = builder.sitofp if source.signed else builder.uitofp
        return convert(values, context.get_value_type(vector))

    return vector(array, types.intp, like), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    _check_layout(array)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[0], args[1], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return a(a, b, c), emit


@intrinsic
def add_up(_: Any, vector: Any) -> Any:
    """The sum of a vector's elements."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = args[0]
        while half := terms.type.count // 2:
            places = [ir.VectorType(_I32, half)([*range(at, at + half)]) for at in (0, half)]
            terms = builder.fadd(*(builder.shuffle_vector(terms, terms, each) for each in places))
        return builder.extract_element(terms, _I32(0))

    return vector.dtype(vector), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an element into the second-level cache. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte_pointer = ir.IntType(8).as_pointer()
        address = builder.bitcast(_address(context, builder, signature, args), byte_pointer)
        kind = ir.FunctionType(ir.VoidType(), [byte_pointer, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, _I32(0), _I32(2), _I32(1)])

    return types.void(array, types.intp), emit
