#include "kernels/format/presets.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd {
namespace {

using enum Rule;
using enum Apply;
using enum Packing;

constexpr Block kRow{};
constexpr Block kTensor{.rows = Block::kWhole};
constexpr Block kColumn{.rows = Block::kWhole, .columns = 1};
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

constexpr std::string_view kOurs = "none";
constexpr std::string_view kTorchao9 = "torchao 0.9";
constexpr std::string_view kTorchao18 = "torchao 0.18";
constexpr std::string_view kFbgemm = "FBGEMM";
constexpr std::string_view kCt = "compressed-tensors 0.18";

// clang-format off
std::vector<Preset> FixedPresets() { return {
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
}; }
// clang-format on

std::string Per(Block block) {
  if (block == kTensor) return "the tensor";
  if (block == kColumn) return "each column";
  return block.columns == Block::kWhole ? "each row" : absl::StrFormat("each %d", block.columns);
}

// A group size as a name writes it: in decimal, without leading zeros. 0 if it is none.
int64_t ParseSize(absl::string_view text) {
  int64_t size = 0;
  const bool plain = absl::SimpleAtoi(text, &size) && absl::StrCat(size) == text;
  return plain && size > 0 && size <= kMaxGroupColumns ? size : 0;
}

int64_t ParseGroup(absl::string_view text) { return absl::ConsumePrefix(&text, "g") ? ParseSize(text) : 0; }

// The pieces of a name in lower case, between its dashes.
using Pieces = std::vector<std::string>;

std::optional<Preset> ParseGemlite(const Pieces& pieces) {
  static const std::map<std::string, Packing> kWords = {
      {"8", kGemlite8}, {"16", kGemlite16}, {"32", kGemlite32}};
  if (pieces.size() != 4 || pieces[0] != "gemlite" || !kWords.contains(pieces[1])) return std::nullopt;
  const bool whole_row = pieces[3] == "none";
  const int64_t group = ParseSize(pieces[3]);
  const std::string name =
      absl::StrJoin({pieces[0], pieces[1], pieces[2], whole_row ? "None" : pieces[3]}, "-");
  constexpr std::string_view kGemlite = "torchao 0.9, gemlite 0.4.5";
  if (pieces[2] == "8" && whole_row) {
    Scheme scheme = Symmetric(Element::kI8, kRow, Floor(1e-5F), kT, kT, kReciprocal);
    scheme.packing = kTransposed;
    return Preset{name, scheme, kGemlite, "transposed int8, a scale per row"};
  }
  if (pieces[2] != "4" ||
      !(whole_row || (group >= 32 && group <= 1024 && std::has_single_bit<uint64_t>(group)))) {
    return std::nullopt;
  }
  return Preset{
      name,
      {Element::kU4, Group(group), kHqq, {}, Zero::kCode, kF32, kT, kF32, kMultiply, kWords.at(pieces[1])},
      kGemlite,
      "transposed 4-bit HQQ, a scale and zero for " + Per(Group(group))};
}

std::optional<Preset> ParseHqq(const Pieces& pieces) {
  static const std::map<std::string, Element> kBits = {
      {"8", Element::kU8}, {"4", Element::kU4}, {"2", Element::kU2}};
  if (pieces.size() != 3 || pieces[0] != "hqq" || !kBits.contains(pieces[1])) return std::nullopt;
  const int64_t group = ParseSize(pieces[2]);
  if (group == 0 || group % 32 != 0) return std::nullopt;
  return Preset{
      absl::StrJoin(pieces, "-"),
      {kBits.at(pieces[1]), Group(group), kHqqLibrary, {}, Zero::kCode, kF32, kF32, kF32, kMultiply},
      "hqq 0.2.8",
      pieces[1] + "-bit HQQ in bytes, a scale and zero for " + Per(Group(group))};
}

std::optional<Preset> ParseMxfp4(const Pieces& pieces) {
  const int64_t group = pieces.size() == 2 && pieces[0] == "mxfp4" ? ParseGroup(pieces[1]) : 0;
  if (group == 0) return std::nullopt;
  return Preset{absl::StrJoin(pieces, "-"), Mx(Element::kE2M1, {1, group, true}, kPow2Floor), kOurs,
                "e2m1, a power of two for " + Per(Group(group))};
}

std::optional<Preset> ParseGeneral(const Pieces& pieces) {
  static const std::map<std::string, Element> kElements = {
      {"int8", Element::kI8}, {"int4", Element::kI4}, {"fp8", Element::kE4M3}};
  static const std::map<std::string, Block> kBlocks = {
      {"tensor", kTensor}, {"row", kRow}, {"column", kColumn}};
  if (pieces.size() < 2 || !kElements.contains(pieces[0])) return std::nullopt;
  const int64_t group = ParseGroup(pieces[1]);
  if (group == 0 && !kBlocks.contains(pieces[1])) return std::nullopt;
  size_t next = 2;
  const auto take = [&](const char* word) {
    return next < pieces.size() && pieces[next] == word && ++next > 0;
  };
  const bool asymmetric = pieces[0] != "fp8" && take("asym");
  const bool given = take("static");
  if (next != pieces.size()) return std::nullopt;

  const Scheme scheme{.element = kElements.at(pieces[0]),
                      .block = group > 0 ? Block{1, group, true} : kBlocks.at(pieces[1]),
                      .rule = given        ? kGiven
                              : asymmetric ? kMinmax
                                           : kAbsmaxQmax,
                      .guard = given ? Guard{} : ZeroTo(1),
                      .zero = asymmetric ? Zero::kOffset : Zero::kNone,
                      .packing = pieces[0] == "int4" ? kOffsetNibbles : kPlain};
  return Preset{absl::StrJoin(pieces, "-"), scheme, kOurs,
                absl::StrFormat("%s, %s f32 scale%s for %s", pieces[0], given ? "a given" : "an",
                                asymmetric ? " and offset" : "", Per(scheme.block))};
}

const Preset* FindFixed(absl::string_view name) {
  static const std::vector<Preset> presets = FixedPresets();
  const auto found = std::ranges::find_if(
      presets, [&](const Preset& preset) { return absl::EqualsIgnoreCase(preset.name, name); });
  return found == presets.end() ? nullptr : &*found;
}

// An integer compressed-tensors preset with another group size.
std::optional<Preset> ParseRegrouped(const Pieces& pieces) {
  const Preset* base = pieces.size() == 3 && pieces[0] == "ct" ? FindFixed("ct-" + pieces[1]) : nullptr;
  if (base == nullptr || TraitsOf(base->scheme.element).is_float()) return std::nullopt;
  const int64_t group = ParseGroup(pieces[2]);
  if (pieces[2] != "row" && (group == 0 || group % 16 != 0)) return std::nullopt;
  if (base->scheme.block == Group(group)) return *base;
  Preset preset{base->name + "-" + pieces[2], base->scheme, kCt,
                base->name + " with a scale for " + Per(Group(group))};
  preset.scheme.block = Group(group);
  return preset;
}

std::optional<Preset> Parse(const std::string& name) {
  if (const Preset* fixed = FindFixed(name)) return *fixed;
  const Pieces pieces = absl::StrSplit(absl::AsciiStrToLower(name), '-');
  for (const auto parse : {ParseGemlite, ParseHqq, ParseMxfp4, ParseGeneral, ParseRegrouped}) {
    if (std::optional<Preset> preset = parse(pieces)) return preset;
  }
  return std::nullopt;
}

std::vector<Preset> ListPresets() {
  std::vector<Preset> presets = FixedPresets();
  // Every name that takes one piece from each list, and is a preset that is not there yet.
  const auto add = [&](std::initializer_list<std::vector<const char*>> lists) {
    std::vector<std::string> names = {""};
    for (const std::vector<const char*>& pieces : lists) {
      for (const std::string& start : std::exchange(names, {})) {
        for (const char* piece : pieces) names.push_back(start + piece);
      }
    }
    for (const std::string& name : names) {
      const std::optional<Preset> preset = Parse(name);
      if (preset && preset->name == name) presets.push_back(*preset);
    }
  };
  add({{"ct-W4A16", "ct-W4A16_ASYM", "ct-W8A16"}, {"-g32", "-g64", "-row"}});
  add({{"gemlite-32-4-"}, {"32", "64", "128", "256", "None"}});
  add({{"gemlite-8-4-64", "gemlite-16-4-64", "gemlite-32-8-None"}});
  add({{"hqq-8-", "hqq-4-", "hqq-2-"}, {"32", "64", "128"}});
  add({{"int8", "int4", "fp8"}, {"-tensor", "-row", "-column", "-g128"}, {"", "-asym"}, {"", "-static"}});
  add({{"mxfp4-g"}, {"16", "32", "64"}});
  return presets;
}

constexpr auto kFamilies = std::to_array<std::string_view>({
    "int8-X, int4-X and fp8-X, where X is tensor, row, column, or g and any size; then -asym (not fp8); then "
    "-static",
    "mxfp4-g and any size",
    "an integer ct- preset, then -row, or -g and a multiple of 16",
    "hqq-BITS-GROUP, with 8, 4 or 2 bits and a multiple of 32",
    "gemlite-WORD-4-GROUP and gemlite-WORD-8-None, with a word of 8, 16 or 32 bits, and None or a power of "
    "two from 32 to 1024",
});

}  // namespace

std::span<const Preset> AllPresets() {
  static const std::vector<Preset> presets = ListPresets();
  return presets;
}

std::span<const std::string_view> PresetFamilies() { return kFamilies; }

absl::StatusOr<Preset> FindPreset(std::string_view name) {
  constexpr size_t kLongerThanAnyName = 64;
  const std::string bounded(name.substr(0, kLongerThanAnyName));
  // A full name wins over one that lacks its prefix.
  for (const char* omitted : {"", "ct-"}) {
    if (std::optional<Preset> preset = Parse(omitted + bounded)) return *std::move(preset);
  }
  const auto distance = [&](const Preset& preset) {
    return std::min(EditDistance(bounded, preset.name), EditDistance("ct-" + bounded, preset.name));
  };
  const Preset& nearest = *std::ranges::min_element(AllPresets(), {}, distance);
  const std::string names = absl::StrJoin(
      FixedPresets(), ", ", [](std::string* out, const Preset& preset) { *out += preset.name; });
  return Error(
      Reason::kUnknownScheme,
      absl::StrFormat("unknown scheme %s; the nearest is %s. The schemes are %s, and the families that "
                      "`quantctl schemes` lists: gemlite-*, hqq-*, int8-*, int4-*, fp8-*, mxfp4-g*, ct-*-g*",
                      Quote(name), nearest.name, names));
}

}  // namespace quantd
