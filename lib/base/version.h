#pragma once

#include <string_view>

namespace lockstep {

// The release that this program was built from, such as "0.1.0".
std::string_view Version();

}  // namespace lockstep
