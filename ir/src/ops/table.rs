//! The list of operators, which makes [`Op`] and [`OpKind`].

use super::declare::operators;
use super::kind::Entry;
use super::*;

operators! {
    // Elementwise maths and casts.
    Abs Neg Sign Ceil Floor Round Reciprocal Sqrt Exp Expm1 Log Log1p Erf
    Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh
    Relu LeakyRelu ThresholdedRelu PRelu Elu Selu Celu Sigmoid HardSigmoid HardSwish Swish Gelu Mish
    Softplus Softsign Shrink SwiGLU GeGLU MsGelu BiasGelu FastGelu QuickGelu
    Add Sub Mul Div Mod Pow Min Max Sum Mean Clip Where
    Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf
    Not And Or Xor BitwiseNot BitwiseAnd BitwiseOr BitwiseXor BitShift
    Cast CastLike BitCast

    // Reductions.
    ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum
    ReduceLogSumExp ArgMax ArgMin Hardmax TopK CumSum CumProd LogCumSumExp

    // Quantization.
    QuantizeLinear DequantizeLinear DynamicQuantizeLinear DequantizePacked Pack Unpack
    MatMulInteger ConvInteger QLinearMatMul QLinearConv
    MsQuantizeLinear MsDequantizeLinear QGemm MatMulIntegerToFloat DynamicQuantizeMatMul QLinearAdd QLinearMul
    QLinearConcat QLinearSigmoid QLinearLeakyRelu QLinearAveragePool QLinearGlobalAveragePool
    MatMulNBits GatherBlockQuantized

    // Shapes and data movement.
    Identity ShapeOf Size Reshape Flatten Squeeze Unsqueeze ConstantOfShape Range
    Transpose Concat Split Slice Expand Tile Pad CenterCropPad DepthToSpace SpaceToDepth Col2Im

    // Indexing.
    Gather GatherElements GatherND ReverseSequence Scatter ScatterElements ScatterND TensorScatter
    NonZero Compress Unique OneHot Trilu EyeLike

    // Containers, strings and random numbers.
    SequenceEmpty SequenceConstruct SequenceInsert SequenceErase SequenceAt SequenceLength
    SplitToSequence ConcatFromSequence Optional OptionalGetElement OptionalHasElement
    StringConcat StringSplit StringNormalizer RegexFullMatch TfIdfVectorizer ImageDecoder
    RandomNormal RandomNormalLike RandomUniform RandomUniformLike Bernoulli Multinomial Dropout

    // Products, convolution, pooling and normalization.
    MatMul Gemm Conv ConvTranspose FusedMatMul FusedConv
    MaxPool AveragePool LpPool GlobalMaxPool GlobalAveragePool GlobalLpPool MaxUnpool
    Softmax LogSoftmax LpNormalization MeanVarianceNormalization LRN
    LayerNormalization RMSNormalization BatchNormalization InstanceNormalization GroupNormalization

    // Lowered forms.
    Product ChannelsLastConv ChannelsLastConvTranspose ChannelsLastPool Chain ConvChain
    IntegerProduct IntegerConv BlockwiseProduct QuantizedAdd QuantizedPool

    // Attention and recurrence.
    Attention FusedAttention RotaryEmbedding RNN GRU LSTM
    MsAttention QAttention MultiHeadAttention GroupQueryAttention MsRotaryEmbedding DynamicQuantizeLSTM
    SimplifiedLayerNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization EmbedLayerNormalization

    // Images and signals.
    Resize Upsample GridSample AffineGrid DeformConv RoiAlign MaxRoiPool NonMaxSuppression
    Dft Stft HannWindow HammingWindow BlackmanWindow MelWeightMatrix CausalConvWithState LinearAttention
    Einsum Det GroupedMatMul FlexAttention NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss

    // Classical machine learning.
    ArrayFeatureExtractor Binarizer FeatureVectorizer Imputer Normalizer Scaler
    CastMap CategoryMapper DictVectorizer LabelEncoder OneHotEncoder ZipMap
    LinearClassifier LinearRegressor SVMClassifier SVMRegressor
    TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor

    // Control flow.
    If Loop Scan SequenceMap

    // What users define.
    Custom
}
