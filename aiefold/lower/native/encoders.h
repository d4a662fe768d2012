#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace aiefold {

// bfloat16 or float32, told apart by size.
struct Floats {
  std::span<const uint8_t> bytes;
  size_t item_bytes;
};

// What a 4-bit code q stands for. A group's offset is the zero point, the minimum, or 0.
enum class Formula { zero_point, minimum, twos_complement };

// Each returns false, with its outputs unspecified, if the input has a value that the format cannot hold.
// They use one thread: the caller gives each of its threads a band of the matrix.

// 8 values to 9 bytes: their largest exponent field, then 8 signed mantissas.
bool encode_bfp16(Floats values, std::span<uint8_t> blocks, bool floor);

// One code to a byte, and a bfloat16 scale and offset to each group.
bool quantize(Floats values, size_t group, Formula formula, std::span<uint8_t> codes, std::span<uint8_t> scales,
              std::span<uint8_t> offsets);

// Two codes to a byte, the first in the low half. Each tile gets an equal share, from its byte `start`.
bool pair_codes(std::span<const uint8_t> codes, std::span<uint8_t> tiles, size_t tile_bytes, size_t start);

} // namespace aiefold
