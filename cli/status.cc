// lockstep status

#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/table.h"
#include "cli/verb.h"
#include "lib/base/marks.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/kube/cache.h"
#include "lib/view/conditions.h"
#include "lib/view/resources.h"

namespace lockstep::cli {
namespace {

struct Options {
  CommonFlags common;
  std::string set;
  bool all_namespaces = false;
  bool watch = false;
};

constexpr std::array kCounts = {"desired", "updated", "ready", "available", "skipped", "leaving"};

Json Summary(const view::ConfiguredDaemonSet& set) {
  view::Health health = view::ReadHealth(set.conditions);
  if (!set.IsObserved()) {
    health = {.reason = "Pending", .message = "The gateway has not reported on this spec yet"};
  }
  Json summary = {{"namespace", set.key.ns},
                  {"name", set.key.name},
                  {"healthy", health.state == view::Health::State::kReady},
                  {"reason", health.reason},
                  {"message", health.message},
                  {"problems", api::ToJson(set.status.problems)}};
  for (const char* count : kCounts) summary[count] = 0;
  summary.update(ToJson(set.status));
  if (set.spec.revoked_nodes.is_set) summary["revokedNodes"] = api::ToJson(set.spec.revoked_nodes);
  return summary;
}

std::string NameIn(const Json& summary, const Options& options) {
  return kube::Key{options.all_namespaces ? StringAt(summary, "namespace") : "",
                   StringAt(summary, "name")}
      .ToString();
}

void PrintSets(const Json& summaries, const Options& options) {
  std::vector<Row> rows = {
      {"SET", "DESIRED", "UPDATED", "READY", "AVAILABLE", "SKIPPED", "LEAVING", "STATUS"}};
  for (const Json& summary : summaries) {
    Row& row = rows.emplace_back(Row{NameIn(summary, options)});
    for (const char* count : kCounts) row.push_back(DumpJson(summary[count]));
    row.push_back(StringAt(summary, "reason"));
  }
  PrintTable(rows);
  for (const Json& summary : summaries) {
    const auto say = [&](std::string_view text) {
      std::cout << '\n' << NameIn(summary, options) << ": " << text << '\n';
    };
    if (summary["healthy"] != true) say(StringAt(summary, "message"));
    if (const auto revoked = AsStrings(At(summary, "revokedNodes")); !revoked.empty()) {
      say("Revoked, and so not counted: " + ListSome(revoked, 10));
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

// An entry for each node that has a pod, a user or a problem.
absl::StatusOr<Json> ReadNodes(const Cluster& cluster, const Json& summary) {
  std::map<std::string, Json> nodes;
  const kube::ListOptions children{
      .ns = cluster.ns,
      .label_selector = absl::StrCat(marks::kSet, "=", StringAt(summary, "name"))};
  RETURN_IF_ERROR(cluster.client
                      .ForEach(kube::kPods, children,
                               [&](const Json& manifest) {
                                 const view::Pod pod(manifest);
                                 nodes[std::string(pod.Mark(marks::kNode))] = Describe(pod);
                               })
                      .status());
  RETURN_IF_ERROR(cluster.client
                      .ForEach(kube::kAmqpUsers, children,
                               [&](const Json& manifest) {
                                 const view::AmqpUser user(manifest);
                                 nodes[std::string(user.Mark(marks::kNode))]["username"] =
                                     user.status.username;
                               })
                      .status());
  for (const Json& problem : summary["problems"]) {
    nodes[StringAt(problem, "node")]["problem"] =
        absl::StrCat(StringAt(problem, "reason"), ": ", StringAt(problem, "message"));
  }
  nodes.erase("");
  Json list = Json::array();
  for (auto& [name, node] : nodes) {
    node["node"] = name;
    list.push_back(std::move(node));
  }
  return list;
}

void PrintNodes(const Json& nodes) {
  std::vector<Row> rows = {{"NODE", "POD", "STATE", "CREATED", "USER", "PROBLEM"}};
  for (const Json& node : nodes) {
    Row& row = rows.emplace_back();
    for (const char* field : {"node", "pod", "state", "created", "username"}) {
      row.push_back(StringAt(node, field).empty() ? "-" : StringAt(node, field));
    }
    row.push_back(StringAt(node, "problem"));
  }
  std::cout << '\n';
  PrintTable(rows);
}

std::string ProgressLine(const Json& summary, const Options& options) {
  constexpr int64_t kWidth = 20;
  const int64_t desired = *IntAt(summary, "desired");
  const int64_t done = desired <= 0 ? kWidth : *IntAt(summary, "updated") * kWidth / desired;
  std::string bar(std::clamp<int64_t>(done, 0, kWidth), '#');
  bar.resize(kWidth, '.');
  return absl::StrCat(absl::FormatTime("%H:%M:%S", absl::Now(), absl::LocalTimeZone()), "  ",
                      NameIn(summary, options), "  [", bar, "]  ", StringAt(summary, "reason"),
                      ": ", StringAt(summary, "message"));
}

// Prints a line for each change, until the program is interrupted.
void Watch(const Cluster& cluster, const Options& options) {
  kube::Cache<view::ConfiguredDaemonSet> sets(cluster.client, kube::kConfiguredDaemonSets);
  sets.OnChange([&](const view::ConfiguredDaemonSet* before,
                    const view::ConfiguredDaemonSet* after) {
    const view::ConfiguredDaemonSet& set = after == nullptr ? *before : *after;
    if (!options.set.empty() && set.key.name != options.set) return;
    Json summary = Summary(set);
    if (after == nullptr) {
      summary.update({{"healthy", false}, {"reason", "Deleted"}, {"message", "The set is gone"}});
    } else if (before != nullptr && Summary(*before) == summary) {
      return;
    }
    std::cout << (options.common.json() ? DumpJson(summary) : ProgressLine(summary, options))
              << '\n'
              << std::flush;
  });
  sets.Start({options.all_namespaces ? "" : cluster.ns});
  SleepFor(absl::InfiniteDuration(), {});
}

absl::StatusOr<int> Run(const Options& options) {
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

  Json summaries = Json::array();
  for (const Json& set : sets) summaries.push_back(Summary(view::ConfiguredDaemonSet(set)));
  if (!options.set.empty()) {
    ASSIGN_OR_RETURN(summaries[0]["nodes"], ReadNodes(cluster, summaries[0]));
  }
  if (options.common.json()) {
    PrintJson({{"sets", summaries}});
  } else if (summaries.empty()) {
    std::cout << "No ConfiguredDaemonSet in "
              << (options.all_namespaces ? "any namespace" : "namespace " + cluster.ns) << ".\n";
  } else {
    PrintSets(summaries, options);
    if (!options.set.empty()) PrintNodes(summaries[0]["nodes"]);
  }
  return 0;
}

}  // namespace

Verb StatusVerb(Flags& program) {
  const auto options = std::make_shared<Options>();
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
