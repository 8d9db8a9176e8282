#include "kernels/format/scheme_check.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/base/errors.h"

namespace quantd {
namespace {

enum class Shape : uint8_t { kRow, kGroup, kPartialGroup, kTile, kColumn, kTensor };

template <class Enum, class... Names>
const char* Pick(Enum value, Names... names) {
  return std::array{names...}[static_cast<size_t>(value)];
}

const char* NameOf(Element value) {
  return Pick(value, "i8", "i8r", "i4", "u8", "u4", "u2", "e4m3", "e5m2", "e2m1", "f16", "f32");
}
const char* NameOf(Shape value) {
  return Pick(value, "row", "group", "partial group", "tile", "column", "tensor");
}
const char* NameOf(Rule value) {
  return Pick(value, "cast", "absmax", "absmax-qmax", "minmax", "inverse", "given", "pow2-floor",
              "pow2-rceil", "pow2-1.75", "pow2-ceil", "two-level", "two-level-inv", "hqq", "hqq-lib");
}
const char* NameOf(Guard::Kind value) {
  return Pick(value, "none", "floor", "zero-to-value", "zero-to-epsilon");
}
const char* NameOf(Zero value) { return Pick(value, "none", "mid", "min", "int", "offset", "code"); }
const char* NameOf(Precision value) {
  return Pick(value, "input", "input-widening-f16", "f32", "f16", "e4m3", "e8m0");
}
const char* NameOf(Apply value) { return Pick(value, "divide", "reciprocal", "multiply"); }
const char* NameOf(Packing value) {
  return Pick(value, "plain", "nibbles", "offset-nibbles", "tinygemm", "fused", "offset32", "transposed",
              "gemlite8", "gemlite16", "gemlite32");
}

// What one field's value allows of the others. An empty list allows anything.
struct Allowed {
  std::vector<Element> elements;
  std::vector<Shape> shapes;
  std::vector<Guard::Kind> guards;
  std::vector<Zero> zeros;
  std::vector<Precision> scale_math;
  std::vector<Precision> scale_storage;
  std::vector<Precision> element_math;
  std::vector<Apply> applies;
};

using enum Element;
using enum Shape;
using enum Apply;
constexpr Precision kT = Precision::kInput;
constexpr Precision kFloat = Precision::kF32;
constexpr Guard::Kind kNoGuard = Guard::Kind::kNone;

Allowed AllowedBy(Rule rule) {
  const std::vector<Element> floats = {kE4M3, kE5M2, kE2M1};
  const std::vector<Element> signed_elements = {kI8, kI8Restricted, kI4, kE4M3, kE5M2, kE2M1};
  const std::vector<Shape> along_rows = {kRow, kGroup, kPartialGroup};
  const std::vector<Guard::Kind> guarded = {Guard::Kind::kFloor, Guard::Kind::kZeroToValue,
                                            Guard::Kind::kZeroToEpsilon};
  const std::vector<Precision> math = {kT, Precision::kInputWideningF16, kFloat};
  const std::vector<Precision> storage = {kT, Precision::kInputWideningF16, kFloat, Precision::kF16};
  const std::vector<Zero> none = {Zero::kNone};
  // clang-format off
  switch (rule) {
    case Rule::kCast:
      return {{kF16, kF32}, {kRow}, {kNoGuard}, none, {kFloat}, {kFloat}, {kFloat}, {kDivide}};
    case Rule::kAbsmax:
    case Rule::kAbsmaxQmax:
      return {signed_elements, {}, guarded, none, math, storage, math, {kDivide, kReciprocal}};
    case Rule::kMinmax:
      return {{kI8, kI8Restricted, kI4, kU8, kU4, kU2}, {}, guarded, {Zero::kMid, Zero::kMin, Zero::kInt, Zero::kOffset},
              math, storage, math, {kDivide, kReciprocal}};
    case Rule::kInverse:
      return {signed_elements, {}, guarded, none, {kFloat}, {kFloat}, {kFloat}, {kMultiply}};
    case Rule::kGiven:
      return {{kI8, kI8Restricted, kI4, kU8, kU4, kU2, kE4M3, kE5M2, kE2M1}, {}, {kNoGuard}, {Zero::kNone, Zero::kOffset},
              {kFloat}, {kFloat}, {kFloat}, {kDivide}};
    case Rule::kPow2Floor:
    case Rule::kPow2Rceil:
      return {floats, along_rows, {kNoGuard}, none, {kFloat}, {Precision::kE8M0}, {kFloat}, {kDivide}};
    case Rule::kPow2From175:
      return {floats, along_rows, {Guard::Kind::kZeroToValue}, none, {kT}, {Precision::kE8M0}, {kT}, {kDivide}};
    case Rule::kPow2Ceil:
      return {signed_elements, {}, {Guard::Kind::kFloor}, none, {kFloat}, {kFloat}, {kFloat}, {kDivide}};
    case Rule::kTwoLevel:
      return {{kE2M1}, along_rows, {Guard::Kind::kFloor}, none, {kFloat}, {Precision::kE4M3}, {kFloat}, {kMultiply}};
    case Rule::kTwoLevelInverse:
      return {{kE2M1}, along_rows, {Guard::Kind::kZeroToValue}, none, {kT}, {Precision::kE4M3}, {kFloat}, {kDivide}};
    case Rule::kHqq:
    case Rule::kHqqLibrary:
      return {{kU8, kU4, kU2}, {kRow, kGroup}, {kNoGuard}, {Zero::kCode}, {kFloat}, {kT, kFloat}, {kFloat}, {kMultiply}};
  }
  // clang-format on
  __builtin_unreachable();
}

Allowed AllowedBy(Packing packing) {
  switch (packing) {
    case Packing::kPlain:
      return {.zeros = {Zero::kNone, Zero::kOffset, Zero::kCode}};
    case Packing::kNibbles:
      return {.elements = {kI4, kU4, kE2M1}, .zeros = {Zero::kNone, Zero::kOffset, Zero::kCode}};
    case Packing::kOffsetNibbles:
      return {.elements = {kI4}, .zeros = {Zero::kNone, Zero::kOffset}};
    case Packing::kTinygemm:
      return {.elements = {kU4},
              .shapes = {kRow, kGroup},
              .zeros = {Zero::kMid},
              .scale_math = {kT},
              .scale_storage = {kT},
              .element_math = {kT}};
    case Packing::kFused:
      return {.elements = {kU8, kU4, kU2},
              .shapes = {kRow},
              .zeros = {Zero::kMin},
              .scale_math = {kFloat},
              .scale_storage = {Precision::kF16},
              .element_math = {kFloat}};
    case Packing::kOffset32:
      return {.elements = {kI8, kI4}, .shapes = {kRow, kGroup}, .zeros = {Zero::kNone, Zero::kInt}};
    case Packing::kTransposed:
      return {.elements = {kI8}, .shapes = {kRow}, .zeros = {Zero::kNone}};
    case Packing::kGemlite8:
    case Packing::kGemlite16:
    case Packing::kGemlite32:
      return {.elements = {kU4}, .shapes = {kRow, kGroup}, .zeros = {Zero::kCode}};
  }
  __builtin_unreachable();
}

absl::Status Invalid(const std::string& problem) {
  return Error(Reason::kInvalidScheme, "in the scheme, " + problem);
}

template <class Enum>
absl::Status Require(const std::string& because, const char* field, Enum value,
                     const std::vector<Enum>& allowed) {
  if (allowed.empty() || std::ranges::count(allowed, value) > 0) return absl::OkStatus();
  const std::string names =
      absl::StrJoin(allowed, " or ", [](std::string* out, Enum each) { *out += NameOf(each); });
  return Invalid(absl::StrFormat("%s is %s, but %s needs %s", field, NameOf(value), because, names));
}

absl::Status Require(const std::string& because, const Scheme& scheme, Shape shape, const Allowed& allowed) {
  QUANTD_RETURN_IF_ERROR(Require(because, "the element", scheme.element, allowed.elements));
  QUANTD_RETURN_IF_ERROR(Require(because, "the block", shape, allowed.shapes));
  QUANTD_RETURN_IF_ERROR(Require(because, "the guard", scheme.guard.kind, allowed.guards));
  QUANTD_RETURN_IF_ERROR(Require(because, "the zero", scheme.zero, allowed.zeros));
  QUANTD_RETURN_IF_ERROR(Require(because, "scale_math", scheme.scale_math, allowed.scale_math));
  QUANTD_RETURN_IF_ERROR(Require(because, "scale_storage", scheme.scale_storage, allowed.scale_storage));
  QUANTD_RETURN_IF_ERROR(Require(because, "element_math", scheme.element_math, allowed.element_math));
  return Require(because, "apply", scheme.apply, allowed.applies);
}

absl::StatusOr<Shape> ShapeOf(const Block& block) {
  const auto is_tile_side = [](int64_t side) { return side >= 16 && side <= 128 && side % 16 == 0; };
  if (block.rows == 1 && block.columns == Block::kWhole) return kRow;
  if (block.rows == 1 && block.columns > 0 && block.columns <= kMaxGroupColumns) {
    return block.partial ? kPartialGroup : kGroup;
  }
  if (block.rows == Block::kWhole && block.columns == Block::kWhole) return kTensor;
  if (block.rows == Block::kWhole && block.columns == 1) return kColumn;
  if (is_tile_side(block.rows) && is_tile_side(block.columns) && block.partial) return kTile;
  return Invalid(
      absl::StrFormat("the block is %d x %d; it must be a row (1 x 0), a group (1 x at most %d), a column (0 "
                      "x 1), the tensor (0 x 0), "
                      "or a partial tile whose sides are multiples of 16 up to 128",
                      block.rows, block.columns, kMaxGroupColumns));
}

absl::Status CheckGuardValue(const Scheme& scheme) {
  const float value = scheme.guard.value;
  const auto require = [&](bool holds, const char* needed) {
    return holds ? absl::OkStatus()
                 : Invalid(absl::StrFormat("the guard's value is %g, but must be %s", value, needed));
  };
  if (scheme.guard.kind == kNoGuard || scheme.guard.kind == Guard::Kind::kZeroToEpsilon) {
    return require(value == 0, "0 for this guard");
  }
  if (scheme.rule == Rule::kPow2From175) return require(value == 1, "1 for rule pow2-1.75");
  if (scheme.scale_storage == Precision::kE4M3)
    return require(value >= 0x1p-9F && value <= 448, "from 2^-9 to 448");
  // So that it is neither 0 nor infinite in any dtype.
  return require(value >= 0x1p-24F && value <= 0x1p15F, "from 2^-24 to 2^15");
}

}  // namespace

absl::Status CheckScheme(const Scheme& scheme) {
  const absl::StatusOr<Shape> shape = ShapeOf(scheme.block);
  if (!shape.ok()) return shape.status();
  const std::string rule = std::string("rule ") + NameOf(scheme.rule);
  QUANTD_RETURN_IF_ERROR(Require(rule, scheme, *shape, AllowedBy(scheme.rule)));
  QUANTD_RETURN_IF_ERROR(
      Require(std::string("packing ") + NameOf(scheme.packing), scheme, *shape, AllowedBy(scheme.packing)));
  if (scheme.zero == Zero::kOffset) {
    const Allowed offset{.elements = {kI8, kI8Restricted, kI4, kU8, kU4, kU2}, .element_math = {kFloat}};
    QUANTD_RETURN_IF_ERROR(Require("zero offset", scheme, *shape, offset));
  }
  if (IsHqq(scheme.rule) && scheme.block.columns % 32 != 0) {
    return Invalid(
        absl::StrFormat("a group has %d values, but %s needs a multiple of 32", scheme.block.columns, rule));
  }
  return CheckGuardValue(scheme);
}

}  // namespace quantd
