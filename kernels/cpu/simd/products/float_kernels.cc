// Sums of float products. Each output adds up a chunk's columns lane by lane and then across the lanes, in
// the same order in every loop here. This file is compiled once for each instruction set.
#include "kernels/cpu/products/kernels.h"
#include "kernels/cpu/simd/products/decoders.h"

namespace quantd::cpu::QUANTD_ISA {
namespace {

constexpr int kTileRows = FloatKernels::kTileRows;
constexpr int64_t kTileStepBytes = kTileRows * kVectorBytes;
constexpr int64_t kPanelStepBytes = kPanelOutputs * kVectorBytes;
static_assert(kChunkColumns * kPanelOutputs * kOperandBytes <= FloatKernels::kMaxPanelBytes);

template <DType T>
void PackRowOf(const std::byte* values, int64_t count, int64_t pairs, std::byte* row, int64_t height) {
  constexpr int64_t kBytes = WorkingFloatBytes(T);
  const auto load = [&](int64_t at) {
    if (at + kLanes <= count) return LoadFloats<T>(values + at * kBytes);
    if (at >= count) return Floats{};
    const auto last = LoadSome<Words>(values + at * kBytes, (count - at) * kBytes);
    return LoadFloats<T>(reinterpret_cast<const std::byte*>(&last));
  };
  for (int64_t at = 0; at < pairs * 2 * kLanes; at += 2 * kLanes) {
    const Operands operands = ToOperands({load(at), load(at + kLanes)});
    for (const Words vector : operands.vectors) {
      Store(vector, row);
      row += height * kVectorBytes;
    }
  }
}

void PackRow(DType dtype, const std::byte* values, int64_t count, int64_t pairs, std::byte* row,
             int64_t height) {
  if (dtype == DType::kBF16) PackRowOf<DType::kBF16>(values, count, pairs, row, height);
  if (dtype == DType::kF16) PackRowOf<DType::kF16>(values, count, pairs, row, height);
  if (dtype == DType::kF32) PackRowOf<DType::kF32>(values, count, pairs, row, height);
}

// Calls `take(step, i, vector)` for each vector of operands of output `first_output + i`, in the order of
// their columns.
template <int kOutputs, class Decoder, class Take>
QUANTD_INLINE void Decode(const Decoder& decoder, const PanelChunk chunk, int64_t first_output, Take take) {
  constexpr int kPairsPerVector = 16 / Decoder::kBits;
  constexpr int64_t kPairBytes = kOutputs * kVectorBytes / kPairsPerVector;
  const int64_t ahead = chunk.prefetch_bytes + first_output / kOutputs * chunk.pairs * kPairBytes;
  const int64_t first_scale = first_output - chunk.group_of_vector[0] * kPanelOutputs;
  const std::byte* next = chunk.codes + first_output * kVectorBytes;
  for (int64_t pair = 0; pair < chunk.pairs; next += kPanelStepBytes) {
    Words codes[kOutputs];
#pragma GCC unroll 8
    for (int i = 0; i < kOutputs; ++i) codes[i] = Load<Words>(next + i * kVectorBytes);
#pragma GCC unroll 1
    for (int left = kPairsPerVector; left > 0; --left, ++pair) {
      Prefetch<kPairBytes>(chunk.codes, pair * kPairBytes + ahead);
      const int64_t first = chunk.group_of_vector[2 * pair] * kPanelOutputs + first_scale;
      const int64_t second = chunk.group_of_vector[2 * pair + 1] * kPanelOutputs + first_scale;
#pragma GCC unroll 8
      for (int i = 0; i < kOutputs; ++i) {
        const Operands operands = decoder(codes[i], first, second, i);
        codes[i] >>= Decoder::kBits;
#pragma GCC unroll 2
        for (int v = 0; v < Operands::kVectors; ++v)
          take(pair * Operands::kVectors + v, i, operands.vectors[v]);
      }
    }
  }
}

template <class Decoder>
void ToPanel(const TermRule& rule, const PanelChunk& chunk, std::byte* __restrict panel) {
  const auto store = [=](int64_t step, int output, Words weights) __attribute__((always_inline)) {
    Store(weights, panel + step * kPanelStepBytes + output * kVectorBytes);
  };
  Decode<kPanelOutputs>(Decoder(rule, chunk), chunk, 0, store);
}

template <class Decoder>
void MultiplyRow(const TermRule& rule, const PanelChunk& chunk, const std::byte* input, float* sums) {
  Floats lanes[kPanelOutputs];
#pragma GCC unroll 8
  for (Floats& each : lanes) each = Floats{};
  const auto add = [&](int64_t step, int output, Words weights) __attribute__((always_inline)) {
    lanes[output] = AddProducts(lanes[output], weights, Load<Words>(input + step * kTileStepBytes));
  };
  Decode<kPanelOutputs>(Decoder(rule, chunk), chunk, 0, add);
  AddAcrossLanes(lanes, sums);
}

// The registers hold the sums of half a panel. The last row stands in for any that are missing.
template <class Decoder>
void MultiplyFew(const TermRule& rule, const PanelChunk& chunk, const std::byte* tiles, int64_t rows,
                 Sums sums) {
  constexpr int kRows = Unpackers::kFewRows;
  constexpr int kOutputs = kPanelOutputs / 2;
  const std::byte* inputs[kRows];
#pragma GCC unroll 4
  for (int r = 0; r < kRows; ++r) {
    const int64_t row = Min<int64_t>(r, rows - 1);
    inputs[r] = tiles + row / kTileRows * chunk.pairs * Operands::kVectors * kTileStepBytes +
                row % kTileRows * kVectorBytes;
  }
  const Decoder decoder(rule, chunk);
  Floats lanes[kRows][kPanelOutputs];
#pragma GCC unroll 1
  for (int first = 0; first < kPanelOutputs; first += kOutputs) {
    Floats half[kRows * kOutputs];
#pragma GCC unroll 16
    for (Floats& each : half) each = Floats{};
    Decode<kOutputs>(decoder, chunk, first,
                     [&](int64_t step, int i, Words weights) __attribute__((always_inline)) {
#pragma GCC unroll 4
                       for (int r = 0; r < kRows; ++r) {
                         Floats& sum = half[r * kOutputs + i];
                         sum = AddProducts(sum, weights, Load<Words>(inputs[r] + step * kTileStepBytes));
                       }
                     });
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kOutputs; ++i) lanes[i / kOutputs][first + i % kOutputs] = half[i];
  }
#pragma GCC unroll 1
  for (int64_t r = 0; r < rows; ++r) AddAcrossLanes(lanes[r], sums.first + r * sums.stride);
}

#if defined(__AVX2__)
template <class Decoder>
constexpr Unpackers kUnpackers{ToPanel<Decoder>, MultiplyRow<Decoder>, MultiplyFew<Decoder>};
#else
template <class Decoder>
constexpr Unpackers kUnpackers{ToPanel<Decoder>, MultiplyRow<Decoder>};
#endif

template <class Reader>
Unpackers SelectForBytes(const TermRule& rule) {
  if (!rule.scaled) return kUnpackers<CodeDecoder<Reader>>;
  if constexpr (kOperandDType == DType::kBF16) {
    return kUnpackers<ScaledDecoder<Reader, kOperandDType>>;
  } else {
    if (rule.term_dtype == DType::kBF16) return kUnpackers<ScaledDecoder<Reader, DType::kBF16>>;
    if (rule.term_dtype == DType::kF16) return kUnpackers<ScaledDecoder<Reader, DType::kF16>>;
    return kUnpackers<ScaledDecoder<Reader, DType::kF32>>;
  }
}

Unpackers Select(const TermRule& rule) {
  if (rule.bits == 4) {
#if defined(__AVX512BF16__)
    // The sums of several rows leave no registers for making tables.
    if (rule.group_is_one_pair && MidpointTerms::Suit(rule))
      return {ToPanel<OneUseNibbleDecoder>, MultiplyRow<OneUseNibbleDecoder>,
              MultiplyFew<NibbleDecoder<Table>>};
#endif
    constexpr bool kCanSplit = 2 * kLanes > PanelChunk::kLeastGroupColumns;
    if (rule.splits_pairs) return kUnpackers<NibbleDecoder<Table, kCanSplit>>;
    if (rule.term_dtype == DType::kBF16) return kUnpackers<NibbleDecoder<BF16Table>>;
    return kUnpackers<NibbleDecoder<Table>>;
  }
  return TraitsOf(rule.recipe.element).is_float() ? SelectForBytes<FloatBytes>(rule)
                                                  : SelectForBytes<IntegerBytes>(rule);
}

template <int kRows>
QUANTD_INLINE void MultiplyTile(const std::byte* panel, int64_t steps, const std::byte* tile, Sums sums) {
  constexpr int64_t kTileAheadBytes = 1024;
  Floats lanes[kRows][kPanelOutputs];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kPanelOutputs; ++i) lanes[i / kPanelOutputs][i % kPanelOutputs] = Floats{};
  for (int64_t step = 0; step < steps; ++step, panel += kPanelStepBytes, tile += kTileStepBytes) {
    Prefetch<kTileStepBytes>(tile, kTileAheadBytes);
    Words inputs[kRows];
#pragma GCC unroll 3
    for (int r = 0; r < kRows; ++r) inputs[r] = Load<Words>(tile + r * kVectorBytes);
#pragma GCC unroll 8
    for (int output = 0; output < kPanelOutputs; ++output) {
      const auto weights = Load<Words>(panel + output * kVectorBytes);
#pragma GCC unroll 3
      for (int r = 0; r < kRows; ++r) lanes[r][output] = AddProducts(lanes[r][output], weights, inputs[r]);
    }
  }
#pragma GCC unroll 3
  for (int r = 0; r < kRows; ++r) AddAcrossLanes(lanes[r], sums.first + r * sums.stride);
}

void Multiply(const std::byte* panel, int64_t pairs, const std::byte* tiles, int64_t rows, Sums sums) {
  const int64_t steps = pairs * Operands::kVectors;
  for (; rows >= kTileRows; rows -= kTileRows) {
    MultiplyTile<kTileRows>(panel, steps, tiles, sums);
    tiles += steps * kTileStepBytes;
    sums.first += kTileRows * sums.stride;
  }
  if (rows == 2) MultiplyTile<2>(panel, steps, tiles, sums);
  if (rows == 1) MultiplyTile<1>(panel, steps, tiles, sums);
}

}  // namespace

const FloatKernels kFloatKernels{kLanes,  kPanelOutputs, kOperandBytes, kChunkColumns,
                                 PackRow, Select,        Multiply};

}  // namespace quantd::cpu::QUANTD_ISA
