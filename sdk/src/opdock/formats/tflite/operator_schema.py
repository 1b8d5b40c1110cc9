"""The part of the schemas that holds the operators and their options.

The notation is that of `flatbuffer.Schema`.
"""

TABLES = {
    "AddOptions": "fused_activation_function:ActivationFunctionType pot_scale_int16:bool=1",
    "ArgMaxOptions": "output_type:TensorType",
    "ArgMinOptions": "output_type:TensorType",
    "BatchMatMulOptions": "adj_x:bool adj_y:bool asymmetric_quantize_inputs:bool",
    "BidirectionalSequenceLSTMOptions": """
        fused_activation_function:ActivationFunctionType cell_clip:float proj_clip:float
        merge_outputs:bool time_major:bool=1 asymmetric_quantize_inputs:bool
    """,
    "BidirectionalSequenceRNNOptions": """
        time_major:bool fused_activation_function:ActivationFunctionType merge_outputs:bool
        asymmetric_quantize_inputs:bool
    """,
    "BucketizeOptions": "boundaries:[float]",
    "CallOnceOptions": "init_subgraph_index:int",
    "CallOptions": "subgraph:uint",
    "CastOptions": "in_data_type:TensorType out_data_type:TensorType",
    "ConcatEmbeddingsOptions": """
        num_channels:int num_columns_per_channel:[int] embedding_dim_per_channel:[int]
    """,
    "ConcatenationOptions": "axis:int fused_activation_function:ActivationFunctionType",
    "Conv2DOptions": """
        padding:Padding stride_w:int stride_h:int fused_activation_function:ActivationFunctionType
        dilation_w_factor:int=1 dilation_h_factor:int=1 quantized_bias_type:TensorType
    """,
    "Conv3DOptions": """
        padding:Padding stride_d:int stride_w:int stride_h:int
        fused_activation_function:ActivationFunctionType dilation_d_factor:int=1
        dilation_w_factor:int=1 dilation_h_factor:int=1
    """,
    "CumsumOptions": "exclusive:bool reverse:bool",
    "DepthToSpaceOptions": "block_size:int",
    "DepthwiseConv2DOptions": """
        padding:Padding stride_w:int stride_h:int depth_multiplier:int
        fused_activation_function:ActivationFunctionType dilation_w_factor:int=1
        dilation_h_factor:int=1
    """,
    "DivOptions": "fused_activation_function:ActivationFunctionType",
    "EmbeddingLookupSparseOptions": "combiner:CombinerType",
    "FakeQuantOptions": "min:float max:float num_bits:int narrow_range:bool",
    "FullyConnectedOptions": """
        fused_activation_function:ActivationFunctionType
        weights_format:FullyConnectedOptionsWeightsFormat keep_num_dims:bool
        asymmetric_quantize_inputs:bool quantized_bias_type:TensorType quant_spec:[ubyte]
    """,
    "GatherOptions": "axis:int batch_dims:int",
    "GeluOptions": "approximate:bool",
    "HashtableOptions": "table_id:int key_dtype:TensorType value_dtype:TensorType",
    "IfOptions": "then_subgraph_index:int else_subgraph_index:int",
    "L2NormOptions": "fused_activation_function:ActivationFunctionType",
    "LeakyReluOptions": "alpha:float",
    "LocalResponseNormalizationOptions": "radius:int bias:float alpha:float beta:float",
    "LSHProjectionOptions": "type:LSHProjectionType",
    "LSTMOptions": """
        fused_activation_function:ActivationFunctionType cell_clip:float proj_clip:float
        kernel_type:LSTMKernelType asymmetric_quantize_inputs:bool
    """,
    "MirrorPadOptions": "mode:MirrorPadMode",
    "MulOptions": "fused_activation_function:ActivationFunctionType",
    "OneHotOptions": "axis:int",
    "PackOptions": "values_count:int axis:int",
    "Pool2DOptions": """
        padding:Padding stride_w:int stride_h:int filter_width:int filter_height:int
        fused_activation_function:ActivationFunctionType
    """,
    "RandomOptions": "seed:long seed2:long",
    "ReducerOptions": "keep_dims:bool",
    "ReduceWindowOptions": "reduce_function:ReduceWindowFunction",
    "ReshapeOptions": "new_shape:[int]",
    "ResizeBilinearOptions": "- - align_corners:bool half_pixel_centers:bool",
    "ResizeNearestNeighborOptions": "align_corners:bool half_pixel_centers:bool",
    "ReverseSequenceOptions": "seq_dim:int batch_dim:int",
    "RNNOptions": """
        fused_activation_function:ActivationFunctionType asymmetric_quantize_inputs:bool
    """,
    "SequenceRNNOptions": """
        time_major:bool fused_activation_function:ActivationFunctionType
        asymmetric_quantize_inputs:bool
    """,
    "ShapeOptions": "out_type:TensorType",
    "SkipGramOptions": "ngram_size:int max_skip_size:int include_all_ngrams:bool",
    "SoftmaxOptions": "beta:float",
    "SpaceToDepthOptions": "block_size:int",
    "SparseToDenseOptions": "validate_indices:bool",
    "SplitOptions": "num_splits:int",
    "SplitVOptions": "num_splits:int",
    "SqueezeOptions": "squeeze_dims:[int]",
    "StablehloBroadcastInDimOptions": "broadcast_dimensions:[long]",
    "StablehloCaseOptions": "branch_subgraph_indices:[int]",
    "StablehloCompareOptions": """
        comparison_direction:StablehloComparisonDirection compare_type:StablehloComparisonType
    """,
    "StableHLOCompositeOptions": """
        name:string decomposition_subgraph_index:int composite_attributes:[ubyte]
        composite_attributes_format:CustomOptionsFormat version:int
    """,
    "StablehloConcatenateOptions": "dimension:long",
    "StablehloConvolutionOptions": """
        window_strides:[long] padding:[long] lhs_dilation:[long] rhs_dilation:[long]
        window_reversal:[bool] input_batch_dimension:long input_feature_dimension:long
        input_spatial_dimensions:[long] kernel_input_feature_dimension:long
        kernel_output_feature_dimension:long kernel_spatial_dimensions:[long]
        output_batch_dimension:long output_feature_dimension:long output_spatial_dimensions:[long]
        feature_group_count:long batch_group_count:long precision_config:[StablehloPrecisionConfig]
    """,
    "StablehloCustomCallOptions": """
        call_target_name:string has_side_effect:bool backend_config:string api_version:int
        called_computations:[int] custom_attributes:[ubyte]
    """,
    "StablehloDotGeneralOptions": """
        lhs_batching_dimensions:[long] rhs_batching_dimensions:[long]
        lhs_contracting_dimensions:[long] rhs_contracting_dimensions:[long]
        precision_config:[StablehloPrecisionConfig]
    """,
    "StablehloDynamicSliceOptions": "slice_sizes:[long]",
    "StablehloGatherOptions": """
        offset_dims:[long] collapsed_slice_dims:[long] start_index_map:[long] index_vector_dim:long
        slice_sizes:[long] indices_are_sorted:bool
    """,
    "StablehloIotaOptions": "iota_dimension:long",
    "StablehloPadOptions": """
        edge_padding_low:[long] edge_padding_high:[long] interior_padding:[long]
    """,
    "StablehloReduceOptions": "dimensions:[long] body_subgraph_index:int",
    "StablehloReduceWindowOptions": """
        window_dimensions:[long] window_strides:[long] base_dilations:[long] window_dilations:[long]
        padding:[long] body_subgraph_index:int
    """,
    "StablehloRngBitGeneratorOptions": "algorithm:RngAlgorithm",
    "StablehloScatterOptions": """
        indices_are_sorted:bool update_window_dims:[long] inserted_window_dims:[long]
        scatter_dims_to_operand_dims:[long] index_vector_dim:long unique_indices:bool
        update_computation_subgraph_index:int
    """,
    "StablehloSliceOptions": "start_indices:[long] limit_indices:[long] strides:[long]",
    "StablehloSortOptions": "dimension:long is_stable:bool comparator_subgraph_index:int",
    "StablehloTransposeOptions": "permutation:[long]",
    "StablehloWhileOptions": "cond_subgraph_index:int body_subgraph_index:int",
    "StridedSliceOptions": """
        begin_mask:int end_mask:int ellipsis_mask:int new_axis_mask:int shrink_axis_mask:int
        offset:bool
    """,
    "SubOptions": "fused_activation_function:ActivationFunctionType pot_scale_int16:bool=1",
    "SVDFOptions": """
        rank:int fused_activation_function:ActivationFunctionType asymmetric_quantize_inputs:bool
    """,
    "TransposeConvOptions": """
        padding:Padding stride_w:int stride_h:int fused_activation_function:ActivationFunctionType
        quantized_bias_type:TensorType
    """,
    "UnidirectionalSequenceLSTMOptions": """
        fused_activation_function:ActivationFunctionType cell_clip:float proj_clip:float
        time_major:bool asymmetric_quantize_inputs:bool diagonal_recurrent_tensors:bool
    """,
    "UniqueOptions": "idx_out_type:TensorType=INT32",
    "UnpackOptions": "num:int axis:int",
    "VarHandleOptions": "container:string shared_name:string",
    "WhileOptions": "cond_subgraph_index:int body_subgraph_index:int",
}

ENUMS = {
    "ActivationFunctionType": "byte NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT",
    "BuiltinOperator": """
        int ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
        EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
        LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1
        RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS
        SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER
        BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE
        UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT
        LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG
        PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE
        EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD
        REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV
        REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU
        SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE
        RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
        NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
        BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D
        IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL
        CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS
        RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE
        RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2
        UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD
        STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP
        STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE
        STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE
        STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE
        STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT
        STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT
        STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA
        STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE
        STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW
        STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
    """,
    "CombinerType": "byte SUM MEAN SQRTN",
    "CustomOptionsFormat": "byte FLEXBUFFERS",
    "FullyConnectedOptionsWeightsFormat": "byte DEFAULT SHUFFLED4x16INT8",
    "LSHProjectionType": "byte UNKNOWN SPARSE DENSE",
    "LSTMKernelType": "byte FULL BASIC",
    "MirrorPadMode": "byte REFLECT SYMMETRIC",
    "Padding": "byte SAME VALID",
    "ReduceWindowFunction": "int UNSUPPORTED ADD MUL MINIMUM MAXIMUM ALL ANY",
    "RngAlgorithm": "byte DEFAULT PHILOX THREEFRY",
    "StablehloComparisonDirection": """
        uint STABLEHLO_COMPARISON_DIRECTION_EQ STABLEHLO_COMPARISON_DIRECTION_NE
        STABLEHLO_COMPARISON_DIRECTION_GE STABLEHLO_COMPARISON_DIRECTION_GT
        STABLEHLO_COMPARISON_DIRECTION_LE STABLEHLO_COMPARISON_DIRECTION_LT
    """,
    "StablehloComparisonType": """
        uint STABLEHLO_COMPARISON_TYPE_NOTYPE STABLEHLO_COMPARISON_TYPE_FLOAT
        STABLEHLO_COMPARISON_TYPE_FLOAT_TOTAL_ORDER STABLEHLO_COMPARISON_TYPE_SIGNED
        STABLEHLO_COMPARISON_TYPE_UNSIGNED
    """,
    "StablehloPrecisionConfig": "uint DEFAULT HIGH HIGHEST",
}

UNIONS = {
    "BuiltinOptions": """
        NONE Conv2DOptions DepthwiseConv2DOptions ConcatEmbeddingsOptions LSHProjectionOptions
        Pool2DOptions SVDFOptions RNNOptions FullyConnectedOptions SoftmaxOptions
        ConcatenationOptions AddOptions L2NormOptions LocalResponseNormalizationOptions LSTMOptions
        ResizeBilinearOptions CallOptions ReshapeOptions SkipGramOptions SpaceToDepthOptions
        EmbeddingLookupSparseOptions MulOptions PadOptions GatherOptions BatchToSpaceNDOptions
        SpaceToBatchNDOptions TransposeOptions ReducerOptions SubOptions DivOptions SqueezeOptions
        SequenceRNNOptions StridedSliceOptions ExpOptions TopKV2Options SplitOptions
        LogSoftmaxOptions CastOptions DequantizeOptions MaximumMinimumOptions ArgMaxOptions
        LessOptions NegOptions PadV2Options GreaterOptions GreaterEqualOptions LessEqualOptions
        SelectOptions SliceOptions TransposeConvOptions SparseToDenseOptions TileOptions
        ExpandDimsOptions EqualOptions NotEqualOptions ShapeOptions PowOptions ArgMinOptions
        FakeQuantOptions PackOptions LogicalOrOptions OneHotOptions LogicalAndOptions
        LogicalNotOptions UnpackOptions FloorDivOptions SquareOptions ZerosLikeOptions FillOptions
        BidirectionalSequenceLSTMOptions BidirectionalSequenceRNNOptions
        UnidirectionalSequenceLSTMOptions FloorModOptions RangeOptions ResizeNearestNeighborOptions
        LeakyReluOptions SquaredDifferenceOptions MirrorPadOptions AbsOptions SplitVOptions
        UniqueOptions ReverseV2Options AddNOptions GatherNdOptions CosOptions WhereOptions
        RankOptions ReverseSequenceOptions MatrixDiagOptions QuantizeOptions MatrixSetDiagOptions
        HardSwishOptions IfOptions WhileOptions DepthToSpaceOptions NonMaxSuppressionV4Options
        NonMaxSuppressionV5Options ScatterNdOptions SelectV2Options DensifyOptions SegmentSumOptions
        BatchMatMulOptions CumsumOptions CallOnceOptions BroadcastToOptions Rfft2dOptions
        Conv3DOptions HashtableOptions HashtableFindOptions HashtableImportOptions
        HashtableSizeOptions VarHandleOptions ReadVariableOptions AssignVariableOptions
        RandomOptions BucketizeOptions GeluOptions DynamicUpdateSliceOptions
        UnsortedSegmentProdOptions UnsortedSegmentMaxOptions UnsortedSegmentMinOptions
        UnsortedSegmentSumOptions ATan2Options SignOptions BitcastOptions BitwiseXorOptions
        RightShiftOptions
    """,
    "BuiltinOptions2": """
        NONE StablehloConcatenateOptions StablehloBroadcastInDimOptions StablehloSliceOptions
        StablehloConvolutionOptions StablehloCustomCallOptions StablehloReduceOptions
        StablehloScatterOptions StablehloCompareOptions StablehloDynamicSliceOptions
        StablehloPadOptions StablehloIotaOptions StablehloDotGeneralOptions
        StablehloReduceWindowOptions StablehloSortOptions StablehloWhileOptions
        StablehloGatherOptions StablehloTransposeOptions DilateOptions
        StablehloRngBitGeneratorOptions ReduceWindowOptions StableHLOCompositeOptions
        StablehloShiftLeftOptions StablehloCaseOptions
    """,
}

CIRCLE_TABLES = {
    "BCQFullyConnectedOptions": """
        weights_hidden_size:int fused_activation_function:ActivationFunctionType
    """,
    "BCQGatherOptions": "input_hidden_size:int axis:int",
    "GRUOptions": """
        fused_activation_function:ActivationFunctionType return_sequences:bool time_major:bool
    """,
    "InstanceNormOptions": "epsilon:float fused_activation_function:ActivationFunctionType",
    "RmsNormOptions": "epsilon:float",
    "RoPEOptions": "mode:RoPEMode",
    "RunModelOptions": "location:string signature:string",
}

CIRCLE_ENUMS = {
    "BuiltinOperator": f"""
        {ENUMS["BuiltinOperator"]}
        ATTENTION=-9 RUN_MODEL ROPE RMS_NORM GRU BCQ_GATHER BCQ_FULLY_CONNECTED INSTANCE_NORM
    """,
    "FullyConnectedOptionsWeightsFormat": "byte DEFAULT SHUFFLED4x16INT8 SHUFFLED16x1FLOAT32=127",
    "RoPEMode": "int GPT_NEOX GPT_J",
}

CIRCLE_UNIONS = {
    "BuiltinOptions": f"""
        {UNIONS["BuiltinOptions"]}
        AttentionOptions=247 RunModelOptions RoPEOptions RmsNormOptions GRUOptions BCQGatherOptions
        BCQFullyConnectedOptions InstanceNormOptions
    """,
}
