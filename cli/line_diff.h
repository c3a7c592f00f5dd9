// Comparing two texts line by line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::cli {

// The hunks that `diff -u` would print, a line in each item. Empty if the texts are equal.
//
// It finds the fewest changes, up to a thousand. Beyond that, it replaces all from the first line
// that differs to the last, so its time stays in proportion to its input.
std::vector<std::string> UnifiedDiff(std::string_view before, std::string_view after);

}  // namespace lockstep::cli
