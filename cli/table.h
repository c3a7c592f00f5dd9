#pragma once

#include <string>
#include <vector>

namespace lockstep::cli {

using Row = std::vector<std::string>;

// Prints to standard output in aligned columns, each line after `indent`.
void PrintTable(const std::vector<Row>& rows, const std::string& indent = "");

}  // namespace lockstep::cli
