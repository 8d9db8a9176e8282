#pragma once

#include <span>
#include <string>
#include <string_view>

namespace quantd {

// The choice that `word` most likely misspells, or nothing if all are far from it.
std::string_view NearestSpelling(std::string_view word, std::span<const std::string_view> choices);

// Such as `unknown action "FP9"; did you mean "FP8"? The choices are FP8, MXFP4`.
std::string UnknownWord(std::string_view noun, std::string_view word,
                        std::span<const std::string_view> choices);

}  // namespace quantd
