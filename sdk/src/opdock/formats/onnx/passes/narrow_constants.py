"""Weights of a type that the IR lacks are widened where only their values matter.

That is in a Cast, and where they are dequantized. Any other use is refused by the type's name.
"""

from dataclasses import replace

import numpy as np

from opdock.formats.onnx.calls import Body
from opdock.ir import DTYPES, Operand

_POSITIONS = {
    "Cast": (0,),
    "DequantizeLinear": (0, 2),
    "com.microsoft.DequantizeLinear": (0, 2),
    "com.microsoft.GatherBlockQuantized": (0, 3),
}


def widen_constants(body: Body) -> Body:
    if all(x.dtype in DTYPES for x in body.constants.values()):
        return body
    constants, calls = dict(body.constants), []
    for call in body.calls:
        inputs = list(call.inputs)
        for position in _POSITIONS.get(call.full_op, ()):
            name = inputs[position] if position < len(inputs) else None
            if name in constants and constants[name].dtype not in DTYPES:
                wide = inputs[position] = f"{name}/widened"
                if wide not in constants:
                    constants[wide] = _widened(constants[name].renamed(wide))
        calls.append(replace(call, inputs=tuple(inputs)))
    return replace(body, calls=tuple(calls), constants=constants)


def _widened(narrow: Operand) -> Operand:
    """The reader has widened the values already, and wrapped them in a record."""
    dtype = narrow.dtype[0]
    return replace(narrow, dtype=dtype, data=np.asarray(narrow.data).view(dtype))
