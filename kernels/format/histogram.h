// Histograms whose bins are the top bits of a value's f32 form. The bins are fixed, so counts merge by
// adding.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/format/rounding.h"

namespace quantd {

class Histogram {
 public:
  // Every bf16 value then has a bin of its own.
  static constexpr int kMaxMantissaBits = 7;

  struct Bin {
    uint32_t bits = 0;  // The sign, the exponent and the leading mantissa bits.
    int64_t count = 0;
  };

  // The most memory that one takes.
  static int64_t Bytes(int mantissa_bits);

  explicit Histogram(int mantissa_bits);

  void Add(float value) {
    const uint32_t bin = ToBits(value) >> dropped_bits_;
    if (counts_[bin]++ == 0) used_.push_back(bin);
  }

  // Returns the bins that are not empty, ascending, and empties them. The others cost no time.
  std::vector<Bin> Take();

 private:
  int dropped_bits_;
  std::vector<int64_t> counts_;
  std::vector<uint32_t> used_;
};

}  // namespace quantd
