// What one of the sandbox's processes holds.
#pragma once

#include <cstdint>
#include <filesystem>
#include <ostream>
#include <string>

#include "tests/e2e/harness/sandbox.h"

namespace lockstep::e2e {

struct Footprint {
  static Footprint Of(const std::string& process) {
    const int64_t pid = IntAt(Sandbox::Get().Process(process), "pid").value();
    const std::filesystem::path folder = "/proc/" + std::to_string(pid);
    const auto count = [&](const char* name) {
      return std::distance(std::filesystem::directory_iterator(folder / name), {});
    };
    const std::string status = ReadText(folder / "status");
    const std::string field = "RssAnon:";
    return {pid, std::stoll(status.substr(status.find(field) + field.size())), count("task"),
            count("fd")};
  }

  // Pools of threads, connections and memory follow the busiest moment so far, hence the margins.
  bool HasGrownFrom(const Footprint& before) const {
    return kibibytes > before.kibibytes + 4096 || threads > before.threads + 8 ||
           descriptors > before.descriptors + 16;
  }

  friend std::ostream& operator<<(std::ostream& stream, const Footprint& footprint) {
    return stream << footprint.kibibytes << " KiB, " << footprint.threads << " threads and "
                  << footprint.descriptors << " descriptors";
  }

  int64_t pid = 0;
  int64_t kibibytes = 0;
  int64_t threads = 0;
  int64_t descriptors = 0;
};

}  // namespace lockstep::e2e
