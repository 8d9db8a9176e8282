// A cheap first test for patterns. Most fail on most names, and nearly always for lack of some literal text.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "server/policy/pattern.h"

namespace quantd {

// A lossy set of the pairs of neighbouring bytes in some text.
class Fingerprint {
 public:
  explicit Fingerprint(std::string_view text = "") {
    for (size_t i = 1; i < text.size(); ++i) Add(text[i - 1], text[i]);
  }

  // Of text that every name which matches must hold.
  static Fingerprint RequiredBy(const Pattern& pattern);

  void Add(uint8_t first, uint8_t second) {
    const uint8_t bit = first * 29 + second;
    words_[bit / 64] |= uint64_t{1} << (bit % 64);
  }

  bool Covers(const Fingerprint& other) const {
    uint64_t missing = 0;
    for (size_t i = 0; i < words_.size(); ++i) missing |= other.words_[i] & ~words_[i];
    return missing == 0;
  }

 private:
  std::array<uint64_t, 4> words_{};
};

}  // namespace quantd
