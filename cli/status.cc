// lockstep status

#include <iostream>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "cli/verb.h"
#include "lib/base/marks.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/kube/cache.h"
#include "lib/preview/children.h"
#include "lib/preview/rivals.h"
#include "lib/view/resources.h"

namespace lockstep::cli {
namespace {

struct StatusOptions {
  CommonFlags common;
  std::string set;
  bool all_namespaces = false;
  bool watch = false;
};

std::string NameIn(const Summary& summary, const StatusOptions& options) {
  return options.all_namespaces ? summary.key.ToString() : summary.key.name;
}

void PrintSets(const std::vector<Summary>& summaries, const StatusOptions& options) {
  std::vector<Row> rows = {
      {"SET", "DESIRED", "UPDATED", "READY", "AVAILABLE", "SKIPPED", "LEAVING", "STATUS"}};
  for (const Summary& summary : summaries) {
    Row& row = rows.emplace_back(Row{NameIn(summary, options)});
    const view::ConfiguredDaemonSet::Status& status = summary.status;
    for (const std::optional<int64_t>& count : {status.desired, status.updated, status.ready,
                                                status.available, status.skipped, status.leaving}) {
      row.push_back(absl::StrCat(count.value_or(0)));
    }
    row.push_back(summary.reason);
  }
  PrintTable(rows);
  for (const Summary& summary : summaries) {
    const auto say = [&](std::string_view text) {
      std::cout << '\n' << NameIn(summary, options) << ": " << text << '\n';
    };
    if (!summary.healthy) say(summary.message);
    if (!summary.revoked_nodes.empty()) {
      say("Revoked, and so not counted: " + ListSome(summary.revoked_nodes, 10));
    }
  }
}

std::string PodState(const view::Pod& pod) {
  if (pod.deleting) return "Terminating";
  if (pod.ready_since) return "Ready";
  return pod.trouble.empty() ? "NotReady" : pod.trouble;
}

// A set's status lists only its gravest problems, so each pod speaks for itself too.
Json Describe(const view::Pod& pod) {
  Json node = {
      {"pod", pod.key.name}, {"state", PodState(pod)}, {"created", FormatTimestamp(pod.created)}};
  if (pod.deleting || pod.ready_since) return node;
  const std::string& why = pod.pending_reason.empty() ? pod.trouble : pod.pending_reason;
  node["problem"] = why.empty() ? "its pod is not Ready yet" : why;
  return node;
}

// Why a node has no part in a rollout, or a special one. Empty for any other.
std::string MarkOf(const view::ConfiguredDaemonSet& set, const std::string& node,
                   bool has_foreign_pod) {
  if (std::ranges::count(set.spec.revoked_nodes, node) > 0) return "Revoked";
  if (std::ranges::count(set.spec.held_nodes, node) > 0) return "Held";
  if (std::ranges::count(set.status.leaving_nodes, node) > 0) return "Leaving";
  return has_foreign_pod ? "TakingOver" : "";
}

// An entry for each node that has a pod, a user or a problem.
absl::StatusOr<Json> ReadNodes(const Cluster& cluster, const view::ConfiguredDaemonSet& set) {
  std::map<std::string, Json> nodes;
  std::set<std::string> with_foreign_pod;
  const auto add_pod = [&](const Json& manifest) {
    const view::Pod pod(manifest);
    if (pod.Owner(kube::kConfiguredDaemonSets) == set.key) {
      nodes[std::string(pod.Mark(marks::kNode))] = Describe(pod);
    } else if (!pod.finished && preview::TakesOver(set, pod.labels.Unpack())) {
      with_foreign_pod.insert(pod.destination);
      nodes.emplace(pod.destination, Describe(pod));
    }
  };
  const auto add_user = [&](const Json& manifest) {
    const view::AmqpUser user(manifest);
    Json& node = nodes[std::string(user.Mark(marks::kNode))];
    const std::string alias(user.Mark(preview::kAlias));
    (alias.empty() ? node["username"] : node["users"][alias]) = user.status.username;
  };
  const kube::ListOptions children{.ns = cluster.ns,
                                   .label_selector = absl::StrCat(marks::kSet, "=", set.key.name)};
  const kube::ListOptions pods = set.take_over ? kube::ListOptions{.ns = cluster.ns} : children;
  RETURN_IF_ERROR(cluster.client.ForEach(kube::kPods, pods, add_pod).status());
  RETURN_IF_ERROR(cluster.client.ForEach(kube::kAmqpUsers, children, add_user).status());
  for (const auto& problem : set.status.problems) {
    nodes[problem.node]["problem"] = absl::StrCat(problem.reason, ": ", problem.message);
  }
  nodes.erase("");
  Json list = Json::array();
  for (auto& [name, node] : nodes) {
    node["node"] = name;
    const std::string mark = MarkOf(set, name, with_foreign_pod.contains(name));
    if (!mark.empty()) node["mark"] = mark;
    list.push_back(std::move(node));
  }
  return list;
}

// Those of `parts` that are not empty, or a dash.
std::string Cell(std::vector<std::string> parts) {
  std::erase(parts, "");
  return parts.empty() ? "-" : absl::StrJoin(parts, ",");
}

void PrintNodes(const Json& nodes) {
  std::vector<Row> rows = {{"NODE", "POD", "STATE", "CREATED", "USER", "PROBLEM"}};
  // A long problem that many nodes share is spelt out for the first of them.
  constexpr size_t kLongProblem = 100;
  std::map<std::string, std::string> first_with;
  for (const Json& node : nodes) {
    Row& row = rows.emplace_back();
    std::vector<std::string> users = {StringAt(node, "username")};
    for (const auto& [alias, username] : AsStringMap(At(node, "users"))) users.push_back(username);
    row = {StringAt(node, "node"), Cell({StringAt(node, "pod")}),
           Cell({StringAt(node, "state"), StringAt(node, "mark")}),
           Cell({StringAt(node, "created")}), Cell(users)};
    const std::string& problem = StringAt(node, "problem");
    const auto [first, is_new] = first_with.emplace(problem, StringAt(node, "node"));
    row.push_back(is_new || problem.size() < kLongProblem ? problem : "As on " + first->second);
  }
  std::cout << '\n';
  PrintTable(rows);
}

// Prints a line for each change, until the program is interrupted.
void Watch(const Cluster& cluster, const StatusOptions& options) {
  kube::Cache<view::ConfiguredDaemonSet> sets(cluster.client, kube::kConfiguredDaemonSets);
  sets.OnChange(
      [&](const view::ConfiguredDaemonSet* before, const view::ConfiguredDaemonSet* after) {
        const view::ConfiguredDaemonSet& set = after == nullptr ? *before : *after;
        if (!options.set.empty() && set.key.name != options.set) return;
        Summary summary = Summary::Of(set);
        if (after == nullptr) {
          summary.healthy = false;
          summary.reason = "Deleted";
          summary.message = "The set is gone";
        } else if (before != nullptr && Summary::Of(*before) == summary) {
          return;
        }
        std::cout << (options.common.json() ? DumpJson(summary.ToJson())
                                            : summary.ProgressLine(NameIn(summary, options)))
                  << '\n'
                  << std::flush;
      });
  sets.Start({options.all_namespaces ? "" : cluster.ns});
  SleepFor(absl::InfiniteDuration(), {});
}

absl::StatusOr<int> Run(const StatusOptions& options) {
  if (options.all_namespaces && !options.set.empty()) {
    return absl::InvalidArgumentError("name either a set or --all-namespaces");
  }
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  std::vector<Json> sets;
  if (options.set.empty()) {
    ASSIGN_OR_RETURN(sets, cluster.client.List(kube::kConfiguredDaemonSets,
                                               {.ns = options.all_namespaces ? "" : cluster.ns}));
  } else {
    ASSIGN_OR_RETURN(sets.emplace_back(),
                     cluster.client.Get(kube::kConfiguredDaemonSets, {cluster.ns, options.set}));
  }
  if (options.watch) Watch(cluster, options);

  std::vector<Summary> summaries;
  Json entries = Json::array();
  for (const Json& set : sets) {
    entries.push_back(summaries.emplace_back(Summary::Of(view::ConfiguredDaemonSet(set))).ToJson());
  }
  if (!options.set.empty()) {
    ASSIGN_OR_RETURN(entries[0]["nodes"], ReadNodes(cluster, view::ConfiguredDaemonSet(sets[0])));
  }
  if (options.common.json()) {
    PrintJson({{"sets", entries}});
  } else if (summaries.empty()) {
    std::cout << "No ConfiguredDaemonSet in "
              << (options.all_namespaces ? "any namespace" : "namespace " + cluster.ns) << ".\n";
  } else {
    PrintSets(summaries, options);
    if (!options.set.empty()) PrintNodes(entries[0]["nodes"]);
  }
  return 0;
}

}  // namespace

Verb StatusVerb(Flags& program) {
  const auto options = std::make_shared<StatusOptions>();
  Flags& flags = program.Command("status", "Show how far each ConfiguredDaemonSet has come");
  flags.Add("set", options->set, "One set, whose nodes are listed too")
      .Add("-A,--all-namespaces", options->all_namespaces, "The sets of every namespace")
      .Add("-w,--watch", options->watch, "Print a line for each change, until interrupted");
  options->common.AddTo(flags);
  flags.Footer(R"(Examples:
  lockstep status -A                     every set in the cluster
  lockstep status nova-compute           its nodes, pods, users and problems
  lockstep status nova-compute --watch   follow a rollout)");
  return {flags, [options] { return Run(*options); }};
}

}  // namespace lockstep::cli
