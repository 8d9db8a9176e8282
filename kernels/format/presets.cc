#include "kernels/format/presets.h"

#include <array>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd {
namespace {

using enum Rule;
using enum Apply;
using enum Packing;

constexpr Block kRow{};
constexpr Block kTile{.rows = 128, .columns = 128, .partial = true};
constexpr Block Group(int64_t columns) { return {.columns = columns}; }

constexpr Guard Floor(float value) { return {Guard::Kind::kFloor, value}; }
constexpr Guard ZeroTo(float value) { return {Guard::Kind::kZeroToValue, value}; }
constexpr Guard kZeroToEpsilon{Guard::Kind::kZeroToEpsilon};

constexpr Precision kT = Precision::kInput;
constexpr Precision kWideT = Precision::kInputWideningF16;
constexpr Precision kF32 = Precision::kF32;
constexpr Precision kF16 = Precision::kF16;

constexpr Scheme Symmetric(Element element, Block block, Guard guard, Precision scale_math, Precision rest,
                           Apply apply) {
  return {element, block, kAbsmax, guard, Zero::kNone, scale_math, rest, rest, apply, kPlain};
}
constexpr Scheme Tinygemm(int64_t group) {
  return {Element::kU4, Group(group), kMinmax, Floor(1e-6F), Zero::kMid, kT, kT, kT, kDivide, kTinygemm};
}
constexpr Scheme FusedRows(Element element) {
  return {element, kRow, kMinmax, ZeroTo(1), Zero::kMin, kF32, kF16, kF32, kReciprocal, kFused};
}
constexpr Scheme CompressedTensors(Element element, Block block, Packing packing) {
  return {element, block, kAbsmax, kZeroToEpsilon, Zero::kNone, kT, kT, kT, kDivide, packing};
}

constexpr std::string_view kTorchao9 = "torchao 0.9";
constexpr std::string_view kTorchao18 = "torchao 0.18";
constexpr std::string_view kFbgemm = "FBGEMM";
constexpr std::string_view kCt = "compressed-tensors 0.18";

// clang-format off
constexpr auto kPresets = std::to_array<Preset>({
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
    {"torchao18-int8", Symmetric(Element::kI8, kRow, Floor(0x1p-23F), kT, kF32, kReciprocal),
     kTorchao18, "int8, an f32 scale per row"},
    {"torchao18-fp8", Symmetric(Element::kE4M3, kRow, ZeroTo(0x1p-23F), kT, kF32, kDivide),
     kTorchao18, "e4m3, an f32 scale per row"},

    {"fp8-block", {Element::kE4M3, kTile, kInverse, ZeroTo(1), Zero::kNone, kF32, kF32, kF32, kMultiply, kPlain},
     "transformers 5.9", "e4m3, an f32 scale per 128 x 128"},
    {"fp8-block.act", Symmetric(Element::kE4M3, Group(128), Floor(1e-4F / 448), kF32, kF32, kDivide),
     "DeepSeek-V3", "e4m3 activations, an f32 scale per 128"},

    {"emb-int8", FusedRows(Element::kU8), kFbgemm, "8-bit rows with f16 scale and bias"},
    {"emb-int4", FusedRows(Element::kU4), kFbgemm, "4-bit rows with f16 scale and bias"},
    {"emb-int2", FusedRows(Element::kU2), kFbgemm, "2-bit rows with f16 scale and bias"},
    {"emb-fp16", {.element = Element::kF16}, kFbgemm, "a cast to f16"},
    {"emb-fp32", {.element = Element::kF32}, kFbgemm, "a cast to f32"},

    {"ct-W4A16", CompressedTensors(Element::kI4, Group(128), kOffset32), kCt, "packed int4, a scale per 128"},
    {"ct-W8A16", CompressedTensors(Element::kI8, Group(128), kOffset32), kCt, "packed int8, a scale per 128"},
    {"ct-W4A8", CompressedTensors(Element::kI4, Group(128), kPlain), kCt, "int4 in bytes, a scale per 128"},
    {"ct-W8A8", CompressedTensors(Element::kI8, kRow, kPlain), kCt, "int8, a scale per row"},
    {"ct-FP8_DYNAMIC", CompressedTensors(Element::kE4M3, kRow, kPlain), kCt, "e4m3, a scale per row"},
    {"ct-FP8_BLOCK", CompressedTensors(Element::kE4M3, kTile, kPlain), kCt, "e4m3, a scale per 128 x 128"},
    {"ct-FP8_BLOCK.act", CompressedTensors(Element::kE4M3, Group(128), kPlain),
     kCt, "e4m3 activations, a scale per 128"},
});
// clang-format on

}  // namespace

std::span<const Preset> AllPresets() { return kPresets; }

absl::StatusOr<Preset> FindPreset(std::string_view name) {
  // A full name wins over one that lacks its prefix.
  for (const char* omitted : {"", "ct-"}) {
    for (const Preset& preset : kPresets) {
      if (absl::EqualsIgnoreCase(absl::StripPrefix(AbslView(preset.name), omitted), AbslView(name)))
        return preset;
    }
  }
  const std::string names =
      absl::StrJoin(kPresets, ", ", [](std::string* out, const Preset& preset) { out->append(preset.name); });
  return Error(Reason::kUnknownScheme,
               absl::StrFormat("unknown scheme %s; the schemes are %s", Quote(name), names));
}

}  // namespace quantd
