// From a name to a preset: the fixed ones, and the families whose names carry their parameters.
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
#include "kernels/format/preset_table.h"

namespace quantd {
namespace {

using namespace preset_table;  // NOLINT(google-build-using-namespace): its shorthand.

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
  const bool asymmetric = pieces[0] != "fp8" && pieces.size() > 2 && pieces[2] == "asym";
  const bool given = pieces.back() == "static";
  if (pieces.size() != 2U + (asymmetric ? 1 : 0) + (given ? 1 : 0)) return std::nullopt;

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
  const std::vector<Preset>& presets = FixedPresets();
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
