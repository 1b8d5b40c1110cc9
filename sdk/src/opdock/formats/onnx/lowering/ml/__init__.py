"""The domain `ai.onnx.ml`, in which scikit-learn, XGBoost and LightGBM are exported.

Its definitions leave much open, and there ONNX Runtime is followed. Strings have become integers
before any of this: see `opdock.formats.onnx.strings`.
"""

from opdock.formats.onnx.lowering.ml import features, linear, svm, trees  # noqa: F401
