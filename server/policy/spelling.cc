#include "server/policy/spelling.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"
#include "kernels/base/text.h"

namespace quantd {
namespace {

constexpr size_t kMaxComparedBytes = 96;

// Long names differ at their ends, if anywhere.
std::string_view Ending(std::string_view word) {
  return word.substr(word.size() - std::min(word.size(), kMaxComparedBytes));
}

}  // namespace

std::string_view NearestSpelling(std::string_view word, std::span<const std::string_view> choices) {
  std::string_view nearest;
  size_t least = Ending(word).size() / 3 + 2;
  for (const std::string_view choice : choices) {
    if (std::max(word.size(), choice.size()) - std::min(word.size(), choice.size()) >= least) continue;
    if (const size_t distance = EditDistance(Ending(word), Ending(choice)); distance < least) {
      least = distance;
      nearest = choice;
    }
  }
  if (!nearest.empty() || word.size() < 3) return nearest;
  // A word that was cut short, as "W8A8" or "group_size".
  const auto longer = std::ranges::find_if(choices, [&](std::string_view choice) {
    return absl::StartsWithIgnoreCase(AbslView(choice), AbslView(word)) ||
           absl::EndsWithIgnoreCase(AbslView(choice), AbslView(word));
  });
  return longer == choices.end() ? nearest : *longer;
}

std::string UnknownWord(std::string_view noun, std::string_view word,
                        std::span<const std::string_view> choices) {
  std::string message = absl::StrFormat("unknown %s %s; ", noun, Quote(word));
  const std::string_view nearest = NearestSpelling(word, choices);
  if (!nearest.empty()) {
    const bool only_case = absl::EqualsIgnoreCase(AbslView(word), AbslView(nearest));
    absl::StrAppendFormat(&message, "%sdid you mean %s? ", only_case ? "letter case matters: " : "",
                          Quote(nearest));
  }
  message += nearest.empty() ? "the choices are" : "The choices are";
  for (size_t i = 0; i < choices.size(); ++i) message.append(i == 0 ? " " : ", ").append(choices[i]);
  return message;
}

}  // namespace quantd
