// A plan as text, as Markdown and as JSON.
#pragma once

#include <string>
#include <vector>

#include "cli/plan/plan_set.h"
#include "lib/apply/apply.h"

namespace lockstep::cli {

struct Plan {
  bool Fails() const;

  apply::Report report;
  std::vector<SetPlan> sets;
  // What the plan could not check or see.
  std::vector<std::string> warnings;
};

// GitHub refuses a comment of more than 65,536 characters.
inline constexpr size_t kMostMarkdownBytes = 60'000;

std::string PlanAsText(const Plan& plan, bool colour);
// At most kMostMarkdownBytes. Whatever a user wrote is inside code spans and fences.
std::string PlanAsMarkdown(const Plan& plan);
Json PlanAsJson(const Plan& plan);

}  // namespace lockstep::cli
