#include "cli/plan/print.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/text.h"
#include "lib/base/time.h"

namespace lockstep::cli {
namespace {

constexpr size_t kMostNames = 5;

// Text and Markdown say the same, from these. Only `detail`, `name` and `files` have users' text.
struct Fact {
  std::string label;
  std::string text;
  std::string detail = {};
  Style style = Style::kBold;
};
struct Details {
  std::string summary;
  std::string detail;
  std::vector<FileDiff> files;
  bool is_error = false;
};
struct Section {
  std::string title;
  std::string name;
  std::string remark;
  std::vector<Fact> facts;
  std::vector<Details> details;
};

std::string CountNodes(const NodeNames& nodes) { return Count(nodes.size(), "node"); }

const char* LabelOf(apply::Outcome outcome) {
  switch (outcome) {
    case apply::Outcome::kCreated:
      return "Create";
    case apply::Outcome::kReplaced:
      return "Replace";
    case apply::Outcome::kPruned:
      return "Prune";
    case apply::Outcome::kReleased:
      return "Release";
    case apply::Outcome::kBlocked:
      return "Blocked";
    case apply::Outcome::kFailed:
      return "Refused";
    case apply::Outcome::kUpdated:
    case apply::Outcome::kUnchanged:
      break;
  }
  return "Update";
}

Section DescribeObjects(const apply::Report& report) {
  Section section{.title = "Objects"};
  const Json described = ReportAsJson(report);
  for (size_t i = 0; const apply::Result& object : report.objects) {
    const Json& entry = At(described, "objects")[i++];
    if (object.outcome == apply::Outcome::kUnchanged) continue;
    std::string detail = absl::StrCat(object.resource.kind, " ", object.key.ToString());
    if (const auto fields = AsStrings(At(entry, "fields")); object.ok() && !fields.empty()) {
      absl::StrAppend(&detail, " (", ListSome(fields, 3), ")");
    }
    if (const std::string& message = StringAt(entry, "message"); !message.empty()) {
      absl::StrAppend(&detail, ": ", message);
    }
    section.facts.push_back(
        {LabelOf(object.outcome), "", detail, object.ok() ? Style::kBold : Style::kRed});
  }
  std::ranges::stable_partition(section.facts,
                                [](const Fact& fact) { return fact.style == Style::kRed; });
  return section;
}

std::string Summarise(const NodeChanges& changes) {
  std::vector<std::string> parts;
  const auto add = [&](const NodeNames& nodes, std::string_view before, std::string_view after) {
    if (!nodes.empty()) parts.push_back(absl::StrCat(before, CountNodes(nodes), after));
  };
  add(changes.added, "", " to add");
  add(changes.restarted, "", " to restart");
  add(changes.removed, "", " to remove");
  add(changes.drained, "", " to drain");
  add(changes.users_issued, "users to issue on ", "");
  add(changes.users_changed, "users to change on ", "");
  add(changes.users_retired, "users to retire on ", "");
  return absl::StrJoin(parts, ", ");
}

void DescribeRollout(const RolloutPlan& rollout, std::vector<Fact>& facts) {
  if (!rollout.awaiting_approval.empty()) {
    facts.push_back({"Approval", "needed for " + CountNodes(rollout.awaiting_approval),
                     ListSome(rollout.awaiting_approval, kMostNames), Style::kRed});
  }
  if (!rollout.canaries.empty()) {
    facts.push_back({"Canaries",
                     absl::StrCat(CountNodes(rollout.canaries), ", with a soak of ",
                                  absl::FormatDuration(rollout.soak)),
                     ListSome(rollout.canaries, kMostNames)});
  }
  if (rollout.waves == 0) return;
  std::string text = Count(rollout.waves, "wave");
  if (rollout.paused) {
    text += ", once it is no longer paused";
  } else if (rollout.next_window) {
    absl::StrAppend(&text, ", from the next window at ", FormatTimestamp(*rollout.next_window));
  }
  facts.push_back({"Rollout", text});
}

const char* NameOf(PodChange change) {
  if (change == PodChange::kAdded) return "added";
  return change == PodChange::kRestarted ? "restarted" : "not restarted";
}

// The errors that hit the same nodes go together.
std::vector<Details> DescribeErrors(const SetPlan& set) {
  std::map<std::pair<bool, NodeNames>, FileDiff> by_nodes;
  for (const PlanError& error : set.errors) {
    FileDiff& block = by_nodes[{error.is_old, error.nodes}];
    block.name =
        set.origin.empty() ? "The set, as it is in the cluster" : "The set at " + set.origin;
    block.lines.push_back("! " + error.message);
  }
  std::vector<Details> details;
  for (const auto& [hit, block] : by_nodes) {
    const auto& [is_old, nodes] = hit;
    details.push_back({absl::StrCat(Count(block.lines.size(), is_old ? "existing error" : "error"),
                                    nodes.empty() ? "" : " on " + CountNodes(nodes)),
                       nodes.empty() ? "the whole set" : ListSome(nodes, kMostNames),
                       {block},
                       /*is_error=*/true});
  }
  return details;
}

Section DescribeSet(const SetPlan& set) {
  Section section{.title = kube::kConfiguredDaemonSets.kind,
                  .name = set.key.ToString(),
                  .remark = "on " + Count(set.desired, "node")};
  std::vector<Fact>& facts = section.facts;
  const auto add = [&](std::string label, const NodeNames& nodes, Style style = Style::kBold,
                       std::string_view why = "") {
    if (nodes.empty()) return;
    facts.push_back({std::move(label), CountNodes(nodes),
                     absl::StrCat(ListSome(nodes, kMostNames), why), style});
  };
  add("Failing", set.failed, Style::kRed);
  add("Added", set.changes.added, Style::kGreen);
  add("Restarted", set.changes.restarted, Style::kYellow);
  add("Removed", set.changes.removed, Style::kRed);
  add("Drained", set.changes.drained, Style::kYellow);
  add("Users issued", set.changes.users_issued);
  add("Users changed", set.changes.users_changed);
  add("Users retired", set.changes.users_retired);
  for (const auto& [what, nodes] : set.skipped) {
    add("Skipped", nodes, Style::kBold, what.empty() ? "" : "; each waits for " + what);
  }
  add("Called off", set.cancelled);
  if (facts.empty() && set.errors.empty())
    facts.push_back({"Nodes", "none is added, restarted or removed"});
  if (!set.pending.empty()) facts.push_back({"Already due", Summarise(set.pending)});
  if (!set.takeover_step.empty())
    facts.push_back({"Takeover", "", set.takeover_step, Style::kYellow});
  DescribeRollout(set.rollout, facts);
  if (set.rollout.on_delete && !set.changes.restarted.empty()) {
    facts.push_back({"Rollout", "OnDelete, so each node waits until its pod is deleted"});
  }
  section.details = DescribeErrors(set);
  for (const Group& group : set.groups) {
    const std::string summary = absl::StrCat(CountNodes(group.nodes), " ", NameOf(group.change),
                                             group.varies ? ", with values that vary" : "");
    const std::string example = group.nodes.size() == 1 ? "" : "; shown for " + group.nodes.front();
    section.details.push_back({summary, ListSome(group.nodes, 3) + example, group.files});
  }
  return section;
}

std::vector<Section> Describe(const Plan& plan) {
  std::vector<Section> sections = {DescribeObjects(plan.report)};
  std::ranges::transform(plan.sets, std::back_inserter(sections), DescribeSet);
  Section& warnings = sections.emplace_back(Section{.title = "Warnings"});
  for (const std::string& warning : plan.warnings) {
    warnings.facts.push_back({"Warning", "", warning, Style::kYellow});
  }
  std::vector<Section> filled;
  for (Section& section : sections) {
    if (!section.facts.empty() || !section.details.empty()) filled.push_back(std::move(section));
  }
  return filled;
}

std::string Headline(const Plan& plan) {
  if (!plan.report.changed() && !plan.Fails()) return "no changes";
  const auto total = [&](auto count) {
    size_t sum = 0;
    for (const SetPlan& set : plan.sets) sum += count(set);
    return sum;
  };
  const size_t changed = std::ranges::count_if(plan.report.objects, [](const auto& object) {
    return object.ok() && object.outcome != apply::Outcome::kUnchanged;
  });
  const size_t errors = std::ranges::count(plan.report.objects, false, &apply::Result::ok) +
                        total([](const SetPlan& set) { return set.errors.size(); });
  return absl::StrCat(
      errors == 0 ? "" : Count(errors, "error") + "; ", Count(changed, "object"), " to change; ",
      Count(total([](const SetPlan& set) { return set.changes.added.size(); }), "pod"), " to add, ",
      total([](const SetPlan& set) { return set.changes.restarted.size(); }), " to restart, ",
      total([](const SetPlan& set) { return set.changes.removed.size(); }), " to remove");
}

// More backticks than `text` has in a row, and at least `least`.
std::string FenceFor(std::string_view text, size_t least) {
  size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  return std::string(least, '`');
}

std::string CodeSpan(std::string_view text) {
  const std::string shown = Abbreviate(Printable(text), 1000);
  const std::string fence = FenceFor(shown, 1);
  const char* padding = fence.size() > 1 ? " " : "";
  return absl::StrCat(fence, padding, shown, padding, fence);
}

// Its lines take at most `room` bytes.
std::string AsMarkdown(const Details& details, size_t room) {
  std::string body;
  size_t left_out = 0;
  const auto add = [&](std::string_view line) {
    const std::string shown = Abbreviate(Printable(line), 400);
    if (left_out > 0 || body.size() + shown.size() >= room) {
      ++left_out;
    } else {
      absl::StrAppend(&body, shown, "\n");
    }
  };
  for (const FileDiff& file : details.files) {
    add("# " + file.name);
    std::ranges::for_each(file.lines, add);
  }
  if (left_out > 0) absl::StrAppend(&body, "# ", Count(left_out, "more line"), " left out\n");
  const std::string fence = FenceFor(body, 3);
  return absl::StrCat("\n<details", details.is_error ? " open" : "", "><summary>", details.summary,
                      "</summary>\n\n", CodeSpan(details.detail), "\n\n", fence, "diff\n", body,
                      fence, "\n\n</details>\n");
}

// Takes pieces while they fit, and counts the rest.
struct BoundedText {
  void Add(std::string_view piece, size_t limit) {
    if (text.size() + piece.size() <= limit) {
      text += piece;
    } else {
      ++left_out;
    }
  }

  std::string text;
  size_t left_out = 0;
};

Json AsJson(const NodeChanges& changes) {
  return {
      {"nodes",
       {{"added", changes.added}, {"restarted", changes.restarted}, {"removed", changes.removed}}},
      {"users",
       {{"issued", changes.users_issued},
        {"changed", changes.users_changed},
        {"retired", changes.users_retired}}},
      {"drained", changes.drained}};
}

Json AsJson(const SetPlan& set) {
  Json json = AsJson(set.changes);
  json["nodes"]["failed"] = set.failed;
  json.update({{"namespace", set.key.ns},
               {"name", set.key.name},
               {"pending", AsJson(set.pending)},
               {"calledOff", set.cancelled},
               {"approvalRequired", !set.rollout.awaiting_approval.empty()},
               {"canaries", set.rollout.canaries},
               {"waves", set.rollout.waves},
               {"paused", set.rollout.paused},
               {"skipped", Json::array()},
               {"errors", Json::array()},
               {"groups", Json::array()}});
  for (const auto& [what, nodes] : set.skipped) {
    json["skipped"].push_back({{"waitingFor", what}, {"nodes", nodes}});
  }
  for (const PlanError& error : set.errors) {
    json["errors"].push_back({{"message", error.message},
                              {"origin", set.origin},
                              {"nodes", error.nodes},
                              {"existing", error.is_old}});
  }
  for (const Group& group : set.groups) {
    Json diffs = Json::array();
    for (const FileDiff& file : group.files) {
      diffs.push_back({{"name", file.name}, {"diff", absl::StrJoin(file.lines, "\n") + "\n"}});
    }
    json["groups"].push_back({{"pod", NameOf(group.change)},
                              {"nodes", group.nodes},
                              {"varies", group.varies},
                              {"diffs", std::move(diffs)}});
  }
  return json;
}

}  // namespace

bool Plan::Fails() const {
  return !report.ok() ||
         std::ranges::any_of(sets, [](const SetPlan& set) { return !set.errors.empty(); });
}

std::string PlanAsText(const Plan& plan, bool colour) {
  const Painter paint{colour};
  std::string text;
  for (const Section& section : Describe(plan)) {
    const std::string name = section.name.empty() ? "" : " " + section.name;
    absl::StrAppend(&text, paint(Style::kBold, section.title + name),
                    section.remark.empty() ? "" : ", ", section.remark, "\n");
    size_t width = 0;
    for (const Fact& fact : section.facts) width = std::max(width, fact.label.size());
    for (const Fact& fact : section.facts) {
      const bool has_both = !fact.text.empty() && !fact.detail.empty();
      absl::StrAppend(&text, "  ", paint(fact.style, fact.label),
                      std::string(width + 2 - fact.label.size(), ' '), fact.text,
                      has_both ? ": " : "", Printable(fact.detail), "\n");
    }
    for (const Details& details : section.details) {
      absl::StrAppend(&text, "\n  ",
                      paint(details.is_error ? Style::kRed : Style::kBold, details.summary), ": ",
                      Printable(details.detail), "\n");
      for (const FileDiff& file : details.files) {
        absl::StrAppend(&text, "    ", paint(Style::kBold, file.name), "\n");
        for (const std::string& line : file.lines) {
          absl::StrAppend(&text, "    ", paint.DiffLine(line), "\n");
        }
      }
    }
    text += '\n';
  }
  return absl::StrCat(text, paint(Style::kBold, "Plan: " + Headline(plan)), "\n");
}

std::string PlanAsMarkdown(const Plan& plan) {
  constexpr size_t kLimit = kMostMarkdownBytes - 200;
  // What a piece may always take, so that a plan of very many shows its first ones whole.
  constexpr size_t kLeastShare = 2000;
  BoundedText out{.text = absl::StrCat("### Lockstep plan: ", Headline(plan), "\n")};
  const auto share_of = [&](size_t limit, size_t pieces) {
    return std::min(limit - out.text.size(),
                    std::max(kLeastShare, (limit - out.text.size()) / pieces));
  };
  const std::vector<Section> sections = Describe(plan);
  for (size_t left = sections.size(); const Section& section : sections) {
    const size_t limit = out.text.size() + share_of(kLimit, left--);
    out.Add(absl::StrCat("\n#### ", section.title,
                         section.name.empty() ? "" : " " + CodeSpan(section.name),
                         section.remark.empty() ? "" : ", ", section.remark, "\n\n"),
            limit);
    for (const Fact& fact : section.facts) {
      const bool has_both = !fact.text.empty() && !fact.detail.empty();
      out.Add(absl::StrCat("- **", fact.label, "** ", fact.text, has_both ? ": " : "",
                           fact.detail.empty() ? "" : CodeSpan(fact.detail), "\n"),
              limit);
    }
    for (size_t groups = section.details.size(); const Details& details : section.details) {
      const size_t room = share_of(limit, groups--);
      out.Add(AsMarkdown(details, room - std::min(room, AsMarkdown(details, 0).size())), limit);
    }
  }
  if (out.left_out == 0) return out.text;
  return absl::StrCat(out.text, "\nLeft out for size: ", Count(out.left_out, "more item"),
                      ". The text and JSON output have them all.\n");
}

Json PlanAsJson(const Plan& plan) {
  Json json = ReportAsJson(plan.report);
  json["sets"] = Json::array();
  for (const SetPlan& set : plan.sets) json["sets"].push_back(AsJson(set));
  return json;
}

}  // namespace lockstep::cli
