#pragma once

#include <cstddef>
#include <cstdint>

namespace quantd::cpu {

// Copies word (row, column) of `from` to word (column, row) of `to`. A word has 1, 2, 4 or 8 bytes; strides
// are the bytes from one row to the next.
void Transpose(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t rows,
               int64_t columns, int64_t word_bytes);

}  // namespace quantd::cpu
