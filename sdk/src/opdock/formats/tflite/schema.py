"""The schemas of TFLite and Circle, in the notation of `flatbuffer.Schema`.

Tests hold them equal to the published ones. Circle began as a copy of TFLite's, and each has since
put its own things at some of the same numbers.
"""

from opdock.formats.tflite import operator_schema as operators
from opdock.formats.tflite.flatbuffer import Schema

_TENSOR = """
    shape:[int] type:TensorType buffer:uint name:string quantization:QuantizationParameters
    is_variable:bool sparsity:SparsityParameters shape_signature:[int] has_rank:bool
    variant_tensors:[VariantSubType]
"""
_SUBGRAPH = "tensors:[Tensor] inputs:[int] outputs:[int] operators:[Operator] name:string"
_TYPES = """
    byte FLOAT32 FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT64 COMPLEX128
    UINT64 RESOURCE VARIANT UINT32 UINT16 INT4 BFLOAT16
"""

_TABLES = {
    "Model": """
        version:uint operator_codes:[OperatorCode] subgraphs:[SubGraph] description:string
        buffers:[Buffer] metadata_buffer:[int] metadata:[Metadata] signature_defs:[SignatureDef]
        external_buffer_groups:[ExternalBufferGroup] external_buffers:[ExternalBuffer]
    """,
    "Metadata": "name:string buffer:uint",
    "SignatureDef": """
        inputs:[TensorMap] outputs:[TensorMap] signature_key:string - subgraph_index:uint
    """,
    "TensorMap": "name:string tensor_index:uint",
    "Buffer": "data:[ubyte] offset:ulong size:ulong",
    "ExternalBufferGroup": "name:string",
    "ExternalBuffer": "id:uint group:uint offset:ulong length:ulong packing:string",
    "SubGraph": f"{_SUBGRAPH} debug_metadata_index:int=-1",
    # The two codes are a BuiltinOperator, but which of them holds depends on their numbers.
    "OperatorCode": """
        deprecated_builtin_code:byte custom_code:string version:int=1 builtin_code:int
    """,
    "Operator": """
        opcode_index:uint inputs:[int] outputs:[int] builtin_options:BuiltinOptions
        custom_options:[ubyte] custom_options_format:CustomOptionsFormat
        mutating_variable_inputs:[bool] intermediates:[int] large_custom_options_offset:ulong
        large_custom_options_size:ulong builtin_options_2:BuiltinOptions2
        debug_metadata_index:int=-1
    """,
    "Tensor": f"{_TENSOR} external_buffer:uint",
    "VariantSubType": "shape:[int] type:TensorType has_rank:bool",
    "QuantizationParameters": """
        min:[float] max:[float] scale:[float] zero_point:[long] details:QuantizationDetails
        quantized_dimension:int
    """,
    "CustomQuantization": "custom:[ubyte]",
    "BlockwiseQuantization": "scales:int zero_points:int block_size:int block_shape:[int]",
    "MultiAxisQuantization": "scales:int zero_points:int block_size:int quantized_dimensions:[int]",
    "SparsityParameters": "traversal_order:[int] block_map:[int] dim_metadata:[DimensionMetadata]",
    "DimensionMetadata": """
        format:DimensionType dense_size:int array_segments:SparseIndexVector
        array_indices:SparseIndexVector
    """,
    "Int32Vector": "values:[int]",
    "Uint16Vector": "values:[ushort]",
    "Uint8Vector": "values:[ubyte]",
}

TFLITE = Schema(
    tables=_TABLES | operators.TABLES,
    enums={
        "DimensionType": "byte DENSE SPARSE_CSR",
        "TensorType": f"{_TYPES} INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2",
        **operators.ENUMS,
    },
    unions={
        "QuantizationDetails": """
            NONE CustomQuantization BlockwiseQuantization MultiAxisQuantization
        """,
        "SparseIndexVector": "NONE Int32Vector Uint16Vector Uint8Vector",
        **operators.UNIONS,
    },
)

CIRCLE = Schema(
    tables={
        **TFLITE.tables,
        **operators.CIRCLE_TABLES,
        "MXQuantization": "axis:int",
        "SubGraph": f"{_SUBGRAPH} data_format:DataFormat debug_metadata_index:int=-1",
        "Tensor": f"{_TENSOR} compression_type:CompressionType",
    },
    enums={
        **TFLITE.enums,
        **operators.CIRCLE_ENUMS,
        "CompressionType": "byte NONE HUFFMAN",
        "DataFormat": "byte CHANNELS_LAST CHANNELS_FIRST",
        "TensorType": f"{_TYPES} MXINT8=-7 MXFP4 GGML_Q8_1 GGML_Q8_0 GGML_Q4_1 GGML_Q4_0 UINT4",
    },
    unions={
        **TFLITE.unions,
        **operators.CIRCLE_UNIONS,
        "QuantizationDetails": "NONE CustomQuantization MXQuantization BlockwiseQuantization",
    },
)
