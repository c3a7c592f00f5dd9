#include "tests/e2e/chaos/footprint.h"

#include <algorithm>
#include <filesystem>

#include "absl/time/clock.h"
#include "tests/e2e/harness/sandbox.h"

namespace lockstep::e2e {
namespace {

// Idle connections close after 20 s, and gRPC's spare threads end after as long.
constexpr absl::Duration kRest = absl::Seconds(60);
constexpr int64_t kHeapMargin = 256;
constexpr int64_t kResidentMargin = 2048;

Footprint Sample(const std::string& process) {
  const int64_t pid = IntAt(Sandbox::Get().Process(process), "pid").value();
  const std::filesystem::path folder = "/proc/" + std::to_string(pid);
  const auto count = [&](const char* name) {
    return std::distance(std::filesystem::directory_iterator(folder / name), {});
  };
  const std::string status = ReadText(folder / "status");
  const std::string field = "RssAnon:";
  return {.pid = pid,
          .heap_kibibytes =
              static_cast<int64_t>(Sandbox::Get().Metric(process, "lockstep_heap_bytes")) >> 10,
          .resident_kibibytes = std::stoll(status.substr(status.find(field) + field.size())),
          .threads = count("task"),
          .descriptors = count("fd")};
}

}  // namespace

bool Footprint::HasGrownFrom(const Footprint& before) const {
  return threads > before.threads || descriptors > before.descriptors ||
         heap_kibibytes > before.heap_kibibytes + kHeapMargin ||
         resident_kibibytes > before.resident_kibibytes + kResidentMargin;
}

std::ostream& operator<<(std::ostream& stream, const Footprint& footprint) {
  return stream << footprint.heap_kibibytes << " KiB in use, " << footprint.resident_kibibytes
                << " KiB resident, " << footprint.threads << " threads and "
                << footprint.descriptors << " descriptors";
}

std::map<std::string, Footprint> FootprintsAtRest(const std::vector<std::string>& processes) {
  std::map<std::string, Footprint> least;
  for (const absl::Time end = absl::Now() + kRest; absl::Now() < end;) {
    for (const std::string& process : processes) {
      const Footprint now = Sample(process);
      Footprint& known = least.try_emplace(process, now).first->second;
      for (const auto figure : {&Footprint::heap_kibibytes, &Footprint::resident_kibibytes,
                                &Footprint::threads, &Footprint::descriptors}) {
        known.*figure = std::min(known.*figure, now.*figure);
      }
    }
    absl::SleepFor(absl::Milliseconds(300));
  }
  return least;
}

}  // namespace lockstep::e2e
