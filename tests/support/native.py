"""Running the neon backend's native kernels so that any stray access shows."""

import ctypes
import itertools
import mmap

import numpy as np

_PROT_NONE = 0
_libc = ctypes.CDLL(None, use_errno=True)


def guarded(array, at_end=True):
    """A copy of `array` that ends, or else starts, at a page which no one may touch."""
    array = np.asarray(array)
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for page in 0, mmap.PAGESIZE + size:
        address = ctypes.c_void_p(memory.ctypes.data + page)
        assert _libc.mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), _PROT_NONE) == 0
    start = mmap.PAGESIZE + (size - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _filled(shape, dtype, byte):
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = byte
    return array


def _halves(span):
    begin, end = span
    middle = begin + (end - begin + 1) // 3
    return (begin, middle), (middle, end)


def run_kernel(kernel, inputs, shape, dtype=np.float32, exact=True):
    """The kernel's output, computed between guard pages.

    It is computed again in four uneven windows, which must write each byte exactly once and,
    if `exact`, to the same value.
    """
    whole = guarded(_filled(shape, dtype, 0xFF))
    kernel.run([guarded(x) for x in inputs], whole)

    inputs = [guarded(x, at_end=False) for x in inputs]
    assembled, writes = _filled(shape, dtype, 0), 0
    for window in itertools.product(*map(_halves, kernel.window)):
        # A byte that comes out the same over two different backgrounds was written.
        first, second = (guarded(_filled(shape, dtype, byte), False) for byte in (0x00, 0xFF))
        kernel.run(inputs, first, window=window)
        kernel.run(inputs, second, window=window)
        first, second = first.reshape(-1).view(np.uint8), second.reshape(-1).view(np.uint8)
        writes += first == second
        assembled.reshape(-1).view(np.uint8)[first == second] = first[first == second]
    assert np.all(writes == 1)
    if exact:
        assert assembled.tobytes() == whole.tobytes()
    else:
        np.testing.assert_allclose(assembled, whole, rtol=1e-4, atol=1e-4)
    return whole


def assert_close(actual, expected, tolerance=2e-5):
    """Within `tolerance` of the largest finite value, and alike where not finite."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-6)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def convolve(x, weights, stride, dilation, pad):
    outputs, height, width, depth = weights.shape
    x = np.pad(x.astype(float), ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    spans = (height - 1) * dilation + 1, (width - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, axis=(1, 2))
    windows = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
    groups = x.shape[3] // depth
    windows = windows.reshape(*windows.shape[:3], groups, depth, height, width)
    filters = weights.reshape(groups, -1, height, width, depth)
    return np.einsum("nyxgihw,gohwi->nyxgo", windows, filters).reshape(*windows.shape[:3], outputs)
