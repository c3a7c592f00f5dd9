// What the fuzzer can run. A target's seeds are in seeds/NAME.
#pragma once

#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <string_view>

#include "google/protobuf/message.h"

namespace lockstep::fuzz {

struct Target {
  // A crash, an exception, a leak or a failed Require() is a finding.
  std::function<void(std::string_view input)> run;
  // If set, inputs are messages of this type in text format, and are mutated field by field.
  const google::protobuf::Message* request = nullptr;
};

using Targets = std::map<std::string, Target>;

Targets Parsers();
Targets Handlers();

inline void Require(bool holds, std::string_view claim) {
  if (holds) return;
  std::cerr << "not true: " << claim << "\n";
  std::abort();
}

}  // namespace lockstep::fuzz
