#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "encoders.h"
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

  nb::enum_<aiefold::Formula>(module, "Formula")
      .value("zero_point", aiefold::Formula::zero_point)
      .value("minimum", aiefold::Formula::minimum)
      .value("twos_complement", aiefold::Formula::twos_complement);
  module.def(
      "encode_bfp16",
      [](Source values, size_t item_bytes, Target blocks, bool floor) {
        nb::gil_scoped_release released;
        return aiefold::encode_bfp16({bytes(values), item_bytes}, bytes(blocks), floor);
      },
      "values"_a.noconvert(), "item_bytes"_a, "blocks"_a.noconvert(), "floor"_a);
  module.def(
      "quantize",
      [](Source values, size_t item_bytes, size_t group, aiefold::Formula formula, Target codes, Target scales,
         Target offsets) {
        nb::gil_scoped_release released;
        return aiefold::quantize({bytes(values), item_bytes}, group, formula, bytes(codes), bytes(scales),
                                 bytes(offsets));
      },
      "values"_a.noconvert(), "item_bytes"_a, "group"_a, "formula"_a, "codes"_a.noconvert(), "scales"_a.noconvert(),
      "offsets"_a.noconvert());
  module.def(
      "pair_codes",
      [](Source codes, Target tiles, size_t tile_bytes, size_t start) {
        nb::gil_scoped_release released;
        return aiefold::pair_codes(bytes(codes), bytes(tiles), tile_bytes, start);
      },
      "codes"_a.noconvert(), "tiles"_a.noconvert(), "tile_bytes"_a, "start"_a);
}
