// Python's two ways to fill in a string.
#pragma once

#include <string>
#include <string_view>

#include "lib/jinja/function.h"

namespace jinja {

// `format % values`, where `values` is a tuple, a map or a single value.
std::string FormatWithPercent(Runtime& runtime, std::string_view format, Value values);

// `format.format(...)`, where the format is the call's first argument.
std::string FormatWithBraces(const Call& call);

}  // namespace jinja
