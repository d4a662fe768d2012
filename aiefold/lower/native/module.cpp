#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "gather.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

using Source = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Target = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class Array> auto bytes(const Array &array) { return std::span(array.data(), array.size()); }

} // namespace

// noconvert: writing to a converted copy of the target would lose the result.
NB_MODULE(_kernel, module) {
  module.def(
      "gather",
      [](Source source, Target target, size_t item_bytes, const std::vector<aiefold::Pattern> &patterns,
         size_t threads) {
        nb::gil_scoped_release released;
        aiefold::gather(bytes(source), bytes(target), item_bytes, patterns, threads);
      },
      "source"_a.noconvert(), "target"_a.noconvert(), "item_bytes"_a, "patterns"_a, "threads"_a);
}
