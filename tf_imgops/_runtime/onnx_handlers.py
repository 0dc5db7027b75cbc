"""Takes the place of tf2onnx's own translation where that changes an op's values.

Its integer `//` and `%` round toward zero, and its `where` is a sum of products, through which NaN
and infinity spread. The handlers go in by its own means for extensions, and hold for the process.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

Handler = Callable[..., None]
_FIRST_OPSET = 10  # that has Mod


@functools.cache
def register() -> None:
    importlib.import_module("tf2onnx.tfonnx")  # which registers its own
    registry = importlib.import_module("tf2onnx.handler").tf_op
    usual = dict(registry.create_mapping(_FIRST_OPSET, None))
    for name, ours in [("FloorDiv", _floor_div), ("FloorMod", _floor_mod), ("SelectV2", _select)]:
        registry(name).register_compat_handler(
            functools.partial(ours, usual[name][0]), _FIRST_OPSET
        )


def _kind(graph: Any, tensor: str) -> str:
    to_numpy = importlib.import_module("tf2onnx.utils").map_onnx_to_numpy_type
    return str(to_numpy(graph.get_dtype(tensor))().dtype.kind)


def _floor_mod(usual: Handler, graph: Any, node: Any, **keywords: Any) -> None:
    if _kind(graph, node.input[0]) == "i":
        node.type = "Mod"  # whose sign is the divisor's, as in Python
    else:
        usual(graph, node, **keywords)


def _floor_div(usual: Handler, graph: Any, node: Any, **keywords: Any) -> None:
    if _kind(graph, node.input[0]) == "i":
        dividend, divisor = node.input
        rest = graph.make_node("Mod", [dividend, divisor]).output[0]
        graph.replace_input(node, dividend, graph.make_node("Sub", [dividend, rest]).output[0], 0)
    usual(graph, node, **keywords)


def _select(usual: Handler, graph: Any, node: Any, **keywords: Any) -> None:
    if _kind(graph, node.output[0]) == "f":  # ONNX Runtime's Where lacks most other dtypes
        node.type = "Where"
    else:
        usual(graph, node, **keywords)
