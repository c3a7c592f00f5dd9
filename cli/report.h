// Showing what `apply` did, or what `diff` found.
#pragma once

#include <string>

#include "lib/apply/apply.h"

namespace lockstep::cli {

Json ReportAsJson(const apply::Report& report);

// A line for each object.
std::string DescribeOutcomes(const apply::Report& report);

// Each object that differs, field by field.
std::string DescribeDifferences(const apply::Report& report, bool colour);

// For standard error.
std::string DescribeWarnings(const apply::Report& report);

}  // namespace lockstep::cli
