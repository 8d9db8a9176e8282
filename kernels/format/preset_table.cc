#include "kernels/format/preset_table.h"

namespace quantd::preset_table {
namespace {

constexpr Scheme Tinygemm(int64_t group) {
  return {Element::kU4, Group(group), kMinmax, Floor(1e-6F), Zero::kMid, kT, kT, kT, kDivide, kTinygemm};
}
constexpr Scheme FusedRows(Element element) {
  return {element, kRow, kMinmax, ZeroTo(1), Zero::kMin, kF32, kF16, kF32, kReciprocal, kFused};
}
constexpr Scheme CompressedTensors(Element element, Block block, Packing packing) {
  return {element, block, kAbsmax, kZeroToEpsilon, Zero::kNone, kT, kT, kT, kDivide, packing};
}
constexpr Scheme CompressedTensorsMx(Element element) {
  Scheme scheme = Mx(element, Group(32), kPow2From175);
  scheme.guard = ZeroTo(1);
  scheme.scale_math = scheme.element_math = kT;
  return scheme;
}
constexpr Scheme Nvfp4(Rule rule, Guard guard, Precision scale_math, Apply apply) {
  return {Element::kE2M1, Group(16),        rule, guard, Zero::kNone,
          scale_math,     Precision::kE4M3, kF32, apply, kNibbles};
}

}  // namespace

// clang-format off
const std::vector<Preset>& FixedPresets() {
  static const std::vector<Preset> presets = {
    {"int8wo", Symmetric(Element::kI8, kRow, Floor(0x1p-23F), kT, kT, kReciprocal),
     kTorchao9, "int8, a scale per row"},
    {"int8dq", Symmetric(Element::kI8, kRow, Floor(0x1p-23F), kT, kT, kReciprocal),
     kTorchao9, "int8wo's bytes, for int8 activations"},
    {"int8dq.act", Symmetric(Element::kI8Restricted, kRow, Floor(1e-5F), kT, kWideT, kReciprocal),
     kTorchao9, "int8 activations, a scale per token"},
    {"int4wo-32", Tinygemm(32), kTorchao9, "4 bits, a scale and zero per 32"},
    {"int4wo-64", Tinygemm(64), kTorchao9, "4 bits, a scale and zero per 64"},
    {"int4wo-128", Tinygemm(128), kTorchao9, "4 bits, a scale and zero per 128"},
    {"int4wo-256", Tinygemm(256), kTorchao9, "4 bits, a scale and zero per 256"},
    {"fp8wo", Symmetric(Element::kE4M3, kRow, Floor(0x1p-23F), kT, kT, kReciprocal),
     kTorchao9, "e4m3, a scale per row"},
    {"fp8dq-per_row", Symmetric(Element::kE4M3, kRow, Floor(0x1p-23F), kT, kF32, kReciprocal),
     kTorchao9, "e4m3, an f32 scale per row"},
    {"fp8dq-per_tensor", Symmetric(Element::kE4M3, kTensor, Floor(0x1p-23F), kT, kF32, kReciprocal),
     kTorchao9, "e4m3, one f32 scale"},
    {"torchao18-int8", Symmetric(Element::kI8, kRow, Floor(0x1p-23F), kT, kF32, kReciprocal),
     kTorchao18, "int8, an f32 scale per row"},
    {"torchao18-fp8", Symmetric(Element::kE4M3, kRow, ZeroTo(0x1p-23F), kT, kF32, kDivide),
     kTorchao18, "e4m3, an f32 scale per row"},

    {"fp8-block", {Element::kE4M3, kTile, kInverse, ZeroTo(1), Zero::kNone, kF32, kF32, kF32, kMultiply, kPlain},
     "transformers 5.9", "e4m3, an f32 scale per 128 x 128"},
    {"fp8-block-pow2", {Element::kE4M3, kTile, kPow2Ceil, Floor(1e-4F / 448)},
     kOurs, "fp8-block with scales that are powers of two"},
    {"fp8-block.act", Symmetric(Element::kE4M3, Group(128), Floor(1e-4F / 448), kF32, kF32, kDivide),
     "DeepSeek-V3", "e4m3 activations, an f32 scale per 128"},

    {"mxfp4", Mx(Element::kE2M1, Group(32), kPow2Floor), kTorchao18, "e2m1, a power of two per 32"},
    {"mxfp4-rceil", Mx(Element::kE2M1, Group(32), kPow2Rceil), kTorchao18, "mxfp4 with scales rounded up"},
    {"mxfp8", Mx(Element::kE4M3, Group(32), kPow2Floor), kTorchao18, "e4m3, a power of two per 32"},
    {"mxfp8-rceil", Mx(Element::kE4M3, Group(32), kPow2Rceil), kTorchao18, "mxfp8 with scales rounded up"},
    {"mxfp8-e5m2", Mx(Element::kE5M2, Group(32), kPow2Floor), kTorchao18, "e5m2, a power of two per 32"},
    {"nvfp4", Nvfp4(kTwoLevel, Floor(0x1p-6F), kF32, kMultiply), kTorchao18, "e2m1, an e4m3 scale per 16"},

    {"emb-int8", FusedRows(Element::kU8), kFbgemm, "8-bit rows with f16 scale and bias"},
    {"emb-int4", FusedRows(Element::kU4), kFbgemm, "4-bit rows with f16 scale and bias"},
    {"emb-int2", FusedRows(Element::kU2), kFbgemm, "2-bit rows with f16 scale and bias"},
    {"emb-fp16", {.element = Element::kF16}, kFbgemm, "a cast to f16"},
    {"emb-fp32", {.element = Element::kF32}, kFbgemm, "a cast to f32"},

    {"ct-W4A16", CompressedTensors(Element::kI4, Group(128), kOffset32), kCt, "packed int4, a scale per 128"},
    {"ct-W4A16_ASYM", {Element::kI4, Group(128), kMinmax, kZeroToEpsilon, Zero::kInt, kT, kT, kT, kDivide, kOffset32},
     kCt, "packed int4, a scale and zero per 128"},
    {"ct-W8A16", CompressedTensors(Element::kI8, Group(128), kOffset32), kCt, "packed int8, a scale per 128"},
    {"ct-W4A8", CompressedTensors(Element::kI4, Group(128), kPlain), kCt, "int4 in bytes, a scale per 128"},
    {"ct-W8A8", CompressedTensors(Element::kI8, kRow, kPlain), kCt, "int8, a scale per row"},
    {"ct-FP8", CompressedTensors(Element::kE4M3, kTensor, kPlain), kCt, "e4m3, one scale"},
    {"ct-FP8_DYNAMIC", CompressedTensors(Element::kE4M3, kRow, kPlain), kCt, "e4m3, a scale per row"},
    {"ct-FP8_BLOCK", CompressedTensors(Element::kE4M3, kTile, kPlain), kCt, "e4m3, a scale per 128 x 128"},
    {"ct-FP8_BLOCK.act", CompressedTensors(Element::kE4M3, Group(128), kPlain),
     kCt, "e4m3 activations, a scale per 128"},
    {"ct-MXFP4", CompressedTensorsMx(Element::kE2M1), kCt, "e2m1, a power of two per 32"},
    {"ct-MXFP8", CompressedTensorsMx(Element::kE4M3), kCt, "e4m3, a power of two per 32"},
    {"ct-NVFP4", Nvfp4(kTwoLevelInverse, ZeroTo(0.125F), kT, kDivide), kCt, "e2m1, an e4m3 scale per 16"},
    {"ct-NVFP4A16", Nvfp4(kTwoLevelInverse, ZeroTo(0.125F), kT, kDivide), kCt, "ct-NVFP4's bytes, for 16-bit activations"},
  };
  return presets;
}
// clang-format on

}  // namespace quantd::preset_table
