// Writing JSON as YAML, for people to read.
#pragma once

#include <string>

#include "lib/base/json.h"

namespace lockstep::cli {

// As kubectl prints it, with a string of several lines on several lines. Null gives nothing.
std::string YamlText(const Json& value);

}  // namespace lockstep::cli
