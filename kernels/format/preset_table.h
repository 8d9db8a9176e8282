// The presets with fixed names, and the shorthand in which they and the families are written.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/format/presets.h"

namespace quantd::preset_table {

const std::vector<Preset>& FixedPresets();

using enum Rule;
using enum Apply;
using enum Packing;

inline constexpr Block kRow{};
inline constexpr Block kTensor{.rows = Block::kWhole};
inline constexpr Block kColumn{.rows = Block::kWhole, .columns = 1};
inline constexpr Block kTile{.rows = 128, .columns = 128, .partial = true};
constexpr Block Group(int64_t columns) { return {.columns = columns}; }

constexpr Guard Floor(float value) { return {Guard::Kind::kFloor, value}; }
constexpr Guard ZeroTo(float value) { return {Guard::Kind::kZeroToValue, value}; }
inline constexpr Guard kZeroToEpsilon{Guard::Kind::kZeroToEpsilon};

inline constexpr Precision kT = Precision::kInput;
inline constexpr Precision kWideT = Precision::kInputWideningF16;
inline constexpr Precision kF32 = Precision::kF32;
inline constexpr Precision kF16 = Precision::kF16;

constexpr Scheme Symmetric(Element element, Block block, Guard guard, Precision scale_math, Precision rest,
                           Apply apply) {
  return {element, block, kAbsmax, guard, Zero::kNone, scale_math, rest, rest, apply, kPlain};
}
constexpr Scheme Mx(Element element, Block block, Rule rule) {
  return {element,
          block,
          rule,
          {},
          Zero::kNone,
          kF32,
          Precision::kE8M0,
          kF32,
          kDivide,
          element == Element::kE2M1 ? kNibbles : kPlain};
}

inline constexpr std::string_view kOurs = "none";
inline constexpr std::string_view kTorchao9 = "torchao 0.9";
inline constexpr std::string_view kTorchao18 = "torchao 0.18";
inline constexpr std::string_view kFbgemm = "FBGEMM";
inline constexpr std::string_view kCt = "compressed-tensors 0.18";

}  // namespace quantd::preset_table
