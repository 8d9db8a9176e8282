// The range of each block, found on the stored bits. That takes half the instructions for 16-bit types,
// orders -0 below +0, and puts NaN and infinity at the ends, where the next stage sees them at no cost.
#pragma once

#include <type_traits>

#include "kernels/cpu/simd/primitives.h"
#include "kernels/cpu/stages.h"

namespace quantd::cpu::QUANTD_ISA {

// A key is a value's magnitude; or, with kSigned, its bits with the sign flipped, and the rest too if
// negative.
template <bool kSigned>
QUANTD_INLINE Halves KeysOf(Halves bits) {
  return kSigned ? bits ^ (Halves(Shorts(bits) >> 15) | 0x8000) : bits & 0x7FFF;
}

template <bool kSigned>
QUANTD_INLINE Words KeysOf(Words bits) {
  return kSigned ? bits ^ (Words(Ints(bits) >> 31) | kSignBit) : bits & ~kSignBit;
}

QUANTD_INLINE Floats ValuesOfKeys(const Recipe& recipe, bool is_signed, Words keys) {
  const uint32_t sign = recipe.input == DType::kF32 ? kSignBit : 0x8000;
  if (is_signed) keys ^= keys >= sign ? Words{} + sign : Words{} + (sign | (sign - 1));
  return FromStorage<Floats>(recipe.input, keys);
}

template <class Lane, bool kSigned>
QUANTD_INLINE void MeasureBlocks(const Run& run, int64_t width, bool merge, BlockTable& table) {
  using Keys = std::conditional_t<sizeof(Lane) == 2, Halves, Words>;
  constexpr auto kAllOnes = static_cast<Lane>(-1);
  const int64_t block_bytes = width * static_cast<int64_t>(sizeof(Lane));
  const int64_t end = run.first_block + run.blocks;

  const std::byte* input = run.input;
  for (int64_t block = run.first_block; block < end; ++block, input += block_bytes) {
    // Start with the block's last vector, which may overlap the one before it.
    Keys last;
    if (block_bytes >= kVectorBytes) [[likely]] {
      last = Load<Keys>(input + block_bytes - kVectorBytes);
    } else {
      Keys padded = Keys{} + Load<Lane>(input);
      __builtin_memcpy(&padded, input, block_bytes);
      last = padded;
    }
    Keys low = KeysOf<kSigned>(last);
    Keys high = low;
#pragma GCC unroll 8
    for (int64_t at = 0; at < block_bytes - kVectorBytes; at += kVectorBytes) {
      const Keys keys = KeysOf<kSigned>(Load<Keys>(input + at));
      low = Min(low, keys);
      high = Max(high, keys);
    }
    const uint32_t highest = kAllOnes - LeastLane(~high);
    table.high[block] = merge ? Max(table.high[block], highest) : highest;
    if constexpr (kSigned) table.low[block] = merge ? Min(table.low[block], LeastLane(low)) : LeastLane(low);
  }
}

// The common small widths get loops of their own, unrolled and without the tests that wide blocks can afford.
template <class Lane, bool kSigned>
void Measure(const Run& run, bool merge, BlockTable& table) {
  if (run.width == 32 && !merge) {
    MeasureBlocks<Lane, kSigned>(run, 32, false, table);
  } else if (run.width == 64 && !merge) {
    MeasureBlocks<Lane, kSigned>(run, 64, false, table);
  } else if (run.width == 128) {
    MeasureBlocks<Lane, kSigned>(run, 128, merge, table);
  } else {
    MeasureBlocks<Lane, kSigned>(run, run.width, merge, table);
  }
}

}  // namespace quantd::cpu::QUANTD_ISA
