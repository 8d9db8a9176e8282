// Arrays of unsigned words whose size, 1, 2 or 4 bytes, is known only at run time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace quantd::cuda {

__device__ __forceinline__ uint32_t LoadWord(int64_t bytes, const std::byte* words, int64_t index) {
  if (bytes == 1) return reinterpret_cast<const uint8_t*>(words)[index];
  if (bytes == 2) return reinterpret_cast<const uint16_t*>(words)[index];
  return reinterpret_cast<const uint32_t*>(words)[index];
}

__device__ __forceinline__ void StoreWord(int64_t bytes, std::byte* words, int64_t index, uint32_t word) {
  if (bytes == 1) {
    reinterpret_cast<uint8_t*>(words)[index] = static_cast<uint8_t>(word);
  } else if (bytes == 2) {
    reinterpret_cast<uint16_t*>(words)[index] = static_cast<uint16_t>(word);
  } else {
    reinterpret_cast<uint32_t*>(words)[index] = word;
  }
}

}  // namespace quantd::cuda
