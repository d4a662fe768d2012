#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace aiefold {

// Loops of (size, stride), outermost first, and an offset. All in elements.
using Pattern = std::pair<std::vector<std::pair<size_t, size_t>>, size_t>;

// Fills `target` with the elements that the patterns visit. Throws before it writes if anything is out of bounds.
void gather(std::span<const uint8_t> source, std::span<uint8_t> target, size_t item_bytes,
            const std::vector<Pattern> &patterns, size_t threads);

} // namespace aiefold
