// A gather is a nest of loops, each with a step in the source and one in the target. No two turns write the same
// byte, so the loops may be cut and run in any order: the one that uses whole cache lines on both sides.
#include "gather.h"

#include <algorithm>
#include <stdexcept>

#include "moves.h"
#include "threads.h"

namespace aiefold {
namespace {

constexpr size_t line_bytes = 64, source_stretch_bytes = 512, target_stretch_bytes = 4096;
constexpr size_t job_bytes = 1 << 20, most_places = 256;
// A smaller result is better left in the cache for whoever reads it next.
constexpr size_t least_streamed_bytes = 4 << 20;

struct Loop {
  size_t size, source, target;
};

struct Place {
  size_t source, target;
};

struct Nest {
  std::vector<Loop> loops;
  Place start;
  size_t run_bytes;
};

using Mover = void (*)(const uint8_t *, uint8_t *, std::span<const Place>, Steps);

// A nest in running order, innermost loop first. The first `inner` loops are unrolled into a table of places.
struct Plan {
  std::vector<Loop> loops;
  Place start;
  Mover mover;
  Steps steps;
  size_t inner = 0, turns = 1, turn_bytes = 0;
};

struct Job {
  size_t plan, first_turn, end_turn;
};

size_t multiply_add(size_t a, size_t b, size_t c) {
  if (__builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(a, c, &a))
    throw std::overflow_error("a pattern does not fit 64 bits");
  return a;
}

template <class Move> void move_all(const uint8_t *from, uint8_t *to, std::span<const Place> places, Steps steps) {
  for (Place place : places)
    Move::move(from + place.source, to + place.target, steps);
}

template <size_t Bytes> Mover column_mover(size_t rows, bool streams) {
  if constexpr (Bytes * 8 >= line_bytes)
    if (streams && rows == 8)
      return move_all<Streamed<Column<Bytes, 8>, Bytes * 8>>;
  return rows == 8 ? move_all<Column<Bytes, 8>> : rows == 4 ? move_all<Column<Bytes, 4>> : move_all<Run<Bytes>>;
}

class Planner {
public:
  Planner(Nest nest, std::vector<Nest> &remainders) : nest(std::move(nest)), remainders(remainders) {}

  Plan plan(std::span<const uint8_t> target) {
    Plan plan{{}, nest.start, nullptr, {nest.run_bytes, 0, 0}};
    bool starts_line = reinterpret_cast<uintptr_t>(&target[nest.start.target]) % line_bytes == 0;
    plan.mover = choose_move(plan.steps, starts_line && target.size() >= least_streamed_bytes);
    size_t in_move = taken.size();
    extend(&Loop::target, line_bytes);
    extend(&Loop::source, source_stretch_bytes);
    extend(&Loop::target, target_stretch_bytes);
    std::ranges::sort(nest.loops, {}, &Loop::source);
    plan.turn_bytes = nest.run_bytes;
    for (size_t i = 0; i < in_move; ++i)
      plan.turn_bytes *= taken[i].size;
    // A long innermost loop has to be cut, or the table would be empty.
    if (taken.size() == in_move && !nest.loops.empty())
      take(0, std::min(nest.loops[0].size, size_t{16}));
    plan.loops.assign(taken.begin() + in_move, taken.end());
    plan.loops.insert(plan.loops.end(), nest.loops.begin(), nest.loops.end());
    size_t places = 1;
    for (Loop loop : plan.loops) {
      bool fits = places * loop.size <= most_places && plan.turn_bytes * loop.size <= job_bytes;
      if (plan.turns == 1 && fits)
        ++plan.inner, places *= loop.size, plan.turn_bytes *= loop.size;
      else
        plan.turns *= loop.size;
    }
    return plan;
  }

private:
  Nest nest;
  std::vector<Nest> &remainders;
  std::vector<Loop> taken;

  // The free loop with this step on one side, or the number of free loops.
  size_t find(size_t Loop::*side, size_t step) const {
    return std::ranges::find(nest.loops, step, side) - nest.loops.begin();
  }

  // Makes `count` turns of a free loop the next loop to run. Turns that are left over become a nest of their own.
  void take(size_t index, size_t count) {
    Loop &loop = nest.loops[index];
    if (size_t rest = loop.size % count) {
      Nest remainder = nest;
      loop.size -= rest;
      remainder.start = {nest.start.source + loop.size * loop.source, nest.start.target + loop.size * loop.target};
      remainder.loops[index].size = rest;
      remainder.loops.insert(remainder.loops.end(), taken.begin(), taken.end());
      std::erase_if(remainder.loops, [](Loop other) { return other.size == 1; });
      remainders.push_back(std::move(remainder));
    }
    if (count > 1)
      taken.push_back({count, loop.source, loop.target});
    loop = {loop.size / count, loop.source * count, loop.target * count};
    if (loop.size == 1)
      nest.loops.erase(nest.loops.begin() + index);
  }

  // Takes loops until those taken cover `goal` consecutive bytes of one side.
  void extend(size_t Loop::*side, size_t goal) {
    for (size_t covered = nest.run_bytes; covered < goal;) {
      if (auto known = std::ranges::find(taken, covered, side); known != taken.end()) {
        covered *= known->size;
        continue;
      }
      size_t index = find(side, covered), wanted = std::min((goal + covered - 1) / covered, most_places / 2);
      if (index == nest.loops.size())
        return;
      take(index, nest.loops[index].size < 2 * wanted ? nest.loops[index].size : wanted);
    }
  }

  // Whether each turn of the free loops starts a cache line, if the first does.
  bool keeps_to_lines() const {
    return std::ranges::all_of(nest.loops, [](Loop loop) { return loop.target % line_bytes == 0; });
  }

  Mover choose_move(Steps &steps, bool may_stream) {
    size_t bytes = nest.run_bytes, none = nest.loops.size();
    size_t down = find(&Loop::target, bytes), along = find(&Loop::source, bytes);
    size_t rows = down == none ? 1 : nest.loops[down].size;
    size_t side = along == none || along == down ? 1 : std::min(rows, nest.loops[along].size);
    if (down != none)
      steps.source_row = nest.loops[down].source;
    if (bytes <= 4 && bytes != 3 && side >= (bytes == 1 ? 8 : 4)) {
      side = bytes < 4 && side >= 8 ? 8 : 4;
      steps.target_row = nest.loops[along].target;
      // The later loop first, since taking one may remove it.
      take(std::max(down, along), side);
      take(std::min(down, along), side);
      if (side == 4)
        return bytes == 2 ? move_all<Square<2, 4>> : move_all<Square<4, 4>>;
      if (may_stream && steps.target_row == 8 * bytes && keeps_to_lines())
        return bytes == 1 ? move_all<Streamed<Square<1, 8>, 64>> : move_all<Streamed<Square<2, 8>, 128>>;
      return bytes == 1 ? move_all<Square<1, 8>> : move_all<Square<2, 8>>;
    }
    if (bytes > 32 || (bytes & (bytes - 1)))
      return may_stream && bytes % line_bytes == 0 && keeps_to_lines() ? move_all<StreamedRun> : move_all<Run<0>>;
    rows = rows >= 8 ? 8 : rows >= 4 ? 4 : 1;
    if (rows > 1)
      take(down, rows);
    bool streams = may_stream && keeps_to_lines();
    switch (bytes) {
    case 1: return column_mover<1>(rows, streams);
    case 2: return column_mover<2>(rows, streams);
    case 4: return column_mover<4>(rows, streams);
    case 8: return column_mover<8>(rows, streams);
    case 16: return column_mover<16>(rows, streams);
    default: return column_mover<32>(rows, streams);
    }
  }
};

// The pattern in bytes, writing from `filled`, which it moves on.
Nest checked_nest(const Pattern &pattern, size_t item_bytes, size_t source_bytes, size_t &filled) {
  Nest nest{{}, {multiply_add(pattern.second, item_bytes, 0), filled}, item_bytes};
  size_t end = multiply_add(1, nest.start.source, item_bytes), length = item_bytes;
  for (auto dim = pattern.first.rbegin(); dim != pattern.first.rend(); ++dim) {
    size_t size = dim->first;
    if (size == 0)
      throw std::invalid_argument("a pattern has a loop of no turns");
    if (size == 1)
      continue;
    size_t step = multiply_add(dim->second, item_bytes, 0), longer = multiply_add(length, size, 0);
    end = multiply_add(size - 1, step, end);
    if (end > source_bytes)
      break;
    if (nest.loops.empty() && step == nest.run_bytes)
      nest.run_bytes = longer;
    else if (!nest.loops.empty() && step == nest.loops.back().size * nest.loops.back().source)
      nest.loops.back().size *= size;
    else
      nest.loops.push_back({size, step, length});
    length = longer;
  }
  if (end > source_bytes)
    throw std::out_of_range("a pattern reads past the end of its source");
  filled = multiply_add(1, filled, length);
  return nest;
}

void run(const Plan &plan, Job job, const uint8_t *source, uint8_t *target) {
  Place places[most_places];
  places[0] = {0, 0};
  size_t count = 1;
  for (Loop loop : std::span(plan.loops).first(plan.inner)) {
    for (size_t i = count; i < count * loop.size; ++i)
      places[i] = {places[i - count].source + loop.source, places[i - count].target + loop.target};
    count *= loop.size;
  }
  auto outer = std::span(plan.loops).subspan(plan.inner);
  // Every loop has two turns or more, and their product fits 64 bits.
  size_t turns[64], rest = job.first_turn;
  Place at = plan.start;
  for (size_t i = 0; i < outer.size(); rest /= outer[i++].size) {
    turns[i] = rest % outer[i].size;
    at = {at.source + turns[i] * outer[i].source, at.target + turns[i] * outer[i].target};
  }
  for (size_t turn = job.first_turn; turn < job.end_turn; ++turn) {
    plan.mover(source + at.source, target + at.target, {places, count}, plan.steps);
    for (size_t i = 0; i < outer.size(); ++i) {
      at = {at.source + outer[i].source, at.target + outer[i].target};
      if (++turns[i] < outer[i].size)
        break;
      at = {at.source - turns[i] * outer[i].source, at.target - turns[i] * outer[i].target};
      turns[i] = 0;
    }
  }
  // Streamed stores are not ordered with the end of a thread.
  _mm_sfence();
}

} // namespace

void gather(std::span<const uint8_t> source, std::span<uint8_t> target, size_t item_bytes,
            const std::vector<Pattern> &patterns, size_t threads) {
  if (item_bytes == 0)
    throw std::invalid_argument("elements have no size");
  std::vector<Nest> nests;
  size_t filled = 0;
  for (const Pattern &pattern : patterns)
    nests.push_back(checked_nest(pattern, item_bytes, source.size(), filled));
  if (filled != target.size())
    throw std::invalid_argument("the target is not as long as the patterns");
  std::vector<Plan> plans;
  std::vector<Job> jobs;
  std::ranges::reverse(nests);
  while (!nests.empty()) {
    Nest nest = std::move(nests.back());
    nests.pop_back();
    const Plan &plan = plans.emplace_back(Planner(std::move(nest), nests).plan(target));
    size_t turns_per_job = std::max(job_bytes / plan.turn_bytes, size_t{1});
    for (size_t turn = 0; turn < plan.turns; turn += turns_per_job)
      jobs.push_back({plans.size() - 1, turn, std::min(turn + turns_per_job, plan.turns)});
  }
  run_jobs(jobs.size(), std::min(threads, filled / job_bytes),
           [&](size_t job) { run(plans[jobs[job].plan], jobs[job], source.data(), target.data()); });
}

} // namespace aiefold
