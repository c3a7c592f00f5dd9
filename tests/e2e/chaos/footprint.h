// What the sandbox's processes hold while they rest.
#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <string>
#include <vector>

namespace lockstep::e2e {

struct Footprint {
  // Any further thread or descriptor is growth. Memory has a margin, for what is bounded and still
  // filling: metrics of a status code that was not seen before, and gaps in the heap.
  bool HasGrownFrom(const Footprint& before) const;

  int64_t pid = 0;
  int64_t heap_kibibytes = 0;
  int64_t resident_kibibytes = 0;
  int64_t threads = 0;
  int64_t descriptors = 0;
};

std::ostream& operator<<(std::ostream& stream, const Footprint& footprint);

// The least of each figure over long enough for idle connections and threads to end, so that a
// burst does not count, and a leak does. By process.
std::map<std::string, Footprint> FootprintsAtRest(const std::vector<std::string>& processes);

}  // namespace lockstep::e2e
