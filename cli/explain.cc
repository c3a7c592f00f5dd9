// lockstep explain: runs the gateway's own assessment of one node here, from live reads.

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "cli/mask.h"
#include "cli/snapshot.h"
#include "cli/table.h"
#include "cli/verb.h"
#include "lib/base/marks.h"
#include "lib/preview/ask.h"
#include "lib/preview/node.h"
#include "lib/preview/observe.h"
#include "lib/view/conditions.h"
#include "services/nodes/soaks.h"

namespace lockstep::cli {
namespace {

using preview::Assessment;
using preview::Children;
using preview::Inputs;

struct ExplainOptions {
  CommonFlags common;
  std::string set;
  std::string node;
};

absl::StatusOr<Assessment> Assess(const Inputs& inputs, const Children& children,
                                  const nodes::NodePtr& node) {
  preview::Deciders here = LocalDeciders([&](const std::string&) { return node; });
  here.place_nodes = [place = here.place_nodes](nodes::v1::PlaceNodesRequest request) {
    request.set_explain(true);
    return place(request);
  };
  preview::NodePlanCache plans;
  plans.Adopt(inputs.state.record);
  ASSIGN_OR_RETURN(auto assessed,
                   preview::Assess(here, inputs, plans, {children}, {}, absl::Now()));
  return std::move(assessed.nodes.front());
}

// What the pod refers to and the cluster lacks, which would keep the pod from starting.
std::vector<std::string> FindMissing(const preview::Caches& caches, const Children& children) {
  std::vector<std::string> missing;
  if (children.pod == nullptr || children.pod->ready_since) return missing;
  for (const manifest::Reference& reference : children.pod->references) {
    if (reference.kind == manifest::kClaim) continue;
    const auto& cache = caches.Of(preview::ConfigResource(reference.kind));
    if (cache.Get({children.pod->key.ns, reference.name}) != nullptr) continue;
    missing.push_back(absl::StrCat(reference.kind, "/", reference.name));
  }
  return missing;
}

// Adds the node's broker users, its nodeResources, and the pods that it takes over from.
void DescribePrerequisites(const Inputs& inputs, const Children& children, Json& result) {
  for (const auto& [alias, user] : children.users) {
    (alias.empty() ? result["username"] : result["users"][alias]) = user.object->status.username;
  }
  for (const auto& [alias, user] : inputs.shared_users) {
    result["users"][alias] = user.object->status.username;
  }
  if (children.resources != nullptr) {
    for (const auto& object : children.resources->status.objects) {
      result["nodeResources"][absl::StrCat(object.kind, "/", object.name)] =
          object.ready ? "Ready" : object.reason;
    }
  }
  for (const auto& pod : children.foreign_pods) result["foreignPods"].push_back(pod->key.name);
}

std::string WaitingFor(const Inputs& inputs, const nodes::v1::Report& report) {
  const bool soaking = view::ReadHealth(inputs.set->conditions).reason != "Paused" &&
                       nodes::WaitsForSoak(inputs.state.record, report);
  return soaking ? "the canaries' soak" : report.waiting_for();
}

Json Describe(const Inputs& inputs, const Assessment& real, const Assessment& masked) {
  const nodes::v1::Fit& fit = real.placement.fit();
  const nodes::v1::Report& report = real.step.report();
  const view::Health health = view::ReadHealth(inputs.set->conditions);
  const Children& children = real.children;
  Json result = {
      {"node", children.node},
      {"selected", fit.may_start()},
      {"kept", fit.may_keep()},
      {"why", fit.may_start() ? "it meets the template's nodeSelector, affinity and tolerations"
                              : fit.why_not()},
      {"pod", children.pod == nullptr ? "" : children.pod->key.name},
      {"username", ""},
      {"updated", report.updated()},
      {"available", report.available()},
      {"waitingFor", WaitingFor(inputs, report)},
      {"problem", report.problem().message()},
      {"setStatus", absl::StrCat(health.reason, ": ", health.message)},
      {"values", Json::array()},
      {"configs", Json::array()},
      {"renderError", masked.successor.error.message()}};
  DescribePrerequisites(inputs, children, result);
  // Only the gateway knows how its last write went.
  for (const auto& problem : inputs.set->status.problems) {
    if (problem.node == children.node) {
      result["problem"] = problem.message;
    }
  }
  for (const nodes::v1::ValueOrigin& origin : masked.placement.origins()) {
    result["values"].push_back({{"path", origin.path()},
                                {"value", ParseJson(origin.value()).value_or(Json())},
                                {"layer", origin.layer()}});
  }
  for (const preview::WantedConfig& config : masked.successor.configs) {
    const Json manifest = ParseJson(config.manifest_to_create).value_or(Json());
    result["configs"].push_back(
        {{"name", StringAt(manifest, "metadata", "annotations", marks::kVersionOf)},
         {"kind", config.resource->kind},
         {"files", *view::DecodeData(manifest)}});
  }
  return result;
}

void Print(const Json& result) {
  const auto text = [&](const char* field) { return StringAt(result, field); };
  const auto yes_or_no = [&](const char* field) { return result[field] == true ? "yes" : "no"; };
  const auto pairs = [&](const char* field) {
    return absl::StrJoin(AsStringMap(At(result, field)), ", ", absl::PairFormatter(": "));
  };
  const bool only_kept = result["kept"] == true && result["selected"] == false;
  std::vector<Row> facts = {
      {"Node:", text("node")},
      {"Selected:", absl::StrCat(yes_or_no("selected"), ", ", text("why"),
                                 only_kept ? "; a running pod may stay" : "")},
      {"Pod:", text("pod").empty() ? "none"
                                   : absl::StrCat(text("pod"), " (updated: ", yes_or_no("updated"),
                                                  ", available: ", yes_or_no("available"), ")")},
      {"Foreign pods:", absl::StrJoin(AsStrings(At(result, "foreignPods")), ", ")},
      {"Broker user:", text("username")},
      {"Further users:", pairs("users")},
      {"Node resources:", pairs("nodeResources")},
      {"Waiting for:", text("waitingFor").empty() ? "nothing" : text("waitingFor")},
      {"Problem:", text("problem")},
      {"Missing:", absl::StrJoin(AsStrings(result["missing"]), ", ")},
      {"Set:", text("setStatus")}};
  std::erase_if(facts, [](const Row& row) { return row[1].empty(); });
  PrintTable(facts);

  std::vector<Row> values = {{"KEY", "SET BY", "VALUE"}};
  for (const Json& value : result["values"]) {
    values.push_back({StringAt(value, "path"), StringAt(value, "layer"), DumpJson(value["value"])});
  }
  if (values.size() > 1) {
    std::cout << "\nValues:\n";
    PrintTable(values, "  ");
  }
  for (const Json& config : result["configs"]) {
    for (const auto& [file, content] : config["files"].items()) {
      std::cout << '\n'
                << StringAt(config, "kind") << ' ' << StringAt(config, "name") << ", " << file
                << ":\n";
      for (const std::string_view line :
           absl::StrSplit(absl::StripSuffix(AsString(content), "\n"), '\n')) {
        std::cout << "  " << line << '\n';
      }
    }
  }
  if (!text("renderError").empty()) {
    std::cout << "\nThe config cannot be shown: " << text("renderError") << '\n';
  }
}

absl::StatusOr<int> Run(const ExplainOptions& options) {
  ASSIGN_OR_RETURN(const Cluster cluster, options.common.Connect());
  const kube::Key key{cluster.ns, options.set};
  ASSIGN_OR_RETURN(const Json set_manifest, cluster.client.Get(kube::kConfiguredDaemonSets, key));
  const auto set = std::make_shared<const view::ConfiguredDaemonSet>(set_manifest);
  ASSIGN_OR_RETURN(const preview::State state, ReadState(cluster.client, key));
  ASSIGN_OR_RETURN(const auto saved, ReadSavedPod(cluster.client, key, options.node));
  ASSIGN_OR_RETURN(const Json manifest, cluster.client.Find(kube::kNodes, {.name = options.node}));
  const nodes::NodePtr node =
      manifest.is_null() ? nullptr
                         : std::make_shared<const nodes::v1::Node>(preview::TrimNode(manifest));
  Snapshot snapshot(cluster.client);
  RETURN_IF_ERROR(snapshot.ReadSurroundings(*set));
  RETURN_IF_ERROR(snapshot.ReadNode(*set, options.node, saved));

  const Inputs inputs = preview::ReadInputs(snapshot.caches(), snapshot, set, state);
  const Children children = preview::ChildrenOn(snapshot.caches(), inputs, options.node, saved);
  ASSIGN_OR_RETURN(const Assessment real, Assess(inputs, children, node));
  const MaskedSources masked_sources(snapshot);
  const Inputs masked_inputs = preview::ReadInputs(snapshot.caches(), masked_sources, set, state);
  ASSIGN_OR_RETURN(const Assessment masked,
                   Assess(masked_inputs, masked_sources.Masked(children), node));
  Json result = Describe(inputs, real, masked);
  result["missing"] = FindMissing(snapshot.caches(), children);
  options.common.json() ? PrintJson(result) : Print(result);
  return 0;
}

}  // namespace

Verb ExplainVerb(Flags& program) {
  const auto options = std::make_shared<ExplainOptions>();
  Flags& flags =
      program.Command("explain", "Say what a ConfiguredDaemonSet does on one node, and why");
  flags.Add("set", options->set, "The ConfiguredDaemonSet")
      .Required()
      .Add("--node", options->node, "The node")
      .Required();
  options->common.AddTo(flags);
  flags.Footer(R"(It reads the set's Secrets, and prints its config with their values masked.

Examples:
  lockstep explain nova-compute --node cmp-17
  lockstep explain nova-compute --node cmp-17 -o json | jq .waitingFor)");
  return {flags, [options] { return Run(*options); }};
}

}  // namespace lockstep::cli
