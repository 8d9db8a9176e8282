// The range of each block, found on the stored bits. That takes half the instructions for 16-bit types,
// orders -0 below +0, and puts NaN and infinity at the ends, where the next stage sees them at no cost.
#pragma once

#include <type_traits>

#include "kernels/cpu/simd/extremes.h"
#include "kernels/cpu/stages.h"

namespace quantd::cpu::QUANTD_ISA {

QUANTD_INLINE Floats ValuesOfKeys(DType dtype, bool is_signed, const void* from) {
  auto keys = Load<Words>(from);
  const uint32_t sign = dtype == DType::kF32 ? kSignBit : 0x8000;
  if (is_signed) keys ^= keys >= sign ? Words{} + sign : Words{} + (sign | (sign - 1));
  return FromStorage<Floats>(dtype, keys);
}

template <DType T>
bool ReadRanges(const uint32_t* low_keys, const uint32_t* high_keys, int64_t count, float* low, float* high) {
  Ints non_finite{};
  for (int64_t at = 0; at < count; at += kLanes) {
    const Floats lows = ValuesOfKeys(T, true, low_keys + at);
    const Floats highs = ValuesOfKeys(T, true, high_keys + at);
    non_finite |= (IsNonFinite(lows) | IsNonFinite(highs)) & FirstLanes(count - at);
    StoreSome(lows, low + at, (count - at) * 4);
    StoreSome(highs, high + at, (count - at) * 4);
  }
  return !AnyLane(non_finite);
}

// `Lane` is the unsigned integer of a value's size.
template <class Lane, bool kSigned>
class Measurer {
 public:
  static void Measure(const Run& run, bool merge, BlockTable& table) {
    const int64_t blocks = run.count / run.width;
    const int64_t block_bytes = run.width * kValueBytes;
    const int64_t folded = blocks < kLanes ? 0 : MeasureByFolding(run, blocks, merge, table);
    MeasureEach(run.input + folded * block_bytes, run.width, run.first_block + folded, blocks - folded, merge,
                table);
    if (const int64_t done = blocks * run.width; done < run.count)
      MeasureEach(run.input + done * kValueBytes, run.count - done, run.first_block + blocks, 1, merge,
                  table);
  }

  template <DType T>
  static bool MeasureColumns(const std::byte* input, int64_t rows, int64_t columns, int64_t row_bytes,
                             float* lows, float* highs) {
    // Several rows at a time save loading and storing the extremes, and keep more reads in flight.
    constexpr int64_t kRows = 4;
    Keys low[RangeStages::kMostColumns / kKeys];
    Keys high[RangeStages::kMostColumns / kKeys];
    const int64_t vectors = CeilDiv(columns, kKeys);
    for (int64_t i = 0; i < vectors; ++i) low[i] = ~(high[i] = Keys{});
    for (int64_t row = 0; row < rows; row += kRows) {
      const std::byte* starts[kRows];
      for (int64_t r = 0; r < kRows; ++r) starts[r] = input + Min(row + r, rows - 1) * row_bytes;
      for (int64_t i = 0; i < vectors; ++i) {
#pragma GCC unroll 4
        for (const std::byte* start : starts) {
          Prefetch<1>(start + i * kVectorBytes, kRows * row_bytes);
          const Keys keys =
              KeysOf<kSigned>(LoadSome<Keys>(start + i * kVectorBytes, (columns - i * kKeys) * kValueBytes));
          low[i] = Min(low[i], keys);
          high[i] = Max(high[i], keys);
        }
      }
    }
    uint32_t wide_low[RangeStages::kMostColumns];
    uint32_t wide_high[RangeStages::kMostColumns];
    for (int64_t column = 0; column < vectors * kKeys; ++column) {
      wide_low[column] = low[column / kKeys][column % kKeys];
      wide_high[column] = high[column / kKeys][column % kKeys];
    }
    return ReadRanges<T>(wide_low, wide_high, columns, lows, highs);
  }

 private:
  using Keys = std::conditional_t<sizeof(Lane) == 2, Halves, Words>;
  static constexpr int64_t kValueBytes = sizeof(Lane);
  static constexpr int64_t kKeys = kVectorBytes / kValueBytes;

  // Returns how many blocks it did.
  QUANTD_INLINE static int64_t MeasureByFolding(const Run& run, int64_t blocks, bool merge,
                                                BlockTable& table) {
    using Folded = Extremes<Keys, kSigned>;
    const int64_t block_bytes = run.width * kValueBytes;
    const std::byte* input = run.input;
    int64_t done = 0;
    for (; done + kLanes <= blocks; done += kLanes, input += kLanes * block_bytes) {
      const int64_t first = run.first_block + done;
      if (block_bytes >= kVectorBytes) {
        StoreFolded(Folded::OfBlocks(input, block_bytes), first, merge, table);
        continue;
      }
      if (kKeys != 32 || run.width != 16) break;
      if constexpr (kKeys == 32) StoreFolded(Folded::OfHalfVectors(input), first, merge, table);
    }
    return done;
  }

  QUANTD_INLINE static void StoreFolded(Extremes<Keys, kSigned> folded, int64_t first, bool merge,
                                        BlockTable& table) {
    auto low = Words(folded.low);
    auto high = Words(folded.high);
    if constexpr (kValueBytes == 2) {
      low = Min(low & 0xFFFFU, low >> 16);
      high = Max(high & 0xFFFFU, high >> 16);
    }
    Store(merge ? Max(high, Load<Words>(&table.high[first])) : high, &table.high[first]);
    if constexpr (kSigned) Store(merge ? Min(low, Load<Words>(&table.low[first])) : low, &table.low[first]);
  }

  // A block's last vector, which may overlap the one before it. A narrow block repeats values to fill it.
  QUANTD_INLINE static Keys LoadLast(const std::byte* input, int64_t block_bytes) {
    if (block_bytes >= kVectorBytes) return Load<Keys>(input + block_bytes - kVectorBytes);
    if (block_bytes == kVectorBytes / 2) return Keys(LoadTwice(input));
    Keys padded = Keys{} + Load<Lane>(input);
    __builtin_memcpy(&padded, input, block_bytes);
    return padded;
  }

  [[gnu::noinline]] static void MeasureEach(const std::byte* input, int64_t width, int64_t first,
                                            int64_t blocks, bool merge, BlockTable& table) {
    const int64_t block_bytes = width * kValueBytes;
    for (int64_t block = first; block < first + blocks; ++block, input += block_bytes) {
      Keys low = KeysOf<kSigned>(LoadLast(input, block_bytes));
      Keys high = low;
#pragma GCC unroll 8
      for (int64_t at = 0; at < block_bytes - kVectorBytes; at += kVectorBytes) {
        const Keys keys = KeysOf<kSigned>(Load<Keys>(input + at));
        low = Min(low, keys);
        high = Max(high, keys);
      }
      const uint32_t highest = static_cast<Lane>(-1) - LeastLane(~high);
      table.high[block] = merge ? Max(table.high[block], highest) : highest;
      if constexpr (kSigned)
        table.low[block] = merge ? Min(table.low[block], LeastLane(low)) : LeastLane(low);
    }
  }
};

}  // namespace quantd::cpu::QUANTD_ISA
