"""Building an ONNX graph by doing arithmetic on its tensors."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_OPSETS = {"": 19, "ai.onnx.ml": 3}
_IR_VERSION = 9
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
_BLOCK_ROWS = 500


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value that the graph computes. Beside it, a Python number is taken as a double."""

    graph: "Graph"
    name: str

    __array_ufunc__ = None  # So that `array * tensor` comes here.

    def op(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        """Apply an ONNX operator, with this tensor as its first input."""
        return self.graph.op(operator, self, *others, **attributes)

    def _binary(self, operator: str, other: Any) -> "Tensor":
        return self.op(operator, other)

    __add__ = __radd__ = partialmethod(_binary, "Add")
    __mul__ = __rmul__ = partialmethod(_binary, "Mul")
    __sub__ = partialmethod(_binary, "Sub")
    __truediv__ = partialmethod(_binary, "Div")
    __gt__ = partialmethod(_binary, "Greater")
    __ge__ = partialmethod(_binary, "GreaterOrEqual")
    __lt__ = partialmethod(_binary, "Less")
    equals = partialmethod(_binary, "Equal")

    def __matmul__(self, matrix: Any) -> "Tensor":
        return self.op("MatMul", np.asarray(matrix, np.float64))

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __floordiv__(self, divisor: float) -> "Tensor":
        return (self / divisor).op("Floor")

    def __mod__(self, divisor: float) -> "Tensor":
        return self - self // divisor * divisor

    def astype(self, dtype: Any) -> "Tensor":
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def choose(self, if_true: Any, if_false: Any) -> "Tensor":
        """Return one of two values for each of these booleans."""
        return self.op("Where", if_true, if_false)

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Clip the values, and keep NaN, on which runtimes' own Clip differ."""
        return (self < low).choose(low, (self > high).choose(high, self))

    def columns(self, places: Any) -> "Tensor":
        return self.op("Gather", np.asarray(places, np.int64), axis=1)

    def look_up(self, table: Any) -> "Tensor":
        """Return `table[self]`."""
        return self.graph.op("Gather", np.asarray(table), self)

    def mapped(self, mapping: Mapping[Any, int], default: int) -> "Tensor":
        """Return the whole number that a mapping has for each string or whole number."""
        keys = "keys_strings" if isinstance(next(iter(mapping)), str) else "keys_int64s"
        entries = {keys: list(mapping), "values_int64s": list(mapping.values())}
        return self.op("LabelEncoder", default_int64=default, **entries)

    def reduce(self, how: str, axis: int = 1) -> "Tensor":
        """Take the "Sum", "Min" or "Max" along an axis, which stays with a length of 1."""
        return self.op(f"Reduce{how}", np.array([axis]))

    def squeeze(self, axis: int) -> "Tensor":
        return self.op("Squeeze", np.array([axis]))

    def unsqueeze(self, axis: int) -> "Tensor":
        return self.op("Unsqueeze", np.array([axis]))

    def filled(self, value: float, width: int) -> "Tensor":
        """Return a matrix of one value, with as many rows as this tensor has."""
        shape = self.op("Shape", end=1).op("Concat", np.array([width]), axis=0)
        return shape.op("ConstantOfShape", value=numpy_helper.from_array(np.array([value], float)))


class Graph:
    """The nodes and constants of an ONNX model, in the order in which they are added."""

    def __init__(self, taken: Collection[str]) -> None:
        self._names = (name for number in count() if (name := f"t{number}") not in taken)
        self._inputs, self._nodes = list[onnx.ValueInfoProto](), list[onnx.NodeProto]()
        self._constants = list[TensorProto]()

    def input(self, name: str, dtype: Any, about: str) -> Tensor:
        """Declare an input that has one value for each row."""
        self._inputs.append(_typed(name, dtype, ["n"], about))
        return Tensor(self, name)

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node. Any input that is not a tensor becomes a constant."""
        names, output = [*map(self._name_of, inputs)], next(self._names)
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return Tensor(self, output)

    def in_blocks(
        self, columns: Sequence[Tensor], work: Callable[[list[Tensor]], Tensor], width: int
    ) -> Tensor:
        """Return the matrix `work(columns)`, computed a block of rows at a time.

        A kernel has thousands of values for each row, so a large batch would not fit in memory.
        """
        n_rows, size = columns[0].op("Shape"), np.array([_BLOCK_ROWS])
        n_blocks = ((n_rows + (size - 1)) / size).squeeze(0)
        outer, self._nodes = self._nodes, []
        step, goes_on = Tensor(self, next(self._names)), Tensor(self, next(self._names))
        start = step * size
        end = start + size
        block = work([column.op("Slice", start, end) for column in columns])
        # A loop stacks its results, so where there are several, the last is padded.
        shortfall = n_rows.op("Min", size) - block.op("Shape", end=1)
        block = block.op(
            "Pad", self.op("Concat", np.array([0, 0]), shortfall, np.array([0]), axis=0)
        )
        inputs = [_typed(step.name, np.int64, []), _typed(goes_on.name, bool, [])]
        outputs = [
            _typed(goes_on.op("Identity").name, bool, []),
            _typed(block.name, float, [None, width]),
        ]
        body, self._nodes = helper.make_graph(self._nodes, "block", inputs, outputs), outer
        stack = n_blocks.op("Loop", np.array(True), body=body)
        return stack.op("Reshape", np.array([-1, width])).op("Slice", np.array([0]), n_rows)

    def model(self, outputs: Mapping[str, tuple[Tensor, Any, list[Any]]]) -> onnx.ModelProto:
        """Return the model with these outputs, each a tensor with its type and shape."""
        for name, (tensor, _, _) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        typed = [_typed(name, dtype, shape) for name, (_, dtype, shape) in outputs.items()]
        graph = helper.make_graph(self._nodes, "skewfit", self._inputs, typed, self._constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="skewfit"
        )

    def _name_of(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return value.name
        array = np.asarray(value)
        if array.dtype.kind == "f" or not isinstance(value, np.ndarray):
            array = array.astype(np.float64)
        self._constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return name


def side_by_side(blocks: Sequence[Tensor]) -> Tensor:
    """Join the columns of some matrices."""
    return blocks[0].op("Concat", *blocks[1:], axis=1) if len(blocks) > 1 else blocks[0]


def search_sorted(X: Tensor, rows: Sequence[Any]) -> tuple[Tensor, int]:
    """Count the entries of `rows[j]` that are at most each value of column j, by bisection.

    Return the counts as places in a flat table that has a stride for each column, and that stride.
    """
    stride = 2 ** max(map(len, rows)).bit_length()
    table, step = flat_table(rows, stride, np.nan), stride // 2
    entries, places = X.graph.op("Identity", np.roll(table, 1)), np.arange(len(rows)) * stride
    while step:
        further = X.graph.op("Add", places, np.array(step))
        places, step = (entries.op("Gather", further) <= X).choose(further, places), step // 2
    return places, stride


def flat_table(rows: Sequence[Any], stride: int, padding: float) -> Any:
    """Pad rows to one length, and put them end to end."""
    table = np.full((len(rows), stride), padding, float)
    for own, row in zip(table, rows, strict=True):
        own[: len(row)] = row
    return table.ravel()


def _typed(name: str, dtype: Any, shape: list[Any], about: str = "") -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape, about)
