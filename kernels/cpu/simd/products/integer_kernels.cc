// Multiplies integer codes by integer codes, with an output in each lane. This file is compiled once for each
// instruction set.
#include <type_traits>

#include "kernels/cpu/products/kernels.h"
#include "kernels/cpu/simd/products/byte_dots.h"

namespace quantd::cpu::QUANTD_ISA {
namespace {

// A tile's sums fill the registers that its operands leave, of 32 or of 16.
#if defined(__AVX512BW__) || defined(__aarch64__)
constexpr int kPanelVectors = 4;
constexpr int kTileRows = Dots<8>::kInputBytes == 4 ? 6 : 4;
#else
constexpr int kPanelVectors = 2;
constexpr int kTileRows = Dots<8>::kInputBytes == 4 ? 5 : 4;
#endif
constexpr int64_t kPanelOutputs = kPanelVectors * kLanes;
constexpr int64_t kQuadBytes =
    kPanelVectors * kVectorBytes;  // Four columns of a panel, or one number an output.

// While a panel is in cache, its tiles share the fetching of the next one.
struct Lookahead {
  int64_t distance = 0;
  int64_t bytes_per_step = 0;
};

// Takes off both sides' zeros. The terms nearly cancel where most values are 0, so f32 would not do.
QUANTD_INLINE Floats Centred(Ints dot, const std::byte* header, const InputRun& input, int64_t columns) {
  const auto zeros = __builtin_convertvector(Load<Floats>(header + kQuadBytes), Doubles);
  const auto code_sums = __builtin_convertvector(Load<Ints>(header + 2 * kQuadBytes), Doubles);
  const double input_zero = input.zero;
  const double input_sum = input.code_sum - input_zero * static_cast<double>(columns);
  return __builtin_convertvector(
      __builtin_convertvector(dot, Doubles) - code_sums * input_zero - zeros * input_sum, Floats);
}

// Fusing the last two steps would make the bits depend on the instruction set.
QUANTD_INLINE void AddScaled(Floats dots, float input_scale, Floats weight_scales, float* sums) {
  Store(Load<Floats>(sums) + dots * input_scale * weight_scales, sums);
}

// `inputs` has the run of the first row, and those of the others at intervals of `form.runs`.
template <int kRows>
QUANTD_INLINE void AddRun(const IntegerForm& form, const std::byte* header, const InputRun* inputs,
                          int64_t columns, const Words (&dots)[kRows][kPanelVectors], Sums sums) {
  if (!form.asymmetric) {
    Floats scales[kPanelVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) scales[v] = Load<Floats>(header + v * kVectorBytes);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r, inputs += form.runs, sums.first += sums.stride) {
      const float scale = inputs->scale;
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v)
        AddScaled(__builtin_convertvector(Ints(dots[r][v]), Floats), scale, scales[v],
                  sums.first + v * kLanes);
    }
    return;
  }
  // The copy lets `dots` stay in registers, though the loop below is not unrolled.
  Words finished[kRows][kPanelVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kPanelVectors; ++i)
    finished[i / kPanelVectors][i % kPanelVectors] = dots[i / kPanelVectors][i % kPanelVectors];
#pragma GCC unroll 1
  for (int r = 0; r < kRows; ++r, inputs += form.runs, sums.first += sums.stride) {
    const InputRun input = *inputs;
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) {
      const std::byte* own = header + v * kVectorBytes;
      AddScaled(Centred(Ints(finished[r][v]), own, input, columns), input.scale, Load<Floats>(own),
                sums.first + v * kLanes);
    }
  }
}

template <int kBits, int kRows>
QUANTD_INLINE void AddQuad(const std::byte* weights, int shift, const std::byte* input, int64_t stride,
                           typename Dots<kBits>::Sum (&dots)[kRows][kPanelVectors]) {
  typename Dots<kBits>::Weights quads[kPanelVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kPanelVectors; ++v) {
    const auto codes = Load<Words>(weights + v * kVectorBytes);
    quads[v] = Dots<kBits>::Prepare(kBits == 8 ? codes : (codes >> shift) & 0x0F0F'0F0FU);
  }
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    const auto quad = Dots<kBits>::LoadInput(input + r * stride);
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) dots[r][v] = Dots<kBits>::Add(dots[r][v], quads[v], quad);
  }
}

template <int kBits, int kRows>
void MultiplyTile(const IntegerForm form, const std::byte* panel, const IntegerRows rows, Lookahead lookahead,
                  Sums sums) {
  using Dot = Dots<kBits>;
  constexpr int64_t kStepBytes = kQuadBytes * kBits / 4;
  constexpr int64_t kStreamAheadBytes = 4096;
  const auto excess = static_cast<uint32_t>(form.code_bias - Dot::kWeightShift);
  const std::byte* weights = panel;
  const std::byte* input = rows.codes;
  const int64_t stride = rows.stride;

  const auto add_columns = [&](int64_t columns, auto& dots) __attribute__((always_inline)) {
    for (int64_t left = columns; left > 0; left -= IntegerForm::kStepColumns) {
      if (lookahead.bytes_per_step == 0) {
#pragma GCC unroll 8
        for (int64_t line = 0; line < kStepBytes; line += 64) Prefetch<1>(weights, kStreamAheadBytes + line);
      } else {
        Prefetch<kStepBytes / 4>(panel, lookahead.distance);
        lookahead.distance += lookahead.bytes_per_step;
      }
      AddQuad<kBits>(weights, 0, input, stride, dots);
      AddQuad<kBits>(weights + kStepBytes - kQuadBytes, 4, input + Dot::kInputBytes, stride, dots);
      weights += kStepBytes;
      input += 2 * Dot::kInputBytes;
    }
  };

  for (int64_t run = 0; run < form.runs; ++run) {
    const std::byte* header = weights;
    weights += form.asymmetric ? 3 * kQuadBytes : kQuadBytes;
    const int64_t columns = Min(form.run_columns, form.columns - run * form.run_columns);

    Words dots[kRows][kPanelVectors];
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const Words start = Words{} - excess * static_cast<uint32_t>(rows.runs[r * form.runs + run].code_sum);
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) dots[r][v] = start;
    }
    if constexpr (std::is_same_v<typename Dot::Sum, Words>) {
      add_columns(columns, dots);
    } else {
      for (int64_t left = columns; left > 0; left -= Dot::kMostColumns) {
        typename Dot::Sum narrow[kRows][kPanelVectors] = {};
        add_columns(Min(left, Dot::kMostColumns), narrow);
#pragma GCC unroll 16
        for (int i = 0; i < kRows * kPanelVectors; ++i) {
          Words& dot = dots[i / kPanelVectors][i % kPanelVectors];
          dot = Dot::AddTo(dot, narrow[i / kPanelVectors][i % kPanelVectors]);
        }
      }
    }
    AddRun(form, header, rows.runs + run, columns, dots, sums);
  }
}

using TileKernel = void (*)(IntegerForm, const std::byte*, IntegerRows, Lookahead, Sums);

template <int kRows = kTileRows>
TileKernel SelectTile(int bits, int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return SelectTile<kRows - 1>(bits, rows);
  }
  return bits == 4 ? &MultiplyTile<4, kRows> : &MultiplyTile<8, kRows>;
}

void Multiply(const IntegerForm& form, const std::byte* panel, const IntegerRows& rows, Sums sums) {
  const int64_t tiles = CeilDiv(rows.count, kTileRows);
  const int64_t sharers = Max<int64_t>(tiles - 1, 4);
  const int64_t step_bytes = kQuadBytes * form.bits / 4;
  IntegerRows left = rows;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const int64_t height = CeilDiv(left.count, tiles - tile);
    Lookahead lookahead;
    if (tile > 0)
      lookahead = {form.panel_bytes + form.panel_bytes / sharers * (tile - 1), CeilDiv(step_bytes, sharers)};
    SelectTile(form.bits, height)(form, panel, left, lookahead, sums);
    left.count -= height;
    left.codes += height * left.stride;
    left.runs += height * form.runs;
    sums.first += height * sums.stride;
  }
}

bool WantsWideInputs(int bits) { return (bits == 4 ? Dots<4>::kInputBytes : Dots<8>::kInputBytes) == 8; }

}  // namespace

const IntegerKernels kIntegerKernels{kPanelOutputs, WantsWideInputs, Multiply};

}  // namespace quantd::cpu::QUANTD_ISA
