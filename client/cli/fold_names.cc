#include "client/cli/fold_names.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace quantd::client {
namespace {

// Few names have more numbered pieces, and each one costs a pass.
constexpr int kMaxFolds = 4;

struct Number {
  size_t begin = 0;
  size_t end = 0;
  int64_t value = 0;
};

// The last piece that is a plain number and ends by `limit`.
std::optional<Number> LastNumber(std::string_view name, size_t limit) {
  for (size_t end = limit; end > 0;) {
    const size_t begin = name.rfind('.', end - 1) + 1;
    const std::string piece(name.substr(begin, end - begin));
    if (uint32_t value = 0; absl::SimpleAtoi(piece, &value) && std::to_string(value) == piece)
      return Number{begin, end, value};
    end = begin == 0 ? 0 : begin - 1;
  }
  return std::nullopt;
}

std::string Ranges(std::vector<int64_t> values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  if (values.size() == 1) return std::to_string(values[0]);
  std::string text;
  for (size_t first = 0, last = 0; first < values.size(); first = ++last) {
    while (last + 1 < values.size() && values[last + 1] == values[last] + 1) ++last;
    absl::StrAppendFormat(&text, "%s%d", first == 0 ? "{" : ",", values[first]);
    if (last > first) absl::StrAppendFormat(&text, "..%d", values[last]);
  }
  return text + "}";
}

struct Entry {
  FoldedName name;
  size_t unfolded = 0;  // The length of the start of its text that no pass has dealt with.
};

// Folds each entry's last unfolded number.
std::vector<Entry> FoldOnce(std::vector<Entry> entries, std::span<const int> groups) {
  struct Bucket {
    Entry entry;
    std::optional<Number> number;
    std::vector<int64_t> values;
  };
  std::vector<Bucket> buckets;
  std::unordered_map<std::string, size_t> indices;
  for (Entry& entry : entries) {
    const std::string_view text = entry.name.text;
    const std::optional<Number> number = LastNumber(text, entry.unfolded);
    if (!number) {
      buckets.push_back({std::move(entry)});
      continue;
    }
    const std::string key = absl::StrFormat("%d %d %s%s", groups[entry.name.first], number->begin,
                                            text.substr(0, number->begin), text.substr(number->end));
    const auto [index, is_new] = indices.emplace(key, buckets.size());
    if (is_new) {
      buckets.push_back({std::move(entry), number});
    } else {
      buckets[index->second].entry.name.count += entry.name.count;
    }
    buckets[index->second].values.push_back(number->value);
  }
  entries.clear();
  for (auto& [entry, number, values] : buckets) {
    if (number)
      entry.name.text.replace(number->begin, number->end - number->begin, Ranges(std::move(values)));
    entry.unfolded = number && number->begin > 0 ? number->begin - 1 : 0;
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace

std::vector<FoldedName> FoldNames(std::span<const std::string_view> names, std::span<const int> groups) {
  std::vector<Entry> entries;
  entries.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i)
    entries.push_back({{std::string(names[i]), i, 1}, names[i].size()});
  for (int pass = 0; pass < kMaxFolds; ++pass) entries = FoldOnce(std::move(entries), groups);
  std::vector<FoldedName> folded;
  folded.reserve(entries.size());
  for (Entry& entry : entries) folded.push_back(std::move(entry.name));
  return folded;
}

}  // namespace quantd::client
